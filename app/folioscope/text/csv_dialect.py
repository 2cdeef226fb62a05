"""Detects the delimiter of CSV text and splits it into rows.

csv.Sniffer fails on title rows above the header, and csv.reader lets one stray quotation mark merge rows.
"""

import collections
import itertools
import re
from collections.abc import Callable, Iterator

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also occur inside numbers and sentences
_DECIMAL_COMMA = re.compile(r"((?:^|[;\t|]) *-?[\d.]+),(?=\d+ ?[^\d,\n]?([;\t|]|$))", re.MULTILINE)  # in a numeric cell
_NUMBER = r"(\d{1,3}([. \xa0']\d{3})*|\d+)(,\d+)?|\d{1,3}(,\d{3})+(\.\d+)?"
_AMOUNT = re.compile(rf"([^\W\d]+:? ){{0,3}}[^\w,;|\t]{{0,3}}({_NUMBER}) ?[^\d,;|\t]{{0,4}}")
_QUOTED_FIELD = re.compile(r'"[^"]*"')
_DELIMITER_DECLARATION = re.compile(r'"?sep=(.)"?\r?\n')  # Excel's convention
_SAMPLE_ROWS = 200
_SAMPLE_CHARS = 1_000_000


def detect_delimiter(text: str, is_header: Callable[[list[str]], bool] = lambda row: False) -> str:
    """The delimiter that yields a row for which `is_header` is true, or else the most rows of equal length.

    For text of a single column, it is a delimiter that splits no row.
    """
    if declaration := _DELIMITER_DECLARATION.match(text):
        return declaration[1]
    text = text[:_SAMPLE_CHARS].replace("\r\n", "\n")
    if _is_single_column(text):
        return _DELIMITERS[0]
    first_line_has_only_commas = re.match(r"[^;\t|\n,]*,[^;\t|\n]*(\n|$)", text)
    sample = text if first_line_has_only_commas or not re.search(r"[;\t|]", text) else _DECIMAL_COMMA.sub(r"\1", text)

    def score_delimiter(delimiter: str) -> tuple[bool, int]:
        rows = [row for row in itertools.islice(iter_csv_rows(sample, delimiter), _SAMPLE_ROWS) if len(row) > 1]
        return any(map(is_header, rows)), max(collections.Counter(map(len, rows)).values(), default=0)

    return max(_DELIMITERS, key=score_delimiter)


def iter_csv_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The non-blank rows of `text`. A quotation mark that does not enclose a field is literal text."""
    position = declaration.end() if (declaration := _DELIMITER_DECLARATION.match(text)) else 0
    column_count = 0
    while position < len(text):
        row, position = _parse_row(text, position, delimiter, column_count)
        column_count = max(column_count, len(row))
        if any(map(str.strip, row)):
            yield row


def _parse_row(text: str, start: int, delimiter: str, column_count: int) -> tuple[list[str], int]:
    """The fields of the row at `start`, and the position after it. `column_count` is that of the earlier rows."""
    row, end = _split_fields(text, start, delimiter)
    first_line, *other_lines = text[start:end].removesuffix("\n").split("\n")
    if other_lines:
        if not _spans_rows([first_line, *other_lines], delimiter, column_count, len(row)):
            return row, end
    elif len(row) >= column_count:  # otherwise two ditto marks may have enclosed a delimiter
        return row, end
    plain_row = [field.lstrip(" ") for field in first_line.split(delimiter)]
    is_plain = len(plain_row) == column_count and plain_row.count('"') > 1
    return plain_row if is_plain else _split_fields(first_line, 0, delimiter)[0], start + len(first_line) + 1


def _spans_rows(lines: list[str], delimiter: str, column_count: int, field_count: int) -> bool:
    """Whether `lines`, which parse as one row of `field_count` fields, are rows that two stray quotes joined."""
    field_counts = {line.count(delimiter) + 1 for line in lines if line.strip()}
    if not min(field_counts) >= column_count > 1:
        return False
    has_ditto_mark = '"' in map(str.strip, lines[0].split(delimiter))
    is_prose = any(f"{delimiter} " in line for line in lines)
    return has_ditto_mark or (field_counts == {column_count} and (field_count != column_count or not is_prose))


def _split_fields(text: str, start: int, delimiter: str) -> tuple[list[str], int]:
    separator, fields = re.escape(delimiter), []
    pattern = re.compile(rf' *(?:"((?:[^"]++|"")*+)" *|([^{separator}\n]*))({separator}|\n|\Z)')
    for field in pattern.finditer(text, start):
        quoted, plain, terminator = field.groups()
        fields.append(quoted.replace('""', '"') if plain is None else plain)
        if terminator != delimiter:
            break
    return fields, field.end()


def _is_single_column(text: str) -> bool:
    """Whether the commas of `text` are within its values, which no header contradicts."""
    unquoted_lines = _QUOTED_FIELD.sub("text", text).split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    lines = [line.strip() for line in unquoted_lines if line.strip()]
    comma_lines = [line for line in lines if "," in line]
    if not comma_lines or any(re.search(r"[;\t|]", line) for line in lines):
        return False
    # Prose has a space after its commas. Unlike column names, it may precede a single column of amounts.
    amounts = [line for line in comma_lines if ", " not in line]
    if amounts:
        has_header = "," not in lines[0] and len(amounts) == len(comma_lines)
        # Without a header, 3,45 may be two integers. Amounts of money have two decimals.
        return all(_AMOUNT.fullmatch(line) and (has_header or re.search(r",\d\d(?!\d)", line)) for line in amounts)
    return "," not in lines[0] and len({line.count(",") for line in lines[lines.index(comma_lines[0]) :]}) > 1
