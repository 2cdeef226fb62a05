"""Reads the values of native charts. A chart without data labels shows them only as the size of its shapes."""

import contextlib
import re
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal

from folioscope.ingest.office.package import OfficePackage, get_attribute
from folioscope.ingest.office.sheet_xml import Element, get_repeat_count, qualify_name, select_elements
from folioscope.ingest.office.supplements import LAST_PAGE, Supplement
from folioscope.ingest.reporting import report_warning
from folioscope.ingest.text.blocks import TextTable

MAX_CHART_ROWS, MAX_CHART_SERIES = 100, 24
_EXCEL_EPOCH = date(1899, 12, 30)
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_CURRENCY_SYMBOL = re.compile(r"[$£€¥₹₩]")


def read_ooxml_chart(package: OfficePackage, part_name: str, anchor: int | str) -> Iterator[Supplement]:
    """Yields nothing if the chart's data labels show every value."""
    chart = package.parse_part(part_name)
    series = [*chart.iter("{*}ser")]
    if series and all(map(_has_value_labels, series)):
        return
    title = chart.find("{*}chart/{*}title")
    title_text = "" if title is None else "".join(text.text or "" for text in title.iter("{*}t", "{*}v"))
    # Series share a table if they have the same categories. Those of a scatter chart have their own x values.
    columns_by_categories: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for name, categories, values in (*map(_read_series, series), *_iter_extended_series(chart)):
        columns_by_categories.setdefault(tuple(categories.items()), []).append((name, values))
    for category_items, columns in columns_by_categories.items():
        categories, indexes = dict(category_items), sorted({index for _, values in columns for index in values})
        rows = [
            [
                categories.get(index, "" if categories else str(index + 1)),
                *(values.get(index, "") for _, values in columns),
            ]
            for index in indexes
        ]
        if not rows:
            report_warning("chart_not_read", "A chart has no stored values. Export the file as PDF, and upload that.")
        yield from _build_supplement(anchor, title_text, [["Category", *(name for name, _ in columns)], *rows])


def iter_workbook_charts(workbook: Element, package: OfficePackage) -> Iterator[Supplement]:
    """The charts whose values are on no visible sheet. They are listed below the last page."""
    sheets = [sheet for sheet in workbook.iter("{*}sheet") if sheet.get("state", "visible") == "visible"]
    visible_names, parts = {sheet.get("name") for sheet in sheets}, package.get_relationships("xl/workbook.xml")
    sheet_parts = [part.part_name for sheet in sheets if (part := parts.get(get_attribute(sheet, "id") or ""))]
    for drawing in (name for part_name in sheet_parts for name in package.list_related_parts(part_name, "drawing")):
        for name in package.list_related_parts(drawing, "chart"):
            references = package.parse_part(name).xpath(
                "//*[local-name()='val' or local-name()='yVal']//*[local-name()='f']/text()"
            )
            sheet_names = {reference.rpartition("!")[0].strip("('").replace("''", "'") for reference in references}
            if not sheet_names or not sheet_names <= visible_names:
                yield from read_ooxml_chart(package, name, LAST_PAGE)


def read_odf_chart(content: Element, anchor: int | str) -> Iterator[Supplement]:
    """`content` is the root of an embedded object, which need not be a chart."""
    labelled_styles = select_elements(content, "*/style:style[*/@chart:data-label-number='value']/@style:name")
    if all(series.get(qualify_name("chart:style-name")) in labelled_styles for series in content.iter("{*}series")):
        return
    rows = [
        [
            _format_number(value, "") if (value := cell.get(qualify_name("office:value"))) else _get_odf_text(cell)
            for cell in row
            for _ in range(min(get_repeat_count(cell, "columns-repeated"), MAX_CHART_SERIES))
        ]
        for row in select_elements(content, ".//chart:chart/table:table//table:table-row")
    ]
    title = " ".join(map(_get_odf_text, select_elements(content, ".//chart:chart/chart:title")))
    if rows and rows[0]:
        yield from _build_supplement(anchor, title, [[rows[0][0] or "Category", *rows[0][1:]], *rows[1:]])


