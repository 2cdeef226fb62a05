"""The backend for PDF files, based on PDFium. PDFium is not thread-safe, so this runs only in renderer processes."""

import functools
import math
import mmap
import re
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image

from folioscope.domain.errors import UnreadableFileError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import Word
from folioscope.ingest.detection import build_damaged_error, build_unsupported_error
from folioscope.ingest.pdf import annotations
from folioscope.ingest.pdf.characters import PageCharacters
from folioscope.ingest.pdf.page_objects import PageObjects, find_grid_lines
from folioscope.ingest.pdf.repair.page import PageRepair
from folioscope.ingest.pdf.table_order import GRID_KEYWORD, sort_by_row
from folioscope.ingest.pdf.text_layer import read_words

_PIXELS_PER_POINT = 2  # 144 dpi
_MAX_VIRTUAL_SIDE_PX = 1_000_000  # PDFium's device coordinates lose precision far beyond this
_OBJECT_HEADER = re.compile(rb"\s\d{1,10} \d{1,5} obj")


class PdfBackend:
    def __init__(self, path: Path, password: str | None = None) -> None:
        self._document = _open_document(path, password)
        if _is_truncated(path):
            raise build_damaged_error("PDF", "truncated: its end is missing")
        if self._document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise build_unsupported_error("a dynamic XFA form that only Adobe Reader shows")
        self._document.init_forms()  # filled fields are drawn only if this precedes every other call
        self._cached_page: tuple[int, Any] | None = None
        self._cached_objects: PageObjects | None = None
        self._struck_boxes: tuple[int, list[Box]] = 0, []

    @property
    def page_count(self) -> int:
        return len(self._document)

    def get_natural_size(self, page: int) -> Size:
        self._load_objects(page).check_images()
        width, height = self._load_page(page).get_size()
        return Size(max(1, math.ceil(width * _PIXELS_PER_POINT)), max(1, math.ceil(height * _PIXELS_PER_POINT)))

    def render(self, page: int, box: Box, size: Size, background_level: int = 255) -> Image.Image:
        # The whole page is scaled to the requested resolution and offset so that only `box` falls on the bitmap.
        width = min(round(size.width / box.width), _MAX_VIRTUAL_SIDE_PX)
        height = min(round(size.height / box.height), _MAX_VIRTUAL_SIDE_PX)
        placement = (-round(box.x0 * width), -round(box.y0 * height), width, height, 0, raw.FPDF_ANNOT)
        bitmap = pdfium.PdfBitmap.new_native(*size, raw.FPDFBitmap_BGRx)
        bitmap.fill_rect((background_level, background_level, background_level, 255), 0, 0, *size)
        raw.FPDF_RenderPageBitmap(bitmap, self._load_page(page), *placement)
        if self._document.formenv:
            raw.FPDF_FFLDraw(self._document.formenv, bitmap, self._load_page(page), *placement)
        return Image.frombytes("RGB", size, bitmap.buffer, "raw", "BGRX", bitmap.stride)

    def read_text_layer(self, page: int) -> list[Word]:
        repair = PageRepair(self._load_page(page), self._load_objects(page), functools.partial(self.render, page))
        words = self._read_uncovered_words(page, repair.repair_characters)
        self._struck_boxes = page, repair.struck_boxes
        if self._document.get_metadata_value("Keywords") == GRID_KEYWORD:
            words = sort_by_row(words, find_grid_lines(self._load_page(page)))
        else:
            words = repair.repair_words(words)
        return annotations.add_annotation_words(words, self._document, self._load_page(page), page - 1)

    def find_struck_boxes(self, page: int) -> list[Box]:
        if self._struck_boxes[0] != page:
            self.read_text_layer(page)
        return self._struck_boxes[1]

    def read_notes(self, page: int) -> list[Word]:
        words = annotations.read_notes(self._load_page(page))
        if not words:
            return []
        # Viewers copy highlighted text into the highlight's comment, also when the highlight is black.
        covered = _get_texts(read_words(self._load_page(page))) - _get_texts(self._read_uncovered_words(page))
        return [word for word in words if covered.isdisjoint(_get_texts([word]))]

    def find_text_boxes(self, page: int) -> list[Box]:
        return [word.box for word in read_words(self._load_page(page))]

    def is_scan(self, page: int) -> bool:
        return self._load_objects(page).is_scan

    def confirm_blank(self, page: int) -> None:
        self._load_objects(page).check_decoding()

    def get_page_label(self, page: int) -> str | None:
        return self._document.get_page_label(page - 1) or None

    def save_unlocked(self, output_path: Path) -> None:
        self._document.save(output_path, flags=raw.FPDF_REMOVE_SECURITY)

    def close(self) -> None:
        self._document.close()

    def _read_uncovered_words(self, page: int, repair: Callable[[PageCharacters], None] | None = None) -> list[Word]:
        is_hidden = self._load_objects(page).find_covered_characters(functools.partial(self.render, page))
        return read_words(self._load_page(page), is_hidden=is_hidden, repair=repair)

    def _load_objects(self, page_number: int) -> PageObjects:
        page = self._load_page(page_number)
        self._cached_objects = self._cached_objects or PageObjects(page)
        return self._cached_objects

    def _load_page(self, page_number: int) -> Any:
        if self._cached_page is None or self._cached_page[0] != page_number:
            if self._cached_page:
                self._cached_page[1].close()
                self._cached_page = self._cached_objects = None
            try:
                self._cached_page = page_number, self._document[page_number - 1]
            except pdfium.PdfiumError as error:
                raise UnreadableFileError("damaged_page", "The page is damaged.", "Export the PDF again.") from error
        return self._cached_page[1]


def _get_texts(words: list[Word]) -> set[str]:
    return {word.text.strip(string.punctuation) for word in words}


def _open_document(path: Path, password: str | None) -> Any:
    try:
        return pdfium.PdfDocument(path, password=password)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            message = "The password does not open this PDF." if password else "The PDF is locked with a password."
            raise UnreadableFileError("password_required", message, "Upload it again with its password.") from error
        if error.err_code == raw.FPDF_ERR_SECURITY:
            message = "The PDF is encrypted with a certificate or rights management."
            raise UnreadableFileError("unsupported_encryption", message, "Upload an unprotected copy.") from error
        raise build_damaged_error("PDF", "damaged or truncated, or has no pages") from error


def _is_truncated(path: Path) -> bool:
    """PDFium repairs a truncated file without an error, and then renders blank pages or an earlier revision."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        trailer_offset = max(content.rfind(b"startxref"), content.rfind(b"%%EOF"))
        return trailer_offset < 0 or _OBJECT_HEADER.search(content, trailer_offset) is not None
