"""Reads the RTF body of an Outlook message, which usually encapsulates the original HTML ([MS-OXRTFEX])."""

import itertools
import re
from collections.abc import Iterator

from striprtf.striprtf import rtf_to_text

from folioscope.ingest.email.mime import decode_part_text
from folioscope.ingest.text.decoding import remove_control_codes

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_SKIPPED_DESTINATIONS = (b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"pntext")
_CHARACTERS = {b"par": "\n", b"line": "\n", b"tab": "\t", b"bullet": "•", b"endash": "\u2013", b"emdash": "\u2014"} | {
    b"lquote": "\u2018",
    b"rquote": "\u2019",
    b"ldblquote": "\u201c",
    b"rdblquote": "\u201d",
}
_SYMBOLS = {b"\\": "\\", b"{": "{", b"}": "}", b"~": "\xa0", b"_": "-"}
_FONT_CHARSET = re.compile(rb"\\f(\d+)[^;{}]*?\\fcharset(\d+)")
_CODE_PAGES = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258, 177: 1255, 178: 1256} | {
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
}


def convert_rtf_body(rtf: bytes) -> tuple[str, str]:
    """The encapsulated HTML and "", or else "" and the plain text."""
    if rb"\fromhtml" not in rtf[:1024]:
        return "", extract_rtf_text(rtf)
    pieces = []
    # A character of a double-byte code page is written as two escapes.
    for charset, group in itertools.groupby(_iter_html_pieces(rtf), key=lambda piece: piece[0]):
        content = b"".join(piece for _, piece in group)
        pieces.append(
            content.decode(charset, "replace") if charset == "utf-16-le" else decode_part_text(content, charset)
        )
    return "".join(pieces), ""


def extract_rtf_text(rtf: bytes) -> str:
    """Table cells are separated by vertical bars."""
    text = rtf_to_text(rtf.decode("latin-1"), _get_default_charset(rtf), errors="replace")
    return remove_control_codes(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _get_default_charset(rtf: bytes) -> str:
    return (
        f"cp{int(match[1])}"
        if (match := re.search(rb"\\ansicpg(874|93[26]|949|950|125[0-8]|65001)", rtf))
        else "cp1252"
    )


def _iter_html_pieces(rtf: bytes) -> Iterator[tuple[str, bytes]]:
    """Each piece of the HTML with its character set."""
    code_pages = {int(font): _CODE_PAGES.get(int(charset)) for font, charset in _FONT_CHARSET.findall(rtf)}
    default_charset = _get_default_charset(rtf)
    state, stack = {"is_skipped": 0, "is_rtf_only": 0, "fallback_length": 1, "font": -1}, []
    fallback_bytes = 0  # of the substitute that follows a Unicode character
    for word, parameter, hex_code, symbol, brace, text in _TOKEN.findall(rtf):
        if brace == b"{":
            stack.append(state.copy())
        elif brace:
            state, fallback_bytes = stack.pop() if stack else state, 0
        elif symbol == b"*" or word in _SKIPPED_DESTINATIONS:
            state["is_skipped"] = 1
        elif word == b"htmltag":
            state |= {"is_skipped": 0, "is_rtf_only": 0, "font": -1}
        elif name := {b"htmlrtf": "is_rtf_only", b"uc": "fallback_length", b"f": "font"}.get(word):
            state[name] = int(parameter or 1)
        elif state["is_skipped"] or state["is_rtf_only"]:
            continue
        elif word == b"u" and parameter:
            yield "utf-16-le", (int(parameter) % 0x10000).to_bytes(2, "little")
            fallback_bytes = state["fallback_length"]
        elif content := text or bytes.fromhex(hex_code.decode()):
            code_page = code_pages.get(state["font"])
            if remainder := content[fallback_bytes:]:
                yield f"cp{code_page}" if code_page else default_charset, remainder
            fallback_bytes = max(fallback_bytes - len(content), 0)
        elif character := _CHARACTERS.get(word) or _SYMBOLS.get(symbol):
            yield "utf-16-le", character.encode("utf-16-le")
