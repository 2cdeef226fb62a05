"""Has the reader check claims against their pages in a fresh context, one call for each page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from folioscope.agent.decisions import DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence import zoom
from folioscope.agent.evidence.grounding import is_same_value, is_stated
from folioscope.agent.evidence.page_text import format_region_text
from folioscope.agent.evidence.workspace import OVERVIEW_PIXELS
from folioscope.agent.prompts import render_message
from folioscope.agent.structured_output import StructuredRequest, prepend_system_prompt
from folioscope.agent.verification.claims import ClaimLocation
from folioscope.agent.verification.tracing import describe_mismatch, has_sign_mismatch, is_same_amount
from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.geometry import WHOLE_PAGE, enclose_boxes
from folioscope.text.dates import find_periods
from folioscope.text.numbers import parse_quantity

_MASK = "____"
_MAX_CLAIMS_PER_CALL = 15
_MAX_MASKED_WORDS = 6  # two readings of a longer passage differ in their extent
_CLOSE_UP_PIXELS = 300_000
_EXCERPT_CHARS, _EXCERPT_CHARS_PER_CLAIM = 900, 400
_TOKENS_PER_CLAIM = 60


class _ClaimReading(BaseModel):
    value: str
    holds: bool


class PageCheckReply(BaseModel):
    readings: list[_ClaimReading] = Field(min_length=1, max_length=_MAX_CLAIMS_PER_CALL)


@dataclass(frozen=True)
class PendingClaim:
    index: int
    claim: DraftClaim
    location: ClaimLocation
    is_list_item: bool = False
    """Any other item could fill its blank."""

    @property
    def is_masked(self) -> bool:
        value = self.claim.value
        is_short = 0 < len(value.split()) <= _MAX_MASKED_WORDS
        return is_short and not self.is_list_item and _build_value_pattern(value).search(self.claim.text) is not None


def group_by_page(claims: Sequence[PendingClaim]) -> list[list[PendingClaim]]:
    groups: dict[int, list[PendingClaim]] = {}
    for pending in claims:
        groups.setdefault(pending.location.item.entry.number, []).append(pending)
    return [
        group[start : start + _MAX_CLAIMS_PER_CALL]
        for group in groups.values()
        for start in range(0, len(group), _MAX_CLAIMS_PER_CALL)
    ]


def build_page_check(episode: Episode, batch: Sequence[PendingClaim]) -> StructuredRequest[PageCheckReply]:
    """Each value is masked, since models tend to confirm a stated claim."""
    view, count = batch[0].location.item.view, len(batch)
    focus = [pending.location.match.box for pending in batch if pending.location.match]
    shows_text = bool(focus) and episode.options.uses("words")
    prompt = render_message(
        "user",
        "templates/check",
        region=view.spot,
        views=_select_views(episode, batch, shows_text=shows_text),
        text=format_region_text(view, _EXCERPT_CHARS + _EXCERPT_CHARS_PER_CLAIM * count, focus) if shows_text else "",
        sentences=[_mask_value(pending, batch) for pending in batch],
    )
    return StructuredRequest(
        PageCheckReply,
        "check",
        prepend_system_prompt(prompt),
        max_tokens=140 + _TOKENS_PER_CLAIM * count,
        validator=lambda reply: None if len(reply.readings) == count else f"Give exactly {count} readings.",
    )


def list_failures(batch: Sequence[PendingClaim], reply: PageCheckReply) -> list[str | None]:
    """Sentences that are the same once masked can be filled in any order."""
    failures: list[str | None] = []
    sentences = [_mask_value(pending, batch) for pending in batch]
    for pending, sentence, reading in zip(batch, sentences, reply.readings, strict=True):
        values = [item.value for other, item in zip(sentences, reply.readings, strict=True) if other == sentence]
        if pending.is_masked and not any(_is_same_reading(pending, value) for value in values):
            read = f'gives "{reading.value}"' if reading.value.strip() else "does not find it"
            failures.append(f"A second reading of the page {read}.")
        else:
            failures.append(None if reading.holds else "The page does not tie it to that entity, period or unit.")
    return failures


def _select_views(episode: Episode, batch: Sequence[PendingClaim], *, shows_text: bool) -> list[RenderedRegion]:
    """A visual claim needs the image that it was read in. For printed ones, text or a close-up gives the detail."""
    view = batch[0].location.item.view
    is_visual = any(pending.location.match is None for pending in batch)
    views = (
        [episode.view(view.spot.with_box(WHOLE_PAGE), OVERVIEW_PIXELS)] if not (is_visual and view.spot.is_page) else []
    )
    if is_visual or not view.spot.is_page:
        views.append(view)
    boxes = [pending.location.match.box if pending.location.match else pending.claim.box for pending in batch]
    if view.spot.is_page and all(boxes) and (is_visual or not shows_text):
        views.append(episode.view(zoom.zoom_to_box(view.spot, enclose_boxes(filter(None, boxes))), _CLOSE_UP_PIXELS))
    return views


def _mask_value(pending: PendingClaim, batch: Sequence[PendingClaim]) -> str:
    """The numbers of the other claims are removed too, or one sentence would reveal the value of another."""
    claim = pending.claim
    if not pending.is_masked:
        return claim.text if is_stated(claim.value, claim.text) or not claim.value else f"{claim.text} ({claim.value})"
    text = _build_value_pattern(claim.value).sub(_MASK, claim.text)
    for other in (item.claim.value for item in batch if item is not pending):
        if (quantity := parse_quantity(other)) and not quantity.is_year and len(other) > 2:
            text = _build_value_pattern(other).sub("(...)", text)
    return text


def _build_value_pattern(value: str) -> re.Pattern[str]:
    """A sentence can write a printed "$(1,234)" as "-1234", so a number is matched by its digits."""
    quantity = None if find_periods(value) else parse_quantity(value)
    digits = re.search(r"\d[\d,.]*\d|\d", value) if quantity and len(value.split()) <= 3 else None
    alternatives = [
        re.escape(value.strip()),
        *([",?".join(map(re.escape, digits[0].replace(",", "")))] if digits else []),
    ]
    return re.compile(rf"(?<![\w.,])(?:{'|'.join(alternatives)})(?!\w|[.,]\d)", re.IGNORECASE)


def _is_same_reading(pending: PendingClaim, reading: str) -> bool:
    """The sign of a printed value has been compared with the page already."""
    claim = pending.claim
    stated, read = (parse_quantity(text, include_words=not re.search(r"\d", text)) for text in (claim.value, reading))
    if stated and read and not (find_periods(claim.value) or find_periods(reading)):
        is_sign_wrong = pending.location.match is None and has_sign_mismatch(stated, read, claim.text)
        return is_same_amount(stated, read) and not is_sign_wrong and not describe_mismatch(stated, read, claim.text)
    dates = [[(p.year, p.month, p.day) for p in find_periods(text) if p.day] for text in (claim.value, reading)]
    return (all(dates) and dates[0] == dates[1]) or is_same_value(reading, claim.value)
