"""Finds the labels and words that make a value something other than what a query requests."""

import itertools
import re
from collections.abc import Iterator

from folioscope.agent.binding.candidates import Axis, Candidate, Phrase, SentenceSpan
from folioscope.text import lexicon
from folioscope.text.queries import PERCENT, Query, Term
from folioscope.text.stems import Token, extract_stems, get_acronym_key

_DERIVED_MEASURES = (lexicon.CHANGE_WORDS - extract_stems("gain up down")) | extract_stems(
    "percent per average plan target forecast budget adjusted forma deferred"
)
_TITLE_MODIFIERS = extract_stems("growth change increase decrease plan target forecast average median comparable cost")
_RATE_WORDS = extract_stems("percent rate margin yield ratio")
_EXPENSE = extract_stems("expense cost")
_MONEY = extract_stems("sales revenue income earnings profit")
_PRICE = extract_stems("price cost")
_TIME_UNITS = extract_stems("second minute hour day week month")
_MAX_EXTRA_WORDS = 8


def check_labels(
    query: Query, candidate: Candidate, requested: frozenset[str], subject: frozenset[str], free_axis: Axis | None
) -> tuple[list[str], int]:
    """Return the labels that narrow a fact, and a count of its other labels that were not requested."""
    narrowing, extra_count = _find_unrequested_labels(candidate, requested, subject, free_axis)
    narrowing += _find_title_modifiers(candidate, requested) + _find_replaced_modifiers(query, candidate, requested)
    narrowing += _find_split_conjunctions(query, candidate)
    if _is_unrequested_share(query, candidate):
        narrowing.append("a percentage")
    return narrowing, extra_count + _count_extra_leaf_words(candidate, query.stems)


def _find_unrequested_labels(
    candidate: Candidate, requested: frozenset[str], subject: frozenset[str], free_axis: Axis | None
) -> tuple[list[str], int]:
    phrases = [phrase for phrase in candidate.phrases if phrase.axis != free_axis and phrase.tokens]
    has_key = any(p.role == "key" and all(token.stem in requested for token in p.tokens) for p in phrases)
    narrowing, extra_count = (["any row"] if "header" in candidate.qualifiers and not has_key else []), 0
    names_sibling = any(
        stems and stems <= requested and not stems <= candidate.label_stems | lexicon.NEUTRAL_WORDS
        for stems in candidate.sibling_stems
    )
    row_stems = {token.stem for p in phrases if p.role == "leaf" and p.axis == "row" for token in p.tokens}
    is_leaf_empty = row_stems <= lexicon.NEUTRAL_LABEL_WORDS  # the section of a "Total" row is its label
    for phrase in phrases:
        missing = _get_unrequested_stems(phrase, requested, subject)
        if not missing or phrase.role == "key":
            continue
        is_untouched = requested.isdisjoint(phrase.stems)
        derived = _DERIVED_MEASURES & phrase.stems if "djustments" not in phrase.text.lower() else frozenset()
        is_derived = not missing.isdisjoint(derived) and requested.isdisjoint(derived)
        if phrase.role == "outer" and row_stems & lexicon.CHANGE_WORDS and derived <= lexicon.CHANGE_WORDS:
            is_derived = False  # the row's own label already says that it is a change
        if phrase.is_sole:
            is_narrowing = is_derived and not (missing == {PERCENT} and is_untouched)
        elif phrase.axis == "row" and has_key:
            is_narrowing = not is_untouched
        elif phrase.role == "outer" and phrase.axis == "row":
            is_narrowing = is_derived or (names_sibling and is_untouched) or (is_leaf_empty and not is_untouched)
            extra_count += (requested - lexicon.NEUTRAL_WORDS).isdisjoint(phrase.stems)
        else:
            is_narrowing = True
        if is_narrowing:
            narrowing.append(phrase.text)
    return narrowing, extra_count


def _get_unrequested_stems(phrase: Phrase, requested: frozenset[str], subject: frozenset[str]) -> set[str]:
    stems = {token.stem for token in phrase.tokens}
    if get_acronym_key(token.text[0] for token in phrase.tokens) in requested:
        return set()
    first, slash, rest = phrase.text.partition("/")
    if slash and extract_stems(first) <= extract_stems(rest) & requested:  # "Rep/Lean Rep"
        return set()
    matched = (stems & requested) - lexicon.NEUTRAL_LABEL_WORDS
    missing = stems - requested - lexicon.NEUTRAL_LABEL_WORDS
    if matched:
        missing -= {"unit"} if matched & _PRICE else set()
        missing -= lexicon.NEUTRAL_MODIFIERS | (_EXPENSE if len(matched) > 1 else frozenset())
        missing -= {token.stem for token in phrase.tokens[1:] if token.stem in subject and not token.text.islower()}
        missing -= lexicon.CATEGORY_NOUNS & {phrase.tokens[-1].stem} if phrase.text[0].isupper() else set()
    return set() if stems == {"number"} and phrase.axis == "column" else missing


