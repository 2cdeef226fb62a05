"""Extracts one page: its image and its visible words."""

from PIL import Image

from folioscope.domain.geometry import WHOLE_PAGE, Box, Size
from folioscope.domain.pages import EncodedImage, PageContent, Word, group_lines, join_words, merge_warnings
from folioscope.imaging.boxes import convert_to_pixels, rotate_box
from folioscope.imaging.grids import fit_pixel_budget
from folioscope.imaging.images import decode_image, encode_image, rotate_image
from folioscope.ingest.backend import DocumentBackend
from folioscope.ingest.ocr.ink import has_writing
from folioscope.ingest.ocr.other_scripts import UNRECOGNIZED_TEXT
from folioscope.ingest.ocr.recognition import recognize_text
from folioscope.ingest.ocr.scans import HIGH_CONFIDENCE, PageText, read_pictures, read_scan, reuse_words
from folioscope.ingest.pdf.hidden_text import filter_visible_words
from folioscope.ingest.pdf.repair.unmapped_glyphs import report_undecoded_text
from folioscope.ingest.pdf.text_layer_validation import (
    find_glyph_area,
    find_glyph_blocks,
    mask_boxes,
    mask_words,
    remove_garbled_lines,
    validate_text_layer,
)
from folioscope.ingest.reporting import collect_report, report_warning

PAGE_PIXELS = 2_000_000  # US Letter at 146 dpi
OCR_PIXELS = 20_000_000
_LARGE_PAGE_PIXELS = 6_000_000  # A2 paper or larger, or a high-resolution image
_MAX_ASPECT_RATIO = 3
_MAX_SMALL_TEXT_BLOCKS = 100
_MASK_SIZE = Size(1000, 1000)
_MAX_STAMP_WORDS = 40  # a header, a stamp or a page number on a scan


def read_page(
    backend: DocumentBackend, page: int, previous: PageContent | None = None
) -> tuple[PageContent, EncodedImage]:
    """`previous` is an earlier extractor's result for the page. Its OCR words are reused if they are complete."""
    with collect_report() as report:
        content, image = _extract_page(backend, page, previous)
        if not content.words and not report.warnings and has_writing(decode_image(image.data), backend.is_scan(page)):
            report_warning(*UNRECOGNIZED_TEXT)
    warnings = merge_warnings(warning.model_copy(update={"pages": (page,)}) for warning in report.warnings)
    return content.model_copy(update={"warnings": tuple(warnings)}), image


def _extract_page(
    backend: DocumentBackend, page: int, previous: PageContent | None
) -> tuple[PageContent, EncodedImage]:
    natural_size = backend.get_natural_size(page)
    image = ocr_image = backend.render(page, WHOLE_PAGE, fit_pixel_budget(*natural_size, PAGE_PIXELS))
    high_resolution = natural_size.pixels > _LARGE_PAGE_PIXELS or max(natural_size) > _MAX_ASPECT_RATIO * min(
        natural_size
    )
    if natural_size.pixels > (1 if high_resolution else 2.5) * PAGE_PIXELS:
        ocr_image = backend.render(
            page, WHOLE_PAGE, fit_pixel_budget(*natural_size, min(natural_size.pixels, OCR_PIXELS))
        )
    raw_layer, notes = backend.read_text_layer(page), backend.read_notes(page)
    if struck_boxes := backend.find_struck_boxes(page):
        ocr_image, previous = mask_boxes(ocr_image, struck_boxes), None  # stored OCR words may include struck text
    stored = _select_stored_ocr_words(backend, page, previous, raw_layer + notes) if previous else None
    text = _extract_visible_words(raw_layer, ocr_image, backend.is_scan(page), high_resolution, stored)
    words, quarter_turns = text.words, text.quarter_turns
    if high_resolution and not text.is_reused:
        words = _add_small_text(words, rotate_image(ocr_image, quarter_turns))
    if not words and image.getcolors(1):
        backend.confirm_blank(page)
    words = _append_words(words, _rotate_words(notes, quarter_turns))
    report_undecoded_text(join_words(words))
    encoded_image = encode_image(rotate_image(image, quarter_turns))
    content = PageContent(
        size=encoded_image.size,
        words=tuple(words),
        label=backend.get_page_label(page),
        quarter_turns=quarter_turns,
        skew=text.skew,
    )
    return content, encoded_image


