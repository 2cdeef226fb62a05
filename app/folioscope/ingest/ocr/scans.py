"""Turns the OCR result of an image into its words in reading order: upright, in every script, and without skew."""

from typing import NamedTuple

from PIL import Image

from folioscope.domain.geometry import Size
from folioscope.domain.pages import Word
from folioscope.imaging.images import rotate_image
from folioscope.ingest.ocr.ink import measure_text_runs
from folioscope.ingest.ocr.other_scripts import ScriptReader
from folioscope.ingest.ocr.reading_order import sort_lines
from folioscope.ingest.ocr.recognition import TILE_PX, OcrResult, recognize_text
from folioscope.ingest.ocr.skew import measure_skew
from folioscope.ingest.ocr.superscripts import split_footnote_marks
from folioscope.ingest.ocr.tesseract import TesseractError
from folioscope.ingest.pdf.hidden_text import filter_visible_words
from folioscope.ingest.pdf.text_layer_validation import mask_words
from folioscope.ingest.reporting import report_warning

HIGH_CONFIDENCE = 0.85
_MIN_UNREAD_LENGTH = 4  # in multiples of the text's height


class PageText(NamedTuple):
    words: list[Word]
    quarter_turns: int = 0
    """The clockwise rotations that make the image upright. The boxes are in the rotated frame."""
    skew: float = 0.0
    confidence: float = 1.0
    is_reused: bool = False
    """Whether the words are stored ones, so that OCR did not run."""


def read_scan(image: Image.Image, initial_result: OcrResult, high_resolution: bool) -> PageText:
    """`initial_result` is that of `image` as it is. The image may be sideways or upside down."""
    result, quarter_turns = _detect_orientation(image, initial_result, high_resolution)
    try:
        reader = ScriptReader(rotate_image(image, quarter_turns), result, is_whole_page=True)
        match = reader.detect_script()
        # The built-in model cannot tell the orientation of a script that it does not know.
        if match and (extra_turns := reader.is_mostly_vertical() + 2 * match.is_upside_down):
            quarter_turns = (quarter_turns + extra_turns) % 4
            result = recognize_text(rotate_image(image, quarter_turns), high_resolution=high_resolution)
            reader = ScriptReader(rotate_image(image, quarter_turns), result, is_whole_page=True)
        completed = reader.read_scripts(match)
    except TesseractError as error:
        report_warning("ocr_failed", str(error))
        completed = result
    text = _arrange_words(completed.words, rotate_image(image, quarter_turns), True, by_row=completed is not result)
    return text._replace(quarter_turns=quarter_turns, confidence=completed.confidence)


def read_pictures(image: Image.Image, result: OcrResult, is_scan: bool) -> PageText:
    """`result` is that of a page whose text layer is masked."""
    try:
        reader = ScriptReader(image, result, is_whole_page=is_scan)
        completed = reader.read_scripts(reader.detect_script())
    except TesseractError as error:
        report_warning("ocr_failed", str(error))
        completed = result
    return _arrange_words(completed.words, image, False, by_row=completed is not result)


def reuse_words(stored: PageText | None, image: Image.Image, *, is_whole_page: bool) -> PageText | None:
    """Return the `stored` OCR words of `image`, rearranged, or None if they leave text uncovered."""
    if stored is None:
        return None
    image = rotate_image(image, stored.quarter_turns)
    stored = stored._replace(words=filter_visible_words(stored.words, image, is_scan=False))
    remainder = mask_words(image, stored.words)
    # The remainder may be a sideways page in a script that the earlier extractor could not read.
    if any(sum(measure_text_runs(rotate_image(remainder, turns))) >= _MIN_UNREAD_LENGTH for turns in (0, 1)):
        return None
    if 4 * sum(_is_vertical(word, image) for word in stored.words) > len(stored.words):  # under an upright header
        return stored
    return _arrange_words(stored.words, image, is_whole_page)._replace(
        quarter_turns=stored.quarter_turns, is_reused=True
    )


def _is_vertical(word: Word, image: Image.Image) -> bool:
    return len(word.text) > 3 and word.box.height * image.height > 1.5 * word.box.width * image.width


def _arrange_words(words: list[Word], image: Image.Image, is_whole_page: bool, *, by_row: bool = False) -> PageText:
    """The steps that need only words and pixels, and therefore also apply to stored words."""
    skew = measure_skew(image, words)
    by_row = by_row or (is_whole_page and image.width > TILE_PX)  # a row continues in the next tile
    ordered = sort_lines(words, Size(*image.size), skew, by_row=by_row, by_column=is_whole_page)
    return PageText(split_footnote_marks(ordered, image), skew=skew)


def _detect_orientation(image: Image.Image, initial_result: OcrResult, high_resolution: bool) -> tuple[OcrResult, int]:
    """The best OCR result among the rotations of `image`, and its quarter turns."""
    if not initial_result.is_sideways and initial_result.confidence >= HIGH_CONFIDENCE:
        return initial_result, 0
    candidates = (1, 3) if initial_result.is_sideways else (2,)
    results_by_turns = {0: initial_result} | {
        turns: recognize_text(rotate_image(image, turns), high_resolution=high_resolution) for turns in candidates
    }
    # Rotate only with high confidence: a photo with a few spurious detections keeps its orientation.
    confident_turns = [
        turns
        for turns, ocr_result in results_by_turns.items()
        if turns
        and not ocr_result.is_sideways
        and ocr_result.confidence >= HIGH_CONFIDENCE
        and len(ocr_result.words) >= 5
    ]
    best_turns = max(confident_turns, key=lambda turns: results_by_turns[turns].confidence, default=0)
    if best_turns == 2 and results_by_turns[2].confidence < initial_result.confidence + 0.1:
        best_turns = 0
    return results_by_turns[best_turns], best_turns
