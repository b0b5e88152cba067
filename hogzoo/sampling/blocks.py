"""Sampled blocks and induced subgraphs, for several relations over one list of nodes."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.errors import SettingError
from hogzoo.graph.bridge import csr_of
from hogzoo.kernels import CSR
from hogzoo.kernels.cpu.runtime import Array
from hogzoo.kernels.csr import MAX_ENTRIES
from hogzoo.sampling.picking import near_first, pick_slots, renumber

ALL = -1
"""The fan-out that takes every neighbour."""

_scratch = threading.local()


def check_fanouts(given: int | Sequence[int]) -> tuple[int, ...]:
    """As Python's own integers. One number is one fan-out."""
    fanouts = np.atleast_1d(np.asarray(given, object)).tolist()
    if not fanouts or not all(
        isinstance(f, Real) and f % 1 == 0 and (float(f) > 0 or f == ALL) for f in fanouts
    ):
        raise SettingError(f"Each fan-out is a positive number, or -1 for all; not {given!r}.")
    return tuple(min(int(fanout), MAX_ENTRIES) for fanout in fanouts)


@dataclass(frozen=True, eq=False)
class InEdges:
    """A graph's in-edges, laid out for sampling."""

    indptr: Array
    sources: Array
    ids: Array | None
    near_counts: Array

    @classmethod
    def of(cls, graph: dgl.DGLGraph, adjacent: Tensor | None = None) -> "InEdges":
        csr = csr_of(graph)
        indptr, sources = csr.indptr.numpy(), csr.indices.numpy()
        ids = None if csr.order is None else csr.order.numpy()
        if adjacent is None:
            return cls(indptr, sources, ids, np.diff(indptr))
        is_near = adjacent.bool().numpy()
        slots, counts = near_first(indptr, is_near if ids is None else is_near[ids])
        return cls(indptr, sources[slots], slots if ids is None else ids[slots], counts)

    def pick(self, rows: Array, fanout: int, seed: int) -> tuple[Array, Array, Array, Array]:
        """``indptr``, sources, edge ids and 1 / chance of the edges drawn for ``rows``."""
        limit = MAX_ENTRIES if fanout == ALL else fanout
        indptr, slots, scale = pick_slots(self.indptr, self.near_counts, rows, limit, seed)
        ids = slots if self.ids is None else self.ids.take(slots).astype(np.int64)
        return indptr, self.sources.take(slots), ids, scale


@dataclass(frozen=True, eq=False)
class Sample:
    """Some edges of one relation, between renumbered nodes."""

    csr: CSR
    ids: Tensor
    """Edge ids in the whole relation."""
    scale: Tensor
    """What a weight is multiplied by to make up for the edges left out."""


def renumbered(nodes: Array, ends: Array, num_nodes: int, grow: bool) -> tuple[Array, Array]:
    if len(getattr(_scratch, "positions", ())) < num_nodes:
        _scratch.positions = np.zeros(num_nodes, np.uint32)
    return renumber(nodes, ends, _scratch.positions, grow)


def _sample(indptr: Array, local: Array, columns: int, ids: Array, scale: Array) -> Sample:
    csr = CSR(torch.from_numpy(indptr), torch.from_numpy(local), columns)
    return Sample(csr, torch.from_numpy(ids), torch.from_numpy(scale))


def sample_blocks(
    tables: Sequence[InEdges], destinations: Tensor, fanout: int, rng: np.random.Generator
) -> tuple[Tensor, list[Sample]]:
    """A block for each relation, and their common source nodes, destinations first."""
    rows = nodes = np.ascontiguousarray(destinations.numpy(), np.int64)
    picked = []
    for table in tables:
        indptr, sources, ids, scale = table.pick(rows, fanout, int(rng.integers(2**62)))
        nodes, local = renumbered(nodes, sources, len(table.indptr), grow=True)
        picked.append((indptr, local, ids, scale))
    samples = [_sample(indptr, local, len(nodes), *rest) for indptr, local, *rest in picked]
    return torch.from_numpy(nodes), samples


def induce(table: InEdges, nodes: Tensor) -> Sample:
    """Every edge between two of ``nodes``, scaled by a node's degree over its degree here."""
    rows = nodes.numpy()
    bounds, sources, ids, _ = table.pick(rows, ALL, 0)
    local = renumbered(rows, sources, len(table.indptr), grow=False)[1]
    kept = np.flatnonzero(local >= 0)
    indptr = np.searchsorted(kept, bounds)
    degrees = np.diff(indptr)
    scale = np.repeat(np.diff(bounds) / np.maximum(degrees, 1), degrees).astype(np.float32)
    return _sample(indptr, local[kept], len(rows), ids[kept], scale)
