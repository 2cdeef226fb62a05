"""Finds the lines that the built-in model could not read, and the script in which they are written."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from folioscope.domain.geometry import Size
from folioscope.domain.pages import join_words
from folioscope.domain.scripts import is_unspaced
from folioscope.ingest.ocr import tesseract
from folioscope.ingest.ocr.ink import erase_rules, extract_ink, find_glyph_columns, has_letter_strokes
from folioscope.ingest.ocr.lines import OcrLine

CROP_HEIGHT_PX = 64
_ANALYSIS_HEIGHT_PX = 32
# Lengths are in multiples of the line's height.
_MIN_CELL_LENGTH, _MIN_SKIPPED_LENGTH = 0.5, 1.2
_MAX_LETTER_LENGTH = 0.75
_WORD_PADDING = 0.3
_MAX_SAMPLE_LENGTH = 14
_MIN_LINE_SCORE = 0.85
_TRIAL_LENGTH, _GUESS_LENGTH = 16, 60
_MAX_SAMPLE_COUNT = 12
_MIN_SAMPLE_LETTERS = 4
_CERTAIN_CONFIDENCE, _MIN_CONFIDENCE = 0.85, 0.7


class ScriptMatch(NamedTuple):
    script: str
    confidence: float
    is_upside_down: bool


def measure_unread_length(line: OcrLine, gray: NDArray[np.uint8]) -> float:
    """The length of the letters in `line` that no word with a high score covers. 0 unless it looks like text.

    The built-in model skips most letters of an unknown script, and still scores the remainder highly.
    """
    text = join_words(line.words).replace(" ", "")
    ink = extract_ink(line.crop(gray, _ANALYSIS_HEIGHT_PX))
    columns, padding = find_glyph_columns(ink), _WORD_PADDING * _ANALYSIS_HEIGHT_PX
    length = float(columns.sum() / _ANALYSIS_HEIGHT_PX)
    if line.score >= _MIN_LINE_SCORE or (is_number(text) and line.length < 2):
        for word in line.words:
            start, end = (part * len(columns) for part in line.measure_span(word.box, Size(*gray.shape[::-1])))
            columns[max(round(start - padding), 0) : round(end + padding)] = False
        # The box of a lone character can span its whole line.
        max_text_length = _MAX_LETTER_LENGTH * sum(1 + is_unspaced(character) for character in text)
        length = max(float(columns.sum() / _ANALYSIS_HEIGHT_PX), length - max_text_length)
    min_length = np.clip(line.length / 2, _MIN_CELL_LENGTH, _MIN_SKIPPED_LENGTH)
    return length if length >= min_length and has_letter_strokes(ink) else 0.0


def is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def guess_script(lines: Sequence[OcrLine], gray: NDArray[np.uint8]) -> str | None:
    return tesseract.guess_script(_crop_samples(lines, gray, _GUESS_LENGTH))


def match_script(
    lines: Sequence[OcrLine], gray: NDArray[np.uint8], models: Mapping[str, str], guess: str | None
) -> ScriptMatch | None:
    """Read the first of `lines` both ways up with each of `models` in turn, and return the most confident reading."""
    samples = _crop_samples(lines, gray, _TRIAL_LENGTH)
    matches: list[ScriptMatch] = []
    for script, model in models.items():
        results = tesseract.read_crops([*samples, *(np.rot90(sample, 2) for sample in samples)], model)
        matches += [
            ScriptMatch(script, _score_sample(results[: len(samples)], script), False),
            ScriptMatch(script, _score_sample(results[len(samples) :], script), True),
        ]
        if any(match.confidence >= _CERTAIN_CONFIDENCE for match in matches):
            break
    # These models also read blurred or stylized Latin text, as letters that look alike.
    look_alikes = {"Cyrillic", "Greek"} - {guess}
    confident_matches = [
        match
        for match in matches
        if match.confidence >= (_CERTAIN_CONFIDENCE if match.script in look_alikes else _MIN_CONFIDENCE)
    ]
    return max(confident_matches, key=lambda match: match.confidence, default=None)


def count_script_characters(text: str, script: str) -> int:
    return sum(unicodedata.name(character, "").startswith(script.upper()) for character in text)


def score_reading(words: Sequence[tesseract.CropWord], script: str, min_letters: int = 1) -> float:
    """The mean confidence of the letters in `script`. Latin words and numbers do not tell the models apart."""
    counts = [count_script_characters(word.text, script) for word in words]
    if sum(counts) < min_letters:
        return 0.0
    return float(np.average([word.confidence for word in words], weights=counts))


def _score_sample(lines: Sequence[Sequence[tesseract.CropWord]], script: str) -> float:
    return score_reading([word for line in lines for word in line], script, _MIN_SAMPLE_LETTERS)


def _crop_samples(lines: Sequence[OcrLine], gray: NDArray[np.uint8], total_length: float) -> list[NDArray[np.uint8]]:
    """Crops of as many of the first `lines` as add up to `total_length`."""
    lengths = np.cumsum([min(line.length, _MAX_SAMPLE_LENGTH) for line in lines[:_MAX_SAMPLE_COUNT]])
    count = min(int(np.searchsorted(lengths, total_length)) + 1, _MAX_SAMPLE_COUNT)
    return [
        erase_rules(line.crop(gray, CROP_HEIGHT_PX))[:, : _MAX_SAMPLE_LENGTH * CROP_HEIGHT_PX] for line in lines[:count]
    ]
