"""Reads the structure that a PDF states itself."""

import contextlib
import itertools
from pathlib import Path

import pypdfium2

from folioscope.structure.headings import Bookmark

_MAX_BOOKMARK_COUNT = 10_000
_MAX_BOOKMARK_DEPTH = 6


def read_bookmarks(path: Path) -> list[Bookmark]:
    """Return the bookmarks that point to a page. Call it in a renderer process, since PDFium parses the file."""
    with contextlib.closing(pypdfium2.PdfDocument(path)) as document:
        bookmarks = []
        for entry in itertools.islice(document.get_toc(max_depth=_MAX_BOOKMARK_DEPTH), _MAX_BOOKMARK_COUNT):
            destination = entry.get_dest()
            index = destination.get_index() if destination else None
            if index is not None and (title := entry.get_title().strip()):
                bookmarks.append(Bookmark(title, entry.level + 1, index + 1))
        return bookmarks
