"""Parses a question into the terms, periods and answer type that a fact must match."""

import itertools
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from folioscope.text.answer_formats import AnswerFormat, split_format_instructions
from folioscope.text.dates import Period, find_periods, merge_periods
from folioscope.text.lexicon import ACTIVITY_VERBS, FRAMING_WORDS, LIGHT_VERBS, SYNONYMS, VISUAL_WORDS, is_past_form
from folioscope.text.numbers import CARDINAL_PATTERN, ORDINAL_PATTERN, parse_integer
from folioscope.text.stems import Token, extract_stems, get_acronym_key, mask_spans, split_tokens

AnswerType = Literal["count", "amount", "percent", "date", "person", "location", "name", "boolean", "open", "any"]

_ANSWER_TYPES: tuple[tuple[AnswerType, str], ...] = (
    ("open", r"^\W*(?:why|describe|explain|summari[sz]e)\b|\bhow (?:do|does|did|is|are|can|to|should|was|were)\b"),
    (
        "percent",
        r"\bwhat (?:is |was |are |were )?(?:the )?(?:percent(?:age)?|share|proportion|fraction|%)(?!\w| price)",
    ),
    ("percent", r"\bhow (?:many|much) (?:percent(?:age)?s?|%)(?! points?)(?: of)? (?!more|less|higher|lower|did)"),
    ("open", r"\bwhat (?:does|do) [^?]* (?:do|mean|stand for)\?"),
    ("count", r"^count (?:the|all)\b"),
    ("count", r"\bhow many\b|\bwhat (?:is |was |were )?(?:the )?(?:total )?number of\b|\bcombien\b|\u591a\u5c11"),
    ("amount", r"\bhow (?:much|long|old|tall|high|wide|far|big|large|heavy|deep|fast)\b"),
    ("date", r"(?:^|[,.?] )when\b|\b(?:what|which) (?:is the |was the )?(?:fiscal )?(?:date|day|year|month|quarter)\b"),
    ("date", r"^what(?: is| was|'s) the (?:\w+ ){0,2}date\b"),
    ("person", r"(?:^|[,.?] |\b(?:by|to|me) )whom?\b"),
    ("location", r"(?:^|[,.?] )where\b"),
    ("name", r"\bwhich\b"),
    ("boolean", r"^(?:is|are|was|were|did|does|do|has|have|had)\b(?!.*\b(?:what|how)\b)"),
)
_PAGE_REFERENCE = re.compile(
    rf"\b(?:page|slide|p\.)\s*(\d{{1,5}}\b|{CARDINAL_PATTERN})|\b({ORDINAL_PATTERN}) (?:page|slide)\b", re.IGNORECASE
)
_COVER = re.compile(r"\b(?:the|its) (?:cover|title|front) (?:page|slide)\b", re.IGNORECASE)
ELEMENT_REFERENCE = re.compile(
    r"\b(tab(?:le)?|fig(?:ure)?|chart|exhibit)\.?\s*(\d{1,3}(?:[.-]\d+)*\b|(?-i:[IVX]+)\b)", re.IGNORECASE
)
_LATEST = re.compile(r"\b(?:latest|most recent|current)\s+(?:fiscal\s+)?(?:year|period|quarter|month)\b", re.IGNORECASE)
_UNNUMBERED_PERIOD = re.compile(
    r"\b(?:(?:the|this) (?P<quarter>quarter)|(?:the )?full[ -]year|(?:the |this )?(?:fiscal )?year(?=[ -]end\b))\b"
    r"|\bend(?= of ~)",
    re.IGNORECASE,
)
_SOURCE_PHRASE = re.compile(
    r"\b(?:(?:consolidated )?(?:balance sheets?|(?:income|cash flow|financial) statements?"
    r"|statements? of \w+(?: flows?)?)"
    r"|annual report|10-?[kq]|(?:press|earnings) release|the year"
    r"|(?:on|in) th(?:e|is) (?:invoice|receipt|statement|page))\b",
    re.IGNORECASE,
)
_HEAD_NOUN_CUE = re.compile(
    r"\b(?:how many|how much|number of|which|^count (?:the|all))\s+(?:more |fewer |less |of the )?", re.IGNORECASE
)
_TYPE_WORDS = {
    "percent": extract_stems("percent share proportion fraction"),
    "date": extract_stems("date day year month quarter fiscal"),
    "amount": extract_stems("long old tall high wide far big large heavy deep fast money"),
    "name": extract_stems("name"),
}
PERCENT = "percent"
_MAX_SYNONYM_TERMS = 5


