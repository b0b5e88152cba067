"""What degrees say about a node.

Saved runs compute this again for a new graph, so a change here would alter their predictions.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core import Source
from hogzoo.graph.matrices import adjacency

ROLE_WIDTH = 8
# About log(1 + 6). A fixed centre keeps distant nodes' features as they were when a graph grows.
TYPICAL_LOG_DEGREE = 2.0


def roles(directed: sp.csr_array, neighbours: sp.csr_array) -> np.ndarray:
    """Logarithms of each node's degrees, and statistics of those of its neighbours."""
    degrees = np.diff(neighbours.indptr)
    own, divisor = np.log1p(degrees), np.maximum(degrees, 1)
    mean = neighbours @ own / divisor
    spread = np.sqrt(np.maximum(neighbours @ own**2 / divisor - mean**2, 0))
    extremes, joined = np.zeros((2, len(own))), degrees > 0
    for row, extreme in zip(extremes, (np.minimum, np.maximum), strict=True):
        row[joined] = extreme.reduceat(own[neighbours.indices], neighbours.indptr[:-1][joined])
    one_way = np.log1p(directed.sum(1)), np.log1p(directed.sum(0))
    levels = np.stack([own, *one_way, mean, *extremes, neighbours @ mean / divisor], axis=1)
    return np.column_stack([levels - TYPICAL_LOG_DEGREE, spread])


@dataclass(frozen=True)
class Roles:
    """:func:`roles` as a node input."""

    directed: bool = True

    def __call__(self, source: Source) -> Tensor:
        matrices = adjacency(source.graph, directed=self.directed), adjacency(source.graph)
        return torch.from_numpy(roles(*matrices).astype(np.float32))
