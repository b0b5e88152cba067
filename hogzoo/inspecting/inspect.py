"""Describing a graph before any model is trained on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.data import UNLABELLED, Dataset, load_for_inspection
from hogzoo.graph import KHop, adjacency, count_pairs, statistics
from hogzoo.graph.khop import BYTES_TO_BUILD_A_PAIR, estimate_pairs
from hogzoo.inspecting.advice import advice

# Up to this many walks the k-hop pairs are counted, in about a second; beyond it, estimated.
_MOST_WALKS_COUNTED = 500_000_000
_MOST_CLASSES_IN_A_MATRIX = 1000
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Spread:
    min: float
    median: float
    mean: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Spread":
        middle = float(np.median(values)), float(values.mean(dtype=float))
        return cls(values.min().item(), *middle, values.max().item())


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
    degrees: Spread
    """Of distinct neighbours, in either direction."""
    weights: Spread | None
    edge_types: dict[str, int]
    node_types: dict[str, int]
    features: int
    featureless: bool
    task: str
    classes: int
    """Or labels; 1 for regression."""
    labelled: int
    class_sizes: dict[str, int]
    targets: Spread | None
    """Where they are numbers."""
    metric: str
    splits: int
    split_sizes: dict[str, int]
    """Of split 0."""
    edge_homophily: float | None
    adjusted_homophily: float | None
    label_informativeness: float | None
    compatibility: list[list[float]] | None
    """For each class, the share of its neighbours in each class, ordered as ``class_sizes``."""
    commonest_neighbours: dict[str, dict[str, float]]
    """The three largest of each class's shares, also where classes are too many for a matrix."""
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
    degrees, task, graph = np.diff(matrix.indptr), data.task, data.graph
    known = task.known(data.labels).numpy()
    targets = data.labels[known]
    kinds, rows, gaps = _target_rows(data, targets)
    mixing = statistics.Mixing(matrix[known][:, known], rows, gaps)
    # A number has no column of probabilities, and so no groups of nodes to count.
    names = [*task.probabilities(torch.zeros(0, task.width), data.listed_classes())]
    shares = mixing.compatibility()[: len(names)]
    adjusted = mixing.adjusted_homophily()
    informativeness = mixing.label_informativeness() if task.has_classes else None
    # With few edges to a class, even random classes seem informative.
    beyond_chance = informativeness and (
        informativeness - (mixing.shuffled().label_informativeness() or 0.0)
    )
    labels = np.full(data.num_nodes, UNLABELLED)
    labels[known] = kinds
    is_directed = directed.nnz != matrix.nnz
    parts = data.splits[0].parts() if data.splits else {}
    sources, destinations = graph.edges()
    weights = graph.edata.get(WEIGHT, torch.zeros(0))
    return Inspection(
        name=data.name,
        nodes=data.num_nodes,
        edges=graph.num_edges(),
        pairs=matrix.nnz // 2,
        directed=is_directed,
        self_loops=int((sources == destinations).sum()),
        isolated=int((degrees == 0).sum()),
        components=int(connected_components(matrix, directed=False, return_labels=False)),
        degrees=Spread.of(degrees),
        weights=Spread.of(weights.numpy()) if len(weights) else None,
        edge_types=_counts(graph.edata.get(dgl.ETYPE), data.edge_types),
        node_types=_counts(graph.ndata.get(dgl.NTYPE), data.node_types),
        features=0 if data.is_featureless else data.num_features,
        featureless=data.is_featureless,
        task=task.name,
        classes=data.num_classes,
        labelled=len(targets),
        class_sizes=dict(zip(names, map(int, np.ravel(rows.sum(0))), strict=False)),
        targets=Spread.of(targets.numpy()) if len(targets) and not names else None,
        metric=data.metric,
        splits=len(data.splits),
        split_sizes={part: len(nodes) for part, nodes in parts.items()},
        edge_homophily=mixing.edge_homophily() if names else None,
        adjusted_homophily=adjusted,
        label_informativeness=informativeness,
        compatibility=shares.toarray().tolist()
        if len(names) <= _MOST_CLASSES_IN_A_MATRIX
        else None,
        commonest_neighbours=_commonest(shares, names),
        duplicates=_duplicates(data, labels, sp.csr_array(directed.T)),
        k_hop=_hop_size(data, matrix, hops.k),
        advice=advice(data, adjusted, beyond_chance, is_directed),
        notes=data.notes,
    )


def _target_rows(data: Dataset, targets: Tensor) -> tuple[np.ndarray, sp.csr_array, sp.csr_array]:
    """A number that equal targets share, their ``Task.rows``, and the unknown cells in those."""
    task = data.task.fitted(targets)
    if not len(targets):
        return np.zeros(0, int), *[sp.csr_array((0, task.width))] * 2  # type: ignore[return-value]
    cells = targets.reshape(len(targets), -1).contiguous().numpy()
    # As bytes, NaN equals NaN.
    _, first, kinds = np.unique(cells.view(f"V{cells[0].nbytes}").ravel(), True, True)
    rows, gaps = [], []
    for part in task.scaled(targets[first]).split(_CELLS_AT_ONCE // task.width + 1):
        rows.append(sp.csr_array(task.rows(part).numpy(), dtype=float))
        gaps.append(sp.csr_array(part.isnan().reshape(len(part), -1).numpy(), dtype=float))
        gaps[-1].resize(rows[-1].shape)
    return kinds, sp.csr_array(sp.vstack(rows))[kinds], sp.csr_array(sp.vstack(gaps))[kinds]


def _counts(types: Tensor | None, names: Sequence[str] | None) -> dict[str, int]:
    if types is None or not names:
        return {}
    return dict(zip(names, types.bincount(minlength=len(names)).tolist(), strict=True))


def _commonest(shares: sp.csr_array, names: Sequence[str]) -> dict[str, dict[str, float]]:
    found = {}
    for name, start, end in zip(names, shares.indptr, shares.indptr[1:], strict=False):
        top = start + np.argsort(-shares.data[start:end], kind="stable")[:3]
        found[name] = {names[shares.indices[at]]: float(shares.data[at]) for at in top}
    return found


def _duplicates(data: Dataset, labels: np.ndarray, targets: sp.csr_array) -> Duplicates:
    features = None
    if not data.is_featureless:
        needed = np.diff(targets.indptr) < statistics.TELLING_DEGREE
        features = _rows_of(data, np.flatnonzero(needed))
    groups = statistics.duplicate_groups(targets, labels, features)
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
