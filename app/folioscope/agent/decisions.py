"""The values that a strategy returns to a policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.evidence.memory import NodeOutcome
from folioscope.agent.evidence.sweep import Enumeration
from folioscope.domain.answers import AnswerTable, NamedCalculation
from folioscope.domain.corpus import PageRegion
from folioscope.domain.geometry import Box

TurnAction = Literal["search", "zoom", "consolidate"]


@dataclass(frozen=True)
class Turn:
    """One turn of SCoRE: an observation, a judgment of its relevance, and the next action."""

    region: PageRegion | None
    """The observed region; None if the search had no unseen page left."""
    observation: str
    relevant: bool
    action: TurnAction
    query: str = ""
    zoom_region: PageRegion | None = None
    probability: float | None = None
    reply: str = ""


class ReactStep(BaseModel):
    """One step of ReAct."""

    thought: str
    action: Literal["search", "answer"]
    query: str = ""


class ImageNote(BaseModel):
    image: int
    observation: str
    priority: int = Field(ge=1, le=5)


@dataclass(frozen=True)
class PageReview:
    """TAEC's review of the pages that one search admitted."""

    notes: Sequence[ImageNote]
    summary: str
    outcome: NodeOutcome
    query: str | None = None
    """The next search query, or None to stop searching."""
    parent_node: int = 0


@dataclass(frozen=True)
class AnswerCandidate:
    text: str
    vote_count: int
    """How many of the independent readings gave it."""
    probability: float


@dataclass(frozen=True)
class DraftClaim:
    text: str
    value: str
    """The part of `text` that should be printed on the page."""
    evidence: tuple[EvidenceItem, ...]
    question: str
    """The question that `value` answers: the user's question, or the subquestion for an operand."""
    quote: str | None = None
    """The printed line that has `value`. Empty if the reader saw it in a picture, None if it was not asked."""
    box: Box | None = None


@dataclass(frozen=True)
class Draft:
    """The reader's answer, before its claims are located and verified."""

    answer: str | None = None
    claims: tuple[DraftClaim, ...] = ()
    calculations: tuple[NamedCalculation, ...] = ()
    conflict: bool = False
    table: AnswerTable | None = None
    unanswered: tuple[str, ...] = ()
    enumeration: Enumeration | None = None
