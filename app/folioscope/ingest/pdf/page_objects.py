"""The objects of a PDF page in drawing order: its images, and the text that other objects cover."""

import ctypes
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

from folioscope.domain.errors import UnreadableFileError
from folioscope.domain.geometry import WHOLE_PAGE, Box
from folioscope.ingest.pdf.annotations import list_covering_rects
from folioscope.ingest.pdf.characters import Rect, get_address
from folioscope.ingest.pdf.covered_text import (
    MIN_COVER_PT,
    UNKNOWN_COLOR,
    Color,
    CoveredText,
    PageObject,
    RenderRegion,
    find_duplicates,
    find_overlaps,
)
from folioscope.ingest.pdf.text_layer import PageFrame

# PDFium decodes most formats line by line, so this bounds time more than memory.
MAX_EMBEDDED_IMAGE_PIXELS = 1_000_000_000
_MAX_GRID_LINE_PT = 3
_MAX_BAR_PT = 40
_SCAN_FILTERS = (b"CCITTFaxDecode", b"JBIG2Decode")


class PageObjects:
    def __init__(self, page: Any) -> None:
        self._page, self._frame = page, PageFrame.from_page(page)
        self._texts: list[tuple[int, Any, Any]] = []
        self._shapes: list[tuple[int, Any, Any]] = []
        self._images: list[tuple[int, Any, Rect]] = []
        self._annotations = [PageObject(math.inf, None, rect) for rect in list_covering_rects(page)]
        objects = _iter_leaf_objects(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, None)
        for z_index, (object_type, handle, matrix) in enumerate(objects):
            if object_type == raw.FPDF_PAGEOBJ_TEXT:
                self._texts.append((z_index, handle, matrix))
            elif object_type == raw.FPDF_PAGEOBJ_IMAGE:
                self._images.append((z_index, handle, _get_bounds(handle, matrix)))
            else:
                self._shapes.append((z_index, handle, matrix))

    @property
    def is_scan(self) -> bool:
        return sum(self._frame.convert_rect(*rect).clip_to(WHOLE_PAGE).area for _, _, rect in self._images) > 0.5

    @functools.cached_property
    def shape_rects(self) -> NDArray[np.float64]:
        """The bounds of each path and shading."""
        return np.array([_get_bounds(handle, matrix) for _, handle, matrix in self._shapes]).reshape(-1, 4)

    def get_shape(self, index: int) -> tuple[int, Any]:
        """The z index and the handle of the shape whose bounds are `shape_rects[index]`."""
        return self._shapes[index][:2]

    @functools.cached_property
    def text_z_indexes(self) -> dict[int | None, int]:
        """The z index of each text object, by its address."""
        return {get_address(handle): z_index for z_index, handle, _ in self._texts}

    def list_text_handles(self) -> list[Any]:
        return [handle for _, handle, _ in self._texts]

    @functools.cached_property
    def text_rects(self) -> list[Rect]:
        return [_get_bounds(handle, matrix) for _, handle, matrix in self._texts]

    def list_blank_rects(self) -> list[Rect]:
        """The bounds of the text objects that contain only spaces. PDFium omits most of them from the text."""
        texts = zip(self._texts, self.text_rects, strict=True)
        return [rect for (_, handle, _), rect in texts if _get_thickness(rect) < 0.01 and get_span_id(handle) is None]

    def check_images(self) -> None:
        width, height = ctypes.c_uint(), ctypes.c_uint()
        for _, handle, _ in self._images:
            if raw.FPDFImageObj_GetImagePixelSize(handle, width, height) and (
                width.value * height.value > MAX_EMBEDDED_IMAGE_PIXELS
            ):
                message = f"An image on the page has more than {MAX_EMBEDDED_IMAGE_PIXELS:,} pixels."
                raise UnreadableFileError("too_many_pixels", message, "Scale it down or cut it into parts.")

    def check_decoding(self) -> None:
        """PDFium silently omits an image that it cannot decode."""
        for _, handle, _ in self._images:
            bitmap = raw.FPDFImageObj_GetBitmap(handle)
            if not bitmap:
                message = "The page's image is damaged, or too large to decode."
                raise UnreadableFileError("damaged_page", message, "Scan or export the page again.")
            raw.FPDFBitmap_Destroy(bitmap)

    def find_covered_characters(self, render: RenderRegion) -> Callable[[Any, int], bool] | None:
        """A predicate for the characters that another object hides, or None if no text is overlapped."""
        shapes = zip(self._shapes, self.shape_rects.tolist(), strict=True)
        covers = [*self._annotations, *filter(None, (_get_shape_cover(*shape, tuple(rect)) for shape, rect in shapes))]
        scan_images, is_scan = [], self.is_scan
        for z_index, handle, rect in self._images:
            if is_scan and self._is_scan_part(handle, rect):
                scan_images.append(PageObject(z_index, handle, rect))
            elif (thickness := _get_thickness(rect)) >= MIN_COVER_PT:
                # An image's color is unknown, so one that is shaped like a bar may also hide the text on top of it.
                covers.append(PageObject(math.inf if thickness <= _MAX_BAR_PT else z_index, handle, rect))
        if not covers:
            return None
        texts = [
            PageObject(z_index, handle, rect, get_color(raw.FPDFPageObj_GetFillColor, handle))
            for (z_index, handle, _), rect in zip(self._texts, self.text_rects, strict=True)
        ]
        overlaps = find_overlaps(texts, covers)
        if not overlaps:
            return None
        duplicates = find_duplicates(self._page, texts, [text for text, _ in overlaps])
        return CoveredText(self._frame, overlaps, duplicates, scan_images, covers).build_predicate(render)

    def _is_scan_part(self, image: Any, rect: Rect) -> bool:
        """Scanners store a page as one image, as strips, or as a background with bilevel images of the text."""
        box, name = self._frame.convert_rect(*rect), ctypes.create_string_buffer(32)
        raw.FPDFImageObj_GetImageFilter(image, raw.FPDFImageObj_GetImageFilterCount(image) - 1, name, len(name))
        return max(box.width, box.height) > 0.9 or box.area > 0.3 or name.value in _SCAN_FILTERS


