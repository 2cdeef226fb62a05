"""Writing systems that put no spaces between words."""

import re

# Digits, Latin letters and the signs of numbers are excluded, also at full width: a space between two is significant.
UNSPACED_RANGES = (
    "\u0e00-\u0e4f\u0e5a-\u0e7f"  # Thai
    "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff"  # kana, Han and their punctuation
    "\uff01-\uff03\uff06-\uff0a\uff0c\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uffdf"  # full- and half-width forms
)
UNSPACED_CHAR = re.compile(f"[{UNSPACED_RANGES}]")


def is_unspaced(character: str) -> bool:
    """Whether the character belongs to a script that puts no spaces between words."""
    return character >= "\u0e00" and UNSPACED_CHAR.match(character) is not None
