"""The result of a run: its ledger, claims, citations and usage."""

from typing import Literal

from pydantic import JsonValue

from folioscope.domain.corpus import PageRegion
from folioscope.domain.elements import Label
from folioscope.domain.geometry import Box
from folioscope.domain.pages import PageRef
from folioscope.domain.values import FrozenModel

Status = Literal["answered", "uncertain", "not_found"]
Verdict = Literal["supported", "unsupported", "disputed"]


class LedgerEntry(FrozenModel):
    """An observation and the page region that it came from."""

    number: int
    spot: PageRegion
    observation: str
    probability: float | None = None


class Citation(FrozenModel):
    source: PageRef
    label: str | None
    box: Box
    quote: str | None
    """The quoted page text, or null if the claim was read from an image."""
    entry: int
    """The number of the cited ledger entry."""
    image: str
    """The SHA-256 of the image that the reader was shown."""
    crop: str
    """The SHA-256 of the crop around the box."""
    value_box: Box | None = None
    """The value itself, if it was bound to a fact or a sentence."""
    labels: tuple[Label, ...] = ()
    """The row and column headers that define the value, outermost first."""
    label_crops: tuple[str, ...] = ()
    """The SHA-256 of a crop of each of `labels` that is on another page, in the same order."""


class Claim(FrozenModel):
    text: str
    verdict: Verdict
    citations: tuple[Citation, ...]
    field: str | None = None
    value: str | None = None
    """The part of the text that was located and checked."""
    reason: str | None = None
    """Why the check failed."""


class NamedCalculation(FrozenModel):
    """Arithmetic that code evaluated."""

    name: str
    expression: str
    """With the cited operands substituted."""
    result: str
    """The formatted number, with its scale and unit."""
    unit: str | None = None


class Coverage(FrozenModel):
    pages_in_scope: int
    """For a count, list or extreme, the pages that can have an item. Otherwise all pages in scope."""
    pages_examined: int


class AnswerTable(FrozenModel):
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class Conclusion(FrozenModel):
    status: Status
    answer: str | None
    reason: str | None = None
    """Why the status is not `answered`."""
    claims: tuple[Claim, ...] = ()
    calculation: str | None = None
    """The expression that produced the answer, with the cited operands substituted."""
    calculations: tuple[NamedCalculation, ...] = ()
    table: AnswerTable | None = None
    unanswered: tuple[str, ...] = ()
    coverage: Coverage | None = None
    data: JsonValue = None
    missing: tuple[str, ...] = ()
    ledger: tuple[LedgerEntry, ...] = ()
    """Every observation judged relevant, in the order found."""
    chain: tuple[int, ...] = ()
    """The numbers of the ledger entries that the answer was written from, in reasoning order."""

    @property
    def citations(self) -> list[Citation]:
        return [citation for claim in self.claims for citation in claim.citations]


class Usage(FrozenModel):
    turns: int
    calls: int
    """Calls to the reader."""
    images: int
    input_tokens: int
    output_tokens: int
    seconds: float
