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
from hogzoo.distributed.cluster import Cluster
from hogzoo.graph.bridge import to_dgl
from hogzoo.kernels import CSR
from hogzoo.kernels.csr import MAX_ENTRIES
from hogzoo.sampling import ALL, Problem
from hogzoo.sampling.picking import pick_slots, renumber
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
    """Edges are numbered part after part, and each is with its destination."""

    cluster: Cluster
    key: str
    note: str | None
    channels: bool
    typed: bool
    learned: DistEmbedding | None = None
    """The latest model's edge parameter."""

    @property
    def rows(self) -> DividedRows:
        """Each node's first edge, and how many it has in all and at one hop."""
        return DividedRows(self.cluster, f"{self.key}.rows.npy")

    @property
    def size(self) -> int:
        return sum(self.cluster.machine.counts[self.key])

    def pick(self, nodes: Tensor, fanout: int, seed: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """``indptr``, ids, table rows and 1 / chance of the edges that one process would draw."""
        starts, degrees, near = np.ascontiguousarray(self.rows[nodes].numpy().T)
        packed = np.concatenate([[0], degrees.cumsum()])
        limit = MAX_ENTRIES if fanout == ALL else fanout
        indptr, slots, scale = pick_slots(packed, near, np.arange(len(nodes)), limit, seed)
        ids = torch.from_numpy(slots + np.repeat(starts - packed[:-1], np.diff(indptr)))
        edges = self.cluster.pull(f"{self.key}.edges.npy", ids)
        return torch.from_numpy(indptr), ids, edges, torch.from_numpy(scale)

    def edges(self, csr: CSR, ids: Tensor, table: Tensor, scale: Tensor) -> "DividedEdges":
        weight = table[:, 1 : table.shape[1] - self.typed].view(torch.float32).T * scale
        weight = (weight if self.channels else weight[0]).contiguous()
        types = table[:, -1].long() if self.typed else None
        return DividedEdges(to_dgl(csr, block=True), weight, ids, types, relation=self)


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
class DividedProblem(Problem):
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
        nodes, picked = np.ascontiguousarray(destinations.numpy(), np.int64), {}
        positions = np.empty(self.num_nodes, np.uint32)
        for name, relation in self.relations.items():
            indptr, ids, table, scale = relation.pick(
                destinations, fanout, int(rng.integers(2**62))
            )
            nodes, local = renumber(nodes, table[:, 0].contiguous().numpy(), positions, True)
            picked[name] = indptr, torch.from_numpy(local), ids, table, scale
        edges = {
            name: self.relations[name].edges(CSR(indptr, local, len(nodes)), *rest)
            for name, (indptr, local, *rest) in picked.items()
        }
        return torch.from_numpy(nodes), Step(edges, len(destinations))

    def with_sources(self, nodes: Tensor) -> Tensor:
        reached = torch.zeros(self.num_nodes, dtype=torch.bool).index_fill_(0, nodes, True)
        for relation in self.relations.values():
            for chunk in nodes.split(CHUNK_NODES):
                reached[relation.pick(chunk, ALL, 0)[2][:, 0].long()] = True
        return reached.nonzero()[:, 0]

    def edge_counts(self, nodes: Tensor) -> Tensor:
        """An edge counts as several where the rows that it brings are wide."""
        counts = sum((each.rows[nodes][:, 1] for each in self.relations.values()), nodes * 0 + 1)
        row = 4 * sum(prod(rows.shape[1:]) for rows in self.inputs.values())
        return counts * max(1, row * CHUNK_EDGES // _CHUNK_BYTES)
