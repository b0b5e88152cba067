"""Which nodes inductive training sees, and features that depend on the edges that it sees."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from hogzoo.data.dataset import Dataset, Split
from hogzoo.data.merging import Ends
from hogzoo.data.structure import STRUCTURE_PARTS, structure_features

TRAINING, VALIDATION, TEST = range(3)
INDUCTIVE_NOTE = "Training is inductive: it sees no validation or test node."
_UNKNOWN = -1


def with_arrival(
    split: Split,
    ends: Ends,
    num_nodes: int,
    node_times: np.ndarray | None,
    edge_times: np.ndarray | None,
) -> Split:
    """A node in no set arrives at its time, or else once it is connected to one that has.

    So nodes that only a held-out node's edges name are held out with it.
    """
    from scipy.sparse.csgraph import connected_components

    arrival, latest = np.full(num_nodes, _UNKNOWN, np.int8), ends_of_stages(split, node_times)
    if node_times is not None:
        arrival[:] = np.where(np.isnan(node_times), _UNKNOWN, latest.searchsorted(node_times))
    for stage, part in enumerate(split.parts().values()):
        arrival[part.numpy()] = stage
    is_open = arrival == _UNKNOWN
    arrival[is_open] = TEST
    for stage in (VALIDATION, TRAINING) if is_open.any() else ():
        is_there = ~is_open & (arrival <= stage)
        kept = seen_edges(is_there | is_open, ends, edge_times, latest[stage])
        links = np.ones(kept.sum(), bool), (ends[0][kept], ends[1][kept])
        _, groups = connected_components(sp.csr_array(links, (num_nodes,) * 2), directed=False)
        arrival[is_open & np.isin(groups, groups[is_there])] = stage
    return replace(split, arrival=torch.from_numpy(arrival))


def ends_of_stages(split: Split, node_times: np.ndarray | None) -> np.ndarray:
    """The latest times that training and validation see."""
    if node_times is None:
        return np.full(2, np.inf)
    return np.array([node_times[part.numpy()].max() for part in (split.train, split.val)])


def seen_edges(
    is_there: np.ndarray,
    ends: Ends,
    times: np.ndarray | None,
    latest: float,
) -> np.ndarray:
    kept = is_there[ends[0]] & is_there[ends[1]]
    return kept if times is None else kept & ~(times > latest)


def with_fresh_structure(data: Dataset) -> Dataset:
    """For a graph that was cut: the features that came from its edges are made again."""
    if data.is_featureless:
        return replace(data, features=torch.empty(data.num_nodes, 0))
    if not (part := (data.encoding or {}).get("structure")):
        return data
    width = STRUCTURE_PARTS[part]
    own = data.features.index_select(1, torch.arange(data.num_features - width))
    fresh = structure_features(data.graph, data.node_ids)[:, :width]
    features = torch.cat([own, fresh.to_sparse() if own.is_sparse else fresh], 1)
    return replace(data, features=features.coalesce() if own.is_sparse else features)
