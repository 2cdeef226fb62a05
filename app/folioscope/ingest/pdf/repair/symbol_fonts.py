"""Decodes Symbol and Wingdings, whose glyphs a text layer reports as Latin letters or private-use characters."""

import contextlib
import ctypes
import functools
import re
import unicodedata
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from folioscope.ingest.pdf.characters import BOTTOM, LEFT, RIGHT, TOP, PageCharacters, get_address
from folioscope.ingest.pdf.page_objects import PageObjects
from folioscope.ingest.pdf.repair.glyph_images import (
    GlyphRenderer,
    Mask,
    compute_similarity,
    crop_mask,
    find_ink,
    read_check_box,
)

_PRIVATE_USE_OFFSET = 0xF000  # Windows maps the codes of a symbol font to this range
_PRIVATE_USE_CODE = re.compile("[\uf020-\uf0ff]")
_ANY_CODE = re.compile("[!-~\xa1-\xff\uf020-\uf0ff]")
_SYMBOL_NAME = re.compile(r"(?:[A-Z]{6}\+)?(?:Symbol(?:MT|PS)?|StandardSym[a-z]*)(?:[-,].*)?", re.IGNORECASE)
_WINGDINGS_NAME = re.compile(r"wingdings(?![ -]?[23])", re.IGNORECASE)
_PICTOGRAM_NAME = re.compile("wingdings|webdings", re.IGNORECASE)
_SUBSTITUTE_NAME = re.compile("OpenSymbol")  # LibreOffice draws all of these fonts with it, and keeps their codes
_MIN_SIMILARITY = 0.6
_MAX_RENDERED_GLYPHS = 200
_WINGDINGS = {
    0x28: "☎", 0x2A: "✉", 0x4A: "☺", 0x4C: "☹", 0x6C: "●", 0x6E: "■", 0x6F: "☐", 0x70: "☐", 0x71: "☐", 0x72: "☐",
    0x73: "⬧", 0x74: "⧫", 0x75: "◆", 0x76: "❖", 0x77: "⬥", 0x78: "☒", 0x9F: "•", 0xA1: "○", 0xA4: "◉", 0xA7: "▪",
    0xA8: "☐", 0xAB: "★", 0xD8: "➢", 0xDF: "←", 0xE0: "→", 0xE1: "↑", 0xE2: "↓", 0xE7: "←", 0xE8: "→", 0xE9: "↑",
    0xEA: "↓", 0xEF: "⇦", 0xF0: "⇨", 0xF1: "⇧", 0xF2: "⇩", 0xFB: "✗", 0xFC: "✓", 0xFD: "☒", 0xFE: "☑",
}  # fmt: skip


def decode_symbol_fonts(characters: PageCharacters, objects: PageObjects, renderer: GlyphRenderer) -> None:
    get_name = functools.partial(_get_font_name, cache={})
    names = set(map(get_name, objects.list_text_handles()))
    pattern = _ANY_CODE if any(map(_is_symbol_font, names)) else _PRIVATE_USE_CODE
    decoded: dict[tuple[str, str, float, float], str | None] = {}
    replacements = []
    for match in pattern.finditer(characters.text):
        index, character = match.start(), match[0]
        name = get_name(raw.FPDFText_GetTextObject(characters.handle, index))
        if character <= "\xff" and not _is_symbol_font(name):
            continue
        ink = characters.ink[index]
        # The size is part of the key, since one substitute font has different glyphs for the same code.
        key = name, character, round(ink[RIGHT] - ink[LEFT], 1), round(ink[TOP] - ink[BOTTOM], 1)
        if key not in decoded:
            can_render = min(key[2:]) > 0 and len(decoded) < _MAX_RENDERED_GLYPHS
            mask = renderer.render_mask(tuple(ink), int(characters.turns[index])) if can_render else None
            decoded[key] = _decode_glyph(name, character, mask)
        if part := decoded[key]:
            replacements.append((index, part))
    characters.replace(replacements)


def _decode_glyph(font_name: str, character: str, mask: Mask | None) -> str | None:
    """The text of `character`, or None to keep it. Unless `font_name` identifies the encoding, `mask` decides."""
    code, is_private = ord(character) % _PRIVATE_USE_OFFSET, character > "\xff"
    if code == 0x20:
        return " "
    if _WINGDINGS_NAME.search(font_name) and code in _WINGDINGS:
        return _WINGDINGS[code]
    if not _PICTOGRAM_NAME.search(font_name) and not is_private and not _is_undecoded(character):
        return None
    symbol, template = _load_symbol_glyph(code)
    if _SYMBOL_NAME.fullmatch(font_name):
        return symbol
    if mask is None:
        return None
    if (is_checked := read_check_box(mask)) is not None:
        return "☒" if is_checked else "☐"
    if _PICTOGRAM_NAME.search(font_name):
        return None
    if symbol and compute_similarity(mask, template) >= _MIN_SIMILARITY:
        return symbol
    return _WINGDINGS.get(code) if _SUBSTITUTE_NAME.search(font_name) else None


def _is_undecoded(character: str) -> bool:
    """False for what a correct Unicode map yields for Symbol: digits, punctuation and a few signs of Latin-1."""
    return character.isalpha() if character.isascii() else character not in "¬°±µ·\u00d7÷©®"


def _is_symbol_font(name: str) -> bool:
    return bool(_SYMBOL_NAME.fullmatch(name) or _PICTOGRAM_NAME.search(name) or _SUBSTITUTE_NAME.search(name))


def _get_font_name(text_object: Any, cache: dict[int | None, str]) -> str:
    font = raw.FPDFTextObj_GetFont(text_object)
    if (address := get_address(font)) not in cache:
        raw.FPDFFont_GetBaseFontName(font, buffer := ctypes.create_string_buffer(256), len(buffer))
        cache[address] = buffer.value.decode("latin-1")
    return cache[address]


@functools.cache
def _load_symbol_glyph(code: int) -> tuple[str | None, Mask]:
    """The text and the ink of `code` in the Symbol font that is built into PDFium."""
    with pdfium.PdfDocument.new() as document, contextlib.closing(document.new_page(100, 100)) as page:
        text_object = raw.FPDFPageObj_NewTextObj(document, b"Symbol", 50)
        raw.FPDFText_SetCharcodes(text_object, (ctypes.c_uint32 * 1)(code), 1)
        raw.FPDFPageObj_Transform(text_object, 1, 0, 0, 1, 20, 30)
        raw.FPDFPage_InsertObject(page, text_object)
        with contextlib.closing(page.get_textpage()) as text_page:
            is_mapped = raw.FPDFText_HasUnicodeMapError(text_page, 0) == 0
            text = unicodedata.normalize("NFKC", chr(raw.FPDFText_GetUnicode(text_page, 0))).replace("∆", "Δ")
        return text if is_mapped and text.isprintable() else None, crop_mask(find_ink(page.render().to_pil()))
