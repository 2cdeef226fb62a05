"""Prints content that LibreOffice omits below the page that it belongs to, so that it can be seen and cited."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from folioscope.ingest.reporting import report_warning
from folioscope.ingest.table_layout import MAX_PAGE_PT
from folioscope.ingest.text.blocks import Block, Paragraph, TextSpan
from folioscope.ingest.text.decoding import remove_control_codes
from folioscope.ingest.text.typesetting import typeset_single_page

LAST_PAGE = -1
_MAX_CLIPPED_FRACTION = 0.35  # of a letter's height; a descender is less


@dataclasses.dataclass(frozen=True)
class Supplement:
    anchor: int | str
    """A page number, LAST_PAGE, or the name of a bookmark."""
    heading: str
    blocks: Sequence[Block]
    only_if_clipped: bool = False
    """Whether to print only the paragraphs that the page lacks."""


def make_paragraphs(texts: Sequence[str]) -> list[Block]:
    return [Paragraph([TextSpan(remove_control_codes(text))]) for text in texts if text.strip()]


def add_supplements(pdf_path: Path, supplements: Sequence[Supplement]) -> Path:
    """Return the path of the extended PDF. Page numbers do not change."""
    if not supplements:
        return pdf_path
    with contextlib.closing(pdfium.PdfDocument(pdf_path)) as document:
        blocks_by_index = collections.defaultdict[int, list[Block]](list)
        get_page_text = functools.cache(functools.partial(_read_page_text, document))
        for supplement in supplements:
            index, blocks = _find_page_index(document, supplement.anchor), supplement.blocks
            if supplement.only_if_clipped:
                nearby_indexes = range(len(document)) if index is None else range(index - 1, index + 2)
                blocks = _select_missing_paragraphs("".join(map(get_page_text, nearby_indexes)), blocks)
            if blocks:
                heading, page_blocks = Paragraph([TextSpan(supplement.heading, ("bold",))]), blocks_by_index[index or 0]
                page_blocks += blocks if supplement.only_if_clipped and heading in page_blocks else [heading, *blocks]
        if not blocks_by_index:
            return pdf_path
        for index, blocks in blocks_by_index.items():
            _extend_page(document, index, blocks)
        document.save(output_path := pdf_path.with_name("supplemented.pdf"))
    return output_path


def _find_page_index(document: Any, anchor: int | str) -> int | None:
    if isinstance(anchor, int):
        return (len(document) if anchor == LAST_PAGE else min(max(anchor, 1), len(document))) - 1
    destination = raw.FPDF_GetNamedDestByName(document, anchor.encode())
    return max(int(raw.FPDFDest_GetDestPageIndex(document, destination)), 0) if destination else None


def _read_page_text(document: Any, page_index: int) -> str:
    if not 0 <= page_index < len(document):
        return ""
    with contextlib.closing(document[page_index]) as page:
        text_page = page.get_textpage()
        indexes = [index for index in range(text_page.count_chars()) if not _is_clipped(text_page, index)]
        return _normalize_text("".join(chr(raw.FPDFText_GetUnicode(text_page, index)) for index in indexes))


def _is_clipped(text_page: Any, index: int) -> bool:
    """LibreOffice omits the lines below a box, but draws the line that crosses its edge with a clip path."""
    text_object = raw.FPDFText_GetTextObject(text_page, index)
    clip = text_object and raw.FPDFPageObj_GetClipPath(text_object)
    x, y = ctypes.c_float(), ctypes.c_float()
    for path_index in range(raw.FPDFClipPath_CountPaths(clip) if clip else 0):
        clip_bottom = math.inf
        for segment_index in range(raw.FPDFClipPath_CountPathSegments(clip, path_index)):
            raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path_index, segment_index), x, y)
            clip_bottom = min(clip_bottom, y.value)
        _, bottom, _, top = text_page.get_charbox(index)
        if clip_bottom > bottom + _MAX_CLIPPED_FRACTION * (top - bottom):
            return True
    return False


def _select_missing_paragraphs(page_text: str, blocks: Sequence[Block]) -> list[Block]:
    """Text that a shape covers is still in `page_text`, so a redacted paragraph is not selected."""

    def is_on_page(text: str) -> bool:
        if any("\u0590" <= character < "\u2000" for character in text):  # glyph order differs from the text's
            return collections.Counter(text) <= collections.Counter(page_text)
        return text in page_text

    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    return [block for block in paragraphs if not is_on_page(_normalize_text("".join(s.text for s in block.spans)))]


def _normalize_text(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _extend_page(document: Any, page_index: int, blocks: Sequence[Block]) -> None:
    with contextlib.closing(document[page_index]) as page:
        left, bottom, right, top = page.get_mediabox()
        with contextlib.closing(pdfium.PdfDocument(typeset_single_page(blocks, right - left))) as source:
            width, height = source.get_page_size(0)
            if top - bottom + height > MAX_PAGE_PT:
                message = "Speaker notes, chart data or clipped text are too long to print below the page."
                report_warning("content_not_shown", message, [page_index + 1])
                return
            form = source.page_as_xobject(0, document).as_pageobject()
        form.transform(pdfium.PdfMatrix().translate(left, bottom - height))
        page.insert_obj(form)
        page.set_mediabox(left, bottom - height, max(right, left + width), top)
        page.gen_content()
