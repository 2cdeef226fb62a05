"""The project's number parser: signs, separators, currencies, scales, percentages, number words and ordinals."""

import re
from dataclasses import dataclass
from decimal import Decimal

_UNIT_WORDS = """
zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
eighteen nineteen
"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_WORDS = """
first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth
sixteenth seventeenth eighteenth nineteenth twentieth
"""
CARDINALS = {word: value for value, word in enumerate(_UNIT_WORDS.split())}
CARDINALS |= {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
ORDINALS = {word: value for value, word in enumerate(_ORDINAL_WORDS.split(), 1)}
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12, "lakh": 10**5, "crore": 10**7}

_BELOW_HUNDRED = rf"(?:(?:{'|'.join(_TENS_WORDS.split())})(?:[- ](?:{'|'.join(_UNIT_WORDS.split()[1:10])})\b)?"
_BELOW_HUNDRED += rf"|{'|'.join(_UNIT_WORDS.split())})\b"
CARDINAL_PATTERN = rf"(?:{_BELOW_HUNDRED}(?:[ ]hundred\b(?:[ ](?:and[ ])?{_BELOW_HUNDRED})?)?)"
"""A regular expression without groups for a lower-case number word below 10,000, such as "forty-two"."""
ORDINAL_PATTERN = rf"(?:\d{{1,5}}(?:st|nd|rd|th)|{'|'.join(ORDINALS)})\b"
"""A regular expression without groups for "3rd" or "third"."""

_SCALE_ABBREVIATIONS = {"k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion"}
_SCALE_ABBREVIATIONS |= {"bn": "billion", "t": "trillion", "tn": "trillion"}
_UNAMBIGUOUS_ABBREVIATIONS = frozenset({"k", "K", "M", "mn", "B", "bn"})  # without a currency, "4 m" is a length
_CURRENCY = r"(?:[A-Z]{0,2}[$\u20ac\u00a3\u00a5\u20b9]|\b(?i:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|RMB))"
_QUANTITY = re.compile(
    rf"""(?:(?P<outer_currency>{_CURRENCY})\s?(?=[(\u2212-]))?
    (?:(?<![\w%])(?P<minus>[-\u2212\u2013])|(?<![\w%])(?P<open>\()\s?)?
    (?:(?P<currency>{_CURRENCY})\s?)?
    (?: (?P<continental>[1-9]\d{{0,2}}(?:(?:\.\d{{3}})+(?=,\d)|(?:\.\d{{3}}){{2,}}(?!\.?\d)))
      | (?P<integer>[1-9]\d{{0,2}}(?:(?:(?:,\d\d)*,\d{{3}}(?!\d))+|(?:[ '\u2019\u00a0\u202f]\d{{3}}(?!\d|,\d{{3}}))+)
        |\d+|(?<![\w.])(?=\.\d))
      | \b(?P<words>(?i:{CARDINAL_PATTERN})) )
    (?(words)|(?:(?:\.|(?P<comma>(?<!\b(?:19|20)\d\d),)(?=\d+(?!,?\d)))(?P<fraction>\d+))?)""",
    re.VERBOSE,
)
_SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_PLAIN_EXPONENT = str.maketrans(f"{_SUPERSCRIPT_DIGITS}⁺⁻\u2212", "0123456789+--", "^")
_POWER_OF_TEN = re.compile(
    rf"(?P<base>\s?[\u00d7x*\u00b7\u22c5]\s?10)?(?P<exponent>[⁺⁻]?[{_SUPERSCRIPT_DIGITS}]{{1,2}}|\^[-+\u2212]?\d\d?)"
    rf"(?![\d{_SUPERSCRIPT_DIGITS}]|\.\d|\u00b7[{_SUPERSCRIPT_DIGITS}])"
)
_CLOSING_PARENTHESIS = re.compile(r"\s?\)")
_SUFFIX = re.compile(
    rf"\s?(?P<percent>%|(?i:per ?cent)\b)|[\s-]?(?P<scale>(?i:{'|'.join(SCALES)}))s?\b"
    rf"|\s?(?P<abbreviation>(?i:{'|'.join(_SCALE_ABBREVIATIONS)}))\b"
)
_NEXT_WORD = re.compile(r"\s*([^\W\d_]+)")
_TRAILING_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join([*CARDINALS, 'hundred', *SCALES])})\s$", re.IGNORECASE)
_SCALE_WORD = re.compile(rf"(?:{'|'.join(SCALES)})(?=s?\b)", re.IGNORECASE)  # not "Lakhani" or "millionaire"


@dataclass(frozen=True, slots=True)
class Quantity:
    number: Decimal
    """The signed number as printed, without its scale."""
    scale: str = ""
    """A key of `SCALES`, or empty."""
    currency: str = ""
    """The symbol or code as printed, or empty."""
    is_percent: bool = False
    has_decimal_comma: bool = False
    """True for "3,5" and "1.234,5". Without context "3,5" can also be a list of two numbers."""
    next_word: str = ""
    """The word that directly follows, which is often the unit."""
    start: int = 0
    end: int = 0

    @property
    def value(self) -> Decimal:
        """`number` multiplied by `scale`. A percentage is not divided by 100."""
        return self.number * SCALES.get(self.scale, 1)

    @property
    def decimal_places(self) -> int:
        return max(-int(self.number.as_tuple().exponent), 0)

    @property
    def is_year(self) -> bool:
        return self.end - self.start == 4 and 1900 <= self.number <= 2100


def find_quantities(
    text: str, *, include_words: bool = False, accounting: bool = True, ignore_case: bool = False
) -> list[Quantity]:
    """Return every number in `text`, such as "$1,234.5", "12%", "4.2bn", "4 x 10⁵" or "(87)".

    A comma separates thousands if exactly three digits follow it, and decimals otherwise. `include_words` adds number
    words. `accounting=False` reads "(45%)" as positive, as prose does. `ignore_case` is for case-folded text: it
    accepts "m" and "b" as scales without a currency.
    """
    quantities = []
    position = 0
    while match := _QUANTITY.search(text, position):
        quantity = _build_quantity(match, accounting=accounting, ignore_case=ignore_case)
        position = max(quantity.end, match.end())
        if include_words or not match["words"]:
            quantities.append(quantity)
    return quantities


def parse_quantity(text: str, *, include_words: bool = False) -> Quantity | None:
    """Return the only number in `text`, or None if it has none or several."""
    quantities = find_quantities(text, include_words=include_words)
    return quantities[0] if len(quantities) == 1 else None


def parse_integer(text: str) -> int | None:
    """Return the value of "14", "14th", "fourteen", "fourteenth" or "two hundred and six", or None for other text."""
    text = text.strip().lower()
    if match := re.fullmatch(r"(\d{1,18})(?:st|nd|rd|th)?", text):
        return int(match[1])
    if not re.fullmatch(CARDINAL_PATTERN, text):
        return ORDINALS.get(text)
    total = 0
    for word in re.split("[- ]", text):
        total = total * 100 if word == "hundred" else total + CARDINALS.get(word, 0)
    return total


def find_scale(text: str) -> str:
    """Return the first scale word in `text`, such as "million" for "(in millions)", or an empty string."""
    match = _SCALE_WORD.search(text)
    return match[0].lower() if match else ""


def format_number(number: Decimal, max_decimal_places: int = 2) -> str:
    """Format `number` with thousands separators and without trailing zeros. A small number keeps three digits."""
    decimal_places = max(max_decimal_places, 2 - number.adjusted()) if number else 0
    text = f"{number if number else Decimal(0):,.{decimal_places}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _build_quantity(match: re.Match[str], *, accounting: bool, ignore_case: bool) -> Quantity:
    text, (number, end) = match.string, _parse_magnitude(match)
    currency = match["currency"] or match["outer_currency"] or ""
    closing = _CLOSING_PARENTHESIS.match(text, end) if match["open"] else None
    suffix = _SUFFIX.match(text, closing.end() if closing else end)
    abbreviation = (suffix["abbreviation"] or "") if suffix else ""
    is_scale = currency or abbreviation in _UNAMBIGUOUS_ABBREVIATIONS or (ignore_case and abbreviation in ("m", "b"))
    if abbreviation and (not is_scale or match["words"]):
        suffix, abbreviation = None, ""
    end = suffix.end() if suffix else end
    if match["open"] and not closing:
        closing = _CLOSING_PARENTHESIS.match(text, end)
    is_negative = closing is not None and accounting and _is_accounting_negative(match, number)
    if closing and is_negative:
        end = max(end, closing.end())
    start = match.start()
    if match["open"] and not is_negative:
        start = min(
            match.start(group) for group in ("currency", "continental", "integer", "words") if match.start(group) >= 0
        )
    next_word = _NEXT_WORD.match(text, end)
    return Quantity(
        number=-number if is_negative or match["minus"] else number,
        scale=_SCALE_ABBREVIATIONS.get(abbreviation.lower()) or ((suffix and suffix["scale"]) or "").lower(),
        currency=currency,
        is_percent=bool(suffix and suffix["percent"]),
        has_decimal_comma=bool(match["comma"] or match["continental"]),
        next_word=next_word[1] if next_word else "",
        start=start,
        end=end,
    )


def _parse_magnitude(match: re.Match[str]) -> tuple[Decimal, int]:
    """Return the unsigned number, including a power of ten, and its end offset."""
    number, power = _parse_digits(match), _POWER_OF_TEN.match(match.string, match.end())
    if not power or not (power["base"] or (match["integer"] == "10" and not match["fraction"])):
        return number, match.end()
    scientific = Decimal(f"{number if power['base'] else Decimal(1):f}E{power['exponent'].translate(_PLAIN_EXPONENT)}")
    return Decimal(f"{scientific:f}"), power.end()


def _parse_digits(match: re.Match[str]) -> Decimal:
    if match["words"]:
        return Decimal(parse_integer(match["words"]) or 0)
    digits = re.sub(r"\D", "", match["continental"] or match["integer"])
    return Decimal(f"0{digits}.{match['fraction'] or ''}")


def _is_accounting_negative(match: re.Match[str], number: Decimal) -> bool:
    """False for a year, as in "Smith (2019)", and for a restated number word, as in "sixty (60) days"."""
    is_year = match[0] == f"({number}" and 1900 <= number <= 2100 and not match["fraction"]
    restates_word = _TRAILING_NUMBER_WORD.search(match.string, max(0, match.start() - 12), match.start())
    return not (is_year or restates_word or match["words"])
