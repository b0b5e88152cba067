"""A ridge regression on a node's row of the adjacency matrix."""

import torch
from torch import Tensor

from hogzoo.core import Edges, Relation
from hogzoo.graph import csr_of
from hogzoo.kernels import spmm
from hogzoo.nn.fitted import Fitted
from hogzoo.nn.functional import weighted_sum

_PENALTY, _ITERATIONS = 1.0, 12


class Links(Fitted):
    """What each node says of those linked to it, in each direction and without each fold.

    It reads the means over in-edges and out-edges in the second and third row of the edge weights.
    Their roots give rows of unit length.
    """

    weight: Tensor
    """Nodes x directions x folds x outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(0, 0, 0, 0))

    def fit(self, relation: Relation, ways: int, nodes: Tensor, rows: Tensor, folds: Tensor) -> None:
        """To ``rows`` at ``nodes``, by conjugate gradients on all folds and outputs at once."""
        csr, roots = csr_of(relation.graph), relation.weight[1 : 1 + ways].sqrt()
        taught = torch.zeros(csr.rows, int(folds.max()) + 1, 1)
        taught[nodes] = (folds[:, None] != torch.arange(taught.shape[1]))[:, :, None].float()
        wanted = torch.zeros(csr.rows, rows.shape[1]).index_copy_(0, nodes, rows)
        residual = (taught * wanted[:, None]).flatten(1)
        mask = taught.expand(-1, -1, rows.shape[1]).flatten(1)
        dual, direction = torch.zeros_like(residual), residual
        for _ in range(_ITERATIONS):
            image = _PENALTY * direction
            for root in roots:
                spoken = spmm("numba", csr.transposed, root, direction)
                image += mask * spmm("numba", csr, root, spoken)
            before = residual.square().sum(0).clamp(min=1e-20)
            length = before / (direction * image).sum(0).clamp(min=1e-20)
            dual, residual = dual + length * direction, residual - length * image
            direction = residual + residual.square().sum(0) / before * direction
        weight = torch.stack([spmm("numba", csr.transposed, root, dual) for root in roots], 1)
        self.weight = weight.unflatten(2, (taught.shape[1], -1)).to(self.weight)

    def forward(self, edges: Edges, means: Tensor, sources: Tensor, fold: int) -> Tensor:
        """``sources`` are node numbers. A ``fold`` of -1 is the mean of all the folds' fits."""
        weight = self.weight.index_select(0, sources)
        weight = weight.mean(2) if fold < 0 else weight[:, :, fold]
        ways = zip(weight.unbind(1), (means[0], means[-1]), strict=False)
        return sum(weighted_sum(edges.graph, w.contiguous(), mean.sqrt()) for w, mean in ways)  # type: ignore[return-value]
