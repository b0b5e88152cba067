"""The data's types of edges and nodes, as a model reads them."""

from dataclasses import dataclass

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Relation, Source
from hogzoo.graph.bridge import to_dgl
from hogzoo.graph.matrices import heaviest, proper_edges
from hogzoo.kernels import CSR

CROWDED = 1.001
"""An edge is of a rare type if it weighs so much more than the mean of its row."""


@dataclass(frozen=True)
class TypedNeighbours:
    """Each node's weighted mean over its in-edges of each type, all as one relation.

    The data's type t is type 2t here. With ``inverse``, an edge that has no opposite of its own
    type is also followed backwards, as type 2t + 1.
    """

    inverse: bool = True
    uses_weights = uses_types = True

    def __call__(self, source: Source) -> Relation:
        graph, nodes = source.graph, source.graph.num_nodes()
        v, u, weights, proper = proper_edges(graph, weighted=True)
        weights = np.ones(len(v)) if weights is None else weights
        is_typed = dgl.ETYPE in graph.edata
        types = 2 * graph.edata[dgl.ETYPE].long().numpy()[proper] if is_typed else np.zeros_like(v)
        shape = nodes, int(types.max(initial=0)) + 2, nodes
        keys = np.ravel_multi_index((v, types, u), shape)
        if self.inverse:
            opposite = np.ravel_multi_index((u, types, v), shape)
            order, ordered = opposite.argsort(), np.append(np.sort(keys), -1)
            opposite = opposite[order]  # a search for sorted keys stays in the cache
            one_way = ordered[np.searchsorted(ordered[:-1], opposite)] != opposite
            keys = np.concatenate([keys, opposite[one_way] + nodes])
            weights = np.concatenate([weights, weights[order[one_way]]])
        kept = heaviest(keys, weights)
        keys, weights = keys[kept], weights[kept]
        v, types, u = np.unravel_index(keys, shape)
        groups = (np.diff(keys // nodes, prepend=-1) != 0).cumsum() - 1
        shares = weights / np.bincount(groups, weights)[groups]
        indptr = np.searchsorted(v, np.arange(nodes + 1))
        # Otherwise a node's common types would crowd its rare ones out of a sample.
        is_heavy = shares * np.diff(indptr)[v] > CROWDED * np.bincount(v, shares)[v]
        return Relation(
            to_dgl(CSR(torch.from_numpy(indptr), torch.from_numpy(u.astype(np.int32)), nodes)),
            torch.from_numpy(shares.astype(np.float32)),
            torch.from_numpy(is_heavy),
            types=torch.from_numpy(types.astype(np.int64)),
        )


@dataclass(frozen=True)
class NodeTypes:
    """A node input: each node's type, or zero where the data has none."""

    uses_types = True

    def __call__(self, source: Source) -> Tensor:
        untyped = torch.zeros(source.graph.num_nodes(), dtype=torch.int64)
        return source.graph.ndata.get(dgl.NTYPE, untyped).long()
