"""Both directions of the edges as one relation, so that one sample serves all its channels."""

from dataclasses import dataclass, replace

import dgl
import numpy as np
import scipy.sparse as sp
import torch

from hogzoo.core import Relation, Source
from hogzoo.graph.matrices import adjacency, among, proper_edges
from hogzoo.graph.relations import Neighbours, normalised, relation_from

MOST_TYPES = 8


@dataclass(frozen=True)
class Channels:
    """Three rows of weights: sym(A + I), the mean over in-edges and the mean over out-edges.

    The last is left out where it equals the second, as on an undirected graph.
    """

    directed: bool = True
    uses_weights = True

    def __call__(self, source: Source) -> Relation:
        union = Neighbours("sym", self_loops=True).matrix(source)
        union.sort_indices()
        return self._along(union, source)

    def _along(self, union: sp.csr_array, source: Source) -> Relation:
        inward = adjacency(source.graph, directed=self.directed, weighted=True)
        is_symmetric = inward.nnz + union.shape[0] == union.nnz
        if is_symmetric and (inward.data != 1).any():
            is_symmetric = not (inward != inward.T).nnz
        rows = [union.data]
        for way in [inward] if is_symmetric else [inward, inward.T.tocsr()]:
            way.sort_indices()
            rows.append(np.zeros(union.nnz, np.float32))
            rows[-1][among(union, way)] = normalised(way, "row").data
        weight = torch.from_numpy(np.stack(rows, dtype=np.float32))
        # Otherwise a node's many in-edges would crowd its few out-edges out of a sample.
        return Relation(relation_from(union).graph, weight, adjacent=weight[-1] != 0)


@dataclass(frozen=True)
class TypedChannels(Channels):
    """With a last row for the mean over both directions.

    Bit t of an edge's ``types`` says that the pair is joined by type t, for t below ``MOST_TYPES``.
    """

    uses_types = True

    def _along(self, union: sp.csr_array, source: Source) -> Relation:
        relation, graph = super()._along(union, source), source.graph
        both = relation.weight[1]
        if len(relation.weight) > 2:
            (undirected := Neighbours("row").matrix(source)).sort_indices()
            both = torch.zeros(union.nnz)
            both.numpy()[among(union, undirected)] = undirected.data
        relation = replace(relation, weight=torch.cat([relation.weight, both[None]]))
        if dgl.ETYPE not in graph.edata:
            return relation
        v, u, _, proper = proper_edges(graph, weighted=True)
        types, bits = graph.edata[dgl.ETYPE].numpy()[proper], np.zeros(union.nnz, np.int64)
        for bit in range(min(types.max(initial=-1) + 1, MOST_TYPES)):
            ends = v[types == bit], u[types == bit]
            pairs = sp.csr_array((np.ones(len(ends[0]), bool), ends), union.shape)
            bits[among(union, pairs + pairs.T)] |= 1 << bit
        return replace(relation, types=torch.from_numpy(bits))