def _select_stored_ocr_words(
    backend: DocumentBackend, page: int, previous: PageContent, other_words: list[Word]
) -> PageText:
    """The words of `previous` that OCR found. Any other could be hidden text that an earlier extractor kept."""
    boxes = [*backend.find_text_boxes(page), *(word.box for word in other_words)]
    mask = Image.new("1", _MASK_SIZE)
    for box in boxes:
        mask.paste(1, convert_to_pixels(rotate_box(box, previous.quarter_turns), _MASK_SIZE))
    words = [word for word in previous.words if not mask.getpixel(_locate_center(word.box))]
    return PageText(words, previous.quarter_turns, is_reused=True)


def _locate_center(box: Box) -> tuple[int, int]:
    x, y = (min(int(fraction * side), side - 1) for fraction, side in zip(box.center, _MASK_SIZE, strict=True))
    return x, y


def _extract_visible_words(
    raw_layer: list[Word], image: Image.Image, is_scan: bool, high_resolution: bool, stored: PageText | None
) -> PageText:
    """The text layer is exact, so it overrides OCR."""
    layer = filter_visible_words(raw_layer, image, is_scan)
    validity = validate_text_layer(layer, image) if layer else "invalid"
    if validity == "invalid":
        return reuse_words(stored, image, is_whole_page=True) or _recognize_page(image, high_resolution)
    layer = remove_garbled_lines(layer, image)
    outside = _recognize_words_outside_layer(
        layer, image, is_scan and len(layer) <= _MAX_STAMP_WORDS, high_resolution, stored
    )
    if is_scan and (
        validity == "uncertain" or len(layer) < 0.75 * len(raw_layer) or _is_layer_misaligned(outside.words, layer)
    ):
        with collect_report() as report:  # its warnings apply only if it replaces the layer
            text = _recognize_page(image, high_resolution)
        if text.confidence >= HIGH_CONFIDENCE and len(text.words) >= len(layer) / 2:
            for warning in report.warnings:
                report_warning(warning.code, warning.message)
            return text
    skew = outside.skew if len(outside.words) > len(layer) else 0.0
    return PageText(_append_words(layer, outside.words), skew=skew, is_reused=outside.is_reused)


def _recognize_page(image: Image.Image, high_resolution: bool) -> PageText:
    return read_scan(image, recognize_text(image, high_resolution=high_resolution), high_resolution)


def _is_layer_misaligned(outside_words: list[Word], layer: list[Word]) -> bool:
    """Whether most words of a scanner's layer cover only part of their glyphs, so that OCR found the remainder."""
    half_count = len(layer) / 2
    return len(outside_words) > half_count and sum(_overlaps_any(word, outside_words) for word in layer) > half_count


def _recognize_words_outside_layer(
    layer: list[Word], image: Image.Image, is_stamped_scan: bool, high_resolution: bool, stored: PageText | None
) -> PageText:
    """OCR of the text that `layer` lacks: in charts, in images, or a scanned body under a typed header."""
    masked_image = mask_words(image, layer)
    area = find_glyph_area(masked_image)
    if area is None:
        return PageText([])
    if not (text := reuse_words(stored, masked_image, is_whole_page=is_stamped_scan)):
        ocr_result = recognize_text(masked_image, area, high_resolution)
        # The body may be rotated while the header is not.
        is_body = is_stamped_scan and ocr_result.long_line_count >= 3
        text = (
            read_scan(masked_image, ocr_result, high_resolution)
            if is_body
            else read_pictures(masked_image, ocr_result, is_stamped_scan)
        )
    words = [
        word
        for word in _rotate_words(text.words, -text.quarter_turns)
        if any(map(str.isalnum, word.text))
        and not any(layer_word.box.contains_center(word.box) for layer_word in layer)
    ]
    return text._replace(words=words, quarter_turns=0)


def _add_small_text(words: list[Word], image: Image.Image) -> list[Word]:
    """The detector misses small text on a downscaled large page, so remaining blocks are read at high resolution."""
    masked_image = mask_words(image, words)
    for block in find_glyph_blocks(masked_image)[:_MAX_SMALL_TEXT_BLOCKS]:
        lines = [
            line
            for line in group_lines(recognize_text(masked_image, block, high_resolution=True).words)
            if len(join_words(line)) > 2
        ]
        # A word that overlaps a known word is a remnant of masking that word.
        words = _append_words(words, [word for line in lines for word in line if not _overlaps_any(word, words)])
    return words


def _overlaps_any(word: Word, others: list[Word]) -> bool:
    return any(word.box.clip_to(other.box).area for other in others)


def _rotate_words(words: list[Word], quarter_turns: int) -> list[Word]:
    return [word._replace(box=rotate_box(word.box, quarter_turns).round_coordinates()) for word in words]


def _append_words(words: list[Word], extra_words: list[Word]) -> list[Word]:
    line_offset = words[-1].line + 1 if words else 0
    return words + [word._replace(line=line_offset + word.line) for word in extra_words]
