"""Classifies short texts by their form. Numbers are parsed in `folioscope.text`."""

import re

CURRENCY_SYMBOL = r"(?:[A-Z]{0,2}[$\u20ac\u00a3\u00a5\u20b9])"
CURRENCY_CODE = r"(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|RMB|SEK|NOK|DKK|PLN)"
_SIGN = r"[-+~<>\u2212\u2013\u2248\u2264\u2265\u00b1\u25b2\u25bc\u2191\u2193]"
_DIGITS = r"(?:\d+(?:[.,'\u2019]\d+|[ \u00a0\u202f]\d{3}(?!\d))*|\.\d+)"
_SUFFIX = (
    rf"(?:[%\u2030\u00d7]|\u00b0[CF]?|{CURRENCY_SYMBOL}|{CURRENCY_CODE}|[KMB]|[kMGT]Wh?|[KMGT]B|(?:m|b|tr)illion"
    r"|(?!(?:st|nd|rd|th|to|of|or|and|in|at|on|by|is|for|the)\b)[a-z]{1,3}[23\u00b2\u00b3]?)"
)
_NUMBER = re.compile(
    rf"(?:[(]|{_SIGN}|{CURRENCY_SYMBOL}|{CURRENCY_CODE}| ){{0,5}}{_DIGITS}(?: ?[)])?(?: ?{_SUFFIX})?(?: ?[)])?-?"
    rf"(?: ?\u00b1 ?{_DIGITS}%?| ?\((?:{_SIGN}?{_DIGITS}%?|{_SIGN})\))?[*\u2020\u2021]{{0,3}}"
)
_PLACEHOLDER = re.compile(
    rf"{CURRENCY_SYMBOL}? ?(?:[-\u2012-\u2015\u2212]{{1,3}}|(?i:n[/.]?[am]\.?|nil)|\*{{1,2}}) ?%?"
)
_YEAR = r"(?:19|20)\d\d"
YEAR = re.compile(rf"(?<![\d,.]){_YEAR}(?![\d%]|[.,]\d)")
_BARE_YEAR = re.compile(rf"{_YEAR}(?: ?\(\w\)|\*+)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_PERIOD = re.compile(
    rf"(?:(?:fiscal|year|fy|[qh][1-4]|(?:\d\d? )?{_MONTH}(?: \d\d?)?),? ?)*{_YEAR}(?:[/-]\d\d)?[aef]?:?"
    rf"|fy ?\d\d|[qh][1-4]|{_MONTH}",
    re.IGNORECASE,
)
PERIOD_HEADER = re.compile(rf"\b(?:end(?:ed|ing)|as (?:of|at)|{_YEAR})\b|,$", re.IGNORECASE)
_TOTAL = re.compile(r"^(?:grand |sub-? ?)?totals?\b|\b(?:sub-?)?total:?$|^(?:sum|overall|all)$", re.IGNORECASE)
CAPTION = re.compile(
    r"(?P<kind>(?i:table|tab\.|figure|fig\.|chart|exhibit|graph|diagram))\s?"
    r"(?:[A-Z]?[.-]?\d+(?:[.-]\d+)*[a-z]?|[IVX]+|[A-Z])(?:\s?[.:|\u2013\u2014-](?!\d)|$|\s+(?=[A-Z(]))"
)
BULLET = re.compile(r"[\u2022\u25cf\u25cb\u25e6\u25aa\u25a0\u25a1\u2023\u25ba\u27a2\u2713\u00b7\ue000-\uf8ff]")
LIST_MARKER = re.compile(rf"(?:{BULLET.pattern}|[-*\u2013o]|\(?(?:\d{{1,2}}|[a-z]|[ivx]{{1,4}})[.)])")
_CONNECTOR = re.compile(r"(?:[,&/\u2013-]|\b(?:and|or|of|to|for|from|in|on|by|with|the|at|per|before|due))$")


def is_number(text: str) -> bool:
    return len(text) < 40 and _NUMBER.fullmatch(text) is not None


def is_placeholder(text: str) -> bool:
    """Whether `text` marks a cell without a value, such as a dash or "n/a"."""
    return len(text) < 8 and _PLACEHOLDER.fullmatch(text) is not None


def is_year(text: str) -> bool:
    return _BARE_YEAR.fullmatch(text) is not None


def is_period(text: str) -> bool:
    """Whether `text` is only a year, a quarter, a month or a date with a year."""
    return len(text) < 40 and _PERIOD.fullmatch(text) is not None


def is_total(text: str) -> bool:
    return _TOTAL.search(text) is not None


def is_sentence(text: str) -> bool:
    """A label can end with a period too, but after a capitalized abbreviation such as "Inc."."""
    is_lowercase = [word.islower() for word in text.split()]
    return (
        len(is_lowercase) > 4 and text.endswith(".") and is_lowercase[-1] and 2 * sum(is_lowercase) >= len(is_lowercase)
    )


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def is_wrapped(first_line: str, second_line: str) -> bool:
    """Whether the wording shows that `second_line` continues `first_line`."""
    if first_line.endswith(":"):
        return False
    if first_line.count("(") > first_line.count(")") or _CONNECTOR.search(first_line):
        return True
    first_word = second_line.split(" ", 1)[0]
    return first_word.islower() and first_word[0].isalpha() and not first_line[0].islower()


def join_lines(first_line: str, second_line: str) -> str:
    """Join two lines with a space, or without the hyphen if it splits a word."""
    if not first_line.endswith("-") or not first_line[-2:-1].isalpha():
        return f"{first_line} {second_line}"
    is_compound = "-" in first_line.rsplit(" ", 1)[-1][:-1] or not second_line[:1].islower()
    return first_line + second_line if is_compound else first_line[:-1] + second_line
