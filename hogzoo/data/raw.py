"""What a reader finds, and its conversion to the one form that a ``Dataset`` holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core.metrics import ACCURACY
from hogzoo.data.dataset import UNLABELLED, Dataset, Split
from hogzoo.data.encoding import Encoding
from hogzoo.data.matrices import as_features
from hogzoo.data.splits import random_splits
from hogzoo.data.structure import STRUCTURE_NOTE
from hogzoo.data.targets import as_targets
from hogzoo.data.wording import counted
from hogzoo.errors import DataError


@dataclass(frozen=True, eq=False)
class RawData:
    """Arrays as a source holds them, of any numeric type and not yet checked."""

    name: str
    sources: np.ndarray
    targets: np.ndarray
    features: np.ndarray | Tensor | sp.spmatrix | None
    """One row for each node. A tensor is sparse COO. None asks for features from the structure."""
    labels: np.ndarray
    """Negative or NaN for an unlabelled node."""
    splits: tuple[Split, ...] | None = None
    """None asks for random splits."""
    undirected: bool = False
    """Whether each edge stands for both directions."""
    metric: str = ACCURACY
    notes: tuple[str, ...] = ()
    ogb_evaluator: str | None = None
    node_ids: Sequence[str] | None = None
    class_names: tuple[str, ...] | None = None
    encoding: Encoding | None = None
    task: str | None = None
    """What ``labels`` are, if that is settled; see ``Dataset.labels`` for each task's form."""
    edge_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each listed edge: ``WEIGHT``, ``dgl.ETYPE`` (into ``edge_types``) and further numbers."""
    edge_types: tuple[str, ...] | None = None
    node_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each node: ``dgl.NTYPE`` (into ``node_types``)."""
    node_types: tuple[str, ...] | None = None

    def build(self, split_seed: int | None = None) -> Dataset:
        """The checked data set. ``split_seed`` puts random splits in place of its own."""
        labels = as_targets(self.name, self.labels)
        splits, notes = self.splits, self.notes
        if self.features is None:
            notes += (STRUCTURE_NOTE,)
        if (splits is None or split_seed is not None) and labels.max() != UNLABELLED:
            splits = random_splits(labels, seed=split_seed or 0, node_ids=self.node_ids)
            notes += (random_splits_note(split_seed or 0),)
        return self._dataset(labels, splits or (), notes)

    def unsplit(self) -> Dataset:
        return self._dataset(as_targets(self.name, self.labels), (), self.notes)

    def _dataset(
        self, labels: Tensor, splits: tuple[Split, ...], notes: tuple[str, ...]
    ) -> Dataset:
        graph, repeats = self._graph(len(labels))
        if repeats:
            notes += (f"Merged {counted(repeats, 'repeated edge')}.",)
        encoding = self.encoding or (Encoding(features=[]) if self.features is None else None)
        return Dataset(
            name=self.name,
            graph=graph,
            features=as_features(self.name, self.features, len(labels)),
            labels=labels,
            num_classes=len(self.class_names) if self.class_names else int(labels.max()) + 1,
            splits=splits,
            metric=self.metric,
            notes=notes,
            ogb_evaluator=self.ogb_evaluator,
            node_ids=self.node_ids,
            class_names=self.class_names,
            encoding=encoding.model_dump() if encoding else None,
        )

    def _graph(self, num_nodes: int) -> tuple[dgl.DGLGraph, int]:
        """The graph, and how many of the listed edges were repeats."""
        for ids in (self.sources, self.targets):
            if len(ids) and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= num_nodes):
                raise DataError(
                    f"{self.name}: edges must join integer node ids from 0 to {num_nodes - 1}."
                )
        keys = distinct(edge_keys(self.sources, self.targets, num_nodes))
        repeats = len(self.sources) - len(keys)
        if self.undirected:
            keys = distinct(
                np.concatenate([keys, edge_keys(self.targets, self.sources, num_nodes)])
            )
        sources = keys // num_nodes  # with the subtraction, several times faster than divmod
        ends = torch.from_numpy(sources), torch.from_numpy(keys)
        ends[1].sub_(ends[0], alpha=num_nodes)
        return dgl.graph(ends, num_nodes=num_nodes), repeats


def random_splits_note(seed: int) -> str:
    return f"The splits are random: 48/32/20 of each class, with seed {seed}."


def edge_keys(sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> np.ndarray:
    """One integer for each edge, which ``divmod(key, num_nodes)`` takes apart."""
    keys = np.multiply(sources, num_nodes, dtype=np.int64, casting="unsafe")
    return np.add(keys, targets, out=keys, dtype=np.int64, casting="unsafe")


def has_opposite_edges(sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> bool:
    """Whether any two nodes are listed in both directions."""
    # An edge and its opposite are both in this slice or both out. It usually settles the question.
    few = np.flatnonzero(sources.astype(np.uint8) ^ targets.astype(np.uint8) == 1)
    for chosen in (few, sources != targets):
        ends = sources[chosen], targets[chosen]
        forward, backward = (distinct(edge_keys(*pair, num_nodes)) for pair in (ends, ends[::-1]))
        if len(distinct(np.concatenate([forward, backward]))) < 2 * len(forward):
            return True
    return False


def distinct(keys: np.ndarray) -> np.ndarray:
    """``np.unique``, several times faster on millions of integers. Sorts ``keys`` in place."""
    if (keys[1:] > keys[:-1]).all():
        return keys
    keys.sort()
    is_first = np.ones(len(keys), dtype=bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys if is_first.all() else keys[is_first]
