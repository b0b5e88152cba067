"""The k-hop pairs of a graph on disk: a row is built when it is first asked for."""

import threading
import weakref
from copy import copy

import numpy as np
import scipy.sparse as sp

from hogzoo.disk import loops
from hogzoo.disk.files import Append, scratch_file, writing
from hogzoo.disk.loops import BOTH, IN
from hogzoo.disk.relations import RowRelation, slots_of
from hogzoo.disk.structure import DiskGraph, ranges
from hogzoo.errors import SettingError
from hogzoo.graph.khop import KHop, favour_edges, has_at_most
from hogzoo.graph.matrices import among
from hogzoo.kernels.csr import MAX_ENTRIES

LEAST_LEARNED = 20_000_000
"""So many pairs, or ``max_pairs`` if that is more, may each have an entry of a parameter."""
_PAIRS_AT_ONCE = 1 << 21

_Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Sources and weights, adjacent ones first in each row, and the rows' sizes."""


class DiskPairs(RowRelation):
    """Rows that have been built are appended to scratch files."""

    def __init__(self, graph: DiskGraph, hops: KHop) -> None:
        self._graph, self._hops, nodes = graph, hops, graph.num_nodes()
        ways = IN if hops.directed else BOTH
        self._lists, self._degrees = graph.lists(ways), graph.degrees[ways]
        edges = len(self._lists.ends)
        self._limit = LEAST_LEARNED if hops.max_pairs is None else min(hops.max_pairs, MAX_ENTRIES)
        self._matrix = None
        if hops.k > 1 and edges <= self._limit:
            whole = self._edges(np.arange(nodes))
            self._matrix = whole if has_at_most(whole, hops.k, self._limit) else None
        self.is_sample = hops.k > 1 and self._matrix is None
        if self.is_sample:
            self._onward = self._walk_counts(ways)
            self.note = (
                f"The {hops.k}-hop graph has more than max_pairs={self._limit:,} pairs. Using "
                f"every edge and up to {hops.pairs_per_node} sampled further pairs for each node."
            ) + f" The edges get at least {hops.edge_share:.0%} of each node's weight." * bool(
                hops.edge_share
            )
        further = nodes * hops.pairs_per_node * self.is_sample
        room = 1 + (edges + further if self._matrix is None else min(self._limit, nodes**2))
        self._files = scratch_file(), scratch_file()
        with writing():
            for file in self._files:
                file.truncate(4 * room)  # what is never written takes no space
        self.ends, self._weights = (
            np.asarray(np.memmap(file, dtype, "r", shape=room))
            for file, dtype in zip(self._files, (np.int32, np.float32), strict=True)
        )
        for file in self._files:
            weakref.finalize(self._weights, file.close)
            file.seek(4)  # so that no row starts at 0, which marks one that is not built
        self._starts, self._counts = np.zeros(nodes, np.int64), np.zeros(nodes, np.int32)
        self._lock, self.size = threading.Lock(), min(room, max(self._limit, LEAST_LEARNED))
        self._learned = np.zeros(nodes, np.int32)
        """Each row's first edge id. 0 is the one entry that all the other rows share."""

    def reached_from(self, nodes: np.ndarray, steps: int) -> "DiskPairs":
        """Saved runs lay out their edge parameters again by this, so it must not change."""
        held = copy(self)
        held._learned, held.size = np.zeros_like(self._learned), 1
        room = max(self._limit, LEAST_LEARNED)
        rows, visits = nodes, np.ones(len(nodes), np.int64)
        for step in range(steps):
            sizes = self._most_pairs(rows)
            kept = np.arange(len(rows))
            if is_full := held.size + sizes.sum() > room:
                # Those whose pairs training will draw most often.
                order = np.argsort(sizes / visits, kind="stable")
                kept = np.sort(order[held.size + sizes[order].cumsum() <= room])
            held._learned[rows[kept]] = held.size + sizes[kept].cumsum() - sizes[kept]
            held.size += int(sizes[kept].sum())
            if is_full:
                held.note = (
                    f"{self.note or ''} Training reaches over {room:,} pairs, so those that it "
                    "draws least often share one learned weight. Raise max_pairs for more."
                ).strip()
            if is_full or step == steps - 1:
                break
            starts, counts, _ = self.spans(rows)
            rows, visits = np.unique(self.ends[slots_of(starts, counts)], return_counts=True)
            is_new = held._learned[rows] == 0
            rows, visits = rows[is_new].astype(np.int64), visits[is_new]
        return held

    def _most_pairs(self, rows: np.ndarray) -> np.ndarray:
        if self._matrix is not None:
            return self.spans(rows)[1]
        return self._degrees[rows].astype(np.int64) + self._hops.pairs_per_node * self.is_sample

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with self._lock:
            missing = np.sort(rows[self._starts.take(rows) == 0])
            each = self._hops.pairs_per_node
            for first, last in ranges(self._degrees[missing] + each, _PAIRS_AT_ONCE):
                self._build(missing[first:last])
        counts, near = (
            table.take(rows).astype(np.int64) for table in (self._counts, self._degrees)
        )
        return self._starts.take(rows), counts, near

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        firsts = self._learned.take(rows)
        ids = (slots + (firsts - self._starts.take(rows)).repeat(counts)) * (firsts > 0).repeat(
            counts
        )
        return self._weights.take(slots), ids

    def _edges(self, rows: np.ndarray) -> sp.csr_array:
        counts = self._degrees[rows]
        ends = self._lists.ends[slots_of(self._lists.indptr[rows], counts)]
        arrays = np.ones(len(ends), np.float32), ends, np.r_[0, counts.cumsum()].astype(np.int32)
        return sp.csr_array(arrays, (len(rows), len(self._degrees)))

    def _build(self, rows: np.ndarray) -> None:
        hops, lists = self._hops, self._lists
        walks = longest = edges = self._edges(rows)
        if self.is_sample:
            bounds, ends, counts = loops.sample_walks(
                lists.indptr, lists.ends, self._onward, rows, hops.pairs_per_node, hops.seed
            )
            further = sp.csr_array((counts, ends, bounds.astype(np.int32)), edges.shape)
            further.sum_duplicates()
            walks = edges + further
        elif self._matrix is not None:
            for _ in range(hops.k - 1):
                walks = walks + (longest := longest @ self._matrix)
            walks.sort_indices()
        if not np.isfinite(walks.data).all():
            raise SettingError(f"The walks of up to k={hops.k} steps overflow float32. Lower k.")
        ends, weights, sizes = self._kept(rows, walks, among(walks, edges))
        first = self._files[0].tell() // 4
        with writing():
            for file, part in zip(self._files, (ends.astype(np.int32), weights), strict=True):
                file.seek(4 * first)
                file.write(part.data)
                file.flush()
        self._counts[rows], self._starts[rows] = sizes, first + sizes.cumsum() - sizes

    def _kept(self, rows: np.ndarray, walks: sp.csr_array, adjacent: np.ndarray) -> _Rows:
        weights, near, sizes = walks.data, self._degrees[rows], np.diff(walks.indptr)
        if self.is_sample and self._hops.edge_share:
            weights = favour_edges(walks, adjacent, self._hops.edge_share).numpy()
        parts = np.column_stack([near, sizes - near]).ravel()
        order, is_first = (
            np.empty(walks.nnz, np.int64),
            np.tile([True, False], len(rows)).repeat(parts),
        )
        order[is_first], order[~is_first] = np.flatnonzero(adjacent), np.flatnonzero(~adjacent)
        return walks.indices[order], weights[order], sizes.astype(np.int64)

    def _walk_counts(self, ways: int) -> np.ndarray:
        """For h from 1 to k - 1, the walks of up to h steps from each node."""
        counts, lists = [self._degrees], self._lists

        def build(append: Append) -> None:
            for first, last in self._graph.in_parts("Counting walks"):
                sums = loops.row_statistics(lists.indptr[first : last + 1], lists.ends, counts[-1])
                append("counts", sums[0] + self._degrees[first:last])

        for steps in range(2, self._hops.k):
            counts.append(self._graph.cached(f"walks-{ways}-{steps}", build)["counts"])
        return np.stack(counts) if len(counts) > 1 else self._degrees[None]


