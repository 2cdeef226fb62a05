"""Rule-based judge for short answers. A hedged answer, or a passage that merely contains the gold, is incorrect."""

import difflib
import itertools
import re

from folioscope.evaluation.datasets.questions import Gold
from folioscope.text.numbers import SCALES, Quantity, find_quantities
from folioscope.text.tokens import STOPWORDS, extract_terms, fold_text, split_tokens

_MAX_EXTRA_WORDS = 6  # beyond the words of the question and the gold answer
_LONG_GOLD_WORDS, _MIN_LONG_GOLD_SIMILARITY = 6, 0.85
_RELATIVE_TOLERANCE = 0.01  # for a gold answer with decimals, as in MMLongBench-Doc's protocol
_HEDGES = frozenset({"or", "not", "no", "never", "neither", "t"})  # "t" is what remains of "isn't"
_ITEM_SEPARATOR = re.compile(r"[;\n\u3001]|,(?!\d{3}(?!\d))|\band\b|&")
_ANSWER_BOILERPLATE = re.compile(r"^(the )?answer( is:?|:) +|(?<=.)\.$")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = "|".join(f"{month}(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?" for month in _MONTHS)
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_DATE = re.compile(rf"\b(?:{_DAY}[ .-]+(?:of )?)?({_MONTH})[ .,-]+(?:{_DAY}[ ,]+)?(\d{{4}})\b")


def is_correct(question: str, gold: Gold, answer: str) -> bool:
    question, answer = _normalize_text(question), _normalize_text(answer)
    items = [_normalize_text(item) for item in ([gold] if isinstance(gold, str) else gold)] or ["none"]
    if answer in (", ".join(items), "[]" if not gold else None):
        return True
    if _is_verbose_or_hedged(question, " ".join(items), answer):
        return False
    if len(items) > 1:
        return _matches_list(question, items, answer)
    if amount := _parse_gold_amount(items[0]):
        return _matches_amount(question, amount, answer)
    if split_tokens(items[0]) in (["yes"], ["no"]):
        return split_tokens(answer)[:1] == split_tokens(items[0]) and not {"yes", "no"} <= set(split_tokens(answer))
    if len(parts := _split_items(items[0])) > 1:
        return _matches_list(question, parts, answer)
    if _mentions_other_option(question, items[0], answer):
        return False
    return _matches_phrase(question, items[0], answer) and _count_extra_items(question, items, answer) < 2


def _normalize_text(text: str) -> str:
    def format_iso_date(date: re.Match[str]) -> str:
        day = date[1] or date[3]
        return f"{date[4]}-{_MONTHS.index(date[2][:3]) + 1:02}{f'-{int(day):02}' if day else ''}"

    return _DATE.sub(format_iso_date, _ANSWER_BOILERPLATE.sub("", fold_text(text).strip()))


def _stem_words(text: str) -> list[str]:
    """Return stems in order. Stopwords other than articles are kept, since they can be the answer."""
    tokens = [token for token in split_tokens(text) if token not in ("a", "an", "the")] or split_tokens(text)
    return [(extract_terms(token) or [token])[0] for token in tokens]


def _is_verbose_or_hedged(question: str, gold: str, answer: str) -> bool:
    expected = _stem_words(gold)
    known = {*expected, *_stem_words(question), *STOPWORDS}
    if sum(word not in known for word in _stem_words(answer)) > _MAX_EXTRA_WORDS + len(expected) // 2:
        return True
    hedges = (
        _HEDGES.intersection(split_tokens(answer)) - set(split_tokens(gold)) - (set(split_tokens(question)) - {"or"})
    )
    return bool(hedges) and split_tokens(gold) != ["no"]


def _parse_gold_amount(gold: str) -> Quantity | None:
    """Return the quantity if `gold` is one number with at most a currency before it and a unit after it."""
    amounts = _find_amounts(gold)
    if len(amounts) != 1 or not re.fullmatch(r"\W*(usd|us\$?|eur|gbp)?\W*", gold[: amounts[0].start]):
        return None
    rest = gold[amounts[0].end :]
    return amounts[0] if len(split_tokens(rest)) <= 1 and not rest[:1].isalpha() else None


def _find_new_amounts(question: str, golds: list[Quantity], answer: str) -> list[Quantity]:
    """Return the numbers in `answer`, except those repeated from `question` and years that `golds` does not expect."""
    question_numbers, amounts = {amount.number for amount in _find_amounts(question)}, _find_amounts(answer)
    expects_year = any(gold.is_year for gold in golds)
    return [n for n in amounts if n.number not in question_numbers and (expects_year or not n.is_year)] or amounts


def _matches_amount(question: str, gold: Quantity, answer: str) -> bool:
    stated = _find_new_amounts(question, [gold], answer)
    if not stated:
        return gold.number == 0 and split_tokens(answer) == ["none"]
    return all(_is_same_amount(amount, gold) for amount in stated) and any(
        _is_same_unit(question, amount, gold) for amount in stated
    )


