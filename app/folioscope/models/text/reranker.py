"""A cross-encoder trained on search results, such as ms-marco-MiniLM-L6-v2."""

from collections.abc import Sequence

from folioscope.models.hub import ModelFiles
from folioscope.models.text.encoders import load_encoders, load_tokenizer

_MAX_TOKENS = 220


class Reranker:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self._encode = load_encoders(files, "AutoModelForSequenceClassification", device).interactive
        self._tokenizer = load_tokenizer(files)
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    def rerank(self, query: str, passages: Sequence[str]) -> list[float]:
        return [float(logits[0]) for logits in self._encode([self._tokenizer.encode(query, p) for p in passages])]