def find_grid_lines(page: Any) -> list[Box]:
    """The straight black strokes on `page`. A stroked rectangle yields its four sides."""
    frame, grid_lines = PageFrame.from_page(page), []
    stroked, red, other_channels = ctypes.c_int(), ctypes.c_uint(), [ctypes.c_uint() for _ in range(3)]
    for object_type, handle, matrix in _iter_leaf_objects(
        page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, None
    ):
        if object_type != raw.FPDF_PAGEOBJ_PATH or (segment_count := raw.FPDFPath_CountSegments(handle)) > 6:
            continue
        raw.FPDFPath_GetDrawMode(handle, ctypes.c_int(), stroked)
        raw.FPDFPageObj_GetStrokeColor(handle, red, *other_channels)
        left, bottom, right, top = rect = _get_bounds(handle, matrix)
        if stroked.value and red.value == 0:
            if min(right - left, top - bottom) < _MAX_GRID_LINE_PT:
                grid_lines.append(frame.convert_rect(*rect))
            elif segment_count > 4:
                grid_lines += (frame.convert_rect(x, bottom, x, top) for x in (left, right))
                grid_lines += (frame.convert_rect(left, y, right, y) for y in (bottom, top))
    return grid_lines


def get_span_id(text_object: Any) -> int | None:
    """The identity of the marked-content span whose /ActualText replaces the text of `text_object`."""
    for index in range(raw.FPDFPageObj_CountMarks(text_object)):
        mark = raw.FPDFPageObj_GetMark(text_object, index)
        if raw.FPDFPageObjMark_GetParamValueType(mark, b"ActualText") == raw.FPDF_OBJECT_STRING:
            return get_address(mark)
    return None


def _iter_leaf_objects(parent: Any, count_objects: Any, get_object: Any, matrix: Any) -> Iterator[tuple[int, Any, Any]]:
    """Each non-form object with its type and the combined matrix of its enclosing form XObjects."""
    for index in range(count_objects(parent)):
        handle = get_object(parent, index)
        object_type = raw.FPDFPageObj_GetType(handle)
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            raw.FPDFPageObj_GetMatrix(handle, own_matrix := raw.FS_MATRIX())
            combined_matrix = pdfium.PdfMatrix.from_raw(own_matrix)
            combined_matrix = combined_matrix.multiply(matrix) if matrix else combined_matrix
            yield from _iter_leaf_objects(
                handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, combined_matrix
            )
        else:
            yield object_type, handle, matrix


def _get_bounds(handle: Any, matrix: Any) -> Rect:
    left, bottom, right, top = ctypes.c_float(), ctypes.c_float(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    x0, y0, x1, y1 = left.value, bottom.value, right.value, top.value
    if matrix is None:
        return x0, y0, x1, y1
    if matrix.b == matrix.c == 0 and matrix.a > 0 and matrix.d > 0:  # the usual case, and `on_rect` is slow
        return matrix.a * x0 + matrix.e, matrix.d * y0 + matrix.f, matrix.a * x1 + matrix.e, matrix.d * y1 + matrix.f
    rect: Rect = matrix.on_rect(x0, y0, x1, y1)
    return rect


def _get_thickness(rect: Rect) -> float:
    return min(rect[2] - rect[0], rect[3] - rect[1])


def get_color(getter: Any, handle: Any) -> Color:
    red, green, blue = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
    return (red.value, green.value, blue.value) if getter(handle, red, green, blue, ctypes.c_uint()) else UNKNOWN_COLOR


def _get_shape_cover(z_index: int, handle: Any, matrix: Any, rect: Rect) -> PageObject | None:
    """A shading, a filled path or a wide stroke that is large enough to hide a character."""
    if _get_thickness(rect) < MIN_COVER_PT:
        return None
    fill_mode = ctypes.c_int()
    if not raw.FPDFPath_GetDrawMode(handle, fill_mode, ctypes.c_int()) or fill_mode.value != raw.FPDF_FILLMODE_NONE:
        return PageObject(z_index, handle, rect, get_color(raw.FPDFPageObj_GetFillColor, handle))
    raw.FPDFPageObj_GetStrokeWidth(handle, stroke_width := ctypes.c_float())
    raw.FPDFPageObj_GetMatrix(handle, own_matrix := raw.FS_MATRIX())
    scale = math.prod(max(math.hypot(m.a, m.b), math.hypot(m.c, m.d)) for m in (own_matrix, matrix) if m is not None)
    if stroke_width.value * scale < MIN_COVER_PT:
        return None
    return PageObject(z_index, handle, rect, get_color(raw.FPDFPageObj_GetStrokeColor, handle))