def _matches_phrase(question: str, gold: str, answer: str) -> bool:
    expected, actual, question_words = _stem_words(gold), _stem_words(answer), set(_stem_words(question))
    if not expected:
        return gold == answer
    distinctive = [index for index, word in enumerate(expected) if word not in question_words and word not in STOPWORDS]
    # "Mill Lane" matches "the Mill Lane site".
    core = expected[distinctive[0] : distinctive[-1] + 1] if distinctive else expected
    if f" {' '.join(core)} " in f" {' '.join(actual)} " or "".join(expected) == "".join(actual):
        return True
    if len(expected) < _LONG_GOLD_WORDS or [n.number for n in _find_amounts(gold)] != [
        n.number for n in _find_amounts(answer)
    ]:
        return False
    return difflib.SequenceMatcher(None, expected, actual).ratio() >= _MIN_LONG_GOLD_SIMILARITY


def _mentions_other_option(question: str, gold: str, answer: str) -> bool:
    """For "A or B?", whether `answer` names the other option anywhere except after "than"."""
    sides = [extract_terms(side) for side in re.split(r"\bor\b", question)]
    if not set(extract_terms(gold)) <= set(extract_terms(question)):
        return False
    options = {word for left, right in itertools.pairwise(sides) for word in (*left[-1:], *right[:1])}
    return bool((options - set(extract_terms(gold))) & set(extract_terms(answer.partition(" than ")[0])))


def _matches_list(question: str, items: list[str], answer: str) -> bool:
    separated = _ITEM_SEPARATOR.sub(" ; ", answer)
    amounts = [_find_amounts(item) for item in items]
    labels = {re.sub(r"[\d\W]", "", item) for item in items}
    if len(labels) == 1 and all(len(item_amounts) == 1 for item_amounts in amounts):  # such as "Page 4" and "Page 9"
        golds = [item_amounts[0] for item_amounts in amounts]
        stated = _find_new_amounts(question, golds, separated)
        is_complete = all(any(_is_same_amount(amount, gold) for amount in _find_amounts(separated)) for gold in golds)
        return is_complete and all(any(_is_same_amount(amount, gold) for gold in golds) for amount in stated)
    has_all_items = all(
        _matches_phrase(question, item, answer) or _matches_phrase(question, item, separated) for item in items
    )
    return has_all_items and not _count_extra_items(question, items, answer)


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in _ITEM_SEPARATOR.split(text) if split_tokens(item)]


def _count_extra_items(question: str, items: list[str], answer: str) -> int:
    """Count the items listed in `answer` that are not among the gold `items`."""
    expected = {word for item in items for word in _stem_words(item)} - STOPWORDS
    distinctive = (expected - set(_stem_words(question))) or expected
    parts = [set(_stem_words(part)) - STOPWORDS for part in _split_items(answer)]
    return sum(not (words <= expected or words & distinctive) for words in parts)


def _find_amounts(folded_text: str) -> list[Quantity]:
    """A number in parentheses is negative, except for a percentage that follows a word: "less than half (45%)"."""
    accounting = re.search(r"[a-z] \([\d.,]+ ?%\)", folded_text) is None
    return find_quantities(folded_text, include_words=True, accounting=accounting, ignore_case=True)


def _is_same_amount(stated: Quantity, gold: Quantity) -> bool:
    stated_scale, gold_scale = (0.01 if amount.is_percent else SCALES.get(amount.scale, 1) for amount in (stated, gold))
    stated_number, gold_number = float(stated.number), float(gold.number)
    readings = [stated_number * stated_scale / gold_scale]
    if 1 in (stated_scale, gold_scale):  # a table states "in millions" or "%" once, in its header
        readings.append(stated_number)
    may_be_rounded = gold.decimal_places or gold_scale != 1
    tolerance = 0.5 * 10**-gold.decimal_places if may_be_rounded and gold_number else 1e-6
    if gold_number % 1:
        tolerance = max(tolerance, _RELATIVE_TOLERANCE * abs(gold_number))
    return any(abs(reading - gold_number) < tolerance for reading in readings)


def _is_same_unit(question: str, stated: Quantity, gold: Quantity) -> bool:
    """A unit may be omitted, abbreviated (kg, kilograms), spelled differently (litres, liters) or from `question`."""
    short, long = sorted(("" if word in STOPWORDS else word for word in (stated.next_word, gold.next_word)), key=len)
    if short in question and long in question:
        return True
    abbreviates = re.match(".*".join(map(re.escape, short)), long) if len(short) <= 4 else long.startswith(short)
    return bool(abbreviates) or difflib.SequenceMatcher(None, short, long).ratio() >= 0.8
