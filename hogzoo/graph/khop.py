"""The k-hop structure A + A^2 + ... + A^k, exact or within a budget of pairs."""

from dataclasses import dataclass
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch

from hogzoo.core import Relation, Source
from hogzoo.errors import SettingError
from hogzoo.graph.bridge import csr_of, from_scipy, to_dgl
from hogzoo.graph.matrices import adjacency, among, ones_at, relative
from hogzoo.kernels.csr import MAX_ENTRIES
from hogzoo.kernels.memory import free_memory, gigabytes, require_memory

BYTES_TO_BUILD_A_PAIR = 40
_ROWS_FOR_AN_ESTIMATE = 2000


def k_hop_graph(
    graph: dgl.DGLGraph,
    k: int = 2,
    *,
    directed: bool = False,
    max_pairs: int | None = None,
    pairs_per_node: int = 32,
    seed: int = 0,
    weighted: bool = False,
) -> dgl.DGLGraph:
    """A graph with one edge for each pair of nodes joined by a walk of 1 to ``k`` steps.

    ``edata["A"]`` counts those walks and ``edata["adjacent"]`` marks the 1-hop edges. Self-loops
    and repeated edges in ``graph`` are ignored, and so is direction unless ``directed``. Node data
    is shared with ``graph``. An edge added later counts as one walk.

    With ``weighted``, a walk counts as the product of its edges' ``edata["weight"]``, each over the
    mean weight into its destination.

    The result is exact, or refused if it cannot fit in memory. With ``max_pairs``, a larger one
    instead keeps every 1-hop edge and up to ``pairs_per_node`` further pairs for each node, drawn
    with ``seed``. Each count is then an unbiased estimate, and each node's total is exact.
    """
    hops = KHop(k, max_pairs, pairs_per_node, seed, directed, uses_weights=weighted)
    built = hops.build(graph, graph.idtype)
    result = built.graph
    result.edata.update(A=built.weight, adjacent=built.adjacent)
    result = result.to(graph.device)
    result.set_e_initializer(_one_walk, "A")
    result.ndata.update(graph.ndata)
    if graph.batch_size > 1:
        bounds = csr_of(built.graph).indptr[graph.batch_num_nodes().cumsum(0).cpu()]
        edges = bounds.diff(prepend=bounds.new_zeros(1))
        result.set_batch_num_nodes(graph.batch_num_nodes())
        result.set_batch_num_edges(edges.to(graph.device, graph.idtype))
    return result


def _one_walk(shape: Any, dtype: torch.dtype, device: torch.device, ids: Any) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype, device=device)


def count_pairs(graph: dgl.DGLGraph, k: int = 2, *, directed: bool = False) -> int:
    """The number of edges that the exact ``k_hop_graph`` has, without building it."""
    matrix = adjacency(graph, directed=directed)
    return _count(matrix, k, np.arange(matrix.shape[0]))


def estimate_pairs(matrix: sp.csr_array, k: int) -> int:
    """The same from a seeded sample of an adjacency matrix's rows; exact on a small graph."""
    nodes = matrix.shape[0]
    rows = np.random.default_rng(0).permutation(nodes)[:_ROWS_FOR_AN_ESTIMATE]
    return _count(matrix, k, rows) * nodes // max(len(rows), 1)


def _count(matrix: sp.csr_array, k: int, rows: np.ndarray, limit: int = 2**62) -> int:
    from hogzoo.graph.walks import count_reached

    return count_reached(matrix.indptr, matrix.indices, k, rows, limit)


def has_at_most(matrix: sp.csr_array, k: int, pairs: int) -> bool:
    nodes = matrix.shape[0]
    walks, matrix = np.zeros(nodes), ones_at(matrix)
    for _ in range(k):
        walks = np.minimum(matrix @ (walks + 1), nodes)
    return walks.sum() <= pairs or _count(matrix, k, np.arange(nodes), pairs) <= pairs


