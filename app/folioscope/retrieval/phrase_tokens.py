"""The tokens and index terms of exact search.

They are stored in `page_texts`, so a change to either needs a migration that resets that table.
"""

import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence

import regex

LINE_END_HYPHEN = "\x01"
"""The token of a hyphen between letters at a line end, which may or may not be part of the spelling."""
NO_SPACE = "\x02"
"""The token between a letter and an adjacent digit: `FY2026` contains `2026`, but `A4` differs from `a 4`."""
HYPHENS = ("-", LINE_END_HYPHEN)
_MAX_JOINED_WORDS = 8
_MAX_CACHED_CHARACTERS = 50_000
_TERM_MASK = 2**28 - 1

# Hangul has spaces, but its particles attach to nouns and its lines break within words.
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = "[[" + "".join(rf"\p{{scx={script}}}" for script in (*_UNSPACED_SCRIPTS, "Tibetan")) + r"]&&\p{L}]"
_LETTER = rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}]"
_TOKEN = regex.compile(rf"[a-z]++(?![^\x00-\x7f])|\d+(?:[.,]\d+)*|(?={_UNSPACED})\X|{_LETTER}+|\S\p{{M}}*", regex.V1)
_HYPHENATION = regex.compile(rf"-(?<={_LETTER}-)(?=[^\S\n]*\n\s*{_LETTER})", regex.V1)
_IGNORED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}\u0640]")  # U+0640 stretches Arabic words
_DASH = regex.compile(r"\p{Dash}")
_UNSPACED_LETTER = regex.compile(_UNSPACED, regex.V1)
# Marks that a change of case adds or removes: the dot of Turkish I, and the Greek tonos.
_CASE_MARK = re.compile("(?<=i)\u0307|(?<=[\u03b1-\u03c9])\u0301|(?<=[\u03b9\u03c5]\u0308)\u0301")
_REPLACEMENTS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u00b4\u2032\u2039\u203a`", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"')
    | {"\u0153": "oe", "\u00e6": "ae", "\u0131": "i", "\u2044": "/"}
)


class _FoldingTable(dict[int, str]):
    """Folds each character on its own, so that offsets in the result can be mapped back."""

    def __missing__(self, code_point: int) -> str:
        if len(self) >= _MAX_CACHED_CHARACTERS:
            self.clear()
        self[code_point] = folded = _fold_character(chr(code_point))
        return folded


_FOLDING_TABLE = _FoldingTable()


def _fold_character(character: str) -> str:
    if character.isspace():
        return "\n" if character in "\n\r\u2028" else " "
    if _IGNORED.match(character):
        return ""
    folded: str = unicodedata.normalize("NFKD", character.translate(_REPLACEMENTS)).casefold()
    folded = _DASH.sub("-", unicodedata.normalize("NFKD", folded).translate(_REPLACEMENTS))
    # A footnote number, a fraction or a trademark sign must not become part of the preceding word.
    is_suffix = unicodedata.decomposition(character).startswith(("<super>", "<fraction>")) and not character.isalpha()
    return NO_SPACE + folded if is_suffix else folded


def split_phrase_tokens(text: str) -> list[str]:
    """Return folded words, numbers and symbols. In unspaced scripts each character is a token."""
    return [token for token, _, _ in _iter_tokens(_restore_hyphens(text).translate(_FOLDING_TABLE))]


def locate_phrase_tokens(text: str) -> list[tuple[str, int, int]]:
    """Return the tokens of `split_phrase_tokens` with their start and end in `text`."""
    parts = list(map(_FOLDING_TABLE.__getitem__, map(ord, _restore_hyphens(text))))
    if set(map(len, parts)) <= {1}:
        return list(_iter_tokens("".join(parts)))
    offsets = [offset for offset, part in enumerate(parts) for _ in part]
    return [(token, offsets[start], offsets[end - 1] + 1) for token, start, end in _iter_tokens("".join(parts))]


def _restore_hyphens(text: str) -> str:
    """A soft hyphen is visible at a line end. Elsewhere it is ignored."""
    return re.sub("\u00ad(?=\r?\n)", "-", text)


def _iter_tokens(folded: str) -> Iterator[tuple[str, int, int]]:
    previous, previous_end = "", -1
    for match in _TOKEN.finditer(_HYPHENATION.sub(LINE_END_HYPHEN, folded)):
        token, (start, end) = match[0], match.span()
        if start == previous_end and _is_letter_digit_boundary(previous, token):
            yield NO_SPACE, start, end
        if not token.isascii():
            token = unicodedata.normalize("NFC", _CASE_MARK.sub("", token))
        yield token, start, end
        previous, previous_end = token, end


def _is_letter_digit_boundary(left: str, right: str) -> bool:
    return (left[0].isdecimal() and is_spaced_word(right)) or (right[0].isdecimal() and is_spaced_word(left))


def is_spaced_word(token: str) -> bool:
    return token[0].isalpha() and not is_unspaced_letter(token[0])


def is_unspaced_letter(character: str) -> bool:
    return not character.isascii() and _UNSPACED_LETTER.match(character) is not None


def join_tokens(tokens: Sequence[str]) -> str:
    """Each token has a space on both sides, so a substring between spaces is a sequence of whole tokens."""
    return f" {' '.join(tokens)} "


def build_text_terms(tokens: Sequence[str]) -> list[str]:
    """Return the terms of each token and word pair. Hyphenated words count both as their parts and as one word."""
    positions = [position for position, token in enumerate(tokens) if token[0].isalnum()]
    readings: list[list[str]] = [[tokens[position]] for position in positions]  # [i][n] joins the words i to i + n
    for index in reversed(range(len(positions) - 1)):
        if positions[index + 1] == positions[index] + 2 and tokens[positions[index] + 1] in HYPHENS:
            readings[index] += [readings[index][0] + rest for rest in readings[index + 1][: _MAX_JOINED_WORDS - 1]]
    readings.append([])
    terms = set(tokens)
    for index, words in enumerate(readings):
        for next_index, word in enumerate(words, index + 1):
            terms.add(word)
            terms.update([f"{word} {next_word}" for next_word in readings[next_index]])
    return sorted(set(map(_hash_term, terms)))


def build_phrase_terms(tokens: Sequence[str]) -> list[str]:
    """Return terms that every text with the phrase has. Word pairs keep a rare phrase of common words selective."""
    tokens = join_tokens(tokens).replace(f" {LINE_END_HYPHEN} ", "").split()
    words = [token for token in tokens if token[0].isalnum()]
    symbols = [token for token in tokens if not token[0].isalnum() and token not in ("-", NO_SPACE)]
    terms = [*map(" ".join, itertools.pairwise(words))] or words
    return list(dict.fromkeys(map(_hash_term, [*terms, *symbols])))


def _hash_term(term: str) -> str:
    """Hashes are independent of a database's tokenizer and locale. A collision only adds a candidate."""
    return f"{zlib.crc32(term.encode()) & _TERM_MASK:x}"
