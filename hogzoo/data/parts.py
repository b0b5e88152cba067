"""Some of a data set's nodes, in any order, as a data set."""

from dataclasses import replace

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.data.dataset import Dataset


def part_of(data: Dataset, nodes: Tensor, edges: Tensor | None = None) -> Dataset:
    """Without splits. Of the edges among ``nodes``, it keeps those that ``edges`` marks, or all."""
    rows = torch.full((data.num_nodes,), -1).index_copy_(0, nodes, torch.arange(len(nodes)))
    sources, destinations = (rows[ends.long()] for ends in data.graph.edges())
    kept = (sources >= 0) & (destinations >= 0) & (True if edges is None else edges)
    graph = dgl.graph((sources[kept], destinations[kept]), num_nodes=len(nodes))
    graph.edata.update({name: values[kept] for name, values in data.graph.edata.items()})
    graph.ndata.update({name: values[nodes] for name, values in data.graph.ndata.items()})
    features, ids = data.features.index_select(0, nodes), np.array(data.listed_ids(), object)
    return replace(
        data,
        graph=graph,
        features=features.coalesce() if features.is_sparse else features,
        labels=data.labels[nodes],
        node_ids=ids[nodes.numpy()].tolist(),
        splits=(),
    )
