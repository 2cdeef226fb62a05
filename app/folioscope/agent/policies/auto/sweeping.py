"""Runs a sweep, and combines its items with the reader's answer."""

from collections.abc import Sequence
from dataclasses import replace

from folioscope.agent.decisions import Draft, DraftClaim
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.grounding import find_occurrences, is_same_value, is_stated
from folioscope.agent.evidence.items import EvidenceItem
from folioscope.agent.evidence.page_text import PAGE_CHARS
from folioscope.agent.evidence.sweep import (
    BatchFindings,
    Enumeration,
    FoundItem,
    Sweep,
    SweepItem,
    SweepRequest,
    remove_duplicates,
)
from folioscope.agent.evidence.workspace import OVERVIEW_PIXELS, PageDisplay, Reading, Workspace
from folioscope.agent.policies.auto.navigation import NavigationStrategy, split_batches
from folioscope.agent.verification.answer_text import CITATION_MARKS
from folioscope.domain.answers import Coverage, LedgerEntry
from folioscope.domain.corpus import PageFilter, PageRegion, PageSelection
from folioscope.domain.geometry import enclose_boxes

_VISUAL_PIXELS, _VISUAL_CHARS = 800_000, 1600
_MAX_REDISPLAYED_PAGES = 4
_BATCHES_PER_WAVE = 16  # deadlines and the token budget are checked between waves


def run_sweep(episode: Episode, strategy: NavigationStrategy, workspace: Workspace, request: SweepRequest) -> Workspace:
    numbers = tuple(range(request.page_range[0], request.page_range[1] + 1)) if request.page_range else None
    request, selection = _select_pages(episode, request, PageFilter(version_id=request.version_id, numbers=numbers))
    findings, pages = _examine_pages(episode, strategy, request, selection.pages)
    skipped_count = selection.total - len(pages)
    if request.page_range and not request.phrase and findings and not skipped_count:
        findings, pages, skipped_count = _follow_continuations(episode, strategy, request, findings, pages)
    page_count = max(selection.page_count, len(pages) + skipped_count)
    coverage = Coverage(pages_in_scope=page_count, pages_examined=page_count - skipped_count)
    found_items = [item for batch in findings for item in batch.items]
    workspace = workspace.add_regions(*(item.view.spot for item in found_items))
    entries = {entry.spot: entry for entry in workspace.ledger}
    items = remove_duplicates(
        (_attach_entry(episode, entries[item.view.spot], item) for item in found_items), request.distinct
    )
    gap = _describe_gap(episode, selection, coverage, findings)
    has_dropped_values = request.distinct in ("page", "document") and len(items) < len(found_items)
    sweep = Sweep(request, items, coverage, _describe_extent(workspace, request, pages), gap, has_dropped_values)
    episode.note("sweep", f"{len(items)} items on {sweep.extent}. {gap or ''}".strip(), **coverage.model_dump())
    redisplayed = pages if len(pages) <= _MAX_REDISPLAYED_PAGES else ()  # so that the reader can settle a difference
    displays = [PageDisplay(page, _get_visual_pixels(len(pages)), PAGE_CHARS) for page in redisplayed]
    return replace(workspace.add_displays(*displays), sweep=sweep)


def _select_pages(
    episode: Episode, request: SweepRequest, page_filter: PageFilter
) -> tuple[SweepRequest, PageSelection]:
    """A phrase rules pages out only if it is the item itself or comes from the question.

    The reader's guess at a word that every item has can be wrong, so it only picks among too many pages.
    """
    limit, with_phrase = episode.options.max_sweep_pages, page_filter.model_copy(update={"phrase": request.phrase})
    if request.phrase and (not request.criterion or is_stated(request.phrase, episode.question)):
        return request, episode.select_pages(with_phrase, limit)
    selection = episode.select_pages(page_filter, limit)
    if request.phrase and selection.total > limit:
        return request, episode.select_pages(with_phrase, limit).model_copy(update={"total": selection.total})
    return replace(request, phrase=""), selection


def attach_enumeration(sweep: Sweep | None, reading: Reading) -> Draft:
    """A sweep that an answer of one value did not need is left out, unless the answer has no other claim."""
    draft = reading.draft
    if sweep is None or not (reading.enumeration_kind or reading.sweep_request or not draft.claims):
        return draft
    is_review = reading.sweep_request is None
    reasons = dict(reading.exclusions) if is_review else {}
    added = [draft.claims[index] for index in reading.added_claims if is_review]
    items = [item for index, item in enumerate(sweep.items) if index not in reasons]
    if reading.enumeration_kind == "count" and sweep.request.distinct == "name":
        items = list(remove_duplicates(items, "name", compares_values=False))
    exclusions = tuple(f"{sweep.items[index].name}: {reason}" for index, reason in reasons.items())
    claims = draft.claims
    if not CITATION_MARKS.search(draft.answer or ""):  # citation marks refer to the claims by position
        claims = tuple(claim for claim in claims if claim in added or not _restates_items(claim, items))
    added_items = [SweepItem(c.value or c.text, "", c.quote or "", c.box, c.evidence[0], True) for c in added]
    enumeration = Enumeration(reading.enumeration_kind, sweep, (*items, *added_items), exclusions, len(added_items))
    return replace(draft, claims=claims, enumeration=enumeration)


