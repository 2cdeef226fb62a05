"""Reads lines with a Tesseract script model. The built-in model corrects their numbers and Latin words."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from folioscope.domain.geometry import Size
from folioscope.domain.pages import Word, join_words
from folioscope.ingest.ocr.ink import erase_rules
from folioscope.ingest.ocr.lines import OcrLine
from folioscope.ingest.ocr.recognition import recognize_line
from folioscope.ingest.ocr.script_detection import CROP_HEIGHT_PX, count_script_characters, is_number, score_reading
from folioscope.ingest.ocr.tesseract import CropWord, read_lines
from folioscope.ingest.reporting import report_warning

_RIGHT_TO_LEFT_SCRIPTS = ("Arabic", "Hebrew")
_LINES_PER_PROCESS = 100
_MIN_CONFIDENCE, _HIGH_CONFIDENCE = 0.55, 0.85
_MIN_CORRECTION_SCORE = 0.93
_MIN_CHARACTERS_PER_HEIGHT = 1.2  # with fewer, the built-in model has skipped letters that it does not know
_WORD_MARGIN_PX = 8
_DISTINCTLY_LATIN = re.compile("[dfghlqstvzDFGLQRSUVZ]")  # no common Cyrillic letter looks like these
_MAYBE_LATIN = re.compile("[0-9A-Za-z\u0405\u0455\u0406\u0456\u0408\u0458]")  # and Cyrillic letters like S, I and J
_DOUBTFUL_DIGITS = "A number in {} digits was recognized with low confidence. Check it against the page."


def read_script(
    lines: Sequence[OcrLine], unread: Collection[OcrLine], gray: NDArray[np.uint8], script: str, model: str
) -> dict[OcrLine, OcrLine]:
    """Return a replacement for each of `lines` that contains `script`. Those not in `unread` need strong evidence."""
    size, replacements = Size(*gray.shape[::-1]), {}
    if script in _RIGHT_TO_LEFT_SCRIPTS:  # alone, these models do not even find the bounds of Latin words
        model += "+eng"
    for start in range(0, len(lines), _LINES_PER_PROCESS):
        batch = lines[start : start + _LINES_PER_PROCESS]
        crops = [erase_rules(line.crop(gray, CROP_HEIGHT_PX)) for line in batch]
        for line, crop, crop_words in zip(batch, crops, read_lines(crops, model), strict=False):
            confidence = score_reading(crop_words, script)
            if not _is_better_reading(line, line in unread, crop_words, confidence):
                continue
            ordered = _correct_latin_words(crop_words, crop, script in _RIGHT_TO_LEFT_SCRIPTS)
            if any(_is_native_number(word.text) and word.confidence < _HIGH_CONFIDENCE for word in ordered):
                report_warning("digits_uncertain", _DOUBTFUL_DIGITS.format(script))
            width = crop.shape[1]
            words = [
                Word(unicodedata.normalize("NFC", word.text), box, 0)
                for word in ordered
                if (box := line.locate_span(word.left / width, word.right / width, size)).area
                and (word.confidence >= _MIN_CONFIDENCE or count_script_characters(word.text, script) or word.text[1:])
            ]
            replacements[line] = dataclasses.replace(line, words=words, score=confidence)
    return replacements


def _is_better_reading(line: OcrLine, is_unread: bool, words: Sequence[CropWord], confidence: float) -> bool:
    text = join_words(line.words)
    if not is_unread and is_number(text):  # a script model can read 3 or 6 as a letter
        return confidence >= _HIGH_CONFIDENCE and _is_native_number("".join(word.text for word in words))
    if is_unread or line.score < _HIGH_CONFIDENCE:
        return confidence >= _MIN_CONFIDENCE
    if _DISTINCTLY_LATIN.search(text):
        return False
    is_look_alike = text.isascii() and any(count_script_characters(word.text, "Cyrillic") for word in words)
    return confidence >= (_MIN_CONFIDENCE if is_look_alike else _HIGH_CONFIDENCE)


def _correct_latin_words(words: list[CropWord], crop: NDArray[np.uint8], is_right_to_left: bool) -> list[CropWord]:
    """Return `words` in reading order. The script models misread Latin letters, and often split or join them."""
    if is_right_to_left:
        words = sorted(words, key=lambda word: word.left + word.right)
    corrected: list[CropWord] = []
    for is_confident, group in itertools.groupby(words, key=lambda word: word.confidence >= _HIGH_CONFIDENCE):
        run = list(group)
        if not is_confident and run[1:] and (replacement := _recognize_as_latin(run, crop)):
            corrected += replacement
            continue
        for word in run:
            needs_check = not is_confident or _MAYBE_LATIN.search(word.text)
            corrected += (needs_check and _recognize_as_latin([word], crop)) or [word]
    return _order_right_to_left(corrected) if is_right_to_left else corrected


def _recognize_as_latin(words: Sequence[CropWord], crop: NDArray[np.uint8]) -> list[CropWord]:
    """The built-in model's reading of the span of `words`, or an empty list if it is no better."""
    left, right = min(word.left for word in words), max(word.right for word in words)
    original = " ".join(word.text for word in words)
    span = crop[:, max(left - _WORD_MARGIN_PX, 0) : right + _WORD_MARGIN_PX]
    if _is_native_number(original) or span.shape[1] < _WORD_MARGIN_PX:
        return []
    text, score = recognize_line(Image.fromarray(span).convert("RGB"))
    text = text.strip()
    is_confident = all(word.confidence >= _HIGH_CONFIDENCE for word in words)
    min_length = len(original) if is_confident else _MIN_CHARACTERS_PER_HEIGHT * (right - left) / crop.shape[0]
    needs_evidence = is_confident or count_script_characters(original, "Cyrillic") > len(original) / 2
    is_latin = len(text) > 2 and text.isascii() and (not needs_evidence or _DISTINCTLY_LATIN.search(text))
    if score < _MIN_CORRECTION_SCORE or len(text) < min_length or not (is_latin or is_number(text + original)):
        return []
    step = (right - left) / len(text)
    return [
        CropWord(match[0], round(left + step * match.start()), round(left + step * match.end()), score)
        for match in re.finditer(r"\S+", text)
    ]


def _order_right_to_left(words: list[CropWord]) -> list[CropWord]:
    """`words` are in visual order. A Latin phrase, with the numbers that follow it, still runs left to right."""
    runs: list[list[CropWord]] = []
    is_in_latin_run = False
    for word in words:
        directions = set(map(unicodedata.bidirectional, word.text))
        is_left_to_right = directions.isdisjoint(("R", "AL", "AN"))
        if is_in_latin_run and is_left_to_right:
            runs[-1].append(word)
        else:
            runs.append([word])
            is_in_latin_run = is_left_to_right and "L" in directions
    return [word for run in reversed(runs) for word in run]


def _is_native_number(text: str) -> bool:
    """Whether `text` is a number with digits other than 0 to 9."""
    digits = [character for character in text if character.isalnum()]
    return all(map(str.isdecimal, digits)) and not "".join(digits).isascii()
