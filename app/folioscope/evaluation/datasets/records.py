"""Reads the records of a CSV, JSON or JSONL file, each with its location for error messages."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from folioscope.domain.errors import InvalidRequestError, TooLargeError
from folioscope.text.csv_dialect import detect_delimiter

MAX_FILE_BYTES = 200_000_000
_MAX_TITLE_ROWS = 50
_CODE_FENCE = re.compile(r"\A```\w*$|^```\s*\Z", re.MULTILINE)  # around questions that a chat model wrote
_WHITESPACE = re.compile(r"\s*")
# Numbers are kept as strings, since 1.50 and 1.5 have different precisions.
_JSON_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)


class FileRecord(NamedTuple):
    location: str
    fields: dict[str, Any]


def build_unreadable_error(location: str, cause: str, hint: str) -> InvalidRequestError:
    return InvalidRequestError("invalid_questions", f"{location}: {cause}", hint)


def read_records(path: Path, is_header: Callable[[Collection[str]], bool]) -> list[FileRecord]:
    """Field names are normalized to snake_case. The format is detected from the content."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TooLargeError("file_too_large", f"{path.name} is larger than {MAX_FILE_BYTES:,} bytes.", "Split it.")
    hint = "Save it as UTF-8; in a spreadsheet, as CSV UTF-8."
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise build_unreadable_error(path.name, "The file is not UTF-8 text.", hint) from error
    if "\x00" in text:
        raise build_unreadable_error(path.name, "The file contains NUL bytes, so it is not plain UTF-8 text.", hint)
    text = _CODE_FENCE.sub("", text)
    if text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl"):
        return list(_parse_json_records(text, path.name))
    return list(_parse_csv_records(text, path.name, is_header))


def _normalize_field_name(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _parse_json_records(text: str, file_name: str) -> Iterator[FileRecord]:
    for line_number, value in _iter_json_values(text, file_name):
        if isinstance(value, dict):
            value = next((value[key] for key in ("examples", "questions") if isinstance(value.get(key), list)), value)
        is_list = isinstance(value, list)
        for number, item in enumerate(value if is_list else [value], 1):
            location = f"{file_name}, item {number}" if is_list else f"{file_name}, line {line_number}"
            if not isinstance(item, dict):
                raise build_unreadable_error(
                    location, "This is not a JSON object.", 'Write {"question": ..., "answer": ...}.'
                )
            yield FileRecord(location, {_normalize_field_name(key): field for key, field in item.items()})


def _iter_json_values(text: str, file_name: str) -> Iterator[tuple[int, Any]]:
    position, line_number = 0, 1
    while (space := _WHITESPACE.match(text, position)) and (start := space.end()) < len(text):
        line_number += text.count("\n", position, start)
        try:
            value, position = _JSON_DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            location, hint = (
                f"{file_name}, line {error.lineno}",
                "JSON takes double quotes, and no comments or trailing commas.",
            )
            raise build_unreadable_error(
                location, f"This is not JSON ({error.msg}, column {error.colno}).", hint
            ) from error
        except RecursionError as error:
            raise build_unreadable_error(
                file_name, "The JSON is nested too deeply.", "Write one object for each question."
            ) from error
        yield line_number, value
        line_number += text.count("\n", start, position)


def _parse_csv_records(text: str, file_name: str, is_header: Callable[[Collection[str]], bool]) -> Iterator[FileRecord]:
    lines = io.StringIO(text).readlines()
    delimiter = detect_delimiter(text, lambda row: is_header(list(map(_normalize_field_name, row))))
    header_line_number, header = _find_header(lines, delimiter, file_name, is_header)
    if duplicate_name := next((key for key in header if key and header.count(key) > 1), None):
        raise build_unreadable_error(file_name, f"Two columns are named `{duplicate_name}`.", "Rename one.")
    rows = csv.reader(lines[header_line_number:], delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        location = f"{file_name}, line {header_line_number + rows.line_num + 1}"
        try:
            row = next(rows, None)
        except csv.Error as error:
            hint = 'Close each quoted cell, and write a quotation mark inside one as "".'
            raise build_unreadable_error(location, f"This is not CSV ({error}).", hint) from error
        if row is None:
            return
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            hint = f"Put quotation marks around a cell that contains {delimiter!r}."
            raise build_unreadable_error(location, f"There are {len(cells)} cells under {len(header)} columns.", hint)
        if len(cells) == 1 and cells[0]:
            raise build_unreadable_error(location, "The line has only one cell.", "Give it an answer, or remove it.")
        if any(cells) and list(map(_normalize_field_name, cells)) != header:  # concatenated exports repeat their header
            yield FileRecord(location, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue="")))


def _find_header(
    lines: list[str], delimiter: str, file_name: str, is_header: Callable[[Collection[str]], bool]
) -> tuple[int, list[str]]:
    """The line number and the normalized column names of the header. Title rows may precede it."""
    for line_number, line in enumerate(lines[:_MAX_TITLE_ROWS], 1):
        header = [
            _normalize_field_name(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        if is_header(header):
            return line_number, header
    hint = "Start the table with the row: question,answer,document,pages"
    raise build_unreadable_error(file_name, "No row names the columns `question` and `answer`.", hint)
