"""The `Corpus` implementation over the stored documents, and the rendering of page regions."""

from collections.abc import Sequence
from dataclasses import dataclass

from folioscope.domain.access import Principal, build_not_found_error
from folioscope.domain.corpus import Binding, Hit, PageFilter, PageSelection, ScopeSummary
from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import EncodedImage, PageRef, Word
from folioscope.imaging.boxes import add_margin, get_pixel_size
from folioscope.imaging.grids import fit_pixel_budget
from folioscope.imaging.images import build_thumbnail_grid, encode_image
from folioscope.ingest import tasks
from folioscope.ingest.renderer import Renderer
from folioscope.schemas.requests import SearchScope
from folioscope.services.auth.visibility import get_visible_document
from folioscope.services.search.binder import QuestionBinder
from folioscope.services.search.scope import ScopeService
from folioscope.services.search.service import SearchService
from folioscope.store.blobs import BlobStore
from folioscope.store.database import Database
from folioscope.store.queries import documents, pages

_CLOSE_UP_MAX_PIXELS = 1_100_000


class RegionRenderer:
    def __init__(self, db: Database, blobs: BlobStore, renderer: Renderer) -> None:
        self._db, self._blobs, self._renderer = db, blobs, renderer

    def render_region(
        self, version_id: str, page_number: int, box: Box, size: Size
    ) -> tuple[EncodedImage, tuple[Word, ...]]:
        with self._db.read() as tx:
            version, page = documents.get_version(tx, version_id), pages.get_page(tx, version_id, page_number)
        if page is None or page.content is None:
            raise build_not_found_error("page")
        layout = pages.load_layout(page)
        with self._blobs.open_local_copy(version.rendition_sha256) as path:
            image = self._renderer.run(tasks.render_region, path, page_number, layout.quarter_turns, box, size)
        return image, layout.get_words(box)

    def render_thumbnails(self, version_id: str, page_numbers: Sequence[int], size: Size) -> EncodedImage:
        with self._db.read() as tx:
            rows = pages.get_pages(tx, [(version_id, number) for number in page_numbers])
        if not rows:  # the document was erased
            raise build_not_found_error("page")
        images = {number: self._blobs.get(str(rows[version_id, number].image_sha256)) for _, number in sorted(rows)}
        return encode_image(build_thumbnail_grid(images, size))

    def render_close_up(self, principal: Principal, document_id: str, page_number: int, box: Box) -> bytes:
        """Render `box` plus a margin from the document's searchable version."""
        if not (0 <= box.x0 < box.x1 <= 1 and 0 <= box.y0 < box.y1 <= 1):
            raise InvalidRequestError(
                "invalid_box", "`box` is outside the page.", "Give x0 < x1 and y0 < y1, each from 0 to 1."
            )
        with self._db.read() as tx:
            version = documents.get_ready_versions(tx, [get_visible_document(tx, principal, document_id).id]).get(
                document_id
            )
            page = (
                pages.get_page(tx, version.id, page_number)
                if version and 1 <= page_number <= (version.pages or 0)
                else None
            )
        if page is None or page.content is None:
            raise build_not_found_error("page")
        page_size = pages.load_layout(page).size
        box = add_margin(box, page_size)
        return self.render_region(
            page.version_id, page_number, box, fit_pixel_budget(*get_pixel_size(box, page_size), _CLOSE_UP_MAX_PIXELS)
        )[0].data


@dataclass(frozen=True)
class StoredCorpus:
    search_service: SearchService
    region_renderer: RegionRenderer
    binder: QuestionBinder
    scope_service: ScopeService
    search_scope: SearchScope

    def search(self, query: str, k: int) -> list[Hit]:
        return self.search_service.find_hits(self.search_scope, query, k)

    def describe_scope(self, hits: Sequence[Hit]) -> ScopeSummary:
        return self.scope_service.describe_scope(self.search_scope, hits)

    def select_pages(self, page_filter: PageFilter, limit: int) -> PageSelection:
        return self.scope_service.select_pages(self.search_scope, page_filter, limit)

    def render_thumbnails(self, version_id: str, page_numbers: Sequence[int], size: Size) -> EncodedImage:
        return self.region_renderer.render_thumbnails(version_id, page_numbers, size)

    def bind_question(self, question: str, hits: Sequence[Hit], value: str | None) -> Binding:
        return self.binder.bind_question(self.search_scope, question, hits, value)

    def render_region(self, source: PageRef, box: Box, size: Size) -> tuple[EncodedImage, tuple[Word, ...]]:
        return self.region_renderer.render_region(source.version_id, source.page, box, size)
