"""TAEC's exploration: search, admit, review, and add a node to the graph."""

from dataclasses import dataclass, field, replace

from folioscope.agent.decisions import PageReview
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.allocation import estimate_detail
from folioscope.agent.evidence.ledger import Ledger, record_observation
from folioscope.agent.evidence.memory import MemoryItem, SearchNode
from folioscope.agent.policies.taec.admission import (
    ADMITTED_COUNT,
    CANDIDATE_COUNT,
    AdmittedHit,
    SlotCoverage,
    admit_hits,
    list_open_slots,
    update_coverage,
)
from folioscope.agent.prompts import render_message
from folioscope.agent.protocols import Strategy
from folioscope.domain.corpus import Hit, PageRegion
from folioscope.domain.pages import PageRef

_MAX_CAPTIONED_HITS, _CAPTION_PIXELS, _MIN_TEXT_CHARS = 8, 262_144, 40


@dataclass(frozen=True)
class Exploration:
    coverage: SlotCoverage
    query: str = ""
    parent: int = 0
    pending: tuple[tuple[PageRegion, float], ...] = ()
    """The regions to review next, each with its detail score."""
    graph: tuple[SearchNode, ...] = ()
    ledger: Ledger = ()
    seen: frozenset[PageRef] = field(default_factory=frozenset)
    is_done: bool = False


def start_exploration(episode: Episode, strategy: Strategy) -> Exploration:
    if not episode.search(episode.question, CANDIDATE_COUNT):
        return Exploration({}, is_done=True)
    slots = strategy.list_slots(episode)
    episode.note("slots", "; ".join(slots))
    return search_and_admit(episode, strategy, Exploration(dict.fromkeys(slots, 0.0)), episode.question, parent=0)


def search_and_admit(episode: Episode, strategy: Strategy, state: Exploration, query: str, parent: int) -> Exploration:
    # The paper drops seen pages after admission, which leaves a repeated search with nothing. We drop them before.
    candidates = [hit for hit in episode.search(query, CANDIDATE_COUNT) if hit.source not in state.seen]
    count = strategy.limit_pages_per_review(episode, ADMITTED_COUNT)
    if episode.options.uses("admission"):
        admitted = admit_hits(_add_captions(episode, candidates), state.coverage, count)
    else:
        admitted = [AdmittedHit(hit, 0.0) for hit in candidates[:count]]
    for page in admitted:
        episode.note("admitted", f"Slot support {page.support:.2f}.", page.hit.source)
    pending = [(strategy.select_region(p.hit), estimate_detail(p.hit.text, p.support)) for p in admitted]
    seen = state.seen.union(page.hit.source for page in admitted)
    return replace(state, query=query, parent=parent, pending=tuple(pending), seen=seen)


def advance_exploration(episode: Episode, strategy: Strategy, state: Exploration) -> Exploration:
    regions, open_slots = [region for region, _ in state.pending], list_open_slots(state.coverage)
    review = strategy.review_pages(episode, state.query, regions, state.graph, open_slots)
    state = _append_node(episode, state, review)
    if review.query:
        return search_and_admit(episode, strategy, state, review.query, review.parent_node)
    return replace(state, is_done=True)


def _append_node(episode: Episode, state: Exploration, review: PageReview) -> Exploration:
    ledger, coverage, items = state.ledger, state.coverage, []
    for number, (region, detail) in enumerate(state.pending, 1):
        notes = [note for note in review.notes if note.image == number]
        previous_ledger, observation = ledger, " ".join(note.observation for note in notes)
        ledger = record_observation(episode, ledger, region, observation, relevant=bool(notes))
        if len(ledger) > len(previous_ledger):
            items.append(MemoryItem(ledger[-1], max((note.priority for note in notes), default=1), detail))
            coverage = update_coverage(coverage, observation)
    node = SearchNode(state.parent, state.query, review.summary, review.outcome, tuple(items))
    episode.note("node", review.summary, number=len(state.graph) + 1, parent=node.parent, outcome=node.outcome)
    return replace(state, graph=(*state.graph, node), ledger=ledger, coverage=coverage, pending=())


def _add_captions(episode: Episode, candidates: list[Hit]) -> list[Hit]:
    def add_caption(hit: Hit) -> Hit:
        prompt = render_message(
            "user", "templates/caption", view=episode.view(PageRegion.from_hit(hit), _CAPTION_PIXELS)
        )
        return hit.model_copy(update={"text": f"{hit.text} {episode.ask('caption', [prompt], max_tokens=60).text}"})

    return [
        add_caption(hit)
        if episode.options.caption_pictures and rank < _MAX_CAPTIONED_HITS and len(hit.text) < _MIN_TEXT_CHARS
        else hit
        for rank, hit in enumerate(candidates)
    ]
