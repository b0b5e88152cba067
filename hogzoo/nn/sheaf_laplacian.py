"""The normalised Laplacian of a cellular sheaf, as one weighted sum over the stalks' coordinates.

Values on pairs have the pairs along their last axis, so that small matrices are worked on in bulk.
"""

from dataclasses import dataclass

import dgl
import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.graph.bridge import cached_on, in_any_format
from hogzoo.nn.functional import weighted_sum


def householder_transport(parameters: Tensor, size: int) -> Tensor:
    """``F^T G`` for each pair's two orthogonal maps, as size x size x pairs.

    ``parameters`` is size (size - 1) / 2 x 2 x pairs. For each map it fills, column by column, the
    part below a unit diagonal, and the map is the product of the reflections along those columns.
    """
    reflections = []
    for index, below in enumerate(parameters.split(list(range(size - 1, 0, -1)))):
        column = functional.pad(below, (0, 0, 0, 0, 1, 0), value=1.0)
        column = functional.pad(column, (0, 0, 0, 0, index, 0))
        reflections.append((column * (2 / (column * column).sum(0)).sqrt()).unbind(1))
    of_first, of_second = zip(*reflections, strict=True)
    # The last column has no parameters: its reflection negates the last coordinate.
    signs = functional.pad(parameters.new_ones(size - 1), (0, 1), value=-1.0)
    product = signs.diag()[:, :, None]
    for normal in (*reversed(of_second), *of_first):
        product = product - normal[:, None] * (normal[:, None] * product).sum(0)
    return signs[:, None, None] * product


@dataclass(frozen=True, eq=False)
class Stalks:
    """A symmetric graph without self-loops, with a node for each coordinate of each stalk."""

    nodes: int
    ends: Tensor
    """2 x pairs: each pair of neighbours, once."""
    entries: Tensor
    """2 x entries: the row and column of each entry of a pair's block that may be non-zero."""
    lifted: dgl.DGLGraph

    @classmethod
    def of(cls, graph: dgl.DGLGraph, size: int, coupled: int, device: torch.device) -> "Stalks":
        """Of the ``size`` coordinates, the first ``coupled`` mix; the others keep to themselves."""

        def build() -> Stalks:
            ends = torch.stack(in_any_format(graph).edges()).long()
            ends = ends[:, ends[0] < ends[1]]
            pattern = torch.eye(size)
            pattern[:coupled, :coupled] = 1
            entries = pattern.nonzero().T
            rows, columns = (ends[:, None] * size + entries[:, :, None]).flatten(1)
            own = torch.arange(graph.num_nodes() * size)
            edges = torch.cat([columns, rows, own]), torch.cat([rows, columns, own])
            lifted = dgl.graph(edges, num_nodes=len(own))
            return cls(graph.num_nodes(), ends.to(device), entries.to(device), lifted)

        return cached_on(graph, ("stalks", size, coupled, device), build)

    def at_ends(self, values: Tensor) -> Tensor:
        """From k x nodes to k x 2 x pairs."""
        places = self.ends.view(1, -1).expand(len(values), -1)
        return values.gather(1, places).view(len(values), *self.ends.shape)

    def laplacian(self, x: Tensor, squares: Tensor, transport: Tensor) -> Tensor:
        """``(D + I)^-1/2 L (D + I)^-1/2 x``, where ``x`` is nodes x size x width.

        With F and G the maps at a pair's two ends, ``squares`` (size x 2 x pairs) has the diagonals
        of ``F^T F`` and ``G^T G``, and ``transport`` (entries x pairs) the entries of ``F^T G``.
        """
        size, places = len(squares), self.ends.view(1, -1).expand(len(squares), -1)
        degrees = squares.new_zeros(size, self.nodes).scatter_add(1, places, squares.flatten(1))
        first, second = self.at_ends((degrees + 1).rsqrt()).unbind(1)
        rows, columns = self.entries
        between = -transport * first.index_select(0, rows) * second.index_select(0, columns)
        own = (degrees / (degrees + 1)).T
        weights = torch.cat([between.flatten(), between.flatten(), own.flatten()])
        return weighted_sum(self.lifted, x.flatten(0, 1), weights).view(x.shape)
