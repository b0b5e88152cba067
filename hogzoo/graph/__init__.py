"""Pure transforms of a graph's structure."""

from hogzoo.graph.bridge import csr_of
from hogzoo.graph.khop import KHop, count_pairs, k_hop_graph
from hogzoo.graph.matrices import adjacency
from hogzoo.graph.relations import Neighbours, normalised, relation_from

__all__ = [
    "KHop",
    "Neighbours",
    "adjacency",
    "count_pairs",
    "csr_of",
    "k_hop_graph",
    "normalised",
    "relation_from",
]
