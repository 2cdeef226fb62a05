"""The format-independent models of questions with reference answers."""

import hashlib
import json
from collections.abc import Sequence

from pydantic_core import to_jsonable_python

from folioscope.domain.values import FrozenModel
from folioscope.schemas.requests import Text

Gold = str | tuple[str, ...]
"""A reference answer: one value, or a list in any order."""


class GoldSource(FrozenModel):
    document: str
    """A document's name or id."""
    pages: tuple[int, ...] = ()
    """The gold pages, counted from 1."""


class Question(FrozenModel):
    question: Text
    answer: Gold | None
    """Null if the documents do not answer it."""
    sources: tuple[GoldSource, ...] = ()

    @property
    def id(self) -> str:
        """A content hash, so that reports can be paired after the question file is reordered or extended."""
        return compute_short_digest(
            [self.question, self.answer, [(source.document, source.pages) for source in self.sources]]
        )

    @property
    def answerable(self) -> bool:
        return self.answer is not None


class QuestionSet(FrozenModel):
    format: str
    questions: tuple[Question, ...]
    decks: dict[str, tuple[str, ...]]
    """The documents that are directories of slide images, each with the published file names of its slides."""
    notes: tuple[str, ...]

    @property
    def id(self) -> str:
        return compute_short_digest(sorted(question.id for question in self.questions))


def compute_short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(to_jsonable_python(value), sort_keys=True).encode()).hexdigest()[:16]


def format_gold(gold: Gold) -> str:
    return gold if isinstance(gold, str) else json.dumps(gold, ensure_ascii=False)


def sample_questions(questions: Sequence[Question], limit: int | None, seed: int) -> list[Question]:
    """Sample `limit` answerable questions, and unanswerable ones in proportion. A larger `limit` gives a superset."""
    shuffled = sorted(questions, key=lambda question: compute_short_digest([seed, question.id]))
    answerable = [question for question in shuffled if question.answerable]
    unanswerable = [question for question in shuffled if not question.answerable]
    if limit is None:
        return list(questions)
    unanswerable_count = max(1, round(len(unanswerable) * limit / len(answerable))) if answerable else limit
    selected = {*answerable[:limit], *unanswerable[:unanswerable_count]}
    return [question for question in questions if question in selected]
