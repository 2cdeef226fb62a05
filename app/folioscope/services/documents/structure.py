"""Derives the structure of stored pages when it is first needed, and caches it in memory."""

import contextlib
import functools
import threading
from collections.abc import Collection, Iterable
from typing import Any

import structlog
from cachetools import TTLCache

from folioscope.domain.access import Principal, build_not_found_error
from folioscope.domain.corpus import PageRegion
from folioscope.domain.elements import DocumentStructure, PageStructure
from folioscope.domain.errors import FolioscopeError, UnreadableFileError
from folioscope.domain.pages import PageRef
from folioscope.ingest import tasks
from folioscope.ingest.renderer import Renderer
from folioscope.schemas.structure import Outline, PageElements
from folioscope.services.auth.visibility import get_visible_document
from folioscope.store.blobs import BlobStore
from folioscope.store.database import Database
from folioscope.store.queries import documents, pages
from folioscope.store.rows import PageRow, VersionRow
from folioscope.structure import Bookmark, build_document_structure, extract_page_structure, format_page_text

log = structlog.get_logger()

CACHE_TTL_S = 3600  # also how long an erased document's text can stay in another process's cache
_CACHED_PAGE_COUNT = 2000
_MAX_PAGE_WORDS = 10_000
_MAX_OUTLINE_PAGES = 2000
_PAGE_BATCH_SIZE = 200


class StructureService:
    def __init__(self, db: Database, blobs: BlobStore, renderer: Renderer) -> None:
        self._db, self._blobs, self._renderer = db, blobs, renderer
        self._cache: TTLCache[tuple[str, int, int], PageStructure] = TTLCache(_CACHED_PAGE_COUNT, CACHE_TTL_S)
        self._lock = threading.Lock()

    def get_page_elements(self, principal: Principal, document_id: str, page_number: int) -> PageElements:
        """The preceding page is included in the derivation, since a continued table has its headers there."""
        version = self._get_ready_version(principal, document_id)
        structure = self.load_structure(version, [page_number - 1, page_number])
        if (page := next((page for page in structure.pages if page.page == page_number), None)) is None:
            raise build_not_found_error("page")
        return PageElements.from_structure(page, format_page_text(page))

    def get_outline(self, principal: Principal, document_id: str) -> Outline:
        version = self._get_ready_version(principal, document_id)
        structure = self.load_structure(version, range(1, _MAX_OUTLINE_PAGES + 1))
        return Outline(items=structure.outline, pages=version.pages or 0, pages_examined=len(structure.pages))

    def load_structure(self, version: VersionRow, page_numbers: Iterable[int]) -> DocumentStructure:
        """Pages that do not exist or have no structure are left out."""
        keys = [(version.id, number) for number in sorted(set(page_numbers)) if 1 <= number <= (version.pages or 0)]
        structures = []
        for start in range(0, len(keys), _PAGE_BATCH_SIZE):
            with self._db.read() as tx:
                rows = pages.get_pages(tx, keys[start : start + _PAGE_BATCH_SIZE]).values()
            structures += [structure for row in rows if (structure := self._load_page_structure(row))]
        return build_document_structure(structures, self._read_bookmarks(version))

    def load_page_region(self, version: VersionRow, page_number: int) -> PageRegion:
        with self._db.read() as tx:
            row = pages.get_page(tx, version.id, page_number)
        if row is None:  # it was erased after its structure was loaded
            raise build_not_found_error("page")
        layout = pages.load_layout(row)
        source = PageRef(
            document_id=version.document_id, document_name=version.name, version_id=version.id, page=page_number
        )
        return PageRegion(source=source, page_size=layout.size, label=layout.label)

    def evict_versions(self, version_ids: Collection[str]) -> None:
        with self._lock:
            evict_cache_entries(self._cache, version_ids)

    def _get_ready_version(self, principal: Principal, document_id: str) -> VersionRow:
        with self._db.read() as tx:
            get_visible_document(tx, principal, document_id)
            if version := documents.get_ready_versions(tx, [document_id]).get(document_id):
                return version
        raise build_not_found_error("page")

    def _load_page_structure(self, row: PageRow) -> PageStructure | None:
        key = row.version_id, row.number, row.extractor_version
        with self._lock:
            structure = self._cache.get(key)
        if structure is None and (structure := self._extract_page_structure(row)):
            with self._lock:
                self._cache[key] = structure
        return structure

    def _extract_page_structure(self, row: PageRow) -> PageStructure | None:
        """A page without structure makes its document incomplete, so its absence never counts as evidence."""
        layout = pages.load_layout(row)
        if len(layout.table) > _MAX_PAGE_WORDS:
            return None
        try:
            return extract_page_structure(
                layout.get_content(), row.number, functools.partial(self._blobs.get, str(row.image_sha256))
            )
        except FolioscopeError:
            raise
        except Exception as error:  # one unusual layout must not fail every question about its document
            log.warning("structure_extraction_failed", subject=row.version_id, page=row.number, exc_info=error)
            return None

    def _read_bookmarks(self, version: VersionRow) -> list[Bookmark]:
        if (version.pages or 0) > 1:
            with (
                contextlib.suppress(UnreadableFileError),
                self._blobs.open_local_copy(version.rendition_sha256) as path,
            ):
                return self._renderer.run(tasks.read_bookmarks, path)
        return []


def evict_cache_entries(cache: TTLCache[Any, Any], version_ids: Collection[str]) -> None:
    """Each key of `cache` starts with a version id. Expired entries are evicted too, which an idle cache never does."""
    cache.expire()
    for key in [key for key in cache if key[0] in version_ids]:
        cache.pop(key, None)
