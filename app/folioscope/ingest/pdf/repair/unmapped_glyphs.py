"""Identifies the glyphs that a font maps to no character or to a wrong one, from their shape or by OCR."""

import re
import unicodedata

import numpy as np
import pypdfium2.raw as raw

from folioscope.ingest.pdf.characters import (
    BOTTOM,
    LEFT,
    LINE_END_HYPHEN,
    RIGHT,
    TOP,
    PageCharacters,
    enclose_rects,
    get_address,
)
from folioscope.ingest.pdf.repair.glyph_images import GlyphRenderer
from folioscope.ingest.reporting import report_warning

_UNMAPPED = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
# Word maps the ligatures ti, tt, ft, tf and tti of Calibri to these letters.
_MISMAPPED_LIGATURE = re.compile("(?<=[A-Za-z])[ƟƩŌƞƫ]|[ƟƩ](?=[a-z])")
_LIGATURES = ("ffi", "ffl", "ff", "fi", "fl", "ft", "fj", "tti", "tt", "ti", "tf", "st", "ct", "Th")
_SIGNS = "-+±\u00d7÷=<>≤≥%€$£¥"  # what a glyph without context may be; OCR reads an icon as an arbitrary letter
_CHARACTER = "[!-\u22ff]"  # OCR reads many pictograms as Chinese, with high confidence
_TOKEN = re.compile("[^ \t\r\n\xa0]+")
_EQUIVALENTS = str.maketrans("\u2212\u2013—\u2018\u2019“”\x02", "---''\"\"-", " ")
_MAX_UNMAPPED_FRACTION, _MIN_GARBLED_COUNT = 0.1, 8
_MAX_RECOGNIZED_WORDS = 150
_MAX_WORD_CHARS = 40
_MIN_CONFIDENCE = 0.8
_OCR_EM_PX = 36


def recognize_unmapped_glyphs(characters: PageCharacters, renderer: GlyphRenderer) -> None:
    characters.replace((index, "\ufffd") for index in _find_inked_spaces(characters))
    shapes = {index: _classify_shape(characters, index) for index in _find_unmapped(characters)}
    suspects = {index for index, shape in shapes.items() if shape is None}
    if len(suspects) > max(_MAX_UNMAPPED_FRACTION * len(characters.glyphs), _MIN_GARBLED_COUNT):
        return  # the whole layer is garbled, and OCR replaces it
    characters.replace((index, shape) for index, shape in shapes.items() if shape is not None)
    suspects.update(match.start() for match in _MISMAPPED_LIGATURE.finditer(characters.text))
    suspects.update(_find_truncated_ligatures(characters), _find_fallback_codes(characters))
    if not suspects:
        return
    recognized: dict[tuple[str, float], list[str] | None] = {}
    replacements: list[tuple[int, str]] = []
    for token in _TOKEN.finditer(characters.text):
        if not (indexes := [index for index in range(*token.span()) if index in suspects]):
            continue
        # The width distinguishes different glyphs that have the same code.
        key = token[0], round(float((characters.ink[indexes, RIGHT] - characters.ink[indexes, LEFT]).sum()), 1)
        if key not in recognized:
            can_recognize = len(recognized) < _MAX_RECOGNIZED_WORDS and len(token[0]) <= _MAX_WORD_CHARS
            recognized[key] = (
                _recognize_word(characters, range(*token.span()), indexes, renderer) if can_recognize else None
            )
        if parts := recognized[key]:
            replacements += zip(indexes, parts, strict=True)
        elif any(map(str.isalnum, token[0])):
            # Some control codes are whitespace, which would split the word without a trace.
            replacements += ((index, "\ufffd") for index in indexes if characters.parts[index] < " ")
    characters.replace(replacements)


def report_undecoded_text(text: str) -> None:
    """Warn about the unmapped glyphs that remain in the words of `text`. A glyph on its own is usually an icon."""
    if re.search(r"[^\W_][\ue000-\uf8ff\ufffd]+[^\W_]|[^\W_]\ufffd|\ufffd[^\W_]", text):
        message = "A font does not identify some of its characters, so some words are incomplete."
        report_warning("text_not_decoded", f"{message} Export the PDF again, or upload the source file.")


def _find_unmapped(characters: PageCharacters) -> list[int]:
    return [
        match.start()
        for match in _UNMAPPED.finditer(characters.text)
        if match[0] != LINE_END_HYPHEN or not raw.FPDFText_IsHyphen(characters.handle, match.start())
    ]


def _find_inked_spaces(characters: PageCharacters) -> list[int]:
    """The glyphs that are mapped to a space. If most spaces have ink, the font is that of an invisible OCR layer."""
    spaces = np.flatnonzero(characters.mask_characters(" ")[:-1])
    sides = characters.ink[spaces, 2:] - characters.ink[spaces, :2]
    inked = [
        index
        for index in spaces[sides.min(axis=1) > 1].tolist()
        if raw.FPDFText_GetUnicode(characters.handle, index) == ord(" ")  # not a hidden character
        and characters.text[index + 1].islower()
    ]
    return inked if np.count_nonzero(sides.min(axis=1) > 1) < 0.4 * len(spaces) else []


