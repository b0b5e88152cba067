"""A problem whose graph and features stay on disk."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, Edges, Step
from hogzoo.disk.files import scratch
from hogzoo.disk.relations import RowRelation
from hogzoo.disk.structure import IN_MEMORY
from hogzoo.errors import SettingError
from hogzoo.graph.bridge import to_dgl
from hogzoo.kernels import CSR
from hogzoo.kernels.csr import MAX_ENTRIES
from hogzoo.sampling.blocks import ALL, renumbered
from hogzoo.sampling.picking import pick_slots
from hogzoo.sampling.problem import Problem

LARGEST_VALIDATED_WHOLE = 1 << 24
"""Neighbour slots. On a larger graph, hubs put most of the edges within a few steps of any node."""


@dataclass(frozen=True, eq=False)
class MappedProblem(Problem):
    """An input needs only ``[nodes]``. Draws are those that ``Problem`` would make."""

    relations: Mapping[str, RowRelation]  # type: ignore[assignment]
    for_scored: Mapping[str, Any] = field(default_factory=dict)
    """The inputs that are computed only for the nodes being scored, by ``covering``."""

    is_resident = False

    def whole(self) -> Batch:
        raise SettingError(f"A graph on disk is read in batches. {IN_MEMORY}")

    def covering(self, nodes: Tensor) -> Problem:
        made = {name: rows.covering(nodes) for name, rows in self.for_scored.items()}
        return replace(self, inputs=self.inputs | made) if made else self

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        size = torch.Size(shape).numel() * dtype.itemsize
        return (
            torch.from_numpy(scratch(max(size, 8), dtype=np.uint8))[:size].view(dtype).view(shape)
        )

    def step_into(
        self, destinations: Tensor, fanout: int, rng: np.random.Generator
    ) -> tuple[Tensor, Step]:
        rows = nodes = np.ascontiguousarray(destinations.numpy(), np.int64)
        limit, picked = MAX_ENTRIES if fanout == ALL else fanout, dict[str, Any]()
        for name, relation in self.relations.items():
            starts, counts, near = relation.spans(rows)
            bounds, seed = np.r_[0, counts.cumsum()], int(rng.integers(2**62))
            indptr, slots, scale = pick_slots(bounds, near, np.arange(len(rows)), limit, seed)
            counts = np.diff(indptr)
            slots = relation.stored_at(rows, counts, slots + (starts - bounds[:-1]).repeat(counts))
            ends = relation.ends.take(slots)
            weight, ids = relation.values(rows, counts, slots, ends)
            nodes, local = renumbered(nodes, ends, self.num_nodes, grow=True)
            arrays = indptr, local, weight * scale, ids, relation.types(slots)
            picked[name] = [None if each is None else torch.from_numpy(each) for each in arrays]
            picked[name].append(bool((scale != 1).any()))
        edges = {
            name: Edges(to_dgl(CSR(indptr, local, len(nodes)), block=True), *values)
            for name, (indptr, local, *values) in picked.items()
        }
        return torch.from_numpy(nodes), Step(edges, len(rows))

    def with_sources(self, nodes: Tensor) -> Tensor:
        reached, rows = np.zeros(self.num_nodes, bool), nodes.contiguous().numpy()
        reached[rows] = True
        for relation in self.relations.values():
            relation.mark_sources(rows, reached)
        return torch.from_numpy(np.flatnonzero(reached))

    def edge_counts(self, nodes: Tensor) -> Tensor:
        rows, none = nodes.contiguous().numpy(), np.zeros(len(nodes), np.int64)
        return torch.from_numpy(sum((r.spans(rows)[1] for r in self.relations.values()), none))
