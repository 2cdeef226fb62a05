"""Pages and queries as multivectors: one row of unit length per token, patch or pooled group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import numpy.typing as npt

from folioscope.domain.values import EmbedderCard

Matrix = npt.NDArray[np.float32]


@dataclass(frozen=True)
class PageInput:
    text: str
    load_image: Callable[[], bytes]
    """A function, so that an embedder of text never fetches the image."""


class Embedder(Protocol):
    @property
    def card(self) -> EmbedderCard: ...

    def embed_pages(self, pages: Sequence[PageInput]) -> list[Matrix]:
        """One matrix per page, each with at least one row and no padding."""

    def embed_query(self, query: str) -> Matrix:
        """Safe to call while another thread embeds pages, and does not wait for that thread's whole batch."""


class QueryModels(Protocol):
    """The models that a search needs, in this process or on a worker."""

    def embed_query(self, query: str) -> Matrix: ...

    def rerank(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return a relevance logit for each of `passages`."""


def normalize_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9), dtype=np.float32)