class Term(NamedTuple):
    stem: str
    text: str
    start: int
    end: int
    is_required: bool
    is_name: bool = False
    is_verb: bool = False
    is_head: bool = False
    """Whether the term is in the noun phrase after "how many" or "which"."""
    is_shared: bool = False
    """Whether the term is from another operand of a calculation. It is then optional, but ranks as a required one."""


@dataclass(frozen=True)
class Query:
    text: str
    """The question without format instructions. Terms and periods have offsets into it."""
    terms: tuple[Term, ...]
    periods: tuple[Period, ...]
    answer_type: AnswerType
    answer_format: AnswerFormat
    pages: frozenset[int] = frozenset()
    element_reference: tuple[str, str] | None = None
    """The first three letters and the number of a named table or figure."""
    prefers_latest: bool = False

    @cached_property
    def required_terms(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.is_required)

    @cached_property
    def stems(self) -> frozenset[str]:
        """The stems that a label may contain without being narrower than the question."""
        implied: set[str] = {self.answer_type} if self.answer_type in (PERCENT, "date") else set()
        implied |= {"number"} if "number of the" in self.text else set()
        implied |= {"name"} if self.answer_type == "person" else set()
        return frozenset({term.stem for term in self.terms} | implied)

    @cached_property
    def alternatives(self) -> tuple[tuple[tuple[Term, ...], frozenset[str]], ...]:
        """Runs of terms, each with the stems of an equivalent phrase."""
        alternatives = []
        for start, length in itertools.product(range(len(self.terms)), range(1, _MAX_SYNONYM_TERMS + 1)):
            run = self.terms[start : start + length]
            if len(run) < length:
                continue
            phrases = list(SYNONYMS.get(tuple(term.stem for term in run), ()))
            if length == 2 and run[1].start - run[0].end <= 1:
                phrases.append(extract_stems(run[0].text + run[1].text))
            if length == 1 and run[0].text.isupper() and len(run[0].text) > 1:
                phrases.append(frozenset({get_acronym_key(run[0].text)}))
            if length > 2 and self.text[run[0].start : run[-1].end].istitle():
                phrases.append(extract_stems("".join(term.text[0] for term in run)))
            alternatives += [(run, phrase) for phrase in phrases if phrase]
        return tuple(alternatives)

    @cached_property
    def all_stems(self) -> frozenset[str]:
        """`stems` with those of all alternatives."""
        return self.stems.union(*(alternative for _, alternative in self.alternatives))

    @cached_property
    def compounds(self) -> tuple[tuple[Term, ...], ...]:
        """The runs of terms that are one known phrase, such as "operating income"."""
        runs = (run for run, _ in self.alternatives if len(run) > 1 and tuple(term.stem for term in run) in SYNONYMS)
        return tuple(dict.fromkeys(runs))

    @property
    def is_visual(self) -> bool:
        return any(term.stem in VISUAL_WORDS for term in self.terms)

    def remove_spans(self, *spans: tuple[int, int]) -> "Query":
        """Return the query without the terms and periods in `spans`, which an operation has consumed."""
        terms = tuple(term for term in self.terms if not any(start <= term.start < end for start, end in spans))
        periods = tuple(item for item in self.periods if not any(start <= item.start < end for start, end in spans))
        return replace(self, terms=terms, periods=periods)

    def remove_patterns(self, *patterns: re.Pattern[str]) -> "Query":
        return self.remove_spans(*(match.span() for pattern in patterns for match in pattern.finditer(self.text)))

    def get_period_text(self, period: Period) -> str:
        return self.text[period.start : period.end]


def parse_query(question: str) -> Query:
    text, answer_format = split_format_instructions(" ".join(question.replace("_", " ").split()))
    lowered = text.lower()
    answer_type: AnswerType = next((name for name, pattern in _ANSWER_TYPES if re.search(pattern, lowered)), "any")
    answer_type = "boolean" if "yes or no" in question.lower() else answer_type
    page_matches = list(_PAGE_REFERENCE.finditer(text))
    page_matches = page_matches or list(_COVER.finditer(text))
    element, latest = ELEMENT_REFERENCE.search(text), _LATEST.search(text)
    masked = mask_spans(text, [match.span() for match in (*page_matches, element, latest) if match])
    periods = _find_period_parts(masked)
    masked = mask_spans(masked, [(period.start, period.end) for period in periods])
    return Query(
        text=text,
        terms=_parse_terms(masked, answer_type),
        periods=_combine_period_parts(periods),
        answer_type=answer_type,
        answer_format=answer_format,
        pages=frozenset(
            1 if match.re is _COVER else parse_integer(match[1] or match[2]) or 0 for match in page_matches
        ),
        element_reference=(element[1][:3].lower(), element[2]) if element else None,
        prefers_latest=latest is not None,
    )


