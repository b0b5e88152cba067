"""A node's row of the adjacency matrix, as a further set of sparse features."""

from dataclasses import dataclass

import torch

from hogzoo.core import Source
from hogzoo.graph.bridge import from_scipy
from hogzoo.graph.relations import Neighbours
from hogzoo.kernels import SparseRows


@dataclass(frozen=True)
class AdjacencyRows:
    """A node input with a column for each node, which ties a model to its node set."""

    neighbours: Neighbours

    @property
    def uses_weights(self) -> bool:
        return self.neighbours.uses_weights

    def __call__(self, source: Source) -> SparseRows:
        return SparseRows(*from_scipy(self.neighbours.matrix(source)))


@dataclass(frozen=True)
class NodeNumbers:
    """A node input: each node's row in ``Model.node_buffers``."""

    def __call__(self, source: Source) -> torch.Tensor:
        return torch.arange(source.graph.num_nodes())