@dataclass(frozen=True)
class KHop:
    """The relation behind :func:`k_hop_graph`, weighted by walk counts."""

    k: int = 2
    max_pairs: int | None = None
    pairs_per_node: int = 32
    seed: int = 0
    directed: bool = False
    edge_share: float = 0.0
    """If pairs are sampled, the least share of each node's total weight for its 1-hop edges.

    A graph has too many pairs because of its hubs, and the walks through those drown the edges.
    """
    uses_weights: bool = False

    def __post_init__(self) -> None:
        for name, least in (("k", 1), ("pairs_per_node", 1), ("max_pairs", 0)):
            value = getattr(self, name)
            if name == "max_pairs" and value is None:
                continue
            if not isinstance(value, int | np.integer) or value < least:
                raise SettingError(f"{name} must be a whole number from {least} up, not {value!r}.")

    def __call__(self, source: Source) -> Relation:
        return self.build(source.graph, torch.int32)

    def estimate(self, source: Source) -> int:
        """About how many pairs there will be, in far less time than building them takes."""
        matrix = adjacency(source.graph, directed=self.directed, weighted=self.uses_weights)
        pairs = estimate_pairs(matrix, self.k)
        if self.max_pairs is None or pairs <= self.max_pairs:
            return pairs
        return min(pairs, matrix.nnz + matrix.shape[0] * self.pairs_per_node)

    def build(self, graph: dgl.DGLGraph, idtype: torch.dtype) -> Relation:
        matrix = relative(adjacency(graph, directed=self.directed, weighted=self.uses_weights))
        room = min(free_memory() // BYTES_TO_BUILD_A_PAIR, MAX_ENTRIES)
        budget = room if self.max_pairs is None else min(self.max_pairs, room)
        note = None
        if self.k == 1 or has_at_most(matrix, self.k, budget):
            walks = matrix
            for _ in range(self.k - 1):
                walks = matrix + matrix @ walks
            # Transposing sorts the columns in linear time.
            is_symmetric = not self.directed and (matrix.data == 1).all()
            walks = walks.T.tocsr() if is_symmetric else walks.tocsc().tocsr()
        else:
            pairs = max(estimate_pairs(matrix, self.k), budget + 1)
            size = f"The {self.k}-hop graph has about {pairs:,} pairs"
            if self.max_pairs is None or pairs <= self.max_pairs:
                raise SettingError(
                    f"{size}, which need about {gigabytes(pairs * BYTES_TO_BUILD_A_PAIR)}. There "
                    f"is room for {room:,}. Set max_pairs={room // 4} or less to sample them."
                )
            walks = matrix + self._sample(matrix, room)
            note = (
                f"{size}, more than max_pairs={self.max_pairs:,}. Using every edge and up to "
                f"{self.pairs_per_node} sampled further pairs for each node: {walks.nnz:,} pairs."
            )
        csr, counts = from_scipy(walks)
        if not np.isfinite(counts.numpy()).all():
            raise SettingError(f"The walks of up to k={self.k} steps overflow float32. Lower k.")
        adjacent = torch.from_numpy(among(walks, matrix))
        if note and self.edge_share:
            counts = favour_edges(walks, adjacent.numpy(), self.edge_share)
            note += f" The edges get at least {self.edge_share:.0%} of each node's weight."
        return Relation(to_dgl(csr, idtype=idtype), counts, adjacent, note)

    def _sample(self, matrix: sp.csr_array, room: int) -> sp.csr_array:
        from hogzoo.graph.walks import sample_walks

        nodes = matrix.shape[0]
        require_memory(
            (matrix.nnz + nodes * self.pairs_per_node) * BYTES_TO_BUILD_A_PAIR,
            f"A {self.k}-hop graph with pairs_per_node={self.pairs_per_node}",
            f"Set pairs_per_node={max((room - matrix.nnz) // nodes // 2, 1)} or less.",
        )
        edges = matrix.indptr, matrix.indices, matrix.data
        arrays = sample_walks(*edges, self.k, self.pairs_per_node, self.seed)
        further = sp.csr_array(arrays[::-1], shape=matrix.shape)
        further.sum_duplicates()
        return further


def favour_edges(walks: sp.csr_array, adjacent: np.ndarray, least: float) -> torch.Tensor:
    """The walk counts, with weight moved to the 1-hop edges and each row's total unchanged."""
    near = sp.csr_array((walks.data * adjacent, walks.indices, walks.indptr), walks.shape)
    share = np.maximum(near.sum(1), 1) / np.maximum(walks.sum(1), 1)
    raised = np.maximum(least / share, 1), (1 - least) / (1 - np.minimum(share, least))
    up, down = (np.repeat(factor.astype(np.float32), np.diff(walks.indptr)) for factor in raised)
    return torch.from_numpy(walks.data * np.where(adjacent, up, down))
