"""Classifies a question by its wording. The patterns are English."""

import re

_SENTENCE_END = re.compile(r"(?<=\?)\s*(?=\S)|(?<=[a-z0-9)\"'][.!])\s+(?=[A-Z(])")
_FORMAT_INSTRUCTION = re.compile(
    r"\b(answers?|format(ted)?|round(ed)?|the output should|integer|float|decimals?|for example|e\.g|(as|in) a list)\b",
    re.I,
)
_CONSTRAINT = re.compile(
    r"\b[Aa]nswer (only )?(for|about|using|based|as of|from|at|by)\b|\b(for|in|of|at) (the )?((19|20)\d\d|[A-Z][a-z])"
)
_REQUEST = re.compile(r"(please )?(list|name|give|tell|enumerate|write|state|find|wh[a-z]+|how)\b", re.IGNORECASE)
_NON_LOOKUP = re.compile(
    r"^list\b|\b(enumerate|all (the|of)|what are|which (ones|pages?)|in order|difference|sum of|ratio|average"
    r"|than|most|least|highest|lowest|largest|smallest|compared?|colou?r(s|ed)?|shape)\b",
    re.IGNORECASE,
)
_NUMBER_QUESTION = re.compile(
    r"\b(how (many|much)|what (is the |was the )?(percent(age)?|proportion|share|number))\b", re.I
)
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}\b|\b(?:19|20)\d\d\b")


def strip_format_instructions(question: str) -> str:
    """Remove trailing sentences such as "Round to two decimals", whose terms would distort a search."""
    kept: list[str] = []
    has_asked = False
    for sentence in _SENTENCE_END.split(" ".join(question.split())):
        is_format = _FORMAT_INSTRUCTION.search(sentence) and not _CONSTRAINT.search(sentence)
        if "?" in sentence or not (has_asked and is_format):
            kept.append(sentence)
            has_asked = has_asked or "?" in sentence or _REQUEST.match(sentence) is not None
    return " ".join(kept)


def is_lookup(subject: str) -> bool:
    """Whether one printed value can answer `subject`, unlike a list, comparison, calculation or visual question."""
    return _NON_LOOKUP.search(subject) is None


def asks_for_number(subject: str) -> bool:
    return _NUMBER_QUESTION.search(subject) is not None


def find_names(subject: str) -> list[str]:
    """Return years and mid-sentence capitalized words, or nothing if `subject` has no lowercase word."""
    names, words = _NAME.findall(subject), subject.split()
    return names if any(word.islower() for word in words) else []
