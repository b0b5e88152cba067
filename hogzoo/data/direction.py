"""Whether a list of edges that does not give its direction has one."""

import numpy as np

from hogzoo.data.merging import distinct, edge_keys

BOTH_WAYS_SHARE = 0.01
"""With fewer of its edges listed both ways, a list has a few repeats and not a direction."""
_SAMPLED_FROM = 2**19
UNDIRECTED = "the graph is read as undirected"
"""In the notes of arrays whose edges were given both directions. Saved runs are searched for it."""


def looks_directed(sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> bool:
    if len(sources) >= _SAMPLED_FROM:
        # An edge and its reverse are both in this sample or both out.
        few = np.flatnonzero((sources.astype(np.uint8) + targets.astype(np.uint8)) & 31 == 0)
        share = _share_both_ways(sources[few], targets[few], num_nodes)
        if len(few) * 64 > len(sources) and abs(share / BOTH_WAYS_SHARE - 1) > 0.3:
            return share > BOTH_WAYS_SHARE
    return _share_both_ways(sources, targets, num_nodes) >= BOTH_WAYS_SHARE


def _share_both_ways(sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> float:
    pairs = edge_keys(np.minimum(sources, targets), np.maximum(sources, targets), num_nodes)
    pairs = distinct((2 * pairs + (sources > targets))[sources != targets]) >> 1
    return 2 * int(np.count_nonzero(pairs[1:] == pairs[:-1])) / max(len(pairs), 1)
