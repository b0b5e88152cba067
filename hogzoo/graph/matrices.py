"""A graph's adjacency as a SciPy matrix whose rows are destinations."""

import dgl
import numpy as np
import scipy.sparse as sp

from hogzoo.errors import SettingError


def adjacency(graph: dgl.DGLGraph, *, directed: bool = False) -> sp.csr_array:
    """The 0/1 matrix with a one at (v, u) for an edge u -> v, without self-loops or repeats."""
    if not isinstance(graph, dgl.DGLGraph) or graph.is_block or not graph.is_homogeneous:
        raise SettingError("Expected a DGLGraph with one node type and one edge type, not a block.")
    sources, destinations = (ends.int().cpu().numpy() for ends in graph.edges())
    proper = sources != destinations
    ends = destinations[proper], sources[proper]
    matrix = sp.csr_array((np.ones(len(ends[0]), bool), ends), shape=(graph.num_nodes(),) * 2)
    return (matrix if directed else matrix + matrix.T).astype(np.float32)


def among(matrix: sp.csr_array, edges: sp.csr_array) -> np.ndarray:
    """For each entry of a matrix, whether the 0/1 matrix ``edges``, a part of it, has it too."""
    marks = np.ones(matrix.nnz, np.int8), matrix.indices, matrix.indptr
    return (sp.csr_array(marks, matrix.shape) + edges.astype(np.int8)).data == 2
