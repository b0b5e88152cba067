"""Further rows for the nodes of a graph on disk. Costly ones are made for the scored nodes only."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core import Source, Task
from hogzoo.disk import loops
from hogzoo.disk.files import Append, scratch
from hogzoo.disk.loops import BOTH, IN, OUT
from hogzoo.disk.relations import RowRelation
from hogzoo.disk.structure import DiskGraph, ranges
from hogzoo.graph.folds import SpreadLabels, centred, present
from hogzoo.graph.roles import ROLE_WIDTH, TYPICAL_LOG_DEGREE, Roles
from hogzoo.kernels import CSR, SparseRows

_FLOATS_AT_ONCE = 1 << 22

_Sums = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Labels summed by fold; and for each scored node its row of those, or -1, and a factor."""


@dataclass(frozen=True, eq=False)
class MappedRows:
    values: np.ndarray
    places: np.ndarray | None = None
    """Each node's row of ``values``; by default its id."""

    def __getitem__(self, nodes: Tensor) -> Tensor:
        rows = nodes.numpy() if self.places is None else self.places.take(nodes.numpy())
        return torch.from_numpy(self.values.take(rows, 0))


def disk_roles(graph: DiskGraph, roles: Roles) -> MappedRows:
    lists, degrees = graph.lists(), graph.degrees[BOTH]

    def build(append: Append) -> None:
        own, means = np.log1p(degrees), np.empty(len(degrees), np.float32)
        rows = scratch(len(degrees), ROLE_WIDTH, dtype=np.float32)
        for first, last in graph.in_parts("Measuring degrees"):
            part = slice(first, last)
            found = loops.row_statistics(lists.indptr[first : last + 1], lists.ends, own)
            mean, square = found[:2] / degrees[part].clip(1)
            means[part] = mean
            one_way = [graph.degrees[way if roles.directed else BOTH][part] for way in (IN, OUT)]
            levels = np.stack([own[part], *np.log1p(one_way), mean, *found[2:]], 1)
            rows[part, :6] = levels - TYPICAL_LOG_DEGREE
            rows[part, 7] = np.sqrt((square - mean**2).clip(0))
        for first, last in graph.in_parts("Measuring neighbours' degrees"):
            sums = loops.row_statistics(lists.indptr[first : last + 1], lists.ends, means)[0]
            rows[first:last, 6] = sums / degrees[first:last].clip(1) - TYPICAL_LOG_DEGREE
            append("rows", rows[first:last])

    found = graph.cached(f"roles-{roles.directed:d}", build)
    return MappedRows(found["rows"].reshape(-1, ROLE_WIDTH))


@dataclass(frozen=True, eq=False)
class DiskLinks:
    """``AdjacencyRows``."""

    relation: RowRelation
    columns: int

    def __getitem__(self, nodes: Tensor) -> SparseRows:
        indptr, ends, weights = map(torch.from_numpy, self.relation.rows(nodes.numpy()))
        return SparseRows(CSR(indptr, ends, self.columns), weights)


class ForScored:
    """Rows that a model reads only for the nodes that it scores. ``make`` takes sorted nodes."""

    def __init__(self, make: Callable[[np.ndarray], MappedRows], training: np.ndarray) -> None:
        self._make, self._training = make, training
        self._known: list[MappedRows] = []

    def __getitem__(self, nodes: Tensor) -> Tensor:
        return self._for_training[nodes]

    @cached_property
    def _for_training(self) -> MappedRows:
        return self._make(self._training)

    def covering(self, nodes: Tensor) -> MappedRows:
        """Right for ``nodes``. Other nodes' rows may be zero."""
        for rows in self._known:
            if (rows.places[nodes.numpy()] >= 0).all():  # type: ignore[index]
                return rows
        # The first are the validation nodes, which come again.
        self._known = [*self._known[:1], self._make(np.unique(nodes.numpy()))]
        return self._known[-1]


def _places(nodes: np.ndarray, count: int) -> np.ndarray:
    places = np.full(count, -1, np.int32)
    places[nodes] = np.arange(len(nodes))
    return places


