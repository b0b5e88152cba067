"""Both directions of the edges as one relation, so that one sample serves all its channels."""

from dataclasses import dataclass

import numpy as np
import torch

from hogzoo.core import Relation, Source
from hogzoo.graph.matrices import adjacency, among
from hogzoo.graph.relations import Neighbours, normalised, relation_from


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
