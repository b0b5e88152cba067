"""The given edges, normalised once on the whole graph: a block's degrees are not the graph's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from hogzoo.core import Relation, Source
from hogzoo.graph.bridge import from_scipy, to_dgl
from hogzoo.graph.matrices import adjacency

Norm = Literal["sym", "row", "none"]


def normalised(matrix: sp.csr_array, norm: Norm) -> sp.csr_array:
    """``row`` divides by row sums; ``sym`` by the square roots of row and column sums."""
    matrix = sp.csr_array(matrix)
    if norm == "none":
        return matrix
    divisor = np.repeat(matrix.sum(1), np.diff(matrix.indptr))
    if norm == "sym":
        divisor = np.sqrt(divisor * matrix.sum(0)[matrix.indices])
    return sp.csr_array((matrix.data / divisor, matrix.indices, matrix.indptr), matrix.shape)


def relation_from(matrix: sp.csr_array) -> Relation:
    """The edges of a square matrix whose rows are destinations, weighted by its values."""
    csr, weight = from_scipy(matrix)
    return Relation(to_dgl(csr), weight)


@dataclass(frozen=True)
class Neighbours:
    """Each node's neighbours: along ``in``-edges, against ``out``-edges, or ``both``."""

    norm: Norm = "none"
    self_loops: bool = False
    direction: Literal["both", "in", "out"] = "both"

    def matrix(self, source: Source) -> sp.csr_array:
        matrix = adjacency(source.graph, directed=self.direction != "both")
        if self.direction == "out":
            matrix = matrix.T
        if self.self_loops:
            matrix = matrix + sp.identity(matrix.shape[0], np.float32, "csr")
        return normalised(matrix, self.norm)

    def __call__(self, source: Source) -> Relation:
        return relation_from(self.matrix(source))
