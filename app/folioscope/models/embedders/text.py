"""Token vectors of a page's words, from a small text model such as e5-small-v2."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from folioscope.domain.embedding import Matrix, PageInput, normalize_rows
from folioscope.domain.values import EmbedderCard
from folioscope.models.hub import ModelFiles
from folioscope.models.text.encoders import load_encoders, load_tokenizer
from folioscope.text.tokens import STOPWORDS

_CHUNK_TOKENS = 256
_MAX_CHUNKS = 32  # about 6,000 words; BM25 still indexes the rest of a longer page


class TextEmbedder:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self._tokenizer = load_tokenizer(files)
        self._encode_query, self._encode_pages = load_encoders(files, "AutoModel", device)
        self._prefixes = ("query: ", "passage: ") if "e5" in files.id.name.lower() else ("", "")
        recipe: dict[str, str | int] = {"chunk_tokens": _CHUNK_TOKENS, "pooling": "distinct content words"}
        self.card = EmbedderCard(model=files.id, dimensions=self.embed_query("page").shape[1], recipe=recipe)

    def embed_pages(self, pages: Sequence[PageInput]) -> list[Matrix]:
        chunks = [(index, chunk) for index, page in enumerate(pages) for chunk in self._split_chunks(page.text)]
        encodings = [self._tokenizer.encode(self._prefixes[1] + chunk) for _, chunk in chunks]
        states = self._encode_pages(encodings)
        rows: dict[int, list[Matrix]] = defaultdict(list)
        for position, (index, chunk) in enumerate(chunks):
            rows[index].append(
                _pool_by_word(states[position], encodings[position], self._prefixes[1], chunk, distinct=True)
            )
        return [np.concatenate(rows[index]) for index in range(len(pages))]

    def embed_query(self, query: str) -> Matrix:
        query = self._split_chunks(query)[0]
        encoding = self._tokenizer.encode(self._prefixes[0] + query)
        return _pool_by_word(self._encode_query([encoding])[0], encoding, self._prefixes[0], query, distinct=False)

    def _split_chunks(self, text: str) -> list[str]:
        """Split `text` at word boundaries into chunks of about equal token count."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        words, offsets = encoding.word_ids, encoding.offsets
        step = math.ceil(len(words) / math.ceil(len(words) / _CHUNK_TOKENS)) if words else 1
        boundaries = [offsets[words.index(words[token])][0] for token in range(step, len(words), step)]
        return [text[start:end] for start, end in zip([0, *boundaries], [*boundaries, None], strict=True)][:_MAX_CHUNKS]


def _pool_by_word(states: Matrix, encoding: Any, prefix: str, text: str, *, distinct: bool) -> Matrix:
    """One row per word, or with `distinct` per distinct content word: a third of the rows at the same recall."""
    tokens_by_word: dict[int, list[int]] = defaultdict(list)
    states, offsets, full_text = normalize_rows(states), encoding.offsets, prefix + text
    for token, word in enumerate(encoding.word_ids):
        if word is not None and offsets[token][1] > len(prefix):
            tokens_by_word[word].append(token)
    groups: dict[str | int, list[int]] = defaultdict(list)
    for word, tokens in tokens_by_word.items():
        word_text = full_text[offsets[tokens[0]][0] : offsets[tokens[-1]][1]].strip().lower()
        if not distinct:
            groups[word] = tokens
        elif word_text not in STOPWORDS and any(map(str.isalnum, word_text)):
            groups[word_text] += tokens
    return normalize_rows(np.stack([states[tokens].sum(axis=0) for tokens in groups.values()] or [states.sum(axis=0)]))
