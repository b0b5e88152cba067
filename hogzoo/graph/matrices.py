"""A graph's adjacency as a SciPy matrix whose rows are destinations."""

import dgl
import numpy as np
import scipy.sparse as sp

from hogzoo.core.needs import WEIGHT
from hogzoo.errors import SettingError
from hogzoo.graph.bridge import cached_on, in_any_format

# A model's transforms each ask for the matrix, which matters where few nodes are then scored.
_MOST_KEPT_EDGES = 2_000_000


def adjacency(
    graph: dgl.DGLGraph, *, directed: bool = False, weighted: bool = False
) -> sp.csr_array:
    """The 0/1 matrix with a one at (v, u) for an edge u -> v, without self-loops or repeats.

    With ``weighted``, an entry is the largest ``edata["weight"]`` among the edges that it stands
    for, in float64. Weights that are all equal say nothing, so they give the 0/1 matrix.
    """
    is_small = type(graph) is dgl.DGLGraph and graph.num_edges() <= _MOST_KEPT_EDGES
    if is_small and graph.is_homogeneous and not (weighted and WEIGHT in graph.edata):
        key = "adjacency", directed
        return cached_on(graph, key, lambda: _adjacency(graph, directed, False)).copy()
    return _adjacency(graph, directed, weighted)


def _adjacency(graph: dgl.DGLGraph, directed: bool, weighted: bool) -> sp.csr_array:
    destinations, sources, weights, _ = proper_edges(graph, weighted)
    shape = (graph.num_nodes(),) * 2
    if weights is None:
        matrix = sp.csr_array((np.ones(len(sources), bool), (destinations, sources)), shape=shape)
        return (matrix if directed else matrix + matrix.T).astype(np.float32)
    kept = heaviest(np.ravel_multi_index((destinations, sources), shape), weights)
    matrix = sp.csr_array((weights[kept], (destinations[kept], sources[kept])), shape=shape)
    return matrix if directed else matrix.maximum(matrix.T)


def proper_edges(
    graph: dgl.DGLGraph, weighted: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray]:
    """Destinations, sources and weights without self-loops or zero weights, and a mask of those."""
    if getattr(graph, "is_on_disk", False):
        graph.edges()  # says why not
    if not isinstance(graph, dgl.DGLGraph) or graph.is_block or not graph.is_homogeneous:
        raise SettingError("Expected a DGLGraph with one node type and one edge type, not a block.")
    sources, destinations = (ends.int().cpu().numpy() for ends in in_any_format(graph).edges())
    proper, weights = sources != destinations, None
    if weighted and WEIGHT in graph.edata:
        given = graph.edata[WEIGHT].detach().flatten().double().cpu().numpy()
        if len(given) != len(proper) or not (np.isfinite(given) & (given >= 0)).all():
            raise SettingError(
                "Each edge needs one finite weight of 0 or more. If the sign means something, "
                "make it an edge type and use the absolute value as the weight."
            )
        proper &= given > 0
        given = given[proper]
        weights = given if (given != given[:1]).any() else None
    return destinations[proper], sources[proper], weights, proper


def heaviest(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each distinct key, in ascending order, the place of its largest weight."""
    order = keys.argsort()
    is_first = np.diff(keys[order], prepend=-1) != 0
    if is_first.all():
        return order
    groups, ordered = is_first.cumsum() - 1, weights[order]
    is_largest = ordered == np.maximum.reduceat(ordered, np.flatnonzero(is_first))[groups]
    return order[is_largest][np.diff(groups[is_largest], prepend=-1) != 0]


def mean_weights(matrix: sp.csr_array) -> np.ndarray:
    """The mean entry of each row; of its column if the row is empty; else one."""
    means = np.ones(matrix.shape[0], matrix.dtype)
    if (matrix.data != 1).any():
        for axis in (0, 1):
            counts = (matrix != 0).sum(axis)
            np.divide(matrix.sum(axis), counts, means, where=counts > 0)
    return means


def relative(matrix: sp.csr_array) -> sp.csr_array:
    """Each row over its mean entry, in float32, so that a typical edge counts as one.

    Unlike a mean over the graph, this lets no wild weight change distant nodes.
    """
    values = matrix.data / np.repeat(mean_weights(matrix), np.diff(matrix.indptr))
    arrays = values.astype(np.float32, copy=False), matrix.indices, matrix.indptr
    result = sp.csr_array(arrays, matrix.shape, copy=True)
    result.eliminate_zeros()
    return result


def ones_at(matrix: sp.csr_array, dtype: type = np.float32) -> sp.csr_array:
    return sp.csr_array((np.ones(matrix.nnz, dtype), matrix.indices, matrix.indptr), matrix.shape)


def among(matrix: sp.csr_array, edges: sp.csr_array) -> np.ndarray:
    """For each entry of a matrix, whether ``edges``, a part of it, has it too."""
    return (ones_at(matrix, np.int8) + ones_at(edges, np.int8)).data == 2
