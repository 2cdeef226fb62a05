"""The result of binding a question to the facts and sentences of documents."""

from typing import Literal

from folioscope.domain.elements import Label
from folioscope.domain.geometry import Box
from folioscope.domain.values import FrozenModel

BindingOutcome = Literal["bound", "ambiguous", "absent", "partial", "undecided"]
EvidenceKind = Literal["cell", "point", "field", "sentence", "outline"]
ValueVerdict = Literal["bound", "contradicted", "undecided"]


class BoundValue(FrozenModel):
    """A printed value, with the text that defines it."""

    kind: EvidenceKind
    document_id: str
    document_name: str
    page: int
    text: str
    """The value as printed."""
    value_box: Box
    box: Box
    """The region to cite: the sentence, or the value with its row label."""
    labels: tuple[Label, ...] = ()
    """The row and column headers, outermost first."""
    quote: str
    """The sentence, or the labels and the value: `High Meadow, Pears: 210`."""


class Calculation(FrozenModel):
    """An operation that code evaluated over `BindingResult.evidence`."""

    operation: str
    """Such as `difference`, `sum`, `largest` or `count`."""
    expression: str
    """For display: `16,412 - 15,585`."""
    result: str


class BindingResult(FrozenModel):
    outcome: BindingOutcome
    answer: str | None = None
    """None for `undecided`, and for `absent` unless a proposed value differs from this one.

    For `ambiguous`, the values that fit, each with its labels.
    """
    reason: str | None = None
    """Why the outcome is not `bound`."""
    evidence: tuple[BoundValue, ...] = ()
    """The value, the operands, or the conflicting values. For `absent`, the nearest value, if there is one."""
    calculation: Calculation | None = None
    unmatched_terms: tuple[str, ...] = ()
    """The words and periods of the question that no label matches."""
    score: float = 0.0
    """From 0 to 1: the share of the question and of the labels that matched. It is not a probability."""


class ValueVerification(FrozenModel):
    """Whether the documents state a value that a reader proposed."""

    verdict: ValueVerdict
    reason: str | None = None
    evidence: tuple[BoundValue, ...] = ()
    """For `bound`, the support of the value. For `contradicted`, what the documents state instead."""
    stated_answer: str | None = None
    """The other value that the documents give, if that is the contradiction."""
    unmatched_terms: tuple[str, ...] = ()
    """The words and periods that the documents lack, if that is the contradiction."""
