"""Lays out sheets for extraction. The saved print layout clips text at cell borders and splits rows across pages."""

import copy
import itertools
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from folioscope.ingest import table_layout as layout
from folioscope.ingest.office.sheet_xml import (
    Element,
    SheetCell,
    SheetStyles,
    add_element,
    get_repeat_count,
    is_visible,
    iter_cells,
    iter_rows_or_columns,
    list_drawings,
    list_paragraphs,
    parse_points,
    parse_xml,
    qualify_name,
    select_elements,
)
from folioscope.ingest.pdf.table_order import GRID_KEYWORD

_STYLE_ATTRIBUTE = qualify_name("table:style-name")
_CELL_PROPERTIES = {
    "fo:wrap-option": "wrap",
    "fo:padding-left": "3pt",  # otherwise a number and adjacent text are extracted as one word
    "fo:padding-right": "3pt",
    "style:rotation-angle": "0",
    "style:direction": "ltr",
}
_MAX_SHRINK_FACTOR = 8  # LibreOffice shrinks a sheet to a tenth at most, and beyond that splits its rows
_MAX_CELL_LINES = 60
_MAX_AUTO_HEIGHT_PT = 700  # LibreOffice grows a row to 800 pt at most
_MAX_CHART_PAGE_PT = 2500


@dataclass
class _SheetColumn:
    element: Element
    width_pt: float


def fit_to_pages(path: Path) -> None:
    """Rewrite a flat OpenDocument spreadsheet so that each row is printed whole on one page."""
    tree = parse_xml(path)
    document = tree.getroot()
    styles = SheetStyles(document)
    for meta in select_elements(document, "office:meta"):
        meta.clear()
        add_element(meta, "meta:keyword").text = GRID_KEYWORD
    for style in select_elements(document, "*/style:style[@style:family='table-cell']"):
        [properties] = select_elements(style, "style:table-cell-properties") or [
            add_element(style, "style:table-cell-properties")
        ]
        properties.attrib.update({qualify_name(key): value for key, value in _CELL_PROPERTIES.items()})
    _add_missing_minus_signs(document)
    for sheet in select_elements(document, "office:body/office:spreadsheet/table:table"):
        if styles.get_property(sheet.get(_STYLE_ATTRIBUTE), "table:display") != "false":
            _SheetLayout(sheet, styles).fit_to_page()
    tree.write(str(path), encoding="utf-8", xml_declaration=True)


def _add_missing_minus_signs(document: Element) -> None:
    """A number format such as `0.00;[Red]0.00` marks a negative number only by its color, which text lacks."""
    formats = {element.get(qualify_name("style:name")): element for element in select_elements(document, "*/number:*")}
    for number_format in formats.values():
        sections = {
            condition.get(qualify_name("style:condition")): formats.get(
                condition.get(qualify_name("style:apply-style-name"))
            )
            for condition in select_elements(number_format, "style:map")
        }
        positive = sections.get("value()>=0", sections.get("value()>0"))
        negative = sections.get("value()<0", number_format)
        if (
            positive is None
            or negative is None
            or not select_elements(negative, "number:number | number:scientific-number | number:fraction")
        ):
            continue
        has_same_literals = "".join("".join(positive.itertext()).split()) == "".join(
            "".join(negative.itertext()).split()
        )
        if has_same_literals and select_elements(negative, "*/@fo:color") != select_elements(positive, "*/@fo:color"):
            sign = add_element(negative, "number:text")
            sign.text = "-"
            select_elements(negative, "number:*")[0].addprevious(sign)


