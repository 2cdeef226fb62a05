"""Formats CSV lines in which a spreadsheet application cannot take text for a formula."""

import csv
import io
import re
from collections.abc import Iterable

BYTE_ORDER_MARK = "\ufeff"
"""Excel needs it to detect UTF-8."""
# A spreadsheet that splits on semicolons or tabs ignores our quotes, and starts a cell after each one or a newline.
_FORMULA_START = re.compile(r'^(?=\s*[=+\-@]|[\t\r])|(?<=[;\t\r\n])(?=[ "]*[=+\-@])')


def format_csv_line(cells: Iterable[object]) -> str:
    """A number is not escaped, so that a negative one stays a number."""
    texts = ("" if c is None else c if isinstance(c, int | float) else _FORMULA_START.sub("'", str(c)) for c in cells)
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(texts)
    return line.getvalue()