def _count_extra_leaf_words(candidate: Candidate, stems: frozenset[str]) -> int:
    """Prefers the label "Total equity" to "Total stockholders' equity" for a question about total equity."""
    tokens = (token for phrase in candidate.phrases if phrase.role == "leaf" for token in phrase.tokens)
    return any(token.stem not in stems and token.stem not in lexicon.NEUTRAL_LABEL_WORDS for token in tokens)


def has_expected_unit(query: Query, candidate: Candidate) -> bool:
    quantity = candidate.quantity
    if quantity and quantity.is_percent:
        return query.answer_type == "percent" or not query.stems.isdisjoint(_RATE_WORDS)
    return not (quantity and quantity.currency and query.answer_type == "count")


def _is_unrequested_share(query: Query, candidate: Candidate) -> bool:
    """A percentage answers a question that asks for none only if its own label is requested."""
    if not (candidate.quantity and candidate.quantity.is_percent) or has_expected_unit(query, candidate):
        return False
    axes = ("column",) if "share" in candidate.qualifiers else ("row", "column")
    requested = query.stems - lexicon.NEUTRAL_LABEL_WORDS
    if any(_is_amount_term(query, term, candidate) for term in query.required_terms):
        return True
    return all(p.is_sole or p.axis not in axes or requested.isdisjoint(p.stems) for p in candidate.phrases)


def _is_amount_term(query: Query, term: Term, candidate: Candidate) -> bool:
    """Whether `term` is a sum of money that only the text around a percentage names, as in "sales by region"."""
    is_derived = not query.all_stems.isdisjoint(_TITLE_MODIFIERS | _DERIVED_MEASURES)
    return term.stem in _MONEY and term.stem not in candidate.label_stems and not is_derived


def _find_title_modifiers(candidate: Candidate, requested: frozenset[str]) -> list[str]:
    """A table with the title "Revenue growth" does not state the revenue."""
    measures = requested - candidate.label_stems
    return [
        f"{first.text} {second.text}"
        for first, second in itertools.pairwise(candidate.title_tokens)
        for modifier, noun in ((first, second), (second, first))
        if second.start - first.end <= len(" of ") and noun.stem in measures
        if modifier.stem in _TITLE_MODIFIERS and requested.isdisjoint(_TITLE_MODIFIERS)
    ]


def _find_split_conjunctions(query: Query, candidate: Candidate) -> list[str]:
    """The question's "companies and investors" names two rows, unless one label has both words."""
    rows = [phrase.stems for phrase in candidate.phrases if phrase.axis == "row" and phrase.role != "key"]
    return [
        f"a part of {query.text[first.start : second.end]}"
        for first, second in itertools.pairwise(term for term in query.terms if not term.is_shared)
        if query.text[first.end : second.start] == " and "
        and all(any(term.stem in stems for stems in rows) for term in (first, second))
        and not any({first.stem, second.stem} <= stems for stems in rows)
    ]


def _find_replaced_modifiers(query: Query, candidate: Candidate, requested: frozenset[str]) -> list[str]:
    """A row "Net income" under "Operating activities" is not "operating income"."""
    modifiers = {
        second.stem: first
        for first, second in itertools.pairwise(query.required_terms)
        if second.start - first.end == 1 and not first.is_name and first.stem not in lexicon.CATEGORY_NOUNS
    }
    return [
        phrase.text
        for phrase in candidate.phrases
        if phrase.role == "leaf"
        for first, second in itertools.pairwise(phrase.tokens)
        if first.stem == "net" and "net" not in requested and second.stem in modifiers
        if modifiers[second.stem].stem not in phrase.stems
    ]


