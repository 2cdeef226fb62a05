"""Candidates from prose. Each value is defined by its own clause, and inherits what that clause leaves out."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from folioscope.agent.binding.candidates import (
    UNKNOWN_PERIOD,
    Candidate,
    Phrase,
    Role,
    SentenceSpan,
    ValueType,
    find_default_period,
)
from folioscope.domain.elements import Fact, TextBlock
from folioscope.text.dates import MONTHS, Period, find_periods, merge_periods
from folioscope.text.lexicon import ACTIVITY_VERBS, CATEGORY_NOUNS, CHANGE_WORDS, LIGHT_VERBS, is_past_form
from folioscope.text.numbers import Quantity, find_quantities
from folioscope.text.stems import FUNCTION_WORDS, Token, extract_stems, mask_spans, split_tokens, stem_phrase

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|No|Co|vs|al))(?<!\b(?:Mrs|Inc|Ltd|Fig|Jan|Feb|Aug|Sep|Oct|Nov|Dec))"
    r"[.!?][\"\u201d)]?\s+(?=[^a-z])|[\u3002\uff01\uff1f\u2022]\s*"
)
_CLAUSE_BOUNDARIES = (
    re.compile(r" (?=(?:The|An?|Our|Each|In) [^\W\d])"),  # a sentence after an item number
    re.compile(r";|\b(?:while|whereas|but|compared|versus|against|(?:up|down) from|including|of which)\b"),
    re.compile(r",\s+and\b"),
    re.compile(r"[,\uff0c(](?!.*[,\uff0c(])"),
    re.compile(r"\band\b(?!.*\band\b)"),
    re.compile(r"(?:\b(?:to|from|on|in|at|of|for|by|with|or|than)\s+)?$"),
)
_ANAPHOR = re.compile(
    r"(?:(?:In|By|For|During)\s[^,]{0,24}?,?\s|(?:A year (?:later|earlier)|The (?:following|next|previous) year),?\s)?"
    r"(?:that|this|it|its|they|their|these|he|she|the (?:figure|number|total|count|amount|volume))\b",
    re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"(?:\b(?:table|figure|fig\.|note|section|page|item|chapter|part)\s|[A-Za-z]-?|\[|\d[:/-]?)$", re.I
)
_CHANGE_BEFORE = re.compile(r"(\w+)\s+(?:(?:by|of)\s+)?(?:(?:about|approximately|nearly|over)\s+)?$")
_CHANGE_AFTER = re.compile(r"\s*(?:[a-z]+\s+)?(?:more|fewer|less|higher|lower|increase|decrease|rise|drop)\b")
_YEAR_SHIFT = re.compile(
    r"\b(?:(?P<later>a year later|the (?:following|next) year)|a year earlier|the year before|the previous year)\b",
    re.I,
)
_BASELINE = re.compile(r"\W*(?:compared|versus|against|than|(?:(?:up|down) )?from)\b")
_BOUND = re.compile(r"\b(?:more than|less than|fewer than|over|under|at least|up to|about|nearly|almost)\s+$", re.I)
_NAME = re.compile(
    r"\b[A-Z][\w'\u2019-]*(?:(?<=\b[A-Z])\.|(?<=\b[DM]r)\.)?(?:\s(?:(?:of|de|van|von|&)\s)?[A-Z][\w'\u2019-]*(?:(?<=\b[A-Z])\.)?)*"
)
_ADVERB = re.compile(r"(?!month|week|year|quarter|hour|dai|supp|fami|assemb)[a-z]{4,}ly|now|still|already|later|again")
_CLAUSE_END = re.compile(
    r";|,? \b(?:while|whereas|but|although|though|because)\b|, (?:and|which|so|including)\b| and (?:is|was|has)\b"
)
_VERBS = LIGHT_VERBS | ACTIVITY_VERBS | CHANGE_WORDS
_MAX_SENTENCE_CHARS = 700


class _Value(NamedTuple):
    start: int
    end: int
    quantity: Quantity | None = None


@dataclass
class _Antecedent:
    """What a later clause or sentence can inherit."""

    phrases: tuple[Phrase, ...] = ()
    period: Period | None = None


def split_sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for match in _SENTENCE_END.finditer(text):
        yield start, match.start() + len(match[0].rstrip())
        start = match.end()
    if start < len(text):
        yield start, len(text)


def build_sentence_candidates(block: TextBlock | Fact, value_type: ValueType, phrase: str = "") -> list[Candidate]:
    """Build a candidate for each number, date or name in `block`, or for each occurrence of `phrase`."""
    candidates = []
    antecedent = _Antecedent()
    topic: frozenset[str] = frozenset()
    for start, end in split_sentences(block.text):
        sentence = block.text[start:end]
        if len(sentence) > _MAX_SENTENCE_CHARS:
            antecedent = _Antecedent()
            continue
        capitalized = [match for match in _NAME.finditer(sentence) if match[0][:3].lower() not in MONTHS]
        names = extract_stems(" ".join(match[0] for match in capitalized))
        has_own_name = any(match.start() or " " in match[0] for match in capitalized)
        inherited = antecedent if _refers_back(sentence) else _Antecedent()
        parser = _SentenceParser(SentenceSpan(block, start, end, start, end), value_type, phrase, inherited)
        context = extract_stems(" ".join(block.section_path[-3:])) | (frozenset() if has_own_name else topic)
        candidates += [replace(candidate, context_stems=context) for candidate in parser.build_candidates()]
        antecedent = parser.antecedent
        topic = names if has_own_name else topic
    return candidates


def _is_standalone(token: Token) -> bool:
    """A number or an adverb is not a part of the noun phrase beside it."""
    return token.text[0].isdigit() or _ADVERB.fullmatch(token.text) is not None


def _refers_back(sentence: str) -> bool:
    words = sentence.split()[:2]
    is_category = len(words) == 2 and words[0] == "The" and extract_stems(words[1]) <= CATEGORY_NOUNS
    return is_category or _ANAPHOR.match(sentence) is not None


def _find_names(sentence: str) -> list[_Value]:
    names = []
    for match in _NAME.finditer(sentence):
        first_word = match[0].split()[0]
        start = match.start() + (len(first_word) + 1 if first_word.lower() in FUNCTION_WORDS else 0)
        if start < match.end():
            names.append(_Value(start, match.end()))
    return names


class _SentenceParser:
    def __init__(self, span: SentenceSpan, value_type: ValueType, phrase: str, inherited: _Antecedent) -> None:
        self.block, self.offset, self.value_type, self.inherited = span.block, span.start, value_type, inherited
        self.text = text = span.block.text[span.start : span.end]
        self.periods = [period for period in find_periods(text) if not self._is_count(period)]
        self.masked = mask_spans(text, [(period.start, period.end) for period in self.periods])
        self.values = self._find_values(phrase)
        self.tokens = split_tokens(self.masked)
        self.antecedent = _Antecedent(inherited.phrases + self._build_phrases(0, len(text), "subject"))

    def build_candidates(self) -> Iterator[Candidate]:
        boundaries = [0, *itertools.starmap(self._find_boundary, itertools.pairwise(self.values)), len(self.text)]
        lead = self.inherited.phrases
        for index, value in enumerate(self.values):
            start, end = boundaries[index], self._find_clause_end(value, boundaries[index + 1])
            before = self._build_phrases(start, value.start, "subject")
            after = self._build_complement(index, boundaries)
            shared = tuple(phrase._replace(is_inherited=True) for phrase in _drop_replaced(lead, before + after))
            period = self._find_period(index, start, end)
            yield self._build_candidate(value, start, shared + before + after, period)
            if index == 0 or before:
                lead = shared + before + tuple(phrase for phrase in after if phrase.role == "unit")
            if index == 0:
                self.antecedent = _Antecedent(lead, period)

    def _find_clause_end(self, value: _Value, limit: int) -> int:
        match = _CLAUSE_END.search(self.masked, value.end, limit)
        return match.start() if match else limit

    def _build_complement(self, index: int, boundaries: Sequence[int]) -> tuple[Phrase, ...]:
        """Return the phrases after a value. In "9, 11 and 12 meals", all three numbers have those of the last."""
        for value, following in zip(self.values[index:], self.values[index + 1 :], strict=False):
            if self.masked[value.end : following.start].strip() not in (",", "and", ", and"):
                break
            index += 1
        value = self.values[index]
        after = self._build_phrases(value.end, self._find_clause_end(value, boundaries[index + 1]), "tail")
        is_adjacent = after and self.masked[value.end : after[0].tokens[0].start].strip() in ("", "-", "of")
        if value.quantity and is_adjacent and after[0].role == "tail":
            return (after[0]._replace(role="unit"), *after[1:])
        return after

    def _build_candidate(
        self, value: _Value, start: int, phrases: tuple[Phrase, ...], period: Period | None
    ) -> Candidate:
        quantity = value.quantity
        unit = next((phrase for phrase in phrases if phrase.role == "unit" and not phrase.is_inherited), None)
        value_start = value.start
        if quantity:
            is_adjacent = unit and unit.tokens[0].start - value.end == 1 and len(unit.tokens[0].text) > 1
            unit_text = re.split(r" of\b|(?<=[a-rt-z]s) ", unit.text)[0] if unit and is_adjacent else ""
            quantity = replace(quantity, next_word=unit_text if unit_text.count(" ") < 2 else "")
            bound = _BOUND.search(self.text, start, value.start)
            value_start = bound.start() if bound else value_start
        symbols = extract_stems(self.text[value.start : value.end]) if quantity else frozenset()
        offset = self.offset
        return Candidate(
            source=SentenceSpan(self.block, offset, offset + len(self.text), offset + value.start, offset + value.end),
            page=self.block.page,
            text=self.text[value_start : value.end],
            value_type=self.value_type,
            quantity=quantity,
            phrases=phrases,
            label_stems=symbols.union(*(phrase.stems for phrase in phrases)),
            title_stems=extract_stems(" ".join(self.block.section_path[-1:])),
            context_stems=frozenset(),
            period=period,
            is_ambiguous="respectively" in self.text and len(self.periods) != len(self.values),
            qualifiers=self._find_qualifiers(value, start) if quantity else (),
        )

    def _is_count(self, period: Period) -> bool:
        """In "shipped 2019 parcels", four digits are not a year."""
        is_bare = period.end - period.start == 4 and self.text[period.start].isdigit()
        previous = split_tokens(self.text[: period.start])[-1:] if is_bare else []
        has_plural = re.match(r" [a-z]+s\b", self.text[period.end :])
        return bool(previous and has_plural and is_past_form(previous[0]))

    def _find_values(self, phrase: str) -> list[_Value]:
        if phrase:
            return [_Value(*match.span()) for match in re.finditer(rf"(?<!\w){re.escape(phrase)}(?!\w)", self.text)]
        if self.value_type == "date":
            return [_Value(period.start, period.end) for period in self.periods]
        if self.value_type == "name":
            return _find_names(self.masked)
        return [
            _Value(quantity.start, quantity.end, quantity)
            for quantity in find_quantities(self.masked, include_words=True, accounting=False)
            if not _REFERENCE.search(self.text, max(0, quantity.start - 9), quantity.start)
            and not re.match(r"(?:st|nd|rd|th)\b|[:/-]\d|-[A-Z]", self.text[quantity.end : quantity.end + 3])
        ]

    def _find_boundary(self, left: _Value, right: _Value) -> int:
        matches = (pattern.search(self.masked, left.end, right.start) for pattern in _CLAUSE_BOUNDARIES)
        return next(match.start() for match in matches if match)

    def _build_phrases(self, start: int, end: int, role: Role) -> tuple[Phrase, ...]:
        """Split a span into verbs and noun phrases. "Of" joins two nouns, as in "cost of sales"."""
        runs: list[tuple[Role, list[Token]]] = []
        tokens = [token for token in self.tokens if start <= token.start < end and token.is_content]
        for token, following in itertools.zip_longest(tokens, tokens[1:]):
            gap = self.masked[runs[-1][1][-1].end : token.start].strip() if runs else "."
            is_attached = gap in ("", "-", "of", "'s", "\u2019s", "'")
            has_noun = following is not None and following.start - token.end == 1
            is_modifier = has_noun and (not is_attached or gap == "of") and not (token.start - start < 6 and start)
            is_present_verb = token.stem in _VERBS and following is None and role == "subject"
            is_present_verb = is_present_verb and not self.masked[token.end : end].strip().startswith(("of", "w", "is"))
            if token.text.islower() and ((is_past_form(token) and not is_modifier) or is_present_verb):
                runs.append(("verb", [token]))
            elif _is_standalone(token):
                runs.append(("key", [token]))
            elif is_attached and runs[-1][0] not in ("verb", "key"):
                runs[-1][1].append(token)
            else:
                runs.append((role, [token]))
        return tuple(
            Phrase(kind, tuple(run), frozenset(token.stem for token in run), self.text[run[0].start : run[-1].end])
            for kind, run in runs
        )

    def _find_period(self, index: int, start: int, end: int) -> Period | None:
        if self.value_type == "date":
            return None
        if "respectively" in self.text and len(self.periods) == len(self.values):
            return self.periods[index]
        own = [period for period in self.periods if start <= period.start < end]
        if len({period.year for period in own} - {None}) > 1:
            preceding = [period for period in own if period.start < self.values[index].start]
            return preceding[0] if len(preceding) == 1 else own[0]
        if own or _BASELINE.match(self.text, start):
            return merge_periods(own)
        earlier = [period for period in self.periods if period.start < start]
        later = [] if re.search(r"\b(?:from|compared|versus|than)\b", self.text[end:]) else self.periods
        if earlier or len(later) == 1:
            return (earlier or later)[-1]
        if shift := _YEAR_SHIFT.search(self.text, start, end):
            base = self.inherited.period
            step = 1 if shift["later"] else -1
            return replace(base, year=base.year + step) if base and base.year else UNKNOWN_PERIOD
        return self.inherited.period or find_default_period(reversed(self.block.section_path))

    def _find_qualifiers(self, value: _Value, start: int) -> tuple[str, ...]:
        previous = _CHANGE_BEFORE.search(self.text, max(start, value.start - 40), value.start)
        if (previous and CHANGE_WORDS.intersection(stem_phrase(previous[1]))) or _CHANGE_AFTER.match(
            self.text, value.end
        ):
            return ("change",)
        is_baseline = (start and _BASELINE.match(self.text, start)) or self.text[: value.start].endswith(" from ")
        return ("previous",) if is_baseline else ()


def _drop_replaced(lead: Sequence[Phrase], own: Sequence[Phrase]) -> list[Phrase]:
    """A clause with its own unit or its own named subject does not inherit that of an earlier clause."""
    has_unit = any(phrase.role == "unit" for phrase in own)
    has_name = any(phrase.role == "subject" and phrase.text[0].isupper() and phrase.tokens[0].start for phrase in own)
    return [
        phrase
        for phrase in lead
        if phrase.role != "key"
        and not (has_unit and phrase.role == "unit")
        and not (has_name and phrase.text[0].isupper())
    ]
