"""Features for a graph that has none, from its edges and ids alone.

Saved runs compute them again, so any change here needs a new version of the encoding.
"""

from collections.abc import Sequence
from hashlib import blake2b

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.graph.matrices import adjacency
from hogzoo.graph.roles import ROLE_WIDTH, roles

POSITION_WIDTH = 64
STRUCTURE_WIDTH = ROLE_WIDTH + POSITION_WIDTH
STRUCTURE_PARTS = {"roles": ROLE_WIDTH, "positions": STRUCTURE_WIDTH}
"""How many of the features a table takes beside its own columns."""
SMOOTHING_STEPS = 3
# The root mean square of a position. At 1, these many columns crowd out the roles.
POSITION_SIZE = 0.3
STRUCTURE_NOTE = (
    f"There are no features, so {STRUCTURE_WIDTH} are made from the edges: degrees and each "
    "node's position in the graph. The models hog-plus, label-prop and linkx suit this case."
)


def structure_features(graph: dgl.DGLGraph, node_ids: Sequence[str] | None) -> Tensor:
    """Each node's role, from degrees, and its position, from the ids within a few hops."""
    directed = adjacency(graph, directed=True)
    neighbours = sp.csr_array(directed.maximum(directed.T))
    ids = [*map(str, range(graph.num_nodes()))] if node_ids is None else node_ids
    parts = roles(directed, neighbours), _positions(neighbours, ids)
    return torch.from_numpy(np.concatenate(parts, axis=1, dtype=np.float32))


def _positions(neighbours: sp.csr_array, ids: Sequence[str]) -> np.ndarray:
    """Signs hashed from each id and smoothed along the edges, so near nodes get like vectors."""
    digests = b"".join(
        blake2b(id_.encode(), digest_size=POSITION_WIDTH // 8).digest() for id_ in ids
    )
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, POSITION_WIDTH)
    vectors = 2 * bits.astype(np.float32) - 1
    for _ in range(SMOOTHING_STEPS):
        vectors += neighbours @ vectors
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return vectors * (POSITION_SIZE * POSITION_WIDTH**0.5)
