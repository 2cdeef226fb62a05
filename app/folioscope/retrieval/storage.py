"""Quantizes token vectors to uint8, which Qdrant scores a third faster than its other compact types.

The type is unsigned. An offset distorts dot products but cancels in distances, and for unit vectors the nearest row has
the largest dot product. So `uint8` vectors use Euclidean distance, and scores are converted back to MaxSim.
"""

from typing import Literal

import numpy as np

from folioscope.domain.embedding import Matrix

Storage = Literal["float32", "float16", "uint8", "turbo4"]
_OFFSET = 128
_STEPS_PER_DEVIATION = 22  # clips at nearly six standard deviations


def get_distance(storage: Storage) -> Literal["Dot", "Euclid"]:
    return "Euclid" if storage == "uint8" else "Dot"


def encode_rows(rows: Matrix, storage: Storage) -> Matrix:
    return np.rint(rows * _compute_scale(rows) + _OFFSET).clip(0, 255) if storage == "uint8" else rows


def decode_rows(rows: Matrix, storage: Storage) -> Matrix:
    return (rows - _OFFSET) / _compute_scale(rows) if storage == "uint8" else rows


def convert_to_max_sim(score: float, query: Matrix, storage: Storage) -> float:
    """Convert Qdrant's score, which for Euclidean distance is the root of the sum of squared distances."""
    return len(query) - (score / _compute_scale(query)) ** 2 / 2 if storage == "uint8" else score


def _compute_scale(rows: Matrix) -> float:
    return float(_STEPS_PER_DEVIATION * rows.shape[1] ** 0.5)
