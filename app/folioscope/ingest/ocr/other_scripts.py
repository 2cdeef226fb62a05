"""Completes an OCR result with the text in scripts that the built-in model lacks, or warns that it is missing."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from folioscope.domain.geometry import Size
from folioscope.domain.pages import join_words
from folioscope.ingest.ocr import tesseract
from folioscope.ingest.ocr.recognition import OcrResult
from folioscope.ingest.ocr.script_detection import (
    ScriptMatch,
    guess_script,
    is_number,
    match_script,
    measure_unread_length,
)
from folioscope.ingest.ocr.script_reading import read_script
from folioscope.ingest.ocr.tesseract import MODEL_MISSING
from folioscope.ingest.reporting import report_warning

UNRECOGNIZED_TEXT = (
    "text_not_recognized",
    "Some text could not be recognized. It may be blurred, handwritten or in a script that OCR does not support.",
)
# Lengths are in multiples of a line's height. A short remainder is usually a logo, a signature or a chart's label.
_MIN_DOMINANT_LENGTH, _MIN_MINOR_LENGTH, _MIN_REPORTED_LENGTH = 3, 4, 8
_MIN_PICTURE_LINE_LENGTH = 2
_DOMINANT_SHARE = 0.3
_MAX_SCRIPTS_PER_PAGE = 3
_REREAD_HINT = "then restart Folioscope, which reads these pages again."


class ScriptReader:
    """Holds the lines of one image while its scripts are detected and read."""

    def __init__(self, image: Image.Image, result: OcrResult, is_whole_page: bool) -> None:
        """Text in a picture beside a text layer is read too, but only the detector's guess is tried on it."""
        self._result, self._is_whole_page = result, is_whole_page
        self._gray: NDArray[np.uint8] = np.asarray(image.convert("L"))
        lines = [line for line in result.lines if is_whole_page or line.length >= _MIN_PICTURE_LINE_LENGTH]
        lengths = {line: measure_unread_length(line, self._gray) for line in lines}
        self._unread_lengths = {line: length for line, length in lengths.items() if length}
        self._total_length = sum(
            line.length for line in lines if lengths[line] or not is_number(join_words(line.words))
        )
        self._models: Mapping[str, str] = {}

    def detect_script(self) -> ScriptMatch | None:
        """The script of the unread lines, if any. If it has no model, a warning is reported instead."""
        is_dominant = self._is_dominant()
        if self._get_unread_length() < (_MIN_DOMINANT_LENGTH if is_dominant else _MIN_MINOR_LENGTH):
            return None
        if not tesseract.is_installed():
            cause = "Some text is illegible or in a script that needs Tesseract, which is not installed."
            self._warn(MODEL_MISSING, f"{cause} Install tesseract-ocr and its script models, {_REREAD_HINT}")
            return None
        samples = sorted(self._unread_lengths, key=lambda line: -self._unread_lengths[line])
        guess, self._models = guess_script(samples, self._gray), tesseract.list_models()
        # The detector often takes Cyrillic for Latin.
        candidates = [guess or "", "Cyrillic", *(self._models if is_dominant else ())]
        models = {script: self._models[script] for script in candidates if script in self._models}
        if not (match := match_script(samples, self._gray, models, guess)):
            self._warn_unmatched(guess)
        return match

    def read_scripts(self, match: ScriptMatch | None) -> OcrResult:
        """Read the lines in the script of `match`, and then in any further scripts."""
        lines = self._result.lines
        for _ in range(_MAX_SCRIPTS_PER_PAGE):
            if not match:
                break
            # Short words, and letters that look Latin, pass as read.
            candidates = [line for line in self._result.lines if line in self._unread_lengths or self._is_dominant()]
            model = self._models.get(match.script) or tesseract.list_models()[match.script]
            replacements = read_script(candidates, self._unread_lengths, self._gray, match.script, model)
            lines = [replacements.get(line, line) for line in lines]
            self._unread_lengths = {
                line: length for line, length in self._unread_lengths.items() if line not in replacements
            }
            if not replacements:
                self._warn_unmatched(None)
            match = self.detect_script() if replacements else None
        if lines == self._result.lines:
            return self._result
        return OcrResult.from_lines(lines, Size(*self._gray.shape[::-1]))

    def is_mostly_vertical(self) -> bool:
        return sum(line.length for line in self._unread_lengths if line.is_vertical) > self._total_length / 2

    def _get_unread_length(self) -> float:
        return sum(self._unread_lengths.values())

    def _is_dominant(self) -> bool:
        return self._is_whole_page and self._get_unread_length() >= _DOMINANT_SHARE * self._total_length

    def _warn_unmatched(self, guess: str | None) -> None:
        missing = {script: name for script, name in tesseract.PACKAGE_BY_SCRIPT.items() if script not in self._models}
        if guess in missing:
            cause = f"Some text appears to be in {guess} script, whose OCR model is not installed."
            self._warn(MODEL_MISSING, f"{cause} Install {missing[guess]}, {_REREAD_HINT}")
        elif missing:
            cause = "Some text is illegible or in a script whose OCR model is not installed."
            self._warn(
                MODEL_MISSING, f"{cause} Install its package among {', '.join(missing.values())}, {_REREAD_HINT}"
            )
        else:
            self._warn(*UNRECOGNIZED_TEXT)

    def _warn(self, code: str, message: str) -> None:
        if self._is_dominant() or self._get_unread_length() >= _MIN_REPORTED_LENGTH:
            report_warning(code, message)
