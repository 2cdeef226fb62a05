"""A policy's interface to the documents: search hits, page regions and their renderings."""

from collections.abc import Sequence
from typing import Protocol

from pydantic import JsonValue

from folioscope.domain.bindings import BindingResult
from folioscope.domain.elements import OutlineEntry
from folioscope.domain.geometry import WHOLE_PAGE, Box, Size
from folioscope.domain.pages import EncodedImage, PageRef, Word
from folioscope.domain.values import FrozenModel


class Hit(FrozenModel):
    source: PageRef
    score: float
    region: Box
    """The lines that match the query best."""
    text: str
    """The passage that matches the query best. It serves as the page's caption."""
    size: Size
    """Pixels of the page image."""
    line_height: float
    """The text line height in the region, as a fraction of the page height."""
    label: str | None = None


class PageRegion(FrozenModel):
    """A page, or a part of one."""

    source: PageRef
    page_size: Size
    label: str | None = None
    box: Box = WHOLE_PAGE

    @staticmethod
    def from_hit(hit: Hit) -> "PageRegion":
        return PageRegion(source=hit.source, page_size=hit.size, label=hit.label)

    def with_box(self, box: Box) -> "PageRegion":
        return self.model_copy(update={"box": box})

    @property
    def is_page(self) -> bool:
        return self.box == WHOLE_PAGE


class RenderedRegion(FrozenModel):
    """A page region rendered as an image."""

    spot: PageRegion
    image: str
    """The SHA-256 of the image."""
    size: Size
    words: tuple[Word, ...]
    """The words inside it."""
    thumbnail_pages: tuple[int, ...] = ()
    """If not empty, the image is a grid of these pages of the document, and `spot` is the first of them."""


class Binding(FrozenModel):
    result: BindingResult
    pages: tuple[PageRegion, ...] = ()
    """The whole page of each item of `result.evidence`."""
    label_pages: tuple[PageRegion, ...] = ()
    """The earlier pages that have labels of the evidence, as in a continued table."""


class DocumentSummary(FrozenModel):
    version_id: str
    name: str
    page_count: int
    metadata: dict[str, JsonValue]
    outline: tuple[OutlineEntry, ...] = ()

    def join_text(self) -> str:
        return "\n".join([self.name, *map(str, self.metadata.values()), *(entry.title for entry in self.outline)])


class ScopeSummary(FrozenModel):
    documents: tuple[DocumentSummary, ...]
    is_complete: bool
    """Whether `documents` are all the searchable documents in scope."""

    @property
    def page_count(self) -> int:
        return sum(document.page_count for document in self.documents)


class PageSelection(FrozenModel):
    pages: tuple[PageRegion, ...]
    total: int
    """The number of pages that fit the request. `pages` has only the first of them if that exceeds the limit."""
    page_count: int
    """The number of pages that were eligible, before the phrase was applied."""
    unread_count: int = 0
    """The documents among them that are failed, partly unreadable or still being ingested."""


class PageFilter(FrozenModel):
    version_id: str | None = None
    """None selects every document in scope."""
    numbers: tuple[int, ...] | None = None
    """Page numbers in that version. None selects all."""
    phrase: str = ""
    """Text that each page must contain."""


class Corpus(Protocol):
    def search(self, query: str, k: int) -> list[Hit]: ...

    def describe_scope(self, hits: Sequence[Hit]) -> ScopeSummary:
        """Describe all documents of a small scope, or else those that `hits` reach."""

    def select_pages(self, page_filter: PageFilter, limit: int) -> PageSelection:
        """Return pages in document and page order."""

    def render_thumbnails(self, version_id: str, page_numbers: Sequence[int], size: Size) -> EncodedImage: ...

    def bind_question(self, question: str, hits: Sequence[Hit], value: str | None) -> Binding:
        """Bind `question` to the structure of the documents that `hits` reach.

        With a proposed `value`, the outcome is `bound` if they state it and `absent` if they contradict it.
        """

    def render_region(self, source: PageRef, box: Box, size: Size) -> tuple[EncodedImage, tuple[Word, ...]]:
        """Render `box` from the original file at `size`. Return the image and the words inside `box`."""
