"""A corpus and reader for the cells of one document. Equal searches, bindings, renderings and model calls run once."""

import functools
from collections.abc import Mapping, Sequence

from folioscope.domain.answers import Usage
from folioscope.domain.corpus import Binding, Corpus, Hit
from folioscope.domain.pages import EncodedImage
from folioscope.domain.readers import Prompt, Reader, ReaderCard, Reply

_CACHED_IMAGE_COUNT = 32


class CachingCorpus:
    """Forwards every other method to `corpus`."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self.search = functools.cache(corpus.search)
        self.render_region = functools.lru_cache(_CACHED_IMAGE_COUNT)(corpus.render_region)
        self._bind_question = functools.cache(corpus.bind_question)

    def bind_question(self, question: str, hits: Sequence[Hit], value: str | None) -> Binding:
        return self._bind_question(question, tuple(hits), value)

    def __getattr__(self, name: str) -> object:
        return getattr(self._corpus, name)


class SharingReader:
    """Each cell records a shared call as its own step, so that it replays alone. Only the first is charged for it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._replies: dict[str, Reply] = {}
        self._uncharged_calls: list[tuple[Prompt, Reply]] = []

    @property
    def card(self) -> ReaderCard:
        return self._reader.card

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        key = prompt.model_dump_json()
        if key not in self._replies:
            self._replies[key] = self._reader.reply(prompt, images)
            self._uncharged_calls.append((prompt, self._replies[key]))
        return self._replies[key]

    def charge_calls(self, usage: Usage) -> Usage:
        """Return `usage` with the calls that reached the model since the previous charge."""
        calls: Sequence[tuple[Prompt, Reply]] = self._uncharged_calls
        self._uncharged_calls = []
        charged = {
            "calls": len(calls),
            "images": sum(len(prompt.images) for prompt, _ in calls),
            "input_tokens": sum(reply.input_tokens for _, reply in calls),
            "output_tokens": sum(reply.output_tokens for _, reply in calls),
        }
        return usage.model_copy(update=charged)
