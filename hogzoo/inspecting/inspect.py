"""Describing a graph before any model is trained on it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from hogzoo.data import UNLABELLED, Dataset, load_for_inspection
from hogzoo.graph import KHop, adjacency, count_pairs, statistics
from hogzoo.graph.khop import BYTES_TO_BUILD_A_PAIR, estimate_pairs

# Up to this many walks the k-hop pairs are counted, in about a second; beyond it, estimated.
_MOST_WALKS_COUNTED = 500_000_000
# Rules of thumb: adjusted homophily from which smoothing helps, and informativeness worth using.
_HOMOPHILOUS = 0.4
_INFORMATIVE = 0.05


@dataclass(frozen=True)
class Degrees:
    """Of distinct neighbours, in either direction."""

    min: int
    median: float
    mean: float
    max: int


@dataclass(frozen=True)
class Duplicates:
    nodes: int
    """Labelled nodes that have a duplicate."""
    leaked: int
    """In split 0, validation and test nodes with a duplicate among the training nodes."""


@dataclass(frozen=True)
class HopSize:
    k: int
    pairs: int
    exact: bool
    bytes: int
    """About what building all the pairs takes."""


@dataclass(frozen=True)
class Inspection:
    """The measures of homophily use every label, and each pair of labelled neighbours once."""

    name: str
    nodes: int
    edges: int
    """As stored: one for each direction."""
    pairs: int
    """Of distinct nodes joined in either direction."""
    directed: bool
    self_loops: int
    isolated: int
    components: int
    degrees: Degrees
    features: int
    featureless: bool
    classes: int
    labelled: int
    class_sizes: dict[str, int]
    metric: str
    splits: int
    split_sizes: dict[str, int]
    """Of split 0."""
    edge_homophily: float | None
    adjusted_homophily: float | None
    label_informativeness: float | None
    compatibility: list[list[float]]
    """For each class, the share of its neighbours in each class, ordered as ``class_sizes``."""
    duplicates: Duplicates
    k_hop: HopSize
    advice: str
    notes: tuple[str, ...]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def inspect(data: Any = None, *, k: int = 2, **options: Any) -> Inspection:
    """Sizes, degrees, homophily, duplicates and the ``k``-hop size of what ``load`` takes."""
    hops = KHop(k)
    data = load_for_inspection(data, **options)
    directed, matrix = adjacency(data.graph, directed=True), adjacency(data.graph)
    degrees, labels = np.diff(matrix.indptr), data.labels.numpy()
    sizes = np.bincount(labels[labels != UNLABELLED], minlength=data.num_classes)
    pairs = statistics.class_pairs(matrix, labels, data.num_classes)
    adjusted = statistics.adjusted_homophily(pairs)
    informativeness = statistics.label_informativeness(pairs)
    is_directed = directed.nnz != matrix.nnz
    parts = data.splits[0].parts() if data.splits else {}
    sources, targets = data.graph.edges()
    return Inspection(
        name=data.name,
        nodes=data.num_nodes,
        edges=data.graph.num_edges(),
        pairs=matrix.nnz // 2,
        directed=is_directed,
        self_loops=int((sources == targets).sum()),
        isolated=int((degrees == 0).sum()),
        components=int(connected_components(matrix, directed=False, return_labels=False)),
        degrees=Degrees(
            int(degrees.min()), float(np.median(degrees)), float(degrees.mean()), int(degrees.max())
        ),
        features=0 if data.is_featureless else data.num_features,
        featureless=data.is_featureless,
        classes=data.num_classes,
        labelled=int(sizes.sum()),
        class_sizes=dict(zip(data.listed_classes(), sizes.tolist(), strict=True)),
        metric=data.metric,
        splits=len(data.splits),
        split_sizes={part: len(nodes) for part, nodes in parts.items()},
        edge_homophily=statistics.edge_homophily(pairs),
        adjusted_homophily=adjusted,
        label_informativeness=informativeness,
        compatibility=statistics.compatibility(pairs).tolist(),
        duplicates=_duplicates(data, sp.csr_array(directed.T)),
        k_hop=_hop_size(data, matrix, hops.k),
        advice=_advice(data, adjusted, informativeness, is_directed),
        notes=data.notes,
    )


def _duplicates(data: Dataset, targets: sp.csr_array) -> Duplicates:
    features = None
    if not data.is_featureless:
        needed = np.diff(targets.indptr) < statistics.TELLING_DEGREE
        features = _rows_of(data, np.flatnonzero(needed))
    groups = statistics.duplicate_groups(targets, data.labels.numpy(), features)
    leaked = 0
    if data.splits:
        train, *held_out = (groups[nodes.numpy()] for nodes in data.splits[0].parts().values())
        leaked = int(np.isin(np.concatenate(held_out), train).sum())
    return Duplicates(int((np.bincount(groups)[groups] > 1).sum()), leaked)


def _rows_of(data: Dataset, nodes: np.ndarray) -> sp.csr_array:
    """The features, with zeros in every other node's row."""
    entries = data.features.index_select(0, torch.from_numpy(nodes)).to_sparse_coo().coalesce()
    rows, columns = entries.indices().numpy()
    return sp.csr_array((entries.values().numpy(), (nodes[rows], columns)), data.features.shape)


def _hop_size(data: Dataset, matrix: sp.csr_array, k: int) -> HopSize:
    walks = np.zeros(data.num_nodes)
    for _ in range(k):
        walks = np.minimum(matrix @ (walks + 1), matrix.nnz)
    exact = bool(walks.sum() <= _MOST_WALKS_COUNTED)
    pairs = int(count_pairs(data.graph, k) if exact else estimate_pairs(matrix, k))
    return HopSize(k, pairs, exact, pairs * BYTES_TO_BUILD_A_PAIR)


def _advice(
    data: Dataset, adjusted: float | None, informativeness: float | None, is_directed: bool
) -> str:
    if adjusted is None or informativeness is None:
        return "Too few edges join labelled nodes of different classes to suggest a model."
    if adjusted >= _HOMOPHILOUS:
        models = "hog-plus, " + ("label-prop or linkx" if data.is_featureless else "gcn or appnp")
        return f"Neighbours tend to share a class: try {models}."
    if informativeness >= _INFORMATIVE:
        finding = "Neighbours' classes often differ, but in a pattern"
        models = "hog-plus, hog-gcn or h2gcn"
    else:
        finding = "A neighbour's class says little about a node's"
        models = "hog-plus or sage against mlp"
    if data.is_featureless:
        models = "hog-plus or linkx"
    return f"{finding}: try {models}{', and dir-gcn for the direction' * is_directed}."
