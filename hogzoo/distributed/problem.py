"""A model's inputs and relations, read from the machines that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import torch
from dgl.distributed import DistEmbedding
from torch import Tensor
from torch.nn import functional

from hogzoo.core import Edges, Step
from hogzoo.disk.relations import slots_of
from hogzoo.distributed.cluster import Cluster
from hogzoo.kernels.cpu.runtime import Array
from hogzoo.sampling.mapped import MappedProblem
from hogzoo.training.footprint import CHUNK_EDGES, CHUNK_NODES

# Scoring fetches about this many bytes of input rows at once.
_CHUNK_BYTES = 1 << 25


@dataclass(frozen=True, eq=False)
class DividedRows:
    """A row for each node, by the data's own ids."""

    cluster: Cluster
    name: str
    norm: str = "none"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cluster.folder.shape(self.name)

    def __getitem__(self, nodes: Tensor) -> Tensor:
        rows = self.cluster.pull(self.name, self.cluster.folder.nodes["places"][nodes])
        if self.norm == "none":
            return rows
        return functional.normalize(rows, {"l1": 1, "l2": 2}[self.norm], out=rows)

    def index_select(self, dim: int, nodes: Tensor) -> Tensor:
        return self[nodes]


@dataclass(eq=False)
class DividedRelation:
    """Read as a ``RowRelation`` is. Edges are numbered part after part, with their destinations."""

    cluster: Cluster
    key: str
    note: str | None
    is_typed: bool
    learned: DistEmbedding | None = None
    """The latest model's edge parameter."""

    def serve(self) -> None:
        self.cluster.table(f"{self.key}.spans.npy")
        for field_name in ("sources", "weights", *["types"] * self.is_typed):
            self.cluster.table(f"{self.key}.{field_name}.npy", self.key)

    def _pull(self, name: str, slots: Array) -> Array:
        return self.cluster.pull(f"{self.key}.{name}.npy", torch.from_numpy(slots)).numpy()

    def spans(self, rows: Array) -> Array:
        """Each node's first edge, and how many it has in all and at one hop."""
        found = DividedRows(self.cluster, f"{self.key}.spans.npy")[torch.from_numpy(rows)]
        return np.ascontiguousarray(found.numpy().T)

    @property
    def ends(self) -> "DividedRelation":
        return self

    def take(self, slots: Array) -> Array:
        return self._pull("sources", slots)

    def values(self, rows: Array, counts: Array, slots: Array, ends: Array) -> tuple[Array, Array]:
        return np.ascontiguousarray(self._pull("weights", slots).T), slots

    def mark_sources(self, rows: Array, reached: Array) -> None:
        for first in range(0, len(rows), CHUNK_NODES):
            starts, counts, _ = self.spans(rows[first : first + CHUNK_NODES])
            reached[self.take(slots_of(starts, counts))] = True

    def stored_at(self, rows: Array, counts: Array, slots: Array) -> Array:
        return slots

    def types(self, slots: Array) -> Array | None:
        return self._pull("types", slots) if self.is_typed else None


@dataclass(frozen=True, eq=False)
class DividedEdges(Edges):
    relation: DividedRelation = field(kw_only=True)

    def gather(self, table: Tensor) -> Tensor:
        """``table`` is only this process's share, so the entries come from the embedding."""
        assert self.ids is not None
        assert self.relation.learned is not None
        if not len(self.ids):
            return table.new_zeros(0)
        with self.relation.cluster.connection():
            return self.relation.learned(self.ids.cpu(), table.device)[:, 0]

    def to(self, device: torch.device, *arguments: Any, **options: Any) -> "DividedEdges":
        return replace(self, weight=self.weight.to(device))


@dataclass(frozen=True, eq=False)
class DividedProblem(MappedProblem):
    relations: Mapping[str, Any]
    places: Tensor = field(kw_only=True)
    """Each node's id in DGL, which numbers them part after part."""

    def turns(self, nodes: Tensor, ranks: int) -> Tensor:
        """Equal shares, each mostly of nodes that the process's own machine holds."""
        by_part = self.places[nodes].argsort()
        by_rank = (torch.arange(len(nodes)) % ranks).argsort(stable=True)
        return torch.empty_like(by_part).index_copy_(0, by_rank, by_part)

    def step_into(
        self, destinations: Tensor, fanout: int, rng: np.random.Generator
    ) -> tuple[Tensor, Step]:
        sources, step = super().step_into(destinations, fanout, rng)
        edges = {k: DividedEdges(**vars(step[k]), relation=r) for k, r in self.relations.items()}
        return sources, Step(edges, step.num_dst)

    def edge_counts(self, nodes: Tensor) -> Tensor:
        """An edge counts as several where the rows that it brings are wide."""
        row = 4 * sum(prod(rows.shape[1:]) for rows in self.inputs.values())
        return (super().edge_counts(nodes) + 1) * max(1, row * CHUNK_EDGES // _CHUNK_BYTES)
