"""Splits a raised footnote mark from the number before it. OCR reads 340 with the mark 1 as 3401."""

import re
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import Word, join_words
from folioscope.imaging.boxes import convert_from_pixels, convert_to_pixels
from folioscope.ingest.ocr.ink import extract_ink
from folioscope.ingest.ocr.recognition import recognize_line

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_MARKED_NUMBER = re.compile(rf"\d[%)(-]?[\d{_SUPERSCRIPTS}a-zª]\)?[.,;]?$")
_RECOGNIZED_MARK = re.compile(rf"(.*\d[\d.,]+\d)([{_SUPERSCRIPTS}]+)")  # a shorter number may be the base of a power
_POWER_OF_TEN = re.compile(r"[\u00d7x·*] ?10-?$")
_TO_EXPONENT = str.maketrans("0123456789-", f"{_SUPERSCRIPTS}⁻")
# As fractions of the height of the number's digits.
_MIN_MARK_HEIGHT, _MAX_MARK_HEIGHT, _MIN_MARK_RISE = 0.4, 0.85, 0.3
_MAX_MARK_CHARACTERS = 4
_Rect = tuple[int, int, int, int]


def split_footnote_marks(words: Sequence[Word], image: Image.Image) -> list[Word]:
    """A mark becomes a word of its own with a raised box, as in a text layer. A power of ten keeps its exponent."""
    result: list[Word] = []
    for word in words:
        number, *marks = _split_word(word, image) if _MARKED_NUMBER.search(word.text) else [word]
        if marks and _POWER_OF_TEN.search(join_words([*result[-1:], number])):
            base = number.text.removesuffix("-")
            result.append(word._replace(text=base + word.text[len(base) :].translate(_TO_EXPONENT)))
        else:
            result += number, *marks
    return result


def _split_word(word: Word, image: Image.Image) -> list[Word]:
    if match := _RECOGNIZED_MARK.fullmatch(word.text):
        x, (_, y) = word.box.x1 - word.box.width * len(match[2]) / len(word.text), word.box.center
        return _build_parts(word, match[1], Box(x, word.box.y0, word.box.x1, y))
    size = Size(*image.size)
    left, top, right, bottom = convert_to_pixels(word.box, size)
    margin = (bottom - top) // 3  # an OCR box can cut off the last character
    crop = image.crop((max(left - margin, 0), top, min(right + margin, size.width), bottom))
    if not (mark := _find_mark(np.asarray(crop.convert("L")))):
        return [word]
    # OCR may also have skipped the mark, so the number is read again without it.
    number_image = Image.new("RGB", (mark[0] + margin, crop.height), crop.getpixel((crop.width - 1, crop.height - 1)))
    number_image.paste(crop.crop((0, 0, max(mark[0], 1), crop.height)))
    number = recognize_line(number_image)[0].strip()
    mark_text = word.text.removeprefix(number)
    if mark_text == word.text or not 0 < len(mark_text) <= _MAX_MARK_CHARACTERS:
        return [word]
    origin = (max(left - margin, 0), top) * 2
    return _build_parts(word, number, convert_from_pixels(np.add(mark, origin).tolist(), size))


def _build_parts(word: Word, number: str, mark_box: Box) -> list[Word]:
    mark_text, mark_box = word.text.removeprefix(number), mark_box.round_coordinates()
    return [
        Word(number, word.box._replace(x1=mark_box.x0), word.line),
        Word(unicodedata.normalize("NFKC", mark_text), mark_box, word.line),
    ]


def _find_mark(gray: np.typing.NDArray[np.uint8]) -> _Rect | None:
    """The bounds of the small raised shapes that follow the last digit."""
    stats = cv2.connectedComponentsWithStats(extract_ink(gray).view(np.uint8))[2][1:, :4].tolist()
    # A shape that the crop cuts off belongs to the next word.
    shapes = sorted((x, y, x + width, y + height) for x, y, width, height in stats if x + width < gray.shape[1])
    max_height = max((y1 - y0 for _, y0, _, y1 in shapes), default=0)
    digits = [shape for shape in shapes if shape[3] - shape[1] > _MAX_MARK_HEIGHT * max_height]
    if not digits:
        return None
    _, digit_top, digit_right, digit_bottom = digits[-1]
    following = [
        shape for shape in shapes if shape[2] > digit_right and shape[3] - shape[1] >= _MIN_MARK_HEIGHT * max_height
    ]
    marks = [shape for shape in following if digit_top < shape[3] <= digit_bottom - _MIN_MARK_RISE * max_height]
    if not marks or marks[-1] != following[-1]:
        return None
    # A percent sign has a raised ring too, which a lower shape follows.
    marks = following[max((index + 1 for index, shape in enumerate(following) if shape not in marks), default=0) :]
    return marks[0][0], min(shape[1] for shape in marks), marks[-1][2], max(shape[3] for shape in marks)
