"""Recognizes the words in an image with OCR."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from folioscope.domain.geometry import WHOLE_PAGE, Box, Size, enclose_boxes
from folioscope.domain.pages import Word
from folioscope.domain.scripts import is_unspaced
from folioscope.imaging.boxes import convert_from_pixels, convert_to_pixels, get_pixel_size, map_to_page
from folioscope.ingest.ocr.engine import get_engine
from folioscope.ingest.ocr.lines import OcrLine, collect_words

TILE_PX = 2500
_TILE_OVERLAP_PX = 300  # wider than a word, so that each word is complete in the tile that keeps it
_MAX_SIDE_PX = TILE_PX + 2 * _TILE_OVERLAP_PX
_DETECTOR_SIDE_PX = 736  # the detector's input size; sufficient for body text on an office page
_HIGH_RESOLUTION_SIDE_PX = 1600
_MIN_WORD_CONFIDENCE = 0.6
_HIGH_LINE_CONFIDENCE = 0.9


@dataclass(frozen=True)
class OcrResult:
    words: list[Word]
    lines: list[OcrLine]
    """Every detected line, also those without words."""
    confidence: float
    """The mean score of all detected lines, weighted by their length. It is low for upside-down text."""
    is_sideways: bool
    """Whether most lines are vertical."""
    long_line_count: int
    """The number of detected lines that are several words long, legible or not. A photo has few."""

    @staticmethod
    def from_lines(lines: list[OcrLine], size: Size) -> "OcrResult":
        scored_lines = [line for line in lines if line.score]
        if not scored_lines:
            return OcrResult([], lines, confidence=1.0, is_sideways=False, long_line_count=0)
        extents = np.array([np.ptp(line.corners, axis=0) for line in scored_lines])
        lengths = extents.max(axis=1)
        return OcrResult(
            collect_words(lines, size),
            lines,
            confidence=float(np.average([line.score for line in scored_lines], weights=lengths)),
            is_sideways=bool(np.average([line.is_vertical for line in scored_lines], weights=lengths) > 0.6),
            long_line_count=int(np.count_nonzero(lengths > 8 * extents.min(axis=1))),
        )


def recognize_text(image: Image.Image, area: Box = WHOLE_PAGE, high_resolution: bool = False) -> OcrResult:
    """Recognize the text inside `area`. The returned boxes are fractions of the whole image."""
    size = Size(*image.size)
    engine = get_engine(_HIGH_RESOLUTION_SIDE_PX if high_resolution else _DETECTOR_SIDE_PX, _MAX_SIDE_PX)
    lines = [line for tile, core in _iter_tiles(area, size) for line in _recognize_tile(engine, image, tile, core)]
    return OcrResult.from_lines(lines, size)


def _recognize_tile(engine: Any, image: Image.Image, tile: Box, core: Box) -> Iterator[OcrLine]:
    rect = convert_to_pixels(tile, Size(*image.size))
    tile_image, origin = image.crop(rect), np.array(rect[:2], np.float64)
    result = engine(tile_image, use_det=True, use_cls=False, use_rec=True, return_word_box=True)
    if getattr(result, "txts", None) is not None:
        for corners, line, text, score in zip(
            result.boxes, result.word_results, result.txts, result.scores, strict=False
        ):
            words = _merge_characters(list(_parse_words(line, score, Size(*tile_image.size), tile)), text)
            yield OcrLine(corners + origin, words, score, core)
    for corners in result.blank_boxes:
        yield OcrLine(corners + origin, [], 0.0, core)


def recognize_line(image: Image.Image) -> tuple[str, float]:
    """The text of a single-line image, and its confidence."""
    engine = get_engine(_DETECTOR_SIDE_PX, _MAX_SIDE_PX)
    result = engine(image, use_det=False, use_cls=False, use_rec=True, return_word_box=False)
    return (result.txts[0], result.scores[0]) if getattr(result, "txts", None) else ("", 0.0)


def _parse_words(line: Any, line_score: float, size: Size, tile: Box) -> Iterator[Word]:
    for text, score, corners in line:
        # RapidOCR gives word n the score of character n, so a high-confidence line keeps all its words.
        if (
            corners is not None
            and text.strip()
            and (score >= _MIN_WORD_CONFIDENCE or line_score >= _HIGH_LINE_CONFIDENCE)
        ):
            box = convert_from_pixels([*np.min(corners, axis=0).tolist(), *np.max(corners, axis=0).tolist()], size)
            if (box := map_to_page(tile, box.clip_to(WHOLE_PAGE))).area > 0:
                yield Word(text.strip(), box, 0)


def _merge_characters(words: list[Word], line_text: str) -> list[Word]:
    """In a line that contains Chinese, RapidOCR also returns numbers and Latin words as single characters."""
    if not any(map(is_unspaced, line_text)):
        return words
    merged: list[Word] = []
    end = 0
    for word in words:
        start = line_text.find(word.text, end)
        if merged and start == end and not is_unspaced(word.text[0]) and not is_unspaced(merged[-1].text[-1]):
            merged[-1] = Word(merged[-1].text + word.text, enclose_boxes((merged[-1].box, word.box)), word.line)
        else:
            merged.append(word)
        end = start + len(word.text)
    return merged


def _iter_tiles(area: Box, size: Size) -> Iterator[tuple[Box, Box]]:
    """Overlapping tiles, each with the core region whose words it keeps. Downscaling would lose small text."""
    column_count, row_count = (math.ceil(side / TILE_PX) for side in get_pixel_size(area, size))
    dx, dy = _TILE_OVERLAP_PX / size.width, _TILE_OVERLAP_PX / size.height
    for row, column in itertools.product(range(row_count), range(column_count)):
        core = map_to_page(
            area, Box(column / column_count, row / row_count, (column + 1) / column_count, (row + 1) / row_count)
        )
        yield Box(core.x0 - dx, core.y0 - dy, core.x1 + dx, core.y1 + dy).clip_to(area), core
