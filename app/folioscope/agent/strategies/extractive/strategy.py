"""Asks a small reader short questions about one image at a time."""

from collections.abc import Sequence

from folioscope.agent.decisions import (
    AnswerCandidate,
    Draft,
    DraftClaim,
    ImageNote,
    PageReview,
    ReactStep,
    Turn,
    TurnAction,
)
from folioscope.agent.episode import Episode
from folioscope.agent.evidence import zoom
from folioscope.agent.evidence.grounding import locate_value
from folioscope.agent.evidence.items import EvidenceItem, load_evidence_items
from folioscope.agent.evidence.ledger import Ledger
from folioscope.agent.evidence.memory import MAX_SLOTS, SearchNode
from folioscope.agent.strategies.extractive import questions, voting
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import Hit, PageRegion, RenderedRegion
from folioscope.domain.events import FollowUpEvent
from folioscope.domain.geometry import WHOLE_PAGE, Box
from folioscope.imaging.boxes import center_window
from folioscope.text.follow_ups import StandaloneQuestion, splice_follow_up
from folioscope.text.questions import strip_format_instructions
from folioscope.text.tokens import STOPWORDS, split_tokens

_RANK_DISCOUNT = 0.7
_MAX_PAGES = 3  # further down the ranking a small reader finds more wrong answers than right ones
_BAND_ASPECT = 2  # two tiles side by side
_PAGE_WIDTH_LINES = 90  # the band width, in line heights, at which text is still legible


class ExtractiveStrategy:
    follows_instructions = False

    def select_region(self, hit: Hit) -> PageRegion:
        """Return the band around the matched lines. A small reader reads it as accurately as the page, and faster."""
        width, height = hit.size
        if hit.region == WHOLE_PAGE:
            return PageRegion.from_hit(hit)
        band_width = min(1.0, max(_PAGE_WIDTH_LINES * hit.line_height * height / width, 1.2 * hit.region.width))
        if band_width > 0.5:
            if width > 1.2 * height:
                return PageRegion.from_hit(hit)
            band_width = 1.0
        band_height = band_width * width / height / _BAND_ASPECT
        # The match is usually a title or a row header, and the answer is more often below it than above.
        anchor = Box(hit.region.x0, hit.region.y0, hit.region.x1, hit.region.y1 + band_height / 5)
        return PageRegion.from_hit(hit).with_box(center_window(anchor, band_width, band_height))

    def limit_pages_per_prompt(self, requested: int) -> int:
        return 1

    def limit_pages_per_review(self, episode: Episode, requested: int) -> int:
        return _MAX_PAGES

    def load_evidence(self, episode: Episode, entries: Sequence[LedgerEntry]) -> list[EvidenceItem]:
        return load_evidence_items(episode, entries)

    def take_turn(self, episode: Episode, region: PageRegion | None, ledger: Ledger, history: Sequence[Turn]) -> Turn:
        """The reader cannot output boxes, so a zoom targets the located words of its answer."""
        if region is None:
            return Turn(None, "", relevant=False, action="consolidate")
        view = episode.view(region)
        reading = questions.read_answer(episode, view, episode.subject)
        relevant = questions.is_relevant(episode, view, reading)
        pages = {turn.region.source for turn in history if turn.region}
        match = locate_value(reading.text, view.words, episode.subject) if region.source not in pages else None
        action: TurnAction = "search"
        zoom_region = None
        if relevant and not reading.is_confident and match and episode.options.uses("zoom"):
            action = "zoom"
            zoom_region = zoom.zoom_to_box(
                region, center_window(match.box, region.box.width / 2, region.box.height / 2)
            )
        elif reading.is_confident or len(pages | {region.source}) >= _MAX_PAGES:
            action = "consolidate"
        return Turn(region, reading.text, relevant, action, zoom_region=zoom_region, probability=reading.probability)

    def order_evidence(self, episode: Episode, items: Sequence[EvidenceItem]) -> list[int]:
        """Score each observation against its own image, and drop those with less than half of the best score."""
        support = {
            item.entry.number: (item.entry.probability or 0.5)
            * questions.estimate_agreement(episode, item.view, episode.subject, item.entry.observation)
            * _RANK_DISCOUNT**position
            for position, item in enumerate(items)
        }
        return [n for n in sorted(support, key=lambda n: -support[n]) if support[n] >= max(support.values()) / 2]

    def choose_action(
        self, episode: Episode, results: Sequence[Sequence[PageRegion]], replies: Sequence[str]
    ) -> ReactStep:
        view = episode.view(results[-1][-1])
        answer = questions.read_answer(episode, view, episode.subject).text
        is_done = (
            len(results) >= _MAX_PAGES or questions.estimate_agreement(episode, view, episode.subject, answer) > 0.5
        )
        return ReactStep(thought=answer, action="answer" if is_done else "search")

    def list_slots(self, episode: Episode) -> list[str]:
        """The longest words of the question, which approximate its rarest."""
        words = dict.fromkeys(token for token in split_tokens(episode.subject) if token not in STOPWORDS)
        return sorted(words, key=lambda word: -len(word))[:MAX_SLOTS]

    def review_pages(
        self,
        episode: Episode,
        query: str,
        regions: Sequence[PageRegion],
        graph: Sequence[SearchNode],
        open_slots: Sequence[str],
    ) -> PageReview:
        """Read each page until a reading is confident. If none is relevant, search once for the open slots."""
        notes = []
        for number, region in enumerate(regions, 1):
            view = episode.view(region)
            reading = questions.read_answer(episode, view, episode.subject)
            if questions.is_relevant(episode, view, reading):
                strength = reading.probability * _RANK_DISCOUNT ** (number - 1 + _MAX_PAGES * len(graph))
                notes.append(ImageNote(image=number, observation=reading.text, priority=1 + round(4 * strength)))
            if reading.is_confident:
                return PageReview(notes, reading.text, "resolved")
        next_query = " ".join(open_slots) if open_slots and not graph and not notes else None
        return PageReview(
            notes, "; ".join(note.observation for note in notes), "open" if notes else "failed", next_query
        )

    def write_draft(self, episode: Episode, chain: Sequence[LedgerEntry]) -> Draft:
        """Answer from the first entry only. The answer is the draft's single claim."""
        items = tuple(load_evidence_items(episode, chain[:1]))
        answer = questions.read_answer(episode, items[0].view, episode.subject).text if items else ""
        return Draft(answer, (DraftClaim(answer, answer, items, episode.subject),)) if answer else Draft()

    def rewrite_follow_up(self, episode: Episode, previous: FollowUpEvent) -> StandaloneQuestion:
        return splice_follow_up(strip_format_instructions(previous.question), episode.question)

    def read_best_candidate(self, episode: Episode, view: RenderedRegion) -> AnswerCandidate | None:
        return voting.read_best_candidate(episode, view)
