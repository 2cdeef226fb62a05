"""Restores the logical order of Indic vowel signs in a text layer that has them in drawing order."""

import re
import unicodedata

from folioscope.domain.pages import Word
from folioscope.ingest.reporting import report_warning

# These are drawn before their consonant cluster, and stored after it.
_PRE_BASE_VOWELS = "[\u093f\u09bf\u09c7\u09c8\u0a3f\u0abf\u0b47\u0bc6-\u0bc8\u0d46-\u0d48\u0dd9]"
_NUKTAS = "[\u093c\u09bc\u0a3c\u0abc\u0b3c]"
_JOINING_VIRAMAS = "[\u094d\u09cd\u0a4d\u0acd\u0b4d\u0d4d]"  # Tamil and Sinhala draw theirs, and form no conjunct
_CONSONANT = rf"[^\W\d_]{_NUKTAS}?"
_WORD_INITIAL_VOWEL = re.compile(_PRE_BASE_VOWELS + _CONSONANT)
_VISUAL_CLUSTER = re.compile(f"({_PRE_BASE_VOWELS})((?:{_CONSONANT}{_JOINING_VIRAMAS})*{_CONSONANT})")
_MIN_INITIAL_FRACTION = 0.1


def restore_vowel_order(words: list[Word]) -> list[Word]:
    """No word starts with a vowel sign in logical order, so such words reveal the order of the whole page."""
    affected = [word for word in words if not word.text.isascii() and re.search(_PRE_BASE_VOWELS, word.text)]
    initial_count = sum(_WORD_INITIAL_VOWEL.match(word.text) is not None for word in affected)
    if initial_count <= _MIN_INITIAL_FRACTION * len(affected):
        return words
    # Such a file also gives no text for conjuncts, or the text of another glyph, which cannot be detected.
    message = "Indic text is stored as glyphs in drawing order, so some words may be misspelled."
    report_warning("text_not_decoded", f"{message} Upload the source file.")
    return [word._replace(text=unicodedata.normalize("NFC", _VISUAL_CLUSTER.sub(r"\2\1", word.text))) for word in words]
