"""The given edges, normalised once on the whole graph: a block's degrees are not the graph's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.sparse as sp

from hogzoo.core import Relation, Source
from hogzoo.graph.bridge import from_scipy, to_dgl
from hogzoo.graph.matrices import adjacency, mean_weights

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
    """Each node's neighbours: along ``in``-edges, against ``out``-edges, or ``both``.

    With a ``norm`` the edges have the data's weights, whose unit then does not matter: a self-loop
    weighs as much as its node's mean edge. Without one, each edge is a one.
    """

    norm: Norm = "none"
    self_loops: bool = False
    direction: Literal["both", "in", "out"] = "both"

    @property
    def uses_weights(self) -> bool:
        return self.norm != "none"

    def matrix(self, source: Source) -> sp.csr_array:
        directed = self.direction != "both"
        matrix = adjacency(source.graph, directed=directed, weighted=self.uses_weights)
        if self.direction == "out":
            matrix = matrix.T
        if self.self_loops:
            matrix = matrix + sp.diags(mean_weights(matrix), format="csr")
        return normalised(matrix, self.norm)

    def __call__(self, source: Source) -> Relation:
        return relation_from(self.matrix(source))
