"""Chooses the pages that the reader of `auto` is shown: the first ones, those it requests, and screened ones."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from folioscope.agent.episode import Episode
from folioscope.agent.evidence.grounding import find_occurrences
from folioscope.agent.evidence.page_text import PAGE_CHARS
from folioscope.agent.evidence.sweep import BatchFindings
from folioscope.agent.evidence.workspace import OVERVIEW_PIXELS, PageDisplay, PageRequest, Reading, Workspace
from folioscope.agent.policies.taec.admission import CANDIDATE_COUNT
from folioscope.domain.corpus import Binding, Hit, PageFilter, PageRegion, ScopeSummary
from folioscope.domain.pages import join_words

T = TypeVar("T")

_FIRST_PAGE_CHARS, _OTHER_PAGE_CHARS = 4000, 2400
_MIN_FIRST_PAGES, _MAX_FIRST_PAGES = 2, 4  # the second hit is the most likely conflicting source
_FIRST_PAGES_TOKENS = 1900
_CHARS_PER_TOKEN, _PIXELS_PER_TOKEN = 4, 28 * 28
_SNIPPET_COUNT = 5
_SCREENED_COUNT, _MAX_PASSED_COUNT, _RESCREENED_COUNT = 16, 4, 3
_SCREEN_PIXELS, _SCREEN_CHARS = 200_000, 1200
_MAX_FOUND_PAGES, _MAX_UNSCREENED_PAGES = 30, 3
_THUMBNAIL_COUNT = 36


class NavigationStrategy(Protocol):
    def read_pages(self, episode: Episode, workspace: Workspace, *, is_final: bool) -> Reading: ...

    def screen_pages(
        self, episode: Episode, need: str, batches: Sequence[Sequence[PageDisplay]]
    ) -> list[tuple[PageDisplay, str]]:
        """Return the useful pages, best first, each with a note. Each batch is one call."""

    def list_items(
        self, episode: Episode, criterion: str, batches: Sequence[Sequence[PageDisplay]]
    ) -> list[BatchFindings]: ...


def split_batches(episode: Episode, pages: Sequence[T]) -> list[Sequence[T]]:
    size = min(episode.options.pages_per_call, episode.options.max_images)
    return [pages[start : start + size] for start in range(0, len(pages), size)]


def open_workspace(episode: Episode, hits: Sequence[Hit], binding: Binding) -> Workspace:
    """Display the pages that the question is bound to and the best hits, up to a budget of tokens."""
    workspace = Workspace(episode.describe_scope(hits))
    focus_by_region = {PageRegion.from_hit(hit): [hit.region] for hit in hits}
    bound = list(zip(binding.pages, binding.result.evidence, strict=True)) * (binding.result.outcome == "bound")
    for region, value in bound:
        focus_by_region.setdefault(region, []).append(value.box)
    token_count = 0
    for region in dict.fromkeys([*(region for region, _ in bound), *focus_by_region]):
        count = len(workspace.displays)
        if count >= min(_MAX_FIRST_PAGES, episode.options.max_images) or (
            count >= _MIN_FIRST_PAGES and token_count >= _FIRST_PAGES_TOKENS
        ):
            break
        max_chars = _OTHER_PAGE_CHARS if count else _FIRST_PAGE_CHARS
        view = episode.view(region, min(OVERVIEW_PIXELS, episode.options.page_pixels))
        token_count += view.size.pixels // _PIXELS_PER_TOKEN
        token_count += min(len(join_words(view.words)), max_chars) // _CHARS_PER_TOKEN
        workspace = workspace.add_displays(
            PageDisplay(region, OVERVIEW_PIXELS, max_chars, tuple(focus_by_region[region]))
        )
    described = {document.version_id for document in workspace.scope.documents}
    other_hits = [hit for hit in _exclude_displayed(workspace, hits) if hit.text and hit.source.version_id in described]
    return replace(workspace, other_hits=tuple(other_hits[:_SNIPPET_COUNT]))


def keep_cited_pages(workspace: Workspace, reading: Reading) -> Workspace:
    """Only the regions that the reader cited or zooms into stay in view. Its note is kept in the history."""
    regions = {item.view.spot for claim in reading.draft.claims for item in claim.evidence}
    zoomed = {request.zoom_region.source for request in reading.requests if request.zoom_region}
    seen = ", ".join(dict.fromkeys(_format_page(workspace, display.region) for display in workspace.displays))
    displays = [item for item in workspace.displays if item.region in regions or item.region.source in zoomed]
    workspace = workspace.add_history(f"You read {seen or 'no page'}. {reading.note}".strip())
    return replace(workspace, displays=tuple(displays), thumbnails=None, other_hits=(), failure="")


def fulfill_requests(
    episode: Episode, strategy: NavigationStrategy, workspace: Workspace, reading: Reading
) -> Workspace:
    for request in reading.requests:
        if request.zoom_region:
            workspace = workspace.add_displays(PageDisplay(request.zoom_region, episode.options.page_pixels, 0))
        elif request.action == "open":
            workspace = _open_pages(episode, workspace, request)
        elif request.action == "thumbnails":
            workspace = _show_thumbnails(episode, workspace, request)
        elif request.action == "find":
            workspace = _find_phrase(episode, strategy, workspace, request, reading.note)
    if queries := [request.text for request in reading.requests if request.action == "search"]:
        workspace = screen_hits(episode, strategy, workspace, queries, reading.note, rescreened_count=_RESCREENED_COUNT)
    return limit_displays(episode, workspace)


def limit_displays(episode: Episode, workspace: Workspace) -> Workspace:
    """The latest displays stay."""
    max_count = episode.options.max_images - bool(workspace.thumbnails)
    return replace(workspace, displays=workspace.displays[-max_count:])


def screen_hits(
    episode: Episode,
    strategy: NavigationStrategy,
    workspace: Workspace,
    queries: Sequence[str],
    need: str,
    *,
    rescreened_count: int = 0,
) -> Workspace:
    """The best `rescreened_count` hits of each query are screened even if they failed for an earlier need."""
    rankings = [
        [
            hit
            for rank, hit in enumerate(_exclude_displayed(workspace, episode.search(query, CANDIDATE_COUNT)))
            if rank < rescreened_count or hit.source not in workspace.screened
        ]
        for query in queries
    ]
    interleaved = [hit for hits in itertools.zip_longest(*rankings) for hit in hits if hit]
    hits = list({hit.source: hit for hit in interleaved}.values())[:_SCREENED_COUNT]
    candidates = [PageDisplay(PageRegion.from_hit(hit), _SCREEN_PIXELS, _SCREEN_CHARS, (hit.region,)) for hit in hits]
    if any(hit.source.version_id not in {item.version_id for item in workspace.scope.documents} for hit in hits):
        workspace = replace(workspace, scope=_merge_scopes(workspace.scope, episode.describe_scope(hits)))
    return _screen_pages(episode, strategy, workspace, candidates, need, f'A search for "{"; ".join(queries)}"')


def _screen_pages(
    episode: Episode,
    strategy: NavigationStrategy,
    workspace: Workspace,
    candidates: Sequence[PageDisplay],
    need: str,
    origin: str,
) -> Workspace:
    passed = strategy.screen_pages(episode, need, split_batches(episode, candidates))
    for display, note in passed:
        episode.note("passed", note, display.region.source)
    displays = [
        replace(item, max_pixels=OVERVIEW_PIXELS, max_chars=PAGE_CHARS) for item, _ in passed[:_MAX_PASSED_COUNT]
    ]
    notes = "; ".join(f"{_format_page(workspace, display.region)} ({note})" for display, note in passed)
    workspace = replace(workspace, screened=workspace.screened.union(item.region.source for item in candidates))
    line = f"{origin}: of {len(candidates)} other pages screened, these may help: {notes or 'none'}."
    return workspace.add_displays(*displays).add_history(line)


def _open_pages(episode: Episode, workspace: Workspace, request: PageRequest) -> Workspace:
    numbers = tuple(dict.fromkeys(request.pages))
    pages = episode.select_pages(PageFilter(version_id=request.version_id, numbers=numbers), len(numbers)).pages
    if absent := sorted(set(numbers) - {page.source.page for page in pages}):
        workspace = workspace.add_history(f"The pages {absent} do not exist or could not be read.")
    max_pixels = max(OVERVIEW_PIXELS, 2 * episode.options.page_pixels // len(numbers))
    return workspace.add_displays(*(PageDisplay(page, max_pixels, PAGE_CHARS) for page in pages))


def _show_thumbnails(episode: Episode, workspace: Workspace, request: PageRequest) -> Workspace:
    first = min(request.pages, default=1)
    page_filter = PageFilter(version_id=request.version_id, numbers=tuple(range(first, first + _THUMBNAIL_COUNT)))
    if not (pages := episode.select_pages(page_filter, _THUMBNAIL_COUNT).pages):
        return workspace.add_history(f"There is no page from {first} on.")
    line = f"You got thumbnails from {_format_page(workspace, pages[0])} to page {pages[-1].source.page}."
    return replace(workspace.add_history(line), thumbnails=episode.view_thumbnails(pages))


def _find_phrase(
    episode: Episode, strategy: NavigationStrategy, workspace: Workspace, request: PageRequest, need: str
) -> Workspace:
    selection = episode.select_pages(PageFilter(version_id=request.version_id, phrase=request.text), _MAX_FOUND_PAGES)
    pages = ", ".join(_format_page(workspace, page) for page in selection.pages)
    workspace = workspace.add_history(f'"{request.text}" is on {selection.total} pages. {pages}'.strip())
    is_screened = len(selection.pages) > _MAX_UNSCREENED_PAGES
    max_pixels, max_chars = (_SCREEN_PIXELS, _SCREEN_CHARS) if is_screened else (OVERVIEW_PIXELS, _FIRST_PAGE_CHARS)
    displays = []
    for page in selection.pages:
        words = episode.view(page, min(max_pixels, episode.options.page_pixels)).words
        focus = tuple(match.box for match in find_occurrences(request.text, words))
        displays.append(PageDisplay(page, max_pixels, max_chars, focus))
    if is_screened:
        return _screen_pages(episode, strategy, workspace, displays, need, "That phrase")
    return workspace.add_displays(*displays)


def _exclude_displayed(workspace: Workspace, hits: Iterable[Hit]) -> list[Hit]:
    displayed = {entry.spot.source for entry in workspace.ledger}
    return [hit for hit in hits if hit.source not in displayed]


def _merge_scopes(first: ScopeSummary, second: ScopeSummary) -> ScopeSummary:
    """The documents of `first` keep their numbers."""
    known = {document.version_id for document in first.documents}
    added = [document for document in second.documents if document.version_id not in known]
    return first.model_copy(update={"documents": (*first.documents, *added)})


def _format_page(workspace: Workspace, region: PageRegion) -> str:
    is_single_document = workspace.scope.is_complete and len(workspace.scope.documents) == 1
    return f"page {region.source.page}{'' if is_single_document else f' of {region.source.document_name}'}"