def _find_fallback_codes(characters: PageCharacters) -> list[int]:
    """The glyphs within words for which PDFium reports the font's code, since a Unicode map omits them.

    If there are many, the font has no map at all. Its codes are then often ASCII, and correct.
    """
    glyphs, text = characters.glyphs.tolist(), characters.text
    indexes = {index for index in glyphs if raw.FPDFText_HasUnicodeMapError(characters.handle, index)}
    if len(indexes) > _MAX_UNMAPPED_FRACTION * len(glyphs):
        return []
    return [
        index
        for index in indexes
        if any(text[other : other + 1].islower() and other not in indexes for other in (index - 1, index + 1))
    ]


def _find_truncated_ligatures(characters: PageCharacters) -> list[int]:
    """Each f that is much wider than another f of its font: a ligature that is mapped to its first letter only."""
    indexes = np.flatnonzero(characters.mask_characters("f")[:-1])
    ink = characters.ink[indexes]
    is_alone = (ink != characters.ink[indexes + 1]).any(axis=1) & (ink != characters.ink[indexes - 1]).any(axis=1)
    ratios = (ink[:, RIGHT] - ink[:, LEFT]) / np.maximum(ink[:, TOP] - ink[:, BOTTOM], 0.01)
    indexes, ratios = indexes[is_alone & (ratios > 0)], ratios[is_alone & (ratios > 0)]
    if not len(indexes) or ratios.max() < 1.25 * ratios.min():
        return []
    handles = (raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(characters.handle, i)) for i in indexes.tolist())
    fonts = np.array([get_address(handle) or 0 for handle in handles])
    return [
        index
        for font in np.unique(fonts)
        for index in indexes[(fonts == font) & (ratios > 1.25 * ratios[fonts == font].min())].tolist()
    ]


def _classify_shape(characters: PageCharacters, index: int) -> str | None:
    """The text of a blank, a period or a dash, which OCR often omits. None for any other shape."""
    size, baseline = characters.get_font_size(index), characters.get_origin(index)[1]
    left, bottom, right, top = (characters.ink[index] - (0, baseline, 0, baseline)) / size
    if not characters.has_ink(index):
        return " " if right - left > 0.1 else ""
    if top - bottom < 0.17 and right - left < 0.17 and abs(bottom) < 0.04:
        return "."
    if top - bottom < 0.13 and right - left > 0.2 and 0.15 < bottom < 0.4:
        return "—" if right - left > 0.8 else "-"
    return None


def _recognize_word(
    characters: PageCharacters, word: range, suspects: list[int], renderer: GlyphRenderer
) -> list[str] | None:
    """The text of each of `suspects`. OCR is trusted only if it also reproduces the other characters of `word`."""
    left, _, right, _ = enclose_rects(characters.ink[word])
    if not left < right:
        return None
    size, baseline = characters.get_font_size(word[0]), characters.get_origin(word[0])[1]
    rect = (left - 0.15 * size, baseline - 0.3 * size, right + 0.15 * size, baseline + 0.95 * size)
    from folioscope.ingest.ocr.recognition import recognize_line  # a process that only renders needs no OCR

    text, confidence = recognize_line(renderer.render_image(rect, int(characters.turns[word[0]]), _OCR_EM_PX / size))
    if confidence < _MIN_CONFIDENCE:
        return None
    # Punctuation at the edge of a crop is often misread, so it is not compared.
    core = [index for index in word if index in suspects or characters.parts[index].isalnum()]
    pattern = "".join(
        _build_glyph_pattern(characters, index, len(core) > 1)
        if index in suspects
        else f"(?i:{re.escape(_normalize_text(characters.parts[index]))})"
        for index in range(core[0], core[-1] + 1)
    )
    edges = r"\W?" * (core[0] - word[0]), r"\W?" * (word[-1] - core[-1])
    match = re.fullmatch(pattern.join(edges), _normalize_text(text))
    return list(match.groups()) if match else None


def _build_glyph_pattern(characters: PageCharacters, index: int, has_context: bool) -> str:
    mapped_text = characters.parts[index]
    is_mapped_letter = mapped_text.isalpha() and not raw.FPDFText_HasUnicodeMapError(characters.handle, index)
    if is_mapped_letter or "!" <= mapped_text <= "~":  # it may be correct, so only a ligature replaces it
        return f"({'|'.join(_LIGATURES)}|{re.escape(mapped_text)})"
    return f"({_CHARACTER}|{'|'.join(_LIGATURES)})" if has_context else f"([{_SIGNS}])"


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_EQUIVALENTS)
