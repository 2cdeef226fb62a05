"""Requests the reader's review of the pages that one search admitted."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from folioscope.agent.decisions import ImageNote, PageReview
from folioscope.agent.episode import Episode
from folioscope.agent.evidence import memory
from folioscope.agent.evidence.allocation import allocate_pixels
from folioscope.agent.prompts import render_message
from folioscope.agent.structured_output import prepend_system_prompt, request_structured_output
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import PageRegion, RenderedRegion

_MAX_MEMORY_IMAGES = 5
_NEW_PAGE_PIXELS = 300_000


class _ReviewReply(BaseModel):
    notes: list[ImageNote] = Field(max_length=10)
    summary: str
    outcome: memory.NodeOutcome
    action: Literal["search", "answer"]
    query: str = ""
    after: int = 0


def request_review(
    episode: Episode,
    query: str,
    regions: Sequence[PageRegion],
    graph: Sequence[memory.SearchNode],
    open_slots: Sequence[str],
) -> PageReview:
    options = episode.options
    views = [episode.view(region, min(_NEW_PAGE_PIXELS, options.page_pixels)) for region in regions]
    lines = memory.format_nodes(graph, adaptive=options.uses("exposure"))
    prompt = render_message(
        "user",
        "strategies/agentic/templates/review",
        question=episode.question,
        graph=lines,
        memories=_render_memories(episode, graph, options.max_images - len(views), sum(map(len, lines))),
        query=query,
        new=views,
        open=open_slots,
    )
    views_by_number = dict(enumerate(views, 1))

    def validate_reply(reply: _ReviewReply) -> str | None:
        if any(note.image not in views_by_number for note in reply.notes):
            return f"Notes can be only on the new images {list(views_by_number)}."
        return None

    reply = request_structured_output(
        episode,
        _ReviewReply,
        "review",
        prepend_system_prompt(prompt),
        max_tokens=1000,
        validator=validate_reply,
        allowed_values={"notes.image": list(views_by_number)},
    )
    next_query = reply.query.strip() or " ".join(open_slots) or episode.question if reply.action == "search" else None
    return PageReview(reply.notes, reply.summary, reply.outcome, next_query, min(max(reply.after, 0), len(graph) + 1))


def _render_memories(
    episode: Episode, graph: Sequence[memory.SearchNode], max_image_count: int, context_chars: int
) -> list[tuple[LedgerEntry, RenderedRegion]]:
    top_items = memory.select_top_items(graph, min(_MAX_MEMORY_IMAGES, max_image_count))
    budget = episode.options.memory_pixels
    if episode.options.uses("allocation"):
        allocations = allocate_pixels(
            [e for _, e in top_items], [item.detail for item, _ in top_items], budget, context_chars
        )
    else:
        allocations = [budget // len(top_items) for _ in top_items]
    return [
        (item.entry, episode.view(item.entry.spot, min(pixels, episode.options.page_pixels)))
        for (item, _), pixels in zip(top_items, allocations, strict=True)
    ]
