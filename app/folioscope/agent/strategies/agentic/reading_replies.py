"""The reply to one reading of the displayed pages, and its conversion to a `Reading`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence import zoom
from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.evidence.sweep import DistinctKey, SweepRequest
from folioscope.agent.evidence.workspace import Outcome, PageRequest, Reading, RequestAction, Workspace
from folioscope.agent.strategies.agentic.drafts import MAX_CLAIMS
from folioscope.agent.verification.calculations import CalculationRequest, evaluate_calculations, insert_results
from folioscope.domain.answers import AnswerTable
from folioscope.imaging.boxes import convert_model_box

_MAX_TEXT_CHARS = 300


class _QuotedClaim(BaseModel):
    text: str
    value: str = ""
    entry: int
    quote: str = ""
    box: list[int] = Field(default=[], max_length=4)


class _Request(BaseModel):
    action: RequestAction
    text: str = ""
    document: int = 0
    pages: list[int] = Field(default=[], max_length=6)
    box: list[int] = Field(default=[], max_length=4)


class _SweepRequestReply(BaseModel):
    item: str
    phrase: str = ""
    document: int = 0
    pages: list[int] = Field(default=[], max_length=2)
    visual: bool = False
    distinct: DistinctKey = "occurrence"


class _Exclusion(BaseModel):
    item: int
    reason: str


class ReadingReply(BaseModel):
    claims: list[_QuotedClaim] = Field(default=[], max_length=MAX_CLAIMS)
    note: str = ""
    outcome: Outcome
    requests: list[_Request] = Field(default=[], max_length=4)
    kind: Literal["value", "count", "list", "largest", "smallest", "sum"] = "value"
    sweep: list[_SweepRequestReply] = Field(default=[], max_length=1)
    calculations: list[CalculationRequest] = Field(default=[], max_length=40)
    table: list[list[str]] = Field(default=[], max_length=MAX_CLAIMS)
    answer: str = ""
    unanswered: list[str] = Field(default=[], max_length=10)


class SweepReviewReply(ReadingReply):
    excluded: list[_Exclusion] = Field(default=[], max_length=MAX_CLAIMS)
    added: list[int] = Field(default=[], max_length=MAX_CLAIMS)


class ReplyError(ValueError):
    """The message is sent to the reader with the retry."""


def convert_reply(
    episode: Episode, workspace: Workspace, items: Mapping[int, EvidenceItem], reply: ReadingReply
) -> Reading:
    """`items` are the displayed entries by number. Raises ReplyError or CalculationError."""
    excluded, added = (reply.excluded, reply.added) if isinstance(reply, SweepReviewReply) else ([], [])
    item_count = len(workspace.sweep.items) if workspace.sweep else 0
    if any(not 1 <= exclusion.item <= item_count for exclusion in excluded):
        raise ReplyError(f'"excluded" takes item numbers from 1 to {item_count}.')
    if any(not 1 <= number <= len(reply.claims) for number in added):
        raise ReplyError('"added" takes the numbers of your claims.')
    has_answer = reply.outcome in ("answer", "conflict") and bool(reply.answer.strip() or reply.table)
    has_sweep = bool(reply.sweep or workspace.sweep)
    if has_answer and reply.kind != "value" and not has_sweep:
        raise ReplyError(f'An answer of the kind "{reply.kind}" needs a sweep.')
    if has_answer and not (reply.claims or has_sweep):
        raise ReplyError("An answer needs at least one claim.")
    claims = tuple(_convert_claim(episode, items, claim) for claim in reply.claims)
    return Reading(
        reply.outcome,
        reply.note.strip(),
        _build_draft(episode, reply, claims) if has_answer else Draft(claims=claims),
        tuple(_convert_request(episode, workspace, items, request) for request in reply.requests),
        next((_convert_sweep_request(workspace, request) for request in reply.sweep), None),
        None if reply.kind == "value" else reply.kind,
        tuple((exclusion.item - 1, exclusion.reason) for exclusion in excluded),
        tuple(dict.fromkeys(number - 1 for number in added)),
    )


def _build_draft(episode: Episode, reply: ReadingReply, claims: tuple[DraftClaim, ...]) -> Draft:
    calculations = evaluate_calculations(reply.calculations, [(c.text, c.value) for c in claims], episode.question)
    rows = [tuple(" ".join(insert_results(cell, calculations).split()) for cell in row) for row in reply.table]
    if len({len(row) for row in rows}) > 1 or len(rows) == 1 or not all(rows):
        raise ReplyError('"table" needs a header row and data rows of the same length.')
    return Draft(
        insert_results(reply.answer.strip(), calculations) or episode.subject,
        claims,
        calculations,
        conflict=reply.outcome == "conflict",
        table=AnswerTable(columns=rows[0], rows=tuple(rows[1:])) if rows else None,
        unanswered=tuple(filter(None, map(str.strip, reply.unanswered))),
    )


def _convert_claim(episode: Episode, items: Mapping[int, EvidenceItem], claim: _QuotedClaim) -> DraftClaim:
    if (item := items.get(claim.entry)) is None:
        raise ReplyError(f"Use only the entries {list(items)}.")
    box = convert_model_box(claim.box, episode.card.family, item.view.size, item.view.spot.box)
    return DraftClaim(claim.text, claim.value.strip(), (item,), episode.subject, claim.quote.strip(), box)


def _resolve_document(workspace: Workspace, number: int, *, is_required: bool) -> str | None:
    """0 selects the whole scope. Returns the version id."""
    documents = workspace.scope.documents
    if number == 0 and not is_required:
        return None
    if not (1 <= number <= len(documents) or (number == 0 and len(documents) == 1)):
        raise ReplyError(f'"document" must be from 1 to {len(documents)}.')
    return documents[max(number, 1) - 1].version_id


def _convert_request(
    episode: Episode, workspace: Workspace, items: Mapping[int, EvidenceItem], request: _Request
) -> PageRequest:
    is_query = request.action in ("search", "find")
    if not (request.text.strip() if is_query else request.pages or request.action == "thumbnails"):
        raise ReplyError(f'A request to {request.action} needs "{"text" if is_query else "pages"}".')
    version_id = _resolve_document(workspace, request.document, is_required=not is_query)
    zoom_region = None
    if request.action == "zoom":
        views = (item.view for item in items.values() if item.view.spot.is_page)
        key = version_id, request.pages[0]
        view = next((view for view in views if (view.spot.source.version_id, view.spot.source.page) == key), None)
        if problem := zoom.validate_zoom_box(episode, view, request.box):
            raise ReplyError(problem)
        zoom_region = zoom.resolve_zoom_target(episode, view, request.box) if view else None
    text = request.text.strip()[:_MAX_TEXT_CHARS]
    return PageRequest(request.action, text, version_id, tuple(request.pages), zoom_region)


def _convert_sweep_request(workspace: Workspace, request: _SweepRequestReply) -> SweepRequest:
    criterion, phrase = request.item.strip(), request.phrase.strip()[:_MAX_TEXT_CHARS]
    if not (criterion or phrase):
        raise ReplyError('A sweep needs "item" or "phrase".')
    version_id = _resolve_document(workspace, request.document, is_required=bool(request.pages))
    page_count = next((item.page_count for item in workspace.scope.documents if item.version_id == version_id), 0)
    page_range = (max(min(request.pages), 1), min(max(request.pages), page_count)) if request.pages else None
    if page_range and page_range[0] > page_range[1]:
        raise ReplyError(f"That document has the pages 1 to {page_count}.")
    return SweepRequest(criterion, version_id, page_range, phrase, request.visual, request.distinct)
