"""Reads the files that a PDF embeds: the documents of a portfolio, attachments, and files pinned to a page."""

import contextlib
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# A stream's dictionary is never compressed, but it may omit its type while an object stream holds the references.
_EMBEDDED_FILE_MARKER = re.compile(rb"/(EmbeddedFile|FileAttachment)")
_POSSIBLE_MARKER = re.compile(rb"/(EmbeddedFile|FileAttachment|ObjStm)")
_PRINTER_SETTINGS_SUFFIX = ".joboptions"  # Acrobat Distiller attaches them to its output


def may_have_attachments(path: Path) -> bool:
    """False only if the PDF has none. It does not parse the file, so it is safe outside a renderer process."""
    return _contains_pattern(path, _POSSIBLE_MARKER)


def iter_pdf_attachments(path: Path, password: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and content of each embedded file. A PDF that cannot be opened has none, and fails when it is read."""
    import pypdfium2 as pdfium

    for candidate_password in dict.fromkeys((None, password)):
        try:
            document = pdfium.PdfDocument(path, password=candidate_password)
        except pdfium.PdfiumError:
            continue
        with contextlib.closing(document):
            for attachment in _iter_attachments(document, _contains_pattern(path, _EMBEDDED_FILE_MARKER)):
                # A portfolio prefixes each name with the id of its directory.
                name, content = re.sub(r"^<\d+>", "", attachment.get_name()) or "attachment", b""
                with contextlib.suppress(pdfium.PdfiumError):  # it becomes a failed document
                    content = bytes(attachment.get_data())
                if not name.endswith(_PRINTER_SETTINGS_SUFFIX):
                    yield name, content
        return


def _iter_attachments(document: Any, includes_pages: bool) -> Iterator[Any]:
    import pypdfium2 as pdfium
    import pypdfium2.raw as raw

    yield from map(document.get_attachment, range(document.count_attachments()))
    for page_index in range(len(document) if includes_pages else 0):
        with contextlib.suppress(pdfium.PdfiumError), contextlib.closing(document[page_index]) as page:
            for index in range(raw.FPDFPage_GetAnnotCount(page)):
                annotation = raw.FPDFPage_GetAnnot(page, index)
                if handle := raw.FPDFAnnot_GetFileAttachment(annotation):
                    yield pdfium.PdfAttachment(handle, document)
                raw.FPDFPage_CloseAnnot(annotation)


def _contains_pattern(path: Path, pattern: re.Pattern[bytes]) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return pattern.search(content) is not None
