"""Runs the Tesseract executable on crops of single lines. It reads the scripts that the built-in model lacks."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

_SCRIPT_CODES = {
    "Cyrillic": "cyrl",
    "Arabic": "arab",
    "Hangul": "hang",
    "Devanagari": "deva",
    "Bengali": "beng",
    "Gujarati": "gujr",
    "Gurmukhi": "guru",
    "Kannada": "knda",
    "Malayalam": "mlym",
    "Oriya": "orya",
    "Tamil": "taml",
    "Telugu": "telu",
    "Greek": "grek",
    "Hebrew": "hebr",
    "Thai": "thai",
}
PACKAGE_BY_SCRIPT = {script: f"tesseract-ocr-script-{code}" for script, code in _SCRIPT_CODES.items()}
"""The Debian package of each script's model. A script has the same name in Tesseract and in Unicode."""
MODEL_MISSING = "ocr_model_missing"
"""The code of the warning for text that an installed model may be able to read."""
_SYLLABIC_MODELS = ("Hangul", "Thai")
_LINE_MODE, _RAW_LINE_MODE = "7", "13"
_MARGIN_PX = 12
_TIMEOUT_S = 90
_DETECTED_SCRIPT = re.compile(r"^Script: (\w+)", re.MULTILINE)
_DIRECTION_MARKS = re.compile("[\u200e\u200f]")
_FINAL_NON_JOINER = re.compile(r"\u200c(?!\w)")


class TesseractError(Exception):
    """The executable failed or timed out."""


class CropWord(NamedTuple):
    text: str
    left: int
    right: int
    """Pixels of the line's crop."""
    confidence: float
    """From 0 to 1."""


def is_installed() -> bool:
    return shutil.which("tesseract") is not None


def list_models() -> dict[str, str]:
    """The installed model of each supported script. Homebrew's are in a subdirectory, as in `script/Arabic`."""
    names = _run_executable(["--list-langs"]).split() if is_installed() else []
    model_by_script = {name.rpartition("/")[2]: name for name in names}
    return {script: model_by_script[script] for script in PACKAGE_BY_SCRIPT if script in model_by_script}


def guess_script(crops: Sequence[NDArray[np.uint8]]) -> str | None:
    """The result of Tesseract's script detector, which is often wrong on a few lines and lacks some scripts."""
    step = crops[0].shape[0] + _MARGIN_PX
    sheet = Image.new("L", (max(crop.shape[1] for crop in crops) + 2 * _MARGIN_PX, step * (len(crops) + 1)), 255)
    for index, crop in enumerate(crops):
        sheet.paste(_add_margin(crop), (0, step * index))
    try:
        output = _run_executable(["-", "-", "--psm", "0", "-c", "min_characters_to_try=5"], [sheet])
    except TesseractError:  # also its response to too few characters
        return None
    match = _DETECTED_SCRIPT.search(output)
    return match[1].replace("Korean", "Hangul") if match else None


def read_lines(crops: Sequence[NDArray[np.uint8]], model: str) -> list[list[CropWord]]:
    """The words of each crop. Layout analysis discards some that touch a rule, so those are read again without it."""
    lines = read_crops(crops, model)
    if empty_indexes := [index for index, words in enumerate(lines) if not words]:
        retried_lines = read_crops([crops[index] for index in empty_indexes], model, _RAW_LINE_MODE)
        for index, words in zip(empty_indexes, retried_lines, strict=False):
            lines[index] = words
    return lines


def read_crops(crops: Sequence[NDArray[np.uint8]], model: str, mode: str = _LINE_MODE) -> list[list[CropWord]]:
    """The words of each crop, from one run with the page segmentation `mode`."""
    with tempfile.TemporaryDirectory(prefix="folioscope-ocr-") as directory:
        options = ["-c", "preserve_interword_spaces=1", "-c", "tessedit_create_tsv=1", "-c", "tessedit_create_txt=1"]
        arguments = ["-", str(Path(directory, "lines")), "-l", model, "--psm", mode, *options]
        _run_executable(arguments, [_add_margin(crop) for crop in crops])
        table, text = (Path(directory, name).read_text(encoding="utf-8") for name in ("lines.tsv", "lines.txt"))
    pieces: list[list[CropWord]] = [[] for _ in crops]
    for row in table.split("\n")[1:-1]:
        _, page, *_, left, _, width, _, confidence, word = row.split("\t")
        if word := _FINAL_NON_JOINER.sub("", _DIRECTION_MARKS.sub("", word)).strip():
            start = int(left) - _MARGIN_PX
            pieces[int(page) - 1].append(CropWord(word, start, start + int(width), float(confidence) / 100))
    if model.endswith(_SYLLABIC_MODELS):
        pieces = [_join_pieces(*line) for line in zip(pieces, text.split("\f"), strict=False)]
    return pieces


def _join_pieces(pieces: list[CropWord], line_text: str) -> list[CropWord]:
    """The TSV output splits Korean and Thai words into syllables. Only the plain text has the true spaces."""
    words: list[CropWord] = []
    end = 0
    for piece in pieces:
        start = line_text.find(piece.text, end)
        end, is_attached = max(end, start + len(piece.text)), start == end
        if words and is_attached:
            last = words.pop()
            left, right = min(last.left, piece.left), max(last.right, piece.right)
            piece = CropWord(last.text + piece.text, left, right, min(last.confidence, piece.confidence))
        words.append(piece)
    return words


def _add_margin(crop: NDArray[np.uint8]) -> Image.Image:
    """Also makes the text dark on white, since a margin of another shade would be read as a character."""
    background = float(np.median(crop))
    levels = (crop.astype(np.float32) - background) * (1 if crop.mean() <= background else -1)
    normalized = (255 - 255 * levels / min(levels.min(), -1)).clip(0, 255).astype(np.uint8)
    return ImageOps.expand(Image.fromarray(normalized), _MARGIN_PX, 255)


def _run_executable(arguments: list[str], pages: Sequence[Image.Image] = ()) -> str:
    tiff = io.BytesIO()
    if pages:
        pages[0].save(tiff, "TIFF", save_all=True, append_images=pages[1:], dpi=(300, 300))
    # The service's environment contains secrets, so it is not inherited. Pages run in parallel instead of threads.
    environment = {name: os.environ[name] for name in ("PATH", "TESSDATA_PREFIX") if name in os.environ}
    try:
        return subprocess.run(
            ["tesseract", *arguments],
            input=tiff.getvalue(),
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_S,
            env=environment | {"OMP_THREAD_LIMIT": "1"},
        ).stdout.decode(errors="replace")
    except subprocess.CalledProcessError as error:
        raise TesseractError(f"Tesseract exited with status {error.returncode}.") from error
    except subprocess.TimeoutExpired as error:
        raise TesseractError(f"Tesseract timed out after {_TIMEOUT_S} s.") from error