@dataclass(frozen=True, eq=False)
class DiskFiltered:
    """``sum_k coefficients[k] P^k X``, where P is the ``relation``."""

    relation: RowRelation
    coefficients: Sequence[float]
    features: Any

    def rows_of(self, nodes: np.ndarray) -> MappedRows:
        count, width = self.features.shape
        needed, reached = [nodes], _places(nodes, count) >= 0
        for _ in self.coefficients[2:]:
            self.relation.mark_sources(needed[-1], reached)
            needed.append(np.flatnonzero(reached))
        # Horner's rule, from the highest power down.
        total, factor = self.features, self.coefficients[-1]
        for coefficient, rows in zip(self.coefficients[-2::-1], needed[::-1], strict=True):
            sums = scratch(len(rows) + 1, width, dtype=np.float32)
            sizes = self.relation.spans(rows)[1] + 1
            for first, last in ranges(sizes, max(4 * _FLOATS_AT_ONCE // width, 1)):
                indptr, ends, weights = self.relation.rows(part := rows[first:last])
                sources, local = np.unique(ends, return_inverse=True)
                matrix = sp.csr_array((factor * weights, local, indptr), (len(part), len(sources)))
                sums[first:last] = matrix @ total[torch.from_numpy(sources).long()].numpy()
                if coefficient:
                    sums[first:last] += coefficient * self.features[torch.from_numpy(part)].numpy()
            total, factor = MappedRows(sums, _places(rows, count)), 1.0
        return total


class DiskVotes:
    """``SpreadLabels``."""

    def __init__(self, spread: SpreadLabels, source: Source, labels: Tensor, task: Task) -> None:
        self._graph, self._spread, self._width = source.graph, spread, task.width
        self._training = np.flatnonzero(task.known(labels))
        given = labels[self._training]
        self._folds = spread.folds(source, given, task).numpy()
        self._rows = torch.cat([centred(task, given), present(task, given)], 1).float().numpy()

    def _places(self, nodes: np.ndarray) -> np.ndarray:
        return _places(nodes, self._graph.num_nodes())

    def rows_of(self, nodes: np.ndarray) -> MappedRows:
        spread, count, columns = self._spread, self._spread.folds.count, self._rows.shape[1]
        votes = scratch(len(nodes) + 1, spread.sets, self._width, dtype=np.float32)
        own = np.append(self._folds, -1)[self._places(self._training)[nodes]]
        by_fold = scratch(len(self._rows), count, columns, dtype=np.float32)
        by_fold[np.arange(len(by_fold)), self._folds] = self._rows
        by_fold = by_fold.reshape(len(by_fold), -1)
        ways = (IN, OUT) if spread.directed else (BOTH, BOTH)
        twins = (self._twins(way, nodes, by_fold) for way in ways if spread.twins)
        for index, (sums, rows, scale) in enumerate(chain(self._hops(nodes, by_fold), twins)):
            for part in _parts(len(nodes), count * columns):
                fold, factor = own[part, None], scale[part, None] * (rows[part, None] >= 0)
                share = np.where(fold >= 0, (fold != np.arange(count)) * count / (count - 1), 1)
                found = sums[rows[part]].reshape(-1, count, columns)
                total = np.einsum("nfc,nf->nc", found, (share * factor).astype(np.float32))
                mass = np.sqrt(total[:, self._width :].clip(1e-12))
                votes[:-1][part, index] = total[:, : self._width] / mass * spread.scale
        return MappedRows(votes.reshape(len(votes), -1), self._places(nodes))

    def _grown(self, marks: np.ndarray) -> np.ndarray:
        lists, rows, grown = self._graph.lists(), np.flatnonzero(marks), marks.copy()
        loops.mark_ends(lists.indptr[rows], self._graph.degrees[BOTH][rows], lists.ends, grown)
        return grown

    def _hops(self, nodes: np.ndarray, by_fold: np.ndarray) -> Iterator[_Sums]:
        """A hop's sums are needed only near ``nodes``, and are zero far from any label."""
        lists, degrees, hops = self._graph.lists(), self._graph.degrees[BOTH], self._spread.hops
        rows, needed = self._training, [self._places(nodes) >= 0]
        for _ in range(hops - 1):
            needed.insert(0, self._grown(needed[0]))
        values = scratch(*by_fold.shape, dtype=np.float32)
        np.divide(by_fold, np.sqrt(degrees[rows, None] + np.float32(1)), values)
        # sym(A + I)^k is D^-1/2 (A + I) (D^-1 (A + I))^(k-1) D^-1/2, which weighs no edge.
        for hop, is_needed in enumerate(needed):
            places = self._places(rows)
            rows = np.flatnonzero(is_needed if hop else is_needed & self._grown(places >= 0))
            sums = scratch(len(rows) + 1, values.shape[1], dtype=np.float32)
            loops.spread(lists.indptr, lists.ends, rows, places, values, sums)
            values = np.divide(sums[:-1], degrees[rows, None] + np.float32(1), sums[:-1])
            yield sums, self._places(rows)[nodes], np.sqrt(degrees[nodes] + np.float32(1))

    def _twins(self, ways: int, nodes: np.ndarray, by_fold: np.ndarray) -> _Sums:
        graph = self._graph

        def build(append: Append) -> None:
            every = graph.lists()
            hashes = scratch(graph.num_nodes(), dtype=np.int64)
            for first, last in graph.in_parts("Finding twins"):
                rows = every.indptr[first : last + 1]
                hashes[first:last] = loops.row_hashes(rows, every.ends, every.ways, ways)
            append("hashes", hashes)
            hashes.sort()
            append("sorted", hashes)

        found = graph.cached(f"twins-{ways}", build)
        groups, members = np.unique(found["hashes"][self._training], return_inverse=True)
        sums = scratch(len(groups) + 1, by_fold.shape[1], dtype=np.float32)
        torch.from_numpy(sums).index_add_(0, torch.from_numpy(members), torch.from_numpy(by_fold))
        sizes = found["sorted"].searchsorted(groups, "right") - found["sorted"].searchsorted(groups)
        wanted = found["hashes"][nodes]
        rows = groups.searchsorted(wanted).clip(max=len(groups) - 1)
        return sums, np.where(groups[rows] == wanted, rows, -1), 1 / sizes[rows]


def _parts(rows: int, width: int) -> Iterator[slice]:
    step = max(_FLOATS_AT_ONCE // width, 1)
    return (slice(first, first + step) for first in range(0, rows, step))
