"""Checks in code that an answer's text says only what its claims, calculations or the question say."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.evidence.grounding import is_stated
from folioscope.agent.verification.claims import is_definitely_signed
from folioscope.agent.verification.tracing import (
    NOT_AFTER_ABBREVIATION,
    TraceSource,
    describe_mismatch,
    find_stated_quantity,
    find_untraced_names,
    find_untraced_numbers,
    has_sign_mismatch,
    is_same_amount,
)
from folioscope.domain.answers import AnswerTable
from folioscope.domain.pages import join_words
from folioscope.text.dates import find_periods
from folioscope.text.lexicon import CHANGE_DIRECTIONS
from folioscope.text.numbers import Quantity, find_quantities, find_scale, parse_quantity
from folioscope.text.stems import extract_stems
from folioscope.text.tokens import extract_terms, split_tokens

CITATION_MARKS = re.compile(r"(?<=[^\s\[(,:]) ?((?:\[\d{1,3}(?:, ?\d{1,2})*\])+)")
_SENTENCE_BREAK = re.compile(
    NOT_AFTER_ABBREVIATION + r"(?<=[a-z0-9%)\]]{2}[.!?])\s+(?=[A-Z])|(?<=[.!?]\[\d\])\s+|(?<=[.!?]\[\d\d\])\s+|\n+"
)
_LIST_NUMBER = re.compile(r"^ *(\d{1,4})[.)] +", re.MULTILINE)
_YES_WORDS, _NO_WORDS = "yes|true|ja|oui|sí|sì|да|是的?|はい", "no|false|nein|non|нет|否|不是|いいえ"
_YES_NO = re.compile(  # not "No. 47" or "no-deal"
    rf"\W*(?:(?P<yes>{_YES_WORDS})|{_NO_WORDS})(?!\. ?\d|-\w)(?:\s*$|\s*[,.;:!\u2013\u2014\u3001\u3002\uff0c-])", re.I
)
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]+\.(?:pdf|docx?|xlsx?|pptx?|csv|eml|html?|txt|png|jpe?g)\b", re.IGNORECASE)
_SCALE_ABBREVIATION = re.compile(r"(?<![^\W\d])(?:[kmb]|m[mn]|[bt]n|mi[ol]|mrd|000s?|milli\w+)\b|[千万萬億亿]", re.I)
_MIN_EXPLANATION_WORDS = 30
_MIN_SENTENCE_WORDS = 5
_MAX_PHRASE_WORDS = 12


class _Sources:
    """The claims and results that a text may draw on, parsed once for all sentences and table cells."""

    def __init__(self, question: str, claims: Sequence[DraftClaim], results: Sequence[str]) -> None:
        self.question, self.results = question, results
        self._views = list({item.view.spot: item.view for claim in claims for item in claim.evidence}.values())
        self.document_names = list(dict.fromkeys(view.spot.source.document_name for view in self._views))
        self.stated_text = " ; ".join([*(f"{claim.text} ; {claim.value}" for claim in claims), *results])
        self.trace_source = TraceSource(" ; ".join([question, self.stated_text, *self.document_names]))
        self.values = [
            (find_stated_quantity(value, claim.text), claim.text)
            for claim in claims
            for value in find_quantities(claim.value)
        ]
        self.values += [(value, result) for result in results for value in find_quantities(result)]

    @cached_property
    def trace_source_with_pages(self) -> TraceSource:
        pages = (f"page {view.spot.source.page} {view.spot.label or ''}" for view in self._views)
        return TraceSource(" ; ".join([self.trace_source.text, *pages]))

    @cached_property
    def may_omit_scale(self) -> bool:
        """Whether a header or the question can give a number its scale. A page without words may have one."""
        texts = [join_words(view.words) for view in self._views]
        return not all(texts) or any(map(_has_detached_scale, [self.question, self.stated_text, *texts]))


def parse_yes_no(answer: str) -> str | None:
    match = _YES_NO.match(answer)
    return match and ("yes" if match["yes"] else "no")


def remove_list_numbers(answer: str) -> str:
    """Remove the numbering of lines that are numbered consecutively from 1."""
    numbers = [int(number) for number in _LIST_NUMBER.findall(answer)]
    return _LIST_NUMBER.sub("", answer) if numbers == list(range(1, max(len(numbers), 2) + 1)) else answer


def find_answer_failure(question: str, draft: Draft, claims: Sequence[DraftClaim], derived_text: str) -> str | None:
    """`claims` includes those of a sweep, and `derived_text` has what code counted or added from them."""
    results = [f"{calculation.name}: {calculation.result}" for calculation in draft.calculations]
    results += filter(None, [derived_text])
    answer, all_sources = remove_list_numbers(draft.answer or ""), _Sources(question, claims, results)
    sentences = [sentence for sentence in _SENTENCE_BREAK.split(answer) if sentence.strip()]
    is_long = len(sentences) > 1 and len(answer.split()) >= _MIN_EXPLANATION_WORDS
    needs_marks = (CITATION_MARKS.search(answer) or is_long) and not draft.enumeration
    for sentence in sentences if needs_marks else [answer]:
        numbers = [int(number) for marks in CITATION_MARKS.findall(sentence) for number in re.findall(r"\d+", marks)]
        if invalid := [number for number in numbers if not 1 <= number <= len(claims)]:
            return f"The citation mark [{invalid[0]}] names no claim."
        if needs_marks and not numbers and _needs_mark(sentence, claims, results):
            return f'The sentence "{sentence}" has no citation mark.'
        sources = _Sources(question, [claims[number - 1] for number in numbers], results) if numbers else all_sources
        text = CITATION_MARKS.sub("", sentence)
        if failure := _trace_text(text, sources) or (not draft.table and _find_uncovered_phrase(text, sources)):
            return failure
    return (draft.table and _trace_table(draft.table, all_sources)) or _find_period_conflict(question, claims)


def _needs_mark(sentence: str, claims: Sequence[DraftClaim], results: Sequence[str]) -> bool:
    """A quotation, a calculated result and a short introduction need none."""
    is_quoted = any(is_stated(sentence, f"{claim.text} {claim.value}") for claim in claims)
    has_result = any(result.rpartition(": ")[2] in sentence for result in results)
    return len(sentence.split()) >= _MIN_SENTENCE_WORDS and not (is_quoted or has_result or sentence.endswith(":"))


def _trace_text(text: str, sources: _Sources) -> str | None:
    is_about_pages = re.search(r"\b(?:pages?|slides?|where|p\.)", f"{sources.question} {text}", re.IGNORECASE)
    source = sources.trace_source_with_pages if is_about_pages else sources.trace_source
    if name := next((name for name in _FILE_NAME.findall(text) if not is_stated(name, source.text)), None):
        return f'The answer has "{name}", which no claim cites.'
    for name in sources.document_names:
        text = text.replace(name, " ") if len(text) > len(name) else text
    if number := next(find_untraced_numbers(text, source), None):
        return f"The answer has {number}, which is neither cited nor calculated from cited values."
    yes_no = _YES_NO.match(text)
    if word := next((word for word in find_untraced_names(text, source) if not yes_no or word not in yes_no[0]), None):
        return f'The answer has "{word}", which no claim states.'
    for quantity in find_quantities(text):
        if mismatch := _compare_with_claims(quantity, text, sources):
            return f"The answer gives {text[quantity.start : quantity.end]} with another {mismatch} than its source."
    return None


def _find_uncovered_phrase(text: str, sources: _Sources) -> str | None:
    is_phrase = not (parse_yes_no(text) or re.search(r"\d", text)) and len(text.split()) <= _MAX_PHRASE_WORDS
    if is_phrase and not _is_covered(text, " ".join([sources.stated_text, *sources.document_names]), sources.question):
        return "The answer says something that none of its claims says."
    return None


def _trace_table(table: AnswerTable, sources: _Sources) -> str | None:
    """A value fails if each of its claims names another row or column of the table, and not its own."""
    if date := next((d for cell in table.columns for d in find_untraced_numbers(cell, sources.trace_source)), None):
        return f"The table's header has {date}, which no claim states."
    claim_terms: dict[Decimal, list[set[str]]] = {}
    for value, text in sources.values:
        claim_terms.setdefault(abs(value.number), []).append(set(extract_terms(text)))
    row_labels = [set(extract_terms(row[0])) for row in table.rows if row]
    column_labels = [{term for term in extract_terms(cell) if term.isdigit()} for cell in table.columns]
    for row, row_label in zip(table.rows, row_labels, strict=False):
        for index, cell in enumerate(row):
            if failure := _trace_text(CITATION_MARKS.sub("", cell), sources):
                return failure
            quantity = parse_quantity(cell) if index else None
            term_sets = claim_terms.get(abs(quantity.number), []) if quantity and not quantity.is_year else []
            for label, labels in ((row_label, row_labels), (column_labels[index], column_labels)):
                if term_sets and all(_has_other_label(terms, label, labels) for terms in term_sets):
                    return f'The table has {cell} under "{row[0]}", "{table.columns[index]}", unlike its claim.'
    return None


def _has_other_label(terms: set[str], label: set[str], labels: Sequence[set[str]]) -> bool:
    return bool(label) and label.isdisjoint(terms) and any(other and other <= terms for other in labels)


def _compare_with_claims(quantity: Quantity, text: str, sources: _Sources) -> str | None:
    """None if any source of this amount agrees with it."""
    mismatch = None
    for cited, source in sources.values:
        if is_same_amount(quantity, cited) and not (mismatch := _compare_value(quantity, text, cited, source, sources)):
            return None
    return mismatch


def _compare_value(quantity: Quantity, text: str, cited: Quantity, source: str, sources: _Sources) -> str | None:
    if has_sign_mismatch(quantity, cited, f"{sources.question} {text} {source}") and is_definitely_signed(
        quantity, text
    ):
        return "sign"
    is_same_number = abs(quantity.number) == abs(cited.number)
    if is_same_number and quantity.scale and not cited.scale and not sources.may_omit_scale:
        return "scale"
    is_rounded = not is_same_number and abs(quantity.value) != abs(cited.value)
    if (
        is_rounded
        and _get_precision(quantity) < _get_precision(cited)
        and abs(quantity.number) not in sources.trace_source.numbers
    ):
        return "precision"
    stated, claimed = (
        [not stems.isdisjoint(extract_stems(item)) for stems in CHANGE_DIRECTIONS] for item in (text, source)
    )
    is_opposite = sum(stated) == sum(claimed) == 1 and stated != claimed and min(cited.number, quantity.number) > 0
    if is_opposite and len(text.split()) <= _MAX_PHRASE_WORDS and len(sources.values) == 1 and not sources.results:
        return "direction"
    return describe_mismatch(quantity, cited, f"{source} {sources.question}")


def _get_precision(quantity: Quantity) -> Decimal:
    """The value of the last printed digit."""
    return Quantity(Decimal(1).scaleb(-quantity.decimal_places), quantity.scale).value


def _has_detached_scale(text: str) -> bool:
    """Whether `text` has a scale that belongs to no number, as in "(in millions)" or "$m"."""
    scaled = [quantity for quantity in find_quantities(text) if quantity.scale]
    scaled = [quantity for quantity in scaled if not 1900 <= quantity.number <= 2100]  # "2023 million" is a header
    starts, ends = [0, *(item.end for item in scaled)], [*(item.start for item in scaled), len(text)]
    remaining = " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
    return bool(find_scale(remaining) or _SCALE_ABBREVIATION.search(remaining))


def _is_covered(answer: str, claim_text: str, question: str) -> bool:
    """Whether `claim_text` has most terms that `answer` adds to `question`."""
    if find_quantities(answer, include_words=True) or split_tokens(answer) == ["none"]:
        return True
    new_terms = set(extract_terms(answer)) - set(extract_terms(question)) or set(extract_terms(answer))
    return 2 * len(new_terms & set(extract_terms(claim_text))) >= len(new_terms)


def _find_period_conflict(question: str, claims: Sequence[DraftClaim]) -> str | None:
    """A question that names years cannot be answered from claims that are all about other years."""

    def list_years(text: str) -> set[int]:
        periods = [period for period in find_periods(text) if period.year]
        return {year for p in periods for year in range(p.year or 0, (p.last_year or p.year or 0) + 1)}

    requested = list_years(question)
    stated = [list_years(claim.text) - list_years(claim.value) for claim in claims]
    is_relative = re.search(r"\b(?:before|after|prior|previous|following|next|since|earlier|later)\b", question, re.I)
    if requested and stated and not is_relative and all(years and requested.isdisjoint(years) for years in stated):
        return f"The question asks about {min(requested)}, but the claims are about {min(stated[0])}."
    return None