def _find_period_parts(text: str) -> list[Period]:
    parts = find_periods(text)
    unnumbered = _UNNUMBERED_PERIOD.search(mask_spans(text, [(period.start, period.end) for period in parts]))
    is_year = all(not (period.month or period.length_months) for period in parts)
    if (
        unnumbered
        and len(parts) <= 1
        and (is_year or unnumbered[0].lower() != "end")
        and (parts or unnumbered["quarter"])
    ):
        duration = 3 if unnumbered["quarter"] else 12
        parts.append(Period(duration_months=duration, start=unnumbered.start(), end=unnumbered.end()))
    return parts


def _combine_period_parts(parts: list[Period]) -> tuple[Period, ...]:
    """A single year applies to all other parts, as in "2022 sales for March" or "Q1 and Q2 2022"."""
    dated = [period for period in parts if period.year]
    if len(dated) != 1 or len(parts) == 1:
        return tuple(parts)
    year, others = dated[0], [period for period in parts if not period.year]
    if (year.month or year.quarter or year.half) and not others[0].duration_months:
        return tuple(replace(period, year=year.year) for period in parts)
    if len(others) == 1:
        return (merge_periods([year, *others]) or year,)
    return tuple(replace(period, year=year.year) for period in others)


def _parse_terms(text: str, answer_type: AnswerType) -> tuple[Term, ...]:
    tokens = split_tokens(text)
    optional_stems = FRAMING_WORDS | LIGHT_VERBS | _TYPE_WORDS.get(answer_type, frozenset())
    optional_spans = [match.span() for match in _SOURCE_PHRASE.finditer(text)]
    verbs = _find_verbs(tokens, text)
    head_cue = _HEAD_NOUN_CUE.search(text)
    head_end = head_cue.end() if head_cue else -1
    has_case = sum(token.text.islower() for token in tokens) > len(tokens) / 4
    terms: list[Term] = []
    for index, token in enumerate(tokens):
        if not token.is_content:
            continue
        follows_head = bool(terms) and terms[-1].is_head and token.start - head_end == 1 and token.text.islower()
        if follows_head and (is_past_form(token) or token.stem in ACTIVITY_VERBS | LIGHT_VERBS):
            verbs.add(index)
        is_head = 0 <= token.start - head_end <= 1 and index not in verbs
        head_end = token.end if is_head else head_end
        is_initial = not index or text[: token.start].rstrip()[-1:] in ".?!"
        is_name = has_case and token.text[0].isupper() and not is_initial
        is_name = is_name or text[token.end : token.end + 2] in ("'s", "\u2019s")
        is_optional = token.stem in optional_stems and not (is_name and token.stem not in FRAMING_WORDS)
        if is_optional and is_head and token.text.endswith("s"):  # "how many reports"
            is_optional = False
        is_optional = is_optional or any(start <= token.start < end for start, end in optional_spans)
        terms.append(Term(*token[:4], not is_optional, is_name, index in verbs, is_head))
    return tuple(terms)


def _find_verbs(tokens: list[Token], text: str) -> set[int]:
    """Return the indexes of main verbs: the word that ends the subject after "did", and past forms without a noun."""
    verbs = set()
    for index, token in enumerate(tokens):
        following = tokens[index + 1] if index + 1 < len(tokens) else None
        ends_run = not following or not following.is_content or bool(text[token.end : following.start].strip())
        after_subject = index == 2 and tokens[0].stem == "which"
        if token.text.islower() and is_past_form(token) and (ends_run or after_subject or tokens[0].stem == "who"):
            verbs.add(index)
    auxiliary = next((index for index, token in enumerate(tokens) if token.stem in ("did", "do", "does")), None)
    if auxiliary is None or any(token.stem == "have" for token in tokens[auxiliary:]):
        return verbs
    rest = list(enumerate(tokens))[auxiliary + 1 :]
    rest = list(itertools.dropwhile(lambda item: not item[1].is_content, rest))
    run = list(itertools.takewhile(lambda item: item[1].is_content, rest))
    known = [index for index, token in rest[1:] if token.text.islower() and token.stem in ACTIVITY_VERBS | LIGHT_VERBS]
    if known:
        verbs.add(known[0])
    elif len(run) > 1 and run[-1][1].text.islower():
        verbs.add(run[-1][0])
    return verbs
