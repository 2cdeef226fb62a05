"""Rewrites a follow-up such as "and in 2019?" as a standalone question."""

import calendar
import re
from typing import NamedTuple

from folioscope.text.dates import find_periods

_OPENER = re.compile(r"^(?:(?:and|what about|how about|what of|same for|now)\b[\s,]*)+", re.IGNORECASE)
_QUESTION_WORD = re.compile(
    r"(who|what|when|where|which|why|how|is|are|was|were|do|does|did|list|name)\b", re.IGNORECASE
)
_INTERROGATIVE = re.compile(r", (?:who|what|when|where|which|why|how)\b", re.IGNORECASE)
_PRONOUN = re.compile(r"\b(it|its|they|them|their|he|she|his|her)\b", re.IGNORECASE)
_RELATIVE_PERIOD = re.compile(
    rf"\b(?:year|half|quarter|month|week|day|period|[QH]\d|{'|'.join(calendar.month_name[1:])})s?\b", re.IGNORECASE
)
_CONTEXT_PREFIX = " This follows: "
_PREPOSITION = r"(?:in|at|for|of|on|from|by|to|during)"
_NAME = r"[A-Z][\w'-]*(?: [A-Z][\w'-]*)*"


class StandaloneQuestion(NamedTuple):
    text: str
    is_ambiguous: bool = False
    """Whether the follow-up could also mean another question."""


def splice_follow_up(previous_question: str, follow_up: str) -> StandaloneQuestion:
    """Substitute `follow_up` for the most similar phrase of `previous_question`. A small reader cannot rewrite it."""
    fragment = _OPENER.sub("", follow_up).strip(" ?.") or follow_up
    is_fragment = _OPENER.match(follow_up) or re.fullmatch(rf"(?i:{_PREPOSITION}) .+|\d{{4}}", fragment)
    is_question = _QUESTION_WORD.match(fragment) or _INTERROGATIVE.search(fragment)
    if not is_fragment or is_question or len(fragment.split()) > 6:
        text = f"{fragment[0].upper()}{fragment[1:]}?" if _OPENER.match(follow_up) else follow_up
        if not _PRONOUN.search(fragment):
            return StandaloneQuestion(text)
        context = previous_question.rpartition(_CONTEXT_PREFIX)[2]
        return StandaloneQuestion(f"{text}{_CONTEXT_PREFIX}{context}", is_ambiguous=True)
    preposition = re.match(rf"({_PREPOSITION}) (.+)", fragment, re.IGNORECASE)
    replacement = preposition[2] if preposition else fragment
    substitutions = [
        (r"\b(?:19|20)\d\d\b", re.fullmatch(r"(?:19|20)\d\d", replacement)),
        (rf"(?<= ){_NAME}", re.fullmatch(_NAME, replacement)),
        (rf"(?<=\b{preposition[1].lower() if preposition else ''} )(?:(?! {_PREPOSITION} )[^?,])+", preposition),
        (r"(?<=[Hh]ow m(?:any|uch) )\w+\b(?! of )", not preposition),
        (r"(?<= of )\w+", not preposition),
    ]
    for pattern, applies in substitutions:
        if applies and (matches := _find_replaceable_phrases(pattern, previous_question, replacement)):
            before, after = previous_question[: matches[-1].start()], previous_question[matches[-1].end() :]
            # "In Europe" after "What was Acme revenue?" may add a constraint instead of replacing the name.
            word = preposition[1].lower() if preposition else ""
            is_bare_name = re.fullmatch(_NAME, replacement) and not re.search(rf"\b{_PREPOSITION} (?:the )?$", before)
            changes_role = bool(is_bare_name) and word not in ("", "for", "of")
            return StandaloneQuestion(before + replacement + after, is_ambiguous=len(matches) > 1 or changes_role)
    # A phrase with a preposition adds a constraint. A bare one could also replace any word.
    text = f"{previous_question.rstrip('?')} {fragment if preposition else f'for {fragment}'}?"
    return StandaloneQuestion(text, is_ambiguous=not preposition)


def _find_replaceable_phrases(pattern: str, question: str, replacement: str) -> list[re.Match[str]]:
    """Only a period replaces a period: "in Europe" must not remove "in 2019"."""
    is_period = bool(find_periods(replacement) or _RELATIVE_PERIOD.search(replacement))
    periods = [] if is_period else find_periods(question)
    return [
        match
        for match in re.finditer(pattern, question)
        if not any(period.start < match.end() and match.start() < period.end for period in periods)
    ]
