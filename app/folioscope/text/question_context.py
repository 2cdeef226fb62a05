"""Separates a question from the sentences around it: a task description, a field label or an earlier question."""

import re

from folioscope.text.lexicon import FRAMING_WORDS, QUALIFIERS
from folioscope.text.queries import Query, parse_query
from folioscope.text.stems import stem_phrase

_TASK = re.compile(
    r"(?:please )?(?:read|extract|parse|fill (?:in|out)|get|pull(?: out)?|capture|collect|summari[sz]e|review|check"
    r"|analy[sz]e|process|return|identify|find|give|list each|(?:i|we) (?:need|have|want)"
    r"|(?P<remark>(?:i|we)(?:['\u2019](?:m|re)| am| are)|hi|hello|quick question))\b"
    r"(?P<object>[^?]*?)(?:(?<!\b[A-Z])(?<!\bInc)[.!]|:) "
    r"(?=(?:wh[a-z]+|how|for|in|by|is|was|did|does|yes or no)\b.*\?)",
    re.IGNORECASE,
)
_FIELD_LABEL = re.compile(r"(?<=\?) Answer with the (?P<label>[^.?]+)\.?$")
_EARLIER_QUESTION = " This follows: "
_PRONOUN = re.compile(r"\b(?:it|its|they|them|their)\b", re.IGNORECASE)
_NAME_OR_YEAR = re.compile(r"\b(?:[A-Z][\w&-]+|\d{4}\b)")
_LIST_TASK = re.compile(
    r"^List each [^.?]*\. (?:please )?(?:extract|get|give(?: me)?|find|return|list)\b(?!.*\?)", re.I
)
_RESTRICTION = re.compile(r"\b(?:only|excluding|except|without)\b", re.IGNORECASE)


def parse_readings(question: str) -> list[Query]:
    """Return the readings of `question`. An earlier one keeps more of the context, and applies only if it matches."""
    question, _, earlier = " ".join(question.split()).partition(_EARLIER_QUESTION)
    if earlier:
        return [parse_query(_resolve_pronoun(question, parse_query(earlier)))]
    question, contexts = _LIST_TASK.sub("List", question), []
    if (label := _FIELD_LABEL.search(question)) and not _is_restrictive_label(label["label"]):
        question = question[: label.start()]
        contexts.append(label["label"])
    while (task := _TASK.match(question)) and not _RESTRICTION.search(task["object"]):
        question = question[task.end() :]
        context = task["object"].strip()
        contexts.append(" ".join(_NAME_OR_YEAR.findall(context)) if task["remark"] else context)
    query = parse_query(question)
    if not contexts:
        return [query]
    constraints = " ".join(_extract_constraints(parse_query(f"For the {context}"), query) for context in contexts)
    readings = [parse_query(f"{question} For {constraints}.") if constraints.strip() else query]
    if query.required_terms and not any(map(_is_enumeration, contexts)):
        readings.insert(0, parse_query(f"{question} For {', '.join(contexts)}."))
    return readings


def _is_restrictive_label(label: str) -> bool:
    """A field label restates its question, but "the export figure" selects one of several values."""
    stems = stem_phrase(label)
    return len(stems) > 1 and stems[-1] in FRAMING_WORDS


def _is_enumeration(text: str) -> bool:
    return ", " in text or " and " in text


def _extract_constraints(context: Query, query: Query) -> str:
    """Return the names, qualifiers and periods of `context`. An enumeration names the fields of other questions."""
    parts = [term for term in context.required_terms if term.stem not in query.stems]
    if _is_enumeration(context.text):
        has_name = any(term.is_name for term in query.terms)
        parts = [term for term in parts if term.is_name and not has_name and not term.text.isupper()]
    words = [term.text for term in parts if term.is_name or term.stem in QUALIFIERS or term.text[0].isdigit()]
    return " ".join([*words, *(() if query.periods else map(context.get_period_text, context.periods))])


def _resolve_pronoun(question: str, earlier: Query) -> str:
    """The pronoun stands for the names of the earlier question, or else for its nouns."""
    nouns = [term for term in earlier.required_terms if not term.is_verb and not term.is_head]
    subject = " ".join(term.text for term in [term for term in nouns if term.is_name] or nouns)
    question = _PRONOUN.sub(lambda _: subject, question, count=1)
    query = parse_query(question)
    if query.periods or query.answer_type == "date" or len(earlier.periods) != 1:
        return question
    return f"{question} For {earlier.get_period_text(earlier.periods[0])}."
