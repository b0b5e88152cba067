"""Folds of nodes, and training labels spread so that no node gets its own back.

Saved runs compute these again, so a change here would alter their predictions.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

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
        is_known = task.known(labels)
        places = np.random.default_rng(0).permutation(int(is_known.sum()))
        folds = torch.from_numpy(places % self.count)
        return torch.full(is_known.shape, -1).masked_scatter_(is_known, folds)


def present(task: Task, labels: Tensor) -> Tensor:
    """Which entries of ``task.rows(labels)`` are known: one column, or one for each label."""
    return task.known(labels)[:, None] & ~labels.reshape(len(labels), -1).isnan()


def neutral(task: Task, like: Tensor) -> Tensor:
    """The row that outputs of zero predict, which favours no answer."""
    return task.rows_for(like.new_zeros(1, task.width))


def centred(task: Task, labels: Tensor) -> Tensor:
    """``task.rows`` about the neutral row, and zero where they are not known."""
    rows = task.rows(labels)
    return (rows - neutral(task, rows)) * present(task, labels)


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
    """A label input: ``sets`` votes for each output, side by side.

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
    by_fold: bool = True

    @property
    def for_unlabelled(self) -> "SpreadLabels":
        """One pass in place of one for each fold, with no votes for the training nodes."""
        return replace(self, by_fold=False)

    @property
    def sets(self) -> int:
        return self.hops + 2 * self.twins

    def __call__(self, source: Source, labels: Tensor, task: Task) -> Tensor:
        csr, weight = from_scipy(Neighbours("sym", self_loops=True).matrix(source))
        inward = adjacency(source.graph, directed=self.directed)
        groupings = [twin_groups(way) for way in (inward, inward.T) if self.twins]
        fold, count = self.folds(source, labels, task), self.folds.count
        rows = torch.cat([centred(task, labels), present(task, labels)], 1)
        sums = torch.zeros(self.sets, *rows.shape)
        fold = fold if self.by_fold else fold.clamp(max=0)
        for number in range(count if self.by_fold else 1):
            spread = given = rows * (fold == number)[:, None]
            share = torch.where(fold >= 0, (fold != number) * count / (count - 1), 1.0)[:, None]
            for total in sums[: self.hops]:
                spread = spmm("numba", csr, weight, spread)
                total.addcmul_(spread, share)
            for total, groups in zip(sums[self.hops :], groupings, strict=True):
                total.addcmul_(_group_means(given, groups), share)
        # The root keeps faint evidence in sight, and still weaker than strong evidence.
        votes, mass = sums.tensor_split([task.width], 2)
        votes.div_(mass.clamp_(min=1e-12).sqrt_()).mul_(self.scale)
        return votes.transpose(0, 1).flatten(1)