def check_clause(
    query: Query, candidate: Candidate, requested: frozenset[str], owner: frozenset[str]
) -> tuple[list[str], int]:
    """Return the words that narrow the value, and whether the clause has other words that were not requested."""
    accepted = requested | owner | lexicon.NEUTRAL_WORDS | (frozenset() if candidate.quantity else {"new"})
    accepted |= lexicon.MEASUREMENT_UNITS - _TIME_UNITS if query.answer_type == "amount" else frozenset()
    narrowing = list(_iter_narrowing_phrases(query, candidate, accepted, requested - lexicon.NEUTRAL_WORDS))
    cues = [term for term in query.terms if term.stem in lexicon.CHANGE_WORDS]
    asks_change = any(not re.match(r" to\b", query.text[term.end :]) for term in cues)  # "rise to" asks for a level
    if candidate.quantity and ("change" in candidate.qualifiers) != asks_change:
        narrowing.append("not a change" if asks_change else "a change")
    if "previous" in candidate.qualifiers and not (query.periods and candidate.period):
        narrowing.append("an earlier value")
    own = {token.stem for phrase in candidate.phrases if not phrase.is_inherited for token in phrase.tokens}
    extra = own - accepted - lexicon.LINKING_VERBS - lexicon.CATEGORY_NOUNS
    if len(extra) > _MAX_EXTRA_WORDS:
        narrowing.append("a longer statement")
    return narrowing, bool(extra)


def _iter_narrowing_phrases(
    query: Query, candidate: Candidate, accepted: frozenset[str], requested: frozenset[str]
) -> Iterator[str]:
    has_lead = any(phrase.is_inherited for phrase in candidate.phrases)
    has_subject = False
    for index, phrase in enumerate(candidate.phrases):
        later = candidate.phrases[index + 1 :]
        missing = [token for token in phrase.tokens if token.stem not in accepted]
        matched = [token for token in phrase.tokens if token.stem in requested]
        if qualifier := next((token for token in missing if token.stem in lexicon.QUALIFIERS), None):
            yield qualifier.text
        elif not missing or phrase.role == "key":
            pass
        elif phrase.role == "verb":
            if _is_other_verb(query, candidate, phrase):
                yield phrase.text
        elif matched:
            is_restated = any({token.stem for token in matched} <= other.stems <= accepted for other in later)
            if not is_restated and _is_other_noun_phrase(phrase, missing, matched):
                yield phrase.text
        elif phrase.role == "subject":
            # A noun between the requested subject and the value replaces or restricts that subject.
            is_category = all(token.stem in lexicon.CATEGORY_NOUNS for token in missing)
            is_own_subject = has_lead and not phrase.is_inherited
            is_other_name = (
                has_subject and missing[0].text[0].isupper() and any(other.role == "verb" for other in later[:1])
            )
            if is_other_name or (candidate.quantity and (has_subject or is_own_subject) and not is_category):
                yield phrase.text
        elif _is_other_complement(query, candidate, phrase, missing[0], has_lead):
            yield phrase.text
        has_subject = has_subject or (phrase.role == "subject" and bool(matched))


def _is_other_verb(query: Query, candidate: Candidate, phrase: Phrase) -> bool:
    """ "Revenue is recognized over 12 months" does not state the revenue."""
    source = candidate.source
    assert isinstance(source, SentenceSpan)
    has_verb = any(term.is_verb and term.is_required for term in query.terms)
    allowed = lexicon.LINKING_VERBS if has_verb else lexicon.LINKING_VERBS | lexicon.ACTIVITY_VERBS
    is_before_value = not phrase.is_inherited and source.start + phrase.tokens[0].start < source.value_start
    return is_before_value and phrase.tokens[0].stem not in allowed


def _is_other_noun_phrase(phrase: Phrase, missing: list[Token], matched: list[Token]) -> bool:
    """ "Cost of sales" and "sales tax" are not "sales", but "Holt depot" is "Holt"."""
    if (
        missing == [phrase.tokens[-1]]
        and missing[0].text.islower()
        and matched[-1].text[0].isupper()
        and matched[-1].start
    ):
        return "'" in phrase.text or "\u2019" in phrase.text
    modifiers = [token for token in missing if token.start < matched[-1].start or phrase.role == "subject"]
    return any(token.stem not in lexicon.CATEGORY_NOUNS or token.start < matched[0].start for token in modifiers)


def _is_other_complement(query: Query, candidate: Candidate, phrase: Phrase, first: Token, has_lead: bool) -> bool:
    """Whether the number counts something else, or applies only to a named part, as in "107 in Canada"."""
    if phrase.role == "unit":
        is_measurement = first.stem in lexicon.MEASUREMENT_UNITS and query.answer_type != "count"
        return not is_measurement and not phrase.is_inherited
    is_name = first.text[0].isupper() and candidate.quantity is not None
    return is_name and (has_lead or len(query.required_terms) <= 2)
