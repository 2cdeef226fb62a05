"""Merges a page's similar patch vectors, so that the index stores and scores fewer."""

import numpy as np
import torch
from sentence_transformers.multi_vector_encoder.modules import HierarchicalTokenPooling

from folioscope.domain.embedding import Matrix


def pool_vectors(rows: Matrix, factor: int) -> Matrix:
    """Return the normalized means of Ward clusters. Runs on the CPU while the GPU encodes the next batch."""
    [means] = HierarchicalTokenPooling(factor, num_protected_tokens=0).pool([torch.from_numpy(rows)])
    return np.asarray(means)