class DiskSecondNeighbours(DiskPairs):
    """The pairs that are exactly two hops apart: sym(A2), or a mean if they are a sample."""

    def __init__(self, graph: DiskGraph, hops: KHop) -> None:
        super().__init__(graph, hops)
        if self.is_sample:
            self.note = (
                f"More than max_pairs={self._limit:,} pairs are within two hops. Each node "
                f"averages over the ends of up to {hops.pairs_per_node} sampled two-step walks."
            )

    def _kept(self, rows: np.ndarray, walks: sp.csr_array, adjacent: np.ndarray) -> _Rows:
        places = np.arange(len(rows)).repeat(np.diff(walks.indptr))
        is_far = ~adjacent & (walks.indices != rows[places])
        places, weights = places[is_far], walks.data[is_far]
        shares = weights / np.bincount(places, weights)[places]
        sizes = np.bincount(places, minlength=len(rows))
        return walks.indices[is_far], shares.astype(np.float32), sizes

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts, counts, _ = super().spans(rows)
        return starts, counts, counts

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares, ids = super().values(rows, counts, slots, ends)
        if not self.is_sample:
            distinct, places = np.unique(ends.astype(np.int64), return_inverse=True)
            degrees = self.spans(rows)[1].repeat(counts) * self.spans(distinct)[1][places]
            shares = (degrees**-0.5).astype(np.float32)
        return shares, ids
