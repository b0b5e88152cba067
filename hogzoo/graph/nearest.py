"""Each node's most similar nodes by the cosine of their features, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core import Relation, Source
from hogzoo.graph.relations import normalised, relation_from
from hogzoo.kernels import SparseRows, linear, take_rows
from hogzoo.kernels.memory import require_memory

_SCORES_AT_ONCE = 1 << 21
_BYTES_TO_BUILD_A_PAIR = 48
_GROUP = 1024
_ROWS_FOR_A_DIRECTION = 128
_ROWS_FOR_RECALL = 200


def _in_parts(features: Tensor | SparseRows, nodes: Tensor) -> Iterator[Any]:
    """These rows. All of them at once might not fit, as they may be on disk."""
    count = min(_SCORES_AT_ONCE // features.shape[1], _SCORES_AT_ONCE // _ROWS_FOR_RECALL)
    return (take_rows(features, part) for part in nodes.split(max(count, _GROUP)))


class _Cosines:
    def __init__(self, features: Tensor | SparseRows) -> None:
        if isinstance(features, SparseRows):
            squares = SparseRows(features.csr, features.values.square())
            lengths = linear(squares, torch.ones(features.shape[1], 1)).sqrt()
        else:
            parts = _in_parts(features, torch.arange(len(features)))
            lengths = torch.cat([rows.norm(dim=1, keepdim=True) for rows in parts])
        self.features, self.scale = features, torch.where(lengths > 0, 1 / lengths, 0)

    def _unit(self, nodes: Tensor) -> Tensor:
        return take_rows(self.features, nodes).to_dense() * self.scale[nodes]

    def best(self, k: int, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For each of ``nodes``, the ``k`` highest cosines among them, and whose."""
        rows, scale = take_rows(self.features, nodes), self.scale[nodes]
        wanted = torch.arange(len(nodes))
        # Made first: small results kept from the loop would pin its large blocks in the heap.
        cosines, others = scale.new_empty(len(wanted), k), wanted.new_empty(len(wanted), k)
        for places in wanted.split(_SCORES_AT_ONCE // max(rows.shape) + 1):
            scores = linear(rows, self._unit(nodes[places]).T.contiguous()).mul_(scale)
            scores[places, torch.arange(len(places))] = 0
            cosines[places], others[places] = scores.T.contiguous().topk(k, sorted=False)
        return cosines, nodes[others]

    def kth(self, k: int, nodes: Tensor) -> Tensor:
        """For a few ``nodes``, the ``k``-th highest cosine with any other node, or zero."""
        units, best, first = self._unit(nodes).T.contiguous(), torch.zeros(k, len(nodes)), 0
        for rows in _in_parts(self.features, torch.arange(len(self.scale))):
            others = torch.arange(first, first := first + rows.shape[0])
            scores = linear(rows, units) * self.scale[others] * (others[:, None] != nodes)
            best = torch.cat([best, scores]).topk(k, 0).values
        return best[-1]

    def groups(self, nodes: Tensor, size: int, rng: torch.Generator) -> Iterator[Tensor]:
        """Halves ``nodes`` again and again, each time across a direction in which they vary."""
        if len(nodes) <= size:
            yield nodes
            return
        drawn = torch.randint(len(nodes), (_ROWS_FOR_A_DIRECTION,), generator=rng)
        sample = self._unit(nodes[drawn])
        sample -= sample.mean(0)
        direction = sample.T @ (sample @ (sample[:1] - sample[1:2]).T)
        parts = _in_parts(self.features, nodes)
        along = torch.cat([linear(rows, direction) for rows in parts]) * self.scale[nodes]
        for half in nodes[along[:, 0].argsort(stable=True)].chunk(2):
            yield from self.groups(half, size, rng)


@dataclass(frozen=True)
class SimilarNodes:
    """rw(Af + I), where Af joins each node and its ``k`` most similar nodes, both ways.

    Nodes whose cosine is not positive are never joined. With more than ``exact_up_to`` nodes, each
    is compared only with its groups in several seeded partitions.
    """

    k: int
    exact_up_to: int = 25_000
    partitions: int = 8

    def estimate(self, source: Source) -> int:
        nodes = source.features.shape[0]
        return nodes * min(2 * self.k + 1, nodes)

    def __call__(self, source: Source) -> Relation:
        size = self.estimate(source) * _BYTES_TO_BUILD_A_PAIR
        require_memory(size, f"Joining each node to k={self.k} similar ones", "Lower k.")
        nodes, cosines, note = source.features.shape[0], _Cosines(source.features), None
        k = min(self.k, nodes)
        if nodes <= self.exact_up_to:
            scores, others = cosines.best(k, torch.arange(nodes))
        else:
            scores, others = self._search(cosines, nodes, k)
            note = (
                f"With more than exact_up_to={self.exact_up_to:,} nodes, the search for similar "
                f"nodes is approximate. It found about {_recall(cosines, scores):.0%} of the "
                "most similar; more partitions find more."
            )
        is_kept = (scores > 0).numpy()
        ends = is_kept.nonzero()[0], others.numpy()[is_kept]
        matrix = sp.csr_array((np.ones(len(ends[0]), bool), ends), shape=(nodes, nodes))
        matrix = (matrix + matrix.T + sp.identity(nodes, bool, "csr")).astype(np.float32)
        return replace(relation_from(normalised(matrix, "row")), note=note)

    def _search(self, cosines: _Cosines, nodes: int, k: int) -> tuple[Tensor, Tensor]:
        scores, others = torch.zeros(nodes, k), torch.full((nodes, k), -1)
        rng = torch.Generator().manual_seed(0)
        for _ in range(self.partitions):
            for group in cosines.groups(torch.arange(nodes), max(_GROUP, 2 * k), rng):
                new_scores, new = cosines.best(k, group)
                old = others[group]
                new_scores[(new[:, :, None] == old[:, None, :]).any(2)] = -1
                scores[group], places = torch.cat([scores[group], new_scores], 1).topk(k)
                others[group] = torch.cat([old, new], 1).gather(1, places)
        return scores, others


def _recall(cosines: _Cosines, scores: Tensor) -> float:
    """On a sample, the share of those found that are as similar as the true k-th."""
    shuffled = torch.randperm(len(scores), generator=torch.Generator().manual_seed(0))
    sample = shuffled[:_ROWS_FOR_RECALL]
    least = cosines.kth(scores.shape[1], sample)
    return float((scores[sample] >= least[:, None] - 1e-6).float().mean())
