"""Ridge regressions that each leave out one fold."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core import Edges, Examples, Task
from hogzoo.graph import csr_of
from hogzoo.graph.folds import present
from hogzoo.nn.fitted import Fitted
from hogzoo.nn.functional import weighted_sum

_ITERATIONS = 30


def about_mean(task: Task, scaled: Tensor) -> tuple[Tensor, Tensor]:
    """``task.rows`` less their mean, or zero where they are not known; and that mean."""
    rows, known = task.rows(scaled), present(task, scaled)
    mean = rows.sum(0) / known.sum(0).clamp(min=1)
    return (rows - mean) * known, mean


def ridge_by_fold(matrix: Any, rows: Tensor, folds: Tensor, count: int) -> Tensor:
    """Columns x folds x outputs. The penalty is 1, which suits a matrix with rows of length 1.

    Conjugate gradients solve the dual problems of all folds and outputs at once.
    """
    taught = (folds[:, None] != torch.arange(count)).repeat_interleave(rows.shape[1], 1).numpy()
    residual = direction = taught * rows.repeat(1, count).numpy()
    dual, size = np.zeros_like(residual), np.square(residual).sum(0) + 1e-20
    enough = 1e-7 * size + 1e-12
    for _ in range(_ITERATIONS):
        image = direction + taught * (matrix @ (matrix.T @ direction))
        length = size / ((direction * image).sum(0) + 1e-20)
        dual, residual = dual + length * direction, residual - length * image
        before, size = size, np.square(residual).sum(0) + 1e-20
        if (size <= enough).all():
            break
        direction = residual + size / before * direction
    return torch.from_numpy(matrix.T @ dual).float().unflatten(1, (count, -1))


class Links(Fitted):
    """A regression on a node's row of the adjacency matrix: what each node says of those beside it.

    ``means`` has the weights of a mean for each direction. Their roots give rows of length 1.
    """

    weight: Tensor
    """Nodes x directions x folds x outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(0, 0, 0, 0))

    def fit(self, train: Examples, means: Tensor, rows: Tensor, folds: Tensor, count: int) -> None:
        csr = csr_of(train.relations["edges"].graph)
        structure, nodes = (csr.indices.numpy(), csr.indptr.numpy()), train.nodes.numpy()
        ways = [sp.csr_array((w.sqrt().numpy(), *structure), (csr.rows,) * 2)[nodes] for w in means]
        weight = ridge_by_fold(sp.hstack(ways, "csr"), rows, folds, count)
        self.weight = (
            weight.unflatten(0, (len(ways), -1)).transpose(0, 1).contiguous().to(self.weight)
        )

    def forward(self, edges: Edges, means: Tensor, sources: Tensor, fold: int) -> Tensor:
        """``sources`` are node numbers. A ``fold`` of -1 is the mean of all the folds' fits."""
        weight = self.weight.index_select(0, sources)
        weight = weight.mean(2) if fold < 0 else weight[:, :, fold]
        ways = zip(weight.unbind(1), (means[0], means[-1]), strict=False)
        parts = [weighted_sum(edges.graph, rows.contiguous(), mean.sqrt()) for rows, mean in ways]
        return torch.stack(parts).sum(0)