def _restates_items(claim: DraftClaim, items: Sequence[SweepItem]) -> bool:
    source = claim.evidence[0].view.spot.source
    texts = [text for item in items if item.evidence.view.spot.source == source for text in (item.name, item.value)]
    return any(text and is_same_value(text, claim.value) for text in (*texts, str(len(items))))


def _examine_pages(
    episode: Episode, strategy: NavigationStrategy, request: SweepRequest, pages: Sequence[PageRegion]
) -> tuple[list[BatchFindings], list[PageRegion]]:
    """Return the findings, and the pages that were examined before any interrupt."""
    if not request.criterion:
        return [_find_phrase_items(episode, request.phrase, page) for page in pages], list(pages)
    max_pixels, max_chars = (_get_visual_pixels(len(pages)), _VISUAL_CHARS) if request.is_visual else (0, PAGE_CHARS)
    batches = split_batches(episode, [PageDisplay(page, max_pixels, max_chars) for page in pages])
    findings: list[BatchFindings] = []
    while len(findings) < len(batches) and not (findings and episode.check_interrupt(counts_turns=False)):
        wave = batches[len(findings) : len(findings) + _BATCHES_PER_WAVE]
        findings += strategy.list_items(episode, request.criterion, wave)
        episode.note("sweep_progress", f"{len(findings)} of {len(batches)} batches.")
    return findings, [display.region for batch in batches[: len(findings)] for display in batch]


def _follow_continuations(
    episode: Episode,
    strategy: NavigationStrategy,
    request: SweepRequest,
    findings: list[BatchFindings],
    pages: list[PageRegion],
) -> tuple[list[BatchFindings], list[PageRegion], int]:
    """Extend a page range while a list or table runs on beyond it. Also returns the number of pages left out."""
    is_open_by_step = {-1: findings[0].starts_earlier, 1: findings[-1].ends_later}
    for step, is_open in is_open_by_step.items():
        while is_open:
            number = pages[0 if step < 0 else -1].source.page + step
            selection = episode.select_pages(PageFilter(version_id=request.version_id, numbers=(number,)), 1)
            if not selection.total:
                break
            is_blocked = not selection.pages or len(pages) >= episode.options.max_sweep_pages
            if is_blocked or episode.check_interrupt(counts_turns=False):
                return findings, pages, 1
            [batch], added = _examine_pages(episode, strategy, request, selection.pages)
            findings, pages = ([batch, *findings], added + pages) if step < 0 else ([*findings, batch], pages + added)
            is_open = bool(batch.items) and (batch.starts_earlier if step < 0 else batch.ends_later)
    return findings, pages, 0


def _find_phrase_items(episode: Episode, phrase: str, page: PageRegion) -> BatchFindings:
    """The exact search decides that the page has the phrase, even if it cannot be located there."""
    view = episode.view(page, min(OVERVIEW_PIXELS, episode.options.page_pixels))
    matches = [match for match in find_occurrences(phrase, view.words) if match.exact]
    items = [FoundItem(phrase, "", "", enclose_boxes(word.box for word in m.value), view, True) for m in matches]
    return BatchFindings(tuple(items or [FoundItem(phrase, "", "", None, view, True)]))


def _attach_entry(episode: Episode, entry: LedgerEntry, item: FoundItem) -> SweepItem:
    """A page that was read as text is rendered for its citation."""
    region = item.view.spot
    view = item.view if item.is_image_shown else episode.view(region, OVERVIEW_PIXELS)
    evidence = EvidenceItem(entry, view, ())
    return SweepItem(item.name, item.value, item.quote, item.box, evidence, item.is_image_shown)


def _get_visual_pixels(page_count: int) -> int:
    return max(OVERVIEW_PIXELS, _VISUAL_PIXELS // max(page_count, 1))


def _describe_gap(
    episode: Episode, selection: PageSelection, coverage: Coverage, findings: Sequence[BatchFindings]
) -> str | None:
    gaps = []
    if coverage.pages_examined < coverage.pages_in_scope:
        gaps.append(f"Only {coverage.pages_examined} of {coverage.pages_in_scope} pages were examined.")
        if selection.total > episode.options.max_sweep_pages:
            gaps.append(f"One sweep examines at most {episode.options.max_sweep_pages}; narrow the scope.")
    if selection.unread_count:
        gaps.append(f"{selection.unread_count} of the documents in scope could not be read completely, or not yet.")
    if any(item.is_truncated for item in findings):
        gaps.append("A page has more items than one reply can list.")
    return " ".join(gaps) or None


def _describe_extent(workspace: Workspace, request: SweepRequest, pages: Sequence[PageRegion]) -> str:
    document = next((item for item in workspace.scope.documents if item.version_id == request.version_id), None)
    name = f"{document.name} ({document.page_count} pages)" if document else "all documents"
    numbers = [*(request.page_range or ()), *(page.source.page for page in pages)]
    extent = f"pages {min(numbers)} to {max(numbers)} of {name}" if request.page_range else f"every page of {name}"
    return f'{extent} with "{request.phrase}"' if request.phrase else extent
