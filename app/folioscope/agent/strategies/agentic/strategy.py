"""Asks a reader that follows long prompts. Each reply is JSON that follows a schema."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from folioscope.agent.decisions import Draft, PageReview, ReactStep, Turn
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.items import EvidenceItem, load_evidence_items
from folioscope.agent.evidence.ledger import Ledger, validate_entry_numbers
from folioscope.agent.evidence.memory import MAX_SLOTS, SearchNode
from folioscope.agent.prompts import build_assistant_message, render_message
from folioscope.agent.strategies.agentic.drafts import request_draft
from folioscope.agent.strategies.agentic.review import request_review
from folioscope.agent.strategies.agentic.turns import request_turn
from folioscope.agent.structured_output import prepend_system_prompt, request_structured_output
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import Hit, PageRegion
from folioscope.domain.events import FollowUpEvent
from folioscope.domain.geometry import WHOLE_PAGE
from folioscope.text.follow_ups import StandaloneQuestion

_TEMPLATES = "strategies/agentic/templates"


class _OrderReply(BaseModel):
    reasoning: str
    entries: list[int] = Field(max_length=50)


class _SlotsReply(BaseModel):
    slots: list[str] = Field(min_length=2, max_length=MAX_SLOTS)


class _FollowUpReply(BaseModel):
    question: str


class AgenticStrategy:
    """Follows the SCoRE and TAEC papers."""

    follows_instructions = True

    def select_region(self, hit: Hit) -> PageRegion:
        return PageRegion.from_hit(hit)

    def limit_pages_per_prompt(self, requested: int) -> int:
        return requested

    def limit_pages_per_review(self, episode: Episode, requested: int) -> int:
        return min(requested, episode.options.max_images // 2)

    def load_evidence(self, episode: Episode, entries: Sequence[LedgerEntry]) -> list[EvidenceItem]:
        return load_evidence_items(episode, entries, lambda region: [region.with_box(WHOLE_PAGE), region])

    def take_turn(self, episode: Episode, region: PageRegion | None, ledger: Ledger, history: Sequence[Turn]) -> Turn:
        return request_turn(episode, region, ledger, history)

    def order_evidence(self, episode: Episode, items: Sequence[EvidenceItem]) -> list[int]:
        prompt = render_message("user", f"{_TEMPLATES}/consolidate", question=episode.question, exhibits=items)
        entries = [item.entry for item in items]
        return request_structured_output(
            episode,
            _OrderReply,
            "consolidate",
            prepend_system_prompt(prompt),
            max_tokens=500,
            validator=lambda reply: validate_entry_numbers(entries, reply.entries),
            allowed_values={"entries": [entry.number for entry in entries]},
        ).entries

    def choose_action(
        self, episode: Episode, results: Sequence[Sequence[PageRegion]], replies: Sequence[str]
    ) -> ReactStep:
        visible_regions = [region for result in results for region in result][-episode.options.max_images :]
        pixels = min(
            episode.options.page_pixels, 4 * episode.options.page_pixels // len(visible_regions)
        )  # split evenly
        messages = prepend_system_prompt()
        for turn, result in enumerate(results):
            views = [episode.view(region, pixels) for region in result if region in visible_regions]
            variables = {"views": views, "is_latest": turn == len(replies), "question": episode.question}
            messages.append(render_message("user", f"{_TEMPLATES}/react_step", **variables))
            messages += map(build_assistant_message, replies[turn : turn + 1])
        return request_structured_output(episode, ReactStep, "think", messages, max_tokens=400)

    def list_slots(self, episode: Episode) -> list[str]:
        messages = prepend_system_prompt(render_message("user", f"{_TEMPLATES}/slots", question=episode.question))
        return request_structured_output(episode, _SlotsReply, "slots", messages, max_tokens=120).slots

    def review_pages(
        self,
        episode: Episode,
        query: str,
        regions: Sequence[PageRegion],
        graph: Sequence[SearchNode],
        open_slots: Sequence[str],
    ) -> PageReview:
        return request_review(episode, query, regions, graph, open_slots)

    def write_draft(self, episode: Episode, chain: Sequence[LedgerEntry]) -> Draft:
        return request_draft(episode, self.load_evidence(episode, chain))

    def rewrite_follow_up(self, episode: Episode, previous: FollowUpEvent) -> StandaloneQuestion:
        prompt = render_message("user", f"{_TEMPLATES}/follow_up", earlier=previous, question=episode.question)
        reply = request_structured_output(
            episode,
            _FollowUpReply,
            "follow_up",
            prepend_system_prompt(prompt),
            max_tokens=400,
            validator=lambda reply: None if reply.question.strip() else "The question is empty.",
        )
        return StandaloneQuestion(reply.question.strip())
