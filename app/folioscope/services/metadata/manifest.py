"""Parses a CSV manifest: one row for each document, and one column for each metadata key."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from folioscope.domain.metadata import SYNC_PREFIX, Metadata, Scalar
from folioscope.ingest.text.decoding import decode_text
from folioscope.schemas.metadata import ColumnType, ManifestOptions
from folioscope.services.metadata.column_types import TypedColumn, build_manifest_error, convert_columns, unquote_cell
from folioscope.text.csv_dialect import detect_delimiter

_MAX_ROWS, _MAX_COLUMNS, _HEADER_SEARCH_ROWS, _SAMPLE_CHARS = 200_000, 200, 20, 100_000
_NAME_HEADERS = ("documentid", "path", "filepath", "filename", "file", "documentname", "document", "name", "id")
"""By priority, since a manifest with a file name column may also have a `name` or an `id` of its own."""
_DELIMITER_DECLARATION = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*(\r\n?|\n)', re.I)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_METADATA_ADAPTER = TypeAdapter[Metadata](Metadata)

_Row = tuple[int, list[str]]
"""A row number and its cells."""


class ManifestRow(NamedTuple):
    number: int
    name: str
    metadata: Metadata


class Manifest(NamedTuple):
    types: dict[str, ColumnType]
    rows: list[ManifestRow]


def parse_manifest(content: bytes, text_keys: Collection[str], options: ManifestOptions) -> Manifest:
    """`text_keys` have only text values in the collection, so their columns are not converted to numbers."""
    text = unicodedata.normalize("NFC", _decode_manifest(content, options.encoding))
    if declaration := _DELIMITER_DECLARATION.match(text):
        text, delimiter = text[declaration.end() :], declaration[1]
    else:
        sample = re.sub(r"\r\n?", "\n", text[:_SAMPLE_CHARS])
        delimiter = detect_delimiter(sample, lambda cells: _find_name_column(cells) is not None)
    header, rows = _split_header(list(_iter_rows(text, delimiter)))
    if (name_index := _find_name_column(header)) is None:
        name_index = next(index for index, key in enumerate(header) if key)
    keys = {index: key for index, key in enumerate(header) if key and index != name_index}
    cells_by_key: dict[str, dict[str, int]] = {key: {} for key in keys.values()}
    for number, cells in rows:
        for index, cell in enumerate(cells):
            if cell and index in keys:
                cells_by_key[keys[index]].setdefault(cell, number)
            elif cell and index != name_index:
                hint = "Name the column, or put quotes around a cell that contains the delimiter."
                raise build_manifest_error(number, f"Column {index + 1} has a value but no header.", hint)
    if reserved_key := next((key for key in cells_by_key if key.startswith(SYNC_PREFIX)), None):
        raise build_manifest_error(None, f"The key `{reserved_key}` is reserved for sync.", "Remove that column.")
    columns = convert_columns(cells_by_key, text_keys, delimiter, options)
    list_keys = {key for key in columns if [*keys.values()].count(key) > 1}
    return Manifest(
        {key: column.type for key, column in columns.items()},
        [_build_row(row, name_index, keys, columns, list_keys) for row in rows],
    )


def _decode_manifest(content: bytes, encoding: str | None) -> str:
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise build_manifest_error(None, "The manifest is a workbook, not CSV.", "Save the sheet as CSV UTF-8.")
    try:
        return decode_text(content, encoding)
    except (LookupError, ValueError) as error:
        message = f"`encoding` is not a text encoding: {encoding}."
        raise build_manifest_error(None, message, "Give one such as utf-8 or cp1252.") from error


def _iter_rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the non-blank rows without their trailing empty cells. Strict: an unclosed quote would hide later rows."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    row_count = 0
    for number in itertools.count(1):
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise build_manifest_error(number, f"This is not CSV: {error}.", "Check its quotation marks.") from error
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > _MAX_COLUMNS or (row_count := row_count + bool(cells)) > _MAX_ROWS:
            message = f"A manifest can have {_MAX_ROWS:,} rows and {_MAX_COLUMNS} columns."
            raise build_manifest_error(number, message, "Split it.")
        if cells:
            yield number, cells


def _split_header(rows: Sequence[_Row]) -> tuple[list[str], Sequence[_Row]]:
    """The header is the first row with a name column, or else with two cells. Rows above it are titles."""
    candidates = [index for index, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS]) if sum(map(bool, cells)) > 1]
    if not candidates:
        hint = "Start with a row such as `name,year,owner`, and add one row for each document."
        raise build_manifest_error(None, "The manifest has no header with a name column and a metadata key.", hint)
    index = next((index for index in candidates if _find_name_column(rows[index][1]) is not None), candidates[0])
    return [" ".join(cell.split()) for cell in rows[index][1]], rows[index + 1 :]


def _find_name_column(header: Sequence[str]) -> int | None:
    names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in header]
    return next((names.index(name) for name in _NAME_HEADERS if name in names), None)


def _build_row(
    row: _Row, name_index: int, keys: Mapping[int, str], columns: Mapping[str, TypedColumn], list_keys: Collection[str]
) -> ManifestRow:
    number, cells = row
    values: dict[str, list[Scalar]] = {}
    for index, cell in enumerate(cells):
        if index in keys and cell in columns[keys[index]].values:
            values.setdefault(keys[index], []).append(columns[keys[index]].values[cell])
    try:
        metadata = _METADATA_ADAPTER.validate_python(
            {key: items if key in list_keys else items[0] for key, items in values.items()}
        )
    except ValidationError as error:
        detail = error.errors()[0]
        message = f"`{str(next(iter(detail['loc']), 'metadata'))[:100]}`: {detail['msg']}."
        raise build_manifest_error(number, message, "Shorten the cell, or remove its column.") from error
    return ManifestRow(number, unquote_cell(cells[name_index]) if name_index < len(cells) else "", metadata)
