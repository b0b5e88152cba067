"""Folds of nodes, and training labels spread so that no node gets its own back.

Saved runs compute these again, so a change here would alter their predictions.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.core import Source, Task
from hogzoo.graph.bridge import from_scipy
from hogzoo.graph.matrices import adjacency
from hogzoo.graph.relations import Neighbours
from hogzoo.kernels import spmm


@dataclass(frozen=True)
class Folds:
    """A label input: the training nodes dealt evenly into folds, and -1 for the other nodes."""

    count: int

    def __call__(self, source: Source, labels: Tensor, task: Task) -> Tensor:
        is_known = labels >= 0
        places = np.random.default_rng(0).permutation(int(is_known.sum()))
        folds = torch.from_numpy(places % self.count)
        return torch.full_like(labels, -1).masked_scatter_(is_known, folds)


def twin_groups(matrix: sp.csr_array) -> Tensor:
    """For each row of a 0/1 matrix, a number that only equal rows share."""
    # Sums of random 64-bit keys wrap around, and collide about once in 2^64.
    keys = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    return torch.from_numpy(np.unique(matrix.astype(np.uint64) @ keys, return_inverse=True)[1])


def _group_means(rows: Tensor, groups: Tensor) -> Tensor:
    sums = torch.zeros_like(rows).index_add_(0, groups, rows)
    return sums[groups] / groups.bincount()[groups, None]


@dataclass(frozen=True)
class SpreadLabels:
    """A label input: ``sets`` votes for each class, side by side.

    They are sym(A + I)^k Y for k from 1 to ``hops`` and, with ``twins``, the means of Y over the
    nodes with the same in-neighbours and over those with the same out-neighbours.

    A training node's row leaves out the labels of its fold, so it is like any other node's row.
    It does hold its neighbours' labels, so a model must never pass it on to them.
    """

    folds: Folds
    hops: int
    twins: bool
    directed: bool
    scale: float

    @property
    def sets(self) -> int:
        return self.hops + 2 * self.twins

    def __call__(self, source: Source, labels: Tensor, task: Task) -> Tensor:
        csr, weight = from_scipy(Neighbours("sym", self_loops=True).matrix(source))
        inward = adjacency(source.graph, directed=self.directed)
        groupings = [twin_groups(way) for way in (inward, inward.T) if self.twins]
        is_known, count = labels >= 0, self.folds.count
        fold = self.folds(source, labels, task)
        classes = task.width
        one_hot = functional.one_hot(labels.clamp(min=0), classes).float()
        sums = torch.zeros(self.sets, len(labels), classes)
        for number in range(count):
            spread = given = one_hot * (fold == number)[:, None]
            share = torch.where(is_known, (fold != number) * count / (count - 1), 1.0)[:, None]
            for total in sums[: self.hops]:
                spread = spmm("numba", csr, weight, spread)
                total.addcmul_(spread, share)
            for total, groups in zip(sums[self.hops :], groupings, strict=True):
                total.addcmul_(_group_means(given, groups), share)
        # The root keeps faint evidence in sight, and still weaker than strong evidence.
        mass = sums.sum(2, keepdim=True)
        sums.sub_(mass / classes).div_(mass.clamp(min=1e-12).sqrt()).mul_(self.scale)
        return sums.transpose(0, 1).flatten(1)