def _get_odf_text(element: Element) -> str:
    return " ".join(
        "".join(paragraph.itertext()) for paragraph in select_elements(element, "text:p | text:list//text:p")
    )


def _build_supplement(anchor: int | str, title: str, rows: list[list[str]]) -> Iterator[Supplement]:
    if len(rows) > MAX_CHART_ROWS + 1 or len(rows[0]) > MAX_CHART_SERIES + 1:
        message = f"Only the first {MAX_CHART_ROWS} categories and {MAX_CHART_SERIES} series of a chart are listed."
        report_warning("chart_not_read", message, [anchor] if isinstance(anchor, int) and anchor > 0 else [])
    if len(rows) > 1:
        # On a page with vertical text, such as an axis, PDFium starts a new line at a cell of one character.
        table = TextTable(
            [[cell.ljust(2, "\xa0") for cell in row[: MAX_CHART_SERIES + 1]] for row in rows[: MAX_CHART_ROWS + 1]]
        )
        yield Supplement(anchor, f"Chart data: {title}" if title else "Chart data", [table])


def _has_value_labels(series: Element) -> bool:
    labels = series.find("{*}dLbls")
    flag = (series.getparent() if labels is None else series).find("{*}dLbls/{*}showVal")
    has_exceptions = labels is not None and labels.find("{*}dLbl") is not None
    return flag is not None and flag.get("val", "1") in ("1", "true") and not has_exceptions


def _read_series(series: Element) -> tuple[str, dict[int, str], dict[int, str]]:
    """The name of the series, and its categories and values by index."""
    name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v"))
    categories, values = (
        next(series.iterchildren(*tags), None) for tags in (("{*}cat", "{*}xVal"), ("{*}val", "{*}yVal"))
    )
    return name or "Value", _read_points(categories), _read_points(values)


def _iter_extended_series(chart: Element) -> Iterator[tuple[str, dict[int, str], dict[int, str]]]:
    """The series of the chart types of Office 2016, such as waterfall, which LibreOffice does not draw."""
    for series in chart.iter("{*}series"):
        for data in chart.iterfind("{*}chartData/{*}data"):
            if any(reference.get("val") == data.get("id") for reference in series.iterchildren("{*}dataId")):
                name = series.findtext("{*}tx//{*}v") or "Value"
                yield name, _read_points(data.find("{*}strDim")), _read_points(data.find("{*}numDim"))


def _read_points(source: Element | None) -> dict[int, str]:
    if source is None:
        return {}
    is_numeric = next(source.iter("{*}numCache", "{*}numLit", "{*}numDim"), None) is not None
    format_code = source.findtext(".//{*}formatCode") or ""
    points: dict[int, str] = {}
    for level in source.findall(".//{*}lvl") or [source]:  # from the innermost level of categories
        texts = {int(point.get("idx", 0)): "".join(point.itertext()).strip() for point in level.iter("{*}pt")}
        if is_numeric:
            texts = {index: _format_number(text, level.get("formatCode", format_code)) for index, text in texts.items()}
        group = ""
        for index in sorted(points):  # an outer label is stored only for the first category of its group
            group = texts.get(index, group)
            points[index] = f"{group} {points[index]}".strip()
        points = points or texts
    return points


def _format_number(text: str, format_code: str) -> str:
    """A date, a percentage, or the unrounded number with its currency symbol."""
    section = format_code.split(";")[0]
    symbols = _FORMAT_LITERAL.sub("", section).lower().replace("general", "")
    with contextlib.suppress(ValueError, OverflowError):
        if text == "NaN":
            return ""
        if re.search("[dy]|mmm", symbols):
            return (_EXCEL_EPOCH + timedelta(days=float(text))).isoformat()
        number = format(Decimal(f"{float(text) * (100 if '%' in symbols else 1):.13g}"), "f")
        currency = _CURRENCY_SYMBOL.search(section.replace("[$", "["))
        return (
            f"{number}%" if "%" in symbols else re.sub(r"^-?", rf"\g<0>{currency[0]}", number) if currency else number
        )
    return text
