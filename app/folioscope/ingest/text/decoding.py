"""Decodes text files and the text parts of email."""

import codecs
import re

import chardet

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.reporting import report_encoding

MAX_TEXT_BYTES = 20_000_000
# With rarer code pages as candidates, a price list with euro signs is taken for DOS Hebrew.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{code_page}" for code_page in (850, 866, 874, 932, 949, *range(1250, 1259))),
    *(f"iso8859-{part}" for part in (2, 5, 7, 9, 15)),
    *("koi8-r", "koi8-u", "mac-roman", "gb18030", "big5hkscs", "euc_jis_2004", "euc_kr", "iso2022_jp_2"),
)
# Symbols such as £ and ½ are no evidence of a language, so near ties go to the most common code page.
_CONFIDENCE_BONUSES = {"cp1252": 0.01}
_CONTROL_CODES = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")  # and ANSI color codes
_SURROGATES = re.compile("[\ud800-\udfff]")
_ENCODING_HINT = "Upload it again with the correct `encoding`, or save it as UTF-8."


def decode_text(content: bytes, encoding: str | None = None) -> str:
    """Decode `content` as `encoding`, or in the detected encoding if that is None. Reports the encoding."""
    encoding = encoding or _detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise UnreadableFileError("unknown_encoding", f"The text is not valid {encoding}.", _ENCODING_HINT) from error
    report_encoding(codecs.lookup(encoding).name)
    return remove_control_codes(text)


def remove_control_codes(text: str) -> str:
    return _SURROGATES.sub("\ufffd", _CONTROL_CODES.sub("", re.sub(r"\r\n?|\v", "\n", text)))


def check_text_size(byte_count: int, max_bytes: int = MAX_TEXT_BYTES) -> None:
    if byte_count > max_bytes:
        message = f"The text is larger than the limit of {max_bytes:,} bytes."
        raise UnreadableFileError("text_too_large", message, "Split it.")


def _detect_encoding(content: bytes) -> str:
    candidates = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content) + 1,
        include_encodings=_CANDIDATE_ENCODINGS,
        compat_names=False,
        prefer_superset=False,
    )
    best = max(
        candidates, key=lambda result: result["confidence"] + _CONFIDENCE_BONUSES.get(str(result["encoding"]), 0)
    )
    return best["encoding"] or "utf-8"
