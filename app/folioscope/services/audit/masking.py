"""Masks the parts of a text that were taken from uncited material. A model can use a page without citing it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from folioscope.domain.scripts import is_unspaced
from folioscope.text.tokens import STOPWORDS, fold_text, split_tokens

MASK = "[withheld]"
_NGRAM_LENGTH = 4
_GENERIC_TOKENS = STOPWORDS | {"yes", "no", "not", "none"}
_IDENTIFIER_CHARACTER = re.compile(r"[\d@_]")
_ADJACENT_MASKS = re.compile(rf"{re.escape(MASK)}(?:\s*{re.escape(MASK)})+")


class TextMasker:
    """Masks each file name, name, number and copied phrase that is in the uncited texts and in no allowed text."""

    def __init__(
        self, allowed_texts: Iterable[str], uncited_texts: Iterable[str], uncited_names: Iterable[str]
    ) -> None:
        """`uncited_names` are file names and labels. Each is masked as a whole, in any letter case."""
        allowed_texts, file_names = list(allowed_texts), set(uncited_names)
        allowed = [split_tokens(text) for text in allowed_texts]
        self._allowed_tokens = _GENERIC_TOKENS.union(*allowed)
        self._name_tokens = set(split_tokens(" ".join(file_names)))
        self._ngrams: set[tuple[str, ...]] = set()
        for text in set(uncited_texts):
            self._name_tokens.update(split_tokens(" ".join(word for word in text.split() if _is_name_or_number(word))))
            self._ngrams.update(ngram for _, ngram in _iter_ngrams(split_tokens(text)))
        self._ngrams.difference_update(ngram for tokens in allowed for _, ngram in _iter_ngrams(tokens))
        allowed_text = fold_text("\n".join(allowed_texts))
        file_names |= {name.rpartition("/")[2] for name in file_names}
        patterns = (_compile_file_name(name) for name in sorted(file_names, key=len, reverse=True) if name)
        self._file_name_patterns = [pattern for pattern in patterns if not pattern.search(allowed_text)]

    def mask_text(self, text: str) -> str:
        for pattern in self._file_name_patterns:
            text = pattern.sub(MASK, text)
        segments = _split_segments(text)
        indexed_tokens = [(token, index) for index, segment in enumerate(segments) for token in split_tokens(segment)]
        text_tokens = [token for token, _ in indexed_tokens]
        positions = {
            position
            for position, (token, index) in enumerate(indexed_tokens)
            if token in self._name_tokens and token not in self._allowed_tokens and _is_name_or_number(segments[index])
        }
        for start, ngram in _iter_ngrams(text_tokens):
            if ngram in self._ngrams:
                masked_offsets = (
                    offset
                    for offset, token in enumerate(ngram)
                    if is_unspaced(token[0]) or token not in self._allowed_tokens
                )
                positions.update(start + offset for offset in masked_offsets)
        for position in positions:
            segments[indexed_tokens[position][1]] = MASK
        return _ADJACENT_MASKS.sub(MASK, "".join(segments))


def _compile_file_name(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", re.IGNORECASE)


def _is_name_or_number(word: str) -> bool:
    """In a script without letter case, any word can be a name."""
    return not word.islower() or _IDENTIFIER_CHARACTER.search(word) is not None


def _split_segments(text: str) -> list[str]:
    """Words, whitespace runs and single characters of unspaced scripts. Their concatenation is `text`."""
    segments: list[str] = []
    for (_, is_unspaced_run), characters in itertools.groupby(
        text, lambda character: (character.isspace(), is_unspaced(character))
    ):
        run = "".join(characters)
        segments += list(run) if is_unspaced_run else [run]
    return segments


def _iter_ngrams(text_tokens: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each n-gram with its start index. In unspaced scripts a word is about two tokens, so bigrams are used."""
    for start, token in enumerate(text_tokens):
        length = 2 if is_unspaced(token[0]) else _NGRAM_LENGTH
        if start + length <= len(text_tokens):
            yield start, tuple(text_tokens[start : start + length])