class _SheetLayout:
    def __init__(self, element: Element, styles: SheetStyles) -> None:
        self._element, self._styles = element, styles
        self._rows = [row for row in iter_rows_or_columns(element, "row") if is_visible(row)]
        self._columns = [
            _SheetColumn(column, parse_points(styles.get_property(column.get(_STYLE_ATTRIBUTE), "style:column-width")))
            for column in iter_rows_or_columns(element, "column")
            for _ in range(get_repeat_count(column, "columns-repeated"))
        ]
        self._used_column_count = 0
        self._drawing_extent_pt = 0.0, 0.0

    def fit_to_page(self) -> None:
        for attribute in ("table:print-ranges", "table:print"):
            self._element.attrib.pop(qualify_name(attribute), None)
        self._join_lines_of_tall_cells()
        self._repeat_merged_labels()
        self._widen_columns()
        tallest_row_pt = self._increase_row_heights()
        width_pt = self._sum_widths_pt(0, self._used_column_count)
        if width_pt > _MAX_SHRINK_FACTOR * layout.MAX_PAGE_PT:
            raise layout.build_too_wide_error(self._used_column_count)
        self._move_unanchored_drawings(width_pt)
        self._repeat_header()
        right_pt, bottom_pt = self._drawing_extent_pt
        height_pt = max(2 * tallest_row_pt, min(1.1 * bottom_pt, _MAX_CHART_PAGE_PT))
        self._set_page_layout(*layout.compute_page_size_pt(max(width_pt, right_pt), height_pt))

    def _list_visible_cells(self, row: Element) -> list[SheetCell]:
        return [cell for cell in iter_cells(row) if is_visible(self._columns[cell.column].element)]

    def _get_font_pt(self, cell: SheetCell) -> float:
        column_style = self._columns[cell.column].element.get(qualify_name("table:default-cell-style-name"))
        return self._styles.get_font_pt(cell.element.get(_STYLE_ATTRIBUTE, column_style))

    def _sum_widths_pt(self, start_index: int, column_count: int) -> float:
        return sum(
            column.width_pt
            for column in self._columns[start_index : start_index + column_count]
            if is_visible(column.element)
        )

    def _join_lines_of_tall_cells(self) -> None:
        """Row height is limited, so a cell with more than `_MAX_CELL_LINES` lines becomes one paragraph."""
        for cell in (cell for row in self._rows for cell in iter_cells(row) if cell.text.count("\n") > _MAX_CELL_LINES):
            for paragraph in list_paragraphs(cell.element):
                cell.element.remove(paragraph)
            for attribute in ("table:formula", "office:string-value"):
                cell.element.attrib.pop(qualify_name(attribute), None)
            add_element(cell.element, "text:p").text = " ".join(cell.text.split())

    def _repeat_merged_labels(self) -> None:
        """Copy a vertically merged label into each of its rows, since a page break may fall between them."""
        rows = list(iter_rows_or_columns(self._element, "row"))
        for index, row in enumerate(rows):
            for cell in [
                cell for cell in iter_cells(row) if cell.text and get_repeat_count(cell.element, "rows-spanned") > 1
            ]:
                remaining_row_count = get_repeat_count(cell.element, "rows-spanned") - 1
                cell.element.set(qualify_name("table:number-rows-spanned"), "1")
                if cell.element.get(qualify_name("office:value-type")) != "string":
                    continue  # a repeated total would look like each row's own value
                for next_row in rows[index + 1 : index + 1 + remaining_row_count]:
                    remaining_row_count -= get_repeat_count(next_row, "rows-repeated")
                    if remaining_row_count >= 0 and any(other.column != cell.column for other in iter_cells(next_row)):
                        _copy_cell_to_row(next_row, cell)

    def _widen_columns(self) -> None:
        cells = (cell for row in self._rows for cell in self._list_visible_cells(row) if cell.text)
        for cell in sorted(cells, key=lambda cell: get_repeat_count(cell.element, "columns-spanned")):
            span_count = get_repeat_count(cell.element, "columns-spanned")
            missing_pt = layout.estimate_width_pt(cell.text, self._get_font_pt(cell)) - self._sum_widths_pt(
                cell.column, span_count
            )
            for column in self._columns[cell.column : cell.column + span_count]:
                column.width_pt += max(missing_pt, 0) / span_count
            self._used_column_count = max(self._used_column_count, cell.column + span_count)
        for element, columns in itertools.groupby(self._columns, key=lambda column: column.element):
            for width_pt, same_width_columns in itertools.groupby(column.width_pt for column in columns):
                clone = copy.copy(element)
                clone.set(
                    _STYLE_ATTRIBUTE,
                    self._styles.add_style("table-column", {"style:column-width": f"{width_pt:.1f}pt"}),
                )
                clone.set(qualify_name("table:number-columns-repeated"), str(len(list(same_width_columns))))
                element.addprevious(clone)
            element.getparent().remove(element)

    def _increase_row_heights(self) -> float:
        """Returns the maximum row height. No row shrinks, since its height may leave space for an image."""
        auto_height_style = self._styles.add_style("table-row", {"style:use-optimal-row-height": "true"})
        top_pt = tallest_pt = 0.0
        for row in self._rows:
            height_pt = parse_points(self._styles.get_property(row.get(_STYLE_ATTRIBUTE), "style:row-height"))
            for cell in self._list_visible_cells(row):
                width_pt = self._sum_widths_pt(cell.column, get_repeat_count(cell.element, "columns-spanned"))
                if (required_pt := layout.estimate_height_pt(cell.text, self._get_font_pt(cell), width_pt)) > height_pt:
                    height_pt = required_pt
                    row.set(
                        _STYLE_ATTRIBUTE,
                        auto_height_style
                        if height_pt < _MAX_AUTO_HEIGHT_PT
                        else self._add_fixed_height_style(height_pt),
                    )
                for drawing in list_drawings(cell.element):
                    self._extend_drawing_extent(drawing, self._sum_widths_pt(0, cell.column), top_pt)
            top_pt, tallest_pt = top_pt + height_pt * get_repeat_count(row, "rows-repeated"), max(tallest_pt, height_pt)
        return tallest_pt

    def _move_unanchored_drawings(self, width_pt: float) -> None:
        """Move drawings without a cell anchor to the right of the table, where they cannot cover widened cells."""
        for drawing in select_elements(self._element, "table:shapes/draw:frame"):
            drawing.set(qualify_name("svg:x"), f"{max(width_pt, parse_points(drawing.get(qualify_name('svg:x'))))}pt")
            if parse_points(drawing.get(qualify_name("svg:width"))) < 1:  # a chart sheet leaves the size to the window
                drawing.attrib.update({qualify_name("svg:width"): "500pt", qualify_name("svg:height"): "350pt"})
            self._extend_drawing_extent(drawing, 0, 0)

    def _add_fixed_height_style(self, height_pt: float) -> str:
        properties = {"style:use-optimal-row-height": "false", "style:row-height": f"{height_pt:.0f}pt"}
        return self._styles.add_style("table-row", properties)

    def _extend_drawing_extent(self, drawing: Element, left_pt: float, top_pt: float) -> None:
        x, y, width, height = (
            parse_points(drawing.get(qualify_name(f"svg:{key}"))) for key in ("x", "y", "width", "height")
        )
        right_pt, bottom_pt = self._drawing_extent_pt
        self._drawing_extent_pt = max(right_pt, left_pt + x + width), max(bottom_pt, top_pt + y + height)

    def _repeat_header(self) -> None:
        if not self._rows or select_elements(self._element, "table:table-header-rows"):
            return
        row = self._rows[
            layout.find_header_index([cell.text for cell in self._list_visible_cells(row)] for row in self._rows)
        ]
        value_types = [
            cell.element.get(qualify_name("office:value-type")) for cell in self._list_visible_cells(row) if cell.text
        ]
        is_header = len(value_types) > 1 and (
            value_types.count("string") > len(value_types) / 2 or len(value_types) > 2
        )
        if is_header and row.getparent() is self._element and get_repeat_count(row, "rows-repeated") == 1:
            header = add_element(self._element, "table:table-header-rows")
            row.addprevious(header)
            header.append(row)

    def _set_page_layout(self, width_pt: float, height_pt: float) -> None:
        """Give the sheet its own page size, keeping its header and footer and adding its name to the header."""
        style = self._styles.copy_style(self._element.get(_STYLE_ATTRIBUTE))
        master = self._styles.copy_style(style.get(qualify_name("style:master-page-name"), "Default"))
        page = self._styles.copy_style(master.get(qualify_name("style:page-layout-name")))
        self._element.set(_STYLE_ATTRIBUTE, style.get(qualify_name("style:name")))
        style.set(qualify_name("style:master-page-name"), master.get(qualify_name("style:name")))
        master.set(qualify_name("style:page-layout-name"), page.get(qualify_name("style:name")))
        for properties in select_elements(page, "style:page-layout-properties"):
            page.remove(properties)
        properties = {
            "fo:page-width": f"{width_pt:.0f}pt",
            "fo:page-height": f"{height_pt:.0f}pt",
            "style:print-orientation": "landscape" if width_pt > height_pt else "portrait",
            "style:scale-to-X": "1",
            "style:scale-to-Y": "0",
            "style:print": "charts drawings objects zero-values grid",
        } | {f"fo:margin-{side}": f"{layout.MARGIN_PT}pt" for side in ("top", "right", "bottom", "left")}
        page.insert(0, add_element(page, "style:page-layout-properties", properties))
        for header in select_elements(master, "style:header[@style:display='false']"):
            header.clear()
        for header in select_elements(master, "style:header[not(.//text:sheet-name)]"):
            [region] = select_elements(header, "*[text:p]")[:1] or [header]
            add_element(add_element(region, "text:p"), "text:sheet-name")


def _copy_cell_to_row(row: Element, cell: SheetCell) -> None:
    """Copy a cell's text into the same column of another row."""
    column = 0
    for element in row:
        repeat_count = get_repeat_count(element, "columns-repeated")
        if column + repeat_count > cell.column:
            label = etree.Element(cell.element.tag, dict(cell.element.attrib))
            label.attrib.pop(qualify_name("table:formula"), None)
            label.extend(map(copy.deepcopy, list_paragraphs(cell.element)))
            before, after = cell.column - column, column + repeat_count - cell.column - 1
            for part, count in ((copy.copy(element), before), (label, 1), (copy.copy(element), after)):
                if count:
                    part.set(qualify_name("table:number-columns-repeated"), str(count))
                    element.addprevious(part)
            row.remove(element)
            return
        column += repeat_count
