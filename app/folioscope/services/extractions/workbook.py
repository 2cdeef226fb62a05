"""Writes an extraction as an XLSX workbook, in memory that does not grow with its rows."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from folioscope.agent.extraction.schema import parse_schema
from folioscope.schemas.extractions import DocumentCells, ExtractionCell, ExtractionColumn

_CHUNK_BYTES = 1 << 18
_MAX_SHEET_ROWS = 1_048_576
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits, so a longer identifier is written as text
_FIRST_EXACT_DATE = date(1900, 3, 1)
_FILL_COLORS = {"uncertain": "#FFEB9C", "corrected": "#DDEBF7", "rejected": "#FFC7CE", "failed": "#FFC7CE"}
_SOURCE_WIDTHS = {"Document": 32, "Column": 20, "Value": 20, "Unit": 8, "Scale": 10, "Status": 12, "Page": 6}
_SOURCE_WIDTHS |= {"Quote": 60, "Link": 10, "Extracted value": 20, "Reason": 50, "Answer id": 32, "Document id": 32}


def describe_status(cell: ExtractionCell) -> str:
    """The outcome of the review if there is one, since it supersedes the status of the answer."""
    return cell.review or cell.status


def flatten_value(value: JsonValue) -> str | float | None:
    """A list of scalars is joined by semicolons, and any other list or object becomes JSON."""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return "; ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def iter_workbook_chunks(
    columns: Sequence[ExtractionColumn], rows: Iterable[DocumentCells], base_url: str
) -> Iterator[bytes]:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix="folioscope-") as directory:
        path = Path(directory, "extraction.xlsx")
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": directory, "use_zip64": True}) as workbook:
            _WorkbookWriter(workbook, columns, base_url).write_rows(rows)
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


class _WorkbookWriter:
    def __init__(self, workbook: Any, columns: Sequence[ExtractionColumn], base_url: str) -> None:
        self._workbook, self._base_url = workbook, base_url.rstrip("/")
        keywords = {column.name: parse_schema(column.json_schema).schema.keys() for column in columns}
        self._date_columns = {name for name, keys in keywords.items() if "format" in keys and "enum" not in keys}
        self._header_format = workbook.add_format({"bold": True, "bottom": 1})
        self._link_format = workbook.add_format({"font_color": "blue", "underline": 1})
        self._formats: dict[tuple[str | None, bool], Any] = {}
        headers = [("Document", 32), *((column.name, max(len(column.name) + 4, 16)) for column in columns)]
        self._values, self._statuses = self._add_sheet("Values", headers), self._add_sheet("Statuses", headers)
        self._sources, self._source_count = self._add_sheet("Sources", _SOURCE_WIDTHS.items()), 0
        definitions = self._add_sheet("Columns", [("Column", 20), ("Question", 60), ("Schema", 40)])
        for index, column in enumerate(columns, 1):
            self._write_row(definitions, index, [column.name, column.question, json.dumps(column.json_schema)])

    def write_rows(self, rows: Iterable[DocumentCells]) -> None:
        for row_index, row in enumerate(rows, 1):
            self._write_row(self._statuses, row_index, [row.document_name, *map(describe_status, row.cells.values())])
            self._write_value(self._values, row_index, 0, row.document_name)
            for column_index, (name, cell) in enumerate(row.cells.items(), 1):
                value = self._convert_value(name, cell.value)
                self._write_value(self._values, row_index, column_index, value, _FILL_COLORS.get(describe_status(cell)))
                self._write_sources(row, name, cell)
            self._values.autofilter(0, 0, row_index, len(row.cells))

    def _write_sources(self, row: DocumentCells, name: str, cell: ExtractionCell) -> None:
        """One line for each citation, or one line without a source."""
        value, extracted_value = (self._convert_value(name, value) for value in (cell.value, cell.extracted_value))
        notes = " ".join(filter(None, [cell.reason, *cell.warnings]))
        for page, quote in dict.fromkeys((item.page, item.quote) for item in cell.citations) or [(None, None)]:
            sheet_index, row_index = divmod(self._source_count, _MAX_SHEET_ROWS - 1)
            if sheet_index and not row_index:
                self._sources = self._add_sheet(f"Sources {sheet_index + 1}", _SOURCE_WIDTHS.items())
            self._source_count += 1
            values = [row.document_name, name, value, cell.unit, cell.scale if cell.scale > 1 else None]
            values += [describe_status(cell), page, quote, None, extracted_value, notes or None]
            self._write_row(self._sources, row_index + 1, [*values, cell.answer_id, row.document_id])
            if cell.answer_id:  # a formula, since a sheet holds at most 65,530 hyperlinks
                url = f"{self._base_url}/#/answers/{cell.answer_id}".replace('"', "%22")
                link_index = list(_SOURCE_WIDTHS).index("Link")
                self._sources.write_formula(
                    row_index + 1, link_index, f'=HYPERLINK("{url}","Open")', self._link_format, "Open"
                )

    def _convert_value(self, column_name: str, value: JsonValue) -> object:
        if column_name in self._date_columns and isinstance(value, str):
            return parsed if (parsed := date.fromisoformat(value)) >= _FIRST_EXACT_DATE else value
        return str(value) if isinstance(value, int) and abs(value) >= _MAX_EXACT_INTEGER else flatten_value(value)

    def _add_sheet(self, name: str, headers: Iterable[tuple[str, int]]) -> Any:
        sheet = self._workbook.add_worksheet(name)
        sheet.freeze_panes(1, 1)
        for index, (header, width) in enumerate(headers):
            sheet.set_column(index, index, width)
            _write_text(sheet, 0, index, header, self._header_format)
        return sheet

    def _write_row(self, sheet: Any, row_index: int, values: Iterable[object]) -> None:
        for column_index, value in enumerate(values):
            self._write_value(sheet, row_index, column_index, value)

    def _write_value(
        self, sheet: Any, row_index: int, column_index: int, value: object, color: str | None = None
    ) -> None:
        if (key := (color, isinstance(value, date))) not in self._formats:
            properties = {"bg_color": color, "num_format": "yyyy-mm-dd" if isinstance(value, date) else None}
            self._formats[key] = self._workbook.add_format({name: rule for name, rule in properties.items() if rule})
        if isinstance(value, str):
            _write_text(sheet, row_index, column_index, value, self._formats[key])
        elif value is not None or color:
            sheet.write(row_index, column_index, value, self._formats[key])


def _write_text(sheet: Any, row_index: int, column_index: int, text: str, cell_format: Any) -> None:
    """`write` would turn some text into a formula or link, and `write_string` takes `<r>...</r>` for raw XML."""
    is_markup = text.startswith("<r>") and text.endswith("</r>")
    sheet.write_string(row_index, column_index, f"{text} " if is_markup else text, cell_format)
