"""Relations whose edges are read, and weighted, only for the rows that are asked for."""

from abc import ABC, abstractmethod

import numpy as np

from hogzoo.core import Relation
from hogzoo.disk import loops
from hogzoo.disk.loops import BOTH, IN, OUT
from hogzoo.disk.structure import DiskGraph
from hogzoo.graph import Neighbours, csr_of
from hogzoo.graph.channels import Channels
from hogzoo.graph.typed import CROWDED, TypedNeighbours

_WAYS = {"in": IN, "out": OUT, "both": BOTH}


def slots_of(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges, one after another."""
    return (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())


class RowRelation(ABC):
    """Stands for a ``Relation``, with the same edges in the order in which that is sampled."""

    size: int
    """The entries of a parameter that has one for each edge."""
    ends: np.ndarray
    """Each slot's source."""
    note: str | None = None

    def reached_from(self, nodes: np.ndarray, steps: int) -> "RowRelation":
        """With a ``size`` for training on ``nodes``."""
        return self

    @abstractmethod
    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's first slot, its slots, and how many of them come first as adjacent."""

    @abstractmethod
    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights and edge ids of ``slots``, of which each row has ``counts``."""

    def stored_at(self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Where these slots are, if a row is stored in another order than it is sampled in."""
        return slots

    def types(self, slots: np.ndarray) -> np.ndarray | None:
        return None

    def mark_sources(self, rows: np.ndarray, marks: np.ndarray) -> None:
        starts, counts, _ = self.spans(rows)
        loops.mark_ends(starts, counts, self.ends, marks)

    def rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``indptr``, sources and weights of all these rows' edges."""
        starts, counts, _ = self.spans(rows)
        ends = self.ends.take(slots := slots_of(starts, counts))
        return np.r_[0, counts.cumsum()], ends, self.values(rows, counts, slots, ends)[0]


class DiskNeighbours(RowRelation):
    def __init__(self, graph: DiskGraph, given: Neighbours, near: int = 0) -> None:
        self._graph, self._given, self._near = graph, given, near
        self._ways = _WAYS[given.direction]
        self._lists = graph.lists(self._ways, given.self_loops, near)
        self.ends, self.size = self._lists.ends, len(self._lists.ends)

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = self._lists.indptr.take(rows)
        counts = self._lists.indptr.take(rows + 1) - starts
        near = self._graph.degrees[self._near].take(rows) if self._near else counts
        return starts, counts, near.astype(np.int64, copy=False)

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._given.norm == "none":
            return np.ones(len(slots), np.float32), slots
        divisor = self._degrees(self._ways, rows).repeat(counts)
        if self._given.norm == "sym":
            opposite = {IN: OUT, OUT: IN, BOTH: BOTH}[self._ways]
            divisor = np.sqrt(divisor * self._degrees(opposite, ends))
        return 1 / divisor, slots

    def _degrees(self, ways: int, nodes: np.ndarray) -> np.ndarray:
        return (self._graph.degrees[ways].take(nodes) + self._given.self_loops).astype(np.float32)


class DiskChannels(DiskNeighbours):
    def __init__(self, graph: DiskGraph, given: Channels) -> None:
        self._means = [IN, OUT] if given.directed and not graph.is_symmetric else [BOTH]
        super().__init__(graph, Neighbours("sym", self_loops=True), self._means[-1])

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        channels, found = [super().values(rows, counts, slots, ends)[0]], self._lists.ways[slots]
        for ways in self._means:
            share = 1 / self._graph.degrees[ways].take(rows).clip(1).astype(np.float32)
            channels.append(share.repeat(counts) * (found & ways != 0))
        return np.stack(channels), slots


class DiskTypedNeighbours(DiskNeighbours):
    """A graph on disk has one type of edge. A row has those first, and then their inverses."""

    def __init__(self, graph: DiskGraph, given: TypedNeighbours) -> None:
        has_inverses = given.inverse and not graph.is_symmetric
        super().__init__(
            graph, Neighbours(direction="both" if has_inverses else "in"), IN * has_inverses
        )

    def _sizes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's edges and inverses, and how many of them are of a rare type."""
        _, counts, edges = super().spans(rows)
        fewer = np.minimum(edges, counts - edges)
        return edges, counts - edges, fewer * (counts > 2 * CROWDED * fewer)

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *super().spans(rows)[:2], self._sizes(rows)[2]

    def stored_at(self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray) -> np.ndarray:
        edges, inverses, rare = self._sizes(rows)
        starts = self._lists.indptr.take(rows).repeat(counts)
        turns = edges * ((rare > 0) & (rare == inverses))
        return starts + (slots - starts + turns.repeat(counts)) % (edges + inverses).repeat(counts)

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        edges, inverses, _ = (sizes.repeat(counts) for sizes in self._sizes(rows))
        return 1 / np.where(self.types(slots), inverses, edges).astype(np.float32), slots

    def types(self, slots: np.ndarray) -> np.ndarray:
        return (self._lists.ways.take(slots) & IN == 0).astype(np.int64)


class HeldRelation(RowRelation):
    """An untyped relation that can only be built whole, beside features that stay on disk."""

    def __init__(self, relation: Relation) -> None:
        assert relation.adjacent is None
        csr = csr_of(relation.graph)
        self._indptr, self._weights = csr.indptr.numpy(), relation.weight.numpy()
        self.ends, self.size, self.note = csr.indices.numpy(), csr.entries, relation.note

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = self._indptr.take(rows)
        counts = self._indptr.take(rows + 1) - starts
        return starts, counts, counts

    def values(
        self, rows: np.ndarray, counts: np.ndarray, slots: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._weights.take(slots, -1), slots
