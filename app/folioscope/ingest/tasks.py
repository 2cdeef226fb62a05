"""The functions that run in renderer processes. Imports are deferred, since the parent needs only their names."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from folioscope.domain.errors import UnreadableFileError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import EncodedImage, PageContent
from folioscope.imaging.boxes import rotate_box
from folioscope.imaging.images import encode_image, rotate_image
from folioscope.ingest.backend import DocumentBackend
from folioscope.ingest.detection import HEAD_BYTES, PDF, TEXT, detect_media_type

EXTRACTOR_VERSION = 3
"""Increment it when the output of `read_page` or `convert_to_pdf` changes. Stored pages are then extracted again."""
CONVERTER_VERSION = 3
"""The EXTRACTOR_VERSION in which `convert_to_pdf` last changed. Files converted before it are converted again."""
if TYPE_CHECKING:
    from folioscope.structure import Bookmark

_MAX_BACKEND_USES = 50  # PDFium keeps fonts and images until a file is closed
_cached_backend: tuple[Path, DocumentBackend, int] | None = None


def count_pages(path: Path) -> int:
    """Also reports the warnings about the whole file, which a backend reports only when it is opened."""
    _close_backend()
    return _get_backend(path).page_count


def read_page(path: Path, page: int, previous: PageContent | None = None) -> tuple[PageContent, EncodedImage]:
    from folioscope.ingest import pipeline

    return pipeline.read_page(_get_backend(path), page, previous)


def render_region(path: Path, page: int, quarter_turns: int, box: Box, size: Size) -> EncodedImage:
    """Render `box` from the source file, so that a zoom has the full resolution of the source."""
    unrotated_size = Size(size.height, size.width) if quarter_turns % 2 else size
    return encode_image(
        rotate_image(_get_backend(path).render(page, rotate_box(box, -quarter_turns), unrotated_size), quarter_turns)
    )


def unlock_pdf(path: Path, password: str, output_path: Path) -> bool:
    """Save a decrypted copy to `output_path`. Returns False, saving nothing, if the file opens without a password."""
    from folioscope.ingest.pdf.backend import PdfBackend

    with contextlib.suppress(UnreadableFileError):
        PdfBackend(path).close()
        return False
    with contextlib.closing(PdfBackend(path, password)) as backend:
        backend.save_unlocked(output_path)
    return True


def convert_to_pdf(
    path: Path, media_type: str, output_directory: Path, encoding: str | None = None, name: str | None = None
) -> Path:
    """Convert a text or Office document to a PDF in `output_directory`, which is also used as scratch space.

    `encoding` is the text encoding that the upload declared, or None to detect it. With `name`, the type of plain
    text is detected again, since earlier releases stored some HTML and email as plain text.
    """
    from folioscope.ingest import conversion

    if name and media_type == TEXT:
        with path.open("rb") as file:
            media_type = detect_media_type(file.read(HEAD_BYTES), name, encoding)
    return conversion.convert_to_pdf(path, media_type, output_directory, encoding)


def read_bookmarks(path: Path) -> "list[Bookmark]":
    with path.open("rb") as file:
        if detect_media_type(file.read(HEAD_BYTES)) != PDF:
            return []
    from folioscope.ingest.pdf import bookmarks

    return bookmarks.read_bookmarks(path)


def _get_backend(path: Path) -> DocumentBackend:
    """The last backend is cached, since consecutive calls usually read the same file."""
    global _cached_backend
    if _cached_backend and (_cached_backend[0] != path or _cached_backend[2] >= _MAX_BACKEND_USES):
        _close_backend()
    _cached_backend = (
        (path, _cached_backend[1], _cached_backend[2] + 1) if _cached_backend else (path, _open_backend(path), 1)
    )
    return _cached_backend[1]


def _close_backend() -> None:
    global _cached_backend
    if _cached_backend:
        _cached_backend[1].close()
        _cached_backend = None


def _open_backend(path: Path) -> DocumentBackend:
    with path.open("rb") as file:
        media_type = detect_media_type(file.read(HEAD_BYTES))
    if media_type == PDF:
        from folioscope.ingest.pdf.backend import PdfBackend

        return PdfBackend(path)
    from folioscope.ingest.image import ImageBackend

    return ImageBackend(path)
