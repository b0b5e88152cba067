"""What a reader finds, and its conversion to the one form that a ``Dataset`` holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.core.task import task_of
from hogzoo.data.dataset import Dataset, Split
from hogzoo.data.encoding import Encoding
from hogzoo.data.inductive import (
    INDUCTIVE_NOTE,
    TEST,
    TRAINING,
    ends_of_stages,
    seen_edges,
    with_arrival,
)
from hogzoo.data.matrices import as_features
from hogzoo.data.merging import TIME, check_ends, edge_keys, merged_graph
from hogzoo.data.options import ReadOptions
from hogzoo.data.protocols import NUM_SPLITS, splits_for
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
    metric: str = ""
    """By default one that suits the task and the balance of classes."""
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
    """For each node: ``dgl.NTYPE`` (into ``node_types``), ``TIME`` and the user's own ndata."""
    node_types: tuple[str, ...] | None = None

    def build(self, options: ReadOptions | None = None) -> Dataset:
        """The checked data set, with the splits that ``options`` ask for."""
        options = options or ReadOptions()
        labels = as_targets(self.name, self.labels, self.task)
        notes = self.notes + (STRUCTURE_NOTE,) * (self.features is None)
        is_fitted = bool(options.is_inductive and self.encoding and self.encoding.features)
        splits, found = self._splits(labels, options, 1 if is_fitted else None)
        notes += found
        if not (options.is_inductive and splits):
            return self._dataset(labels, splits, notes)
        notes += (INDUCTIVE_NOTE + " The features are fitted to this one split." * is_fitted,)
        return self._without_later_repeats(splits[0])._dataset(labels, splits, notes)

    def first_split(self, options: ReadOptions) -> Split | None:
        """Whatever is fitted may see its training targets, and only the nodes that have arrived."""
        splits, _ = self._splits(as_targets(self.name, self.labels, self.task), options, 1)
        return splits[0] if splits else None

    def _splits(
        self, labels: Tensor, options: ReadOptions, most: int | None
    ) -> tuple[tuple[Split, ...], tuple[str, ...]]:
        splits, notes, times = self.splits, [], self.node_data.get(TIME)
        if (splits is None or options.replaces_splits) and task_of(labels).known(labels).any():
            asked = options.protocol, options.split_seed
            count = most or NUM_SPLITS
            splits, note = splits_for(*asked, self.name, labels, self.node_ids, times, count)
            notes.append(note)
        splits = (splits or ())[:most]
        if options.is_inductive:
            ends = check_ends(self.name, (self.sources, self.targets), len(labels))
            edge_times = self.edge_data.get(TIME)
            latest = ends_of_stages(splits[0], times)[TRAINING] if splits else np.inf
            if edge_times is not None and len(edge_times) and (edge_times > latest).all():
                raise DataError(
                    f"{self.name}: every edge is later than the training nodes. "
                    "Give the times of nodes and edges in the same units."
                )
            splits = tuple(with_arrival(s, ends, len(labels), times, edge_times) for s in splits)
        return splits, tuple(notes)

    def as_in_training(
        self, split: Split | None
    ) -> "tuple[RawData, np.ndarray | None, np.ndarray]":
        """What training sees, a mask of its nodes unless it sees all, and its training nodes."""
        if split is None or split.arrival is None:
            return self, None, np.empty(0, np.int64) if split is None else split.train.numpy()
        is_there, ends = split.arrival.numpy() == TRAINING, (self.sources, self.targets)
        latest = ends_of_stages(split, self.node_data.get(TIME))[TRAINING]
        kept, rows = seen_edges(is_there, ends, self.edge_data.get(TIME), latest), is_there.cumsum()
        features = sp.csr_array(self.features) if sp.issparse(self.features) else self.features
        ids = np.array([*(self.node_ids or map(str, range(len(is_there))))], object)
        seen = RawData(
            self.name,
            rows[self.sources[kept]] - 1,
            rows[self.targets[kept]] - 1,
            None if features is None else features[np.flatnonzero(is_there)],
            self.labels[is_there],
            undirected=self.undirected,
            node_ids=ids[is_there].tolist(),
            task=self.task,
        )
        return seen, is_there, rows[split.train.numpy()] - 1

    def _without_later_repeats(self, split: Split) -> "RawData":
        """Merged, an edge's repeats in a later stage would reach training through its data."""
        if TIME not in self.edge_data or self.edge_data.keys() <= {TIME, dgl.ETYPE}:
            return self
        times = np.nan_to_num(self.edge_data[TIME], nan=-np.inf)
        stages = ends_of_stages(split, self.node_data.get(TIME)).searchsorted(times)
        ends = self.sources, self.targets
        ends = (np.minimum(*ends), np.maximum(*ends)) if self.undirected else ends
        types = self.edge_data.get(dgl.ETYPE, np.zeros(1, np.int64))
        keys = edge_keys(*ends, len(self.labels)) * (types.max(initial=0) + 1) + types
        groups, first = np.unique(keys, return_inverse=True)[1], np.full(len(keys), TEST)
        np.minimum.at(first, groups, stages)
        kept = stages == first[groups]
        data = {key: column[kept] for key, column in self.edge_data.items()}
        return replace(self, sources=self.sources[kept], targets=self.targets[kept], edge_data=data)

    def unsplit(self) -> Dataset:
        """To be predicted. Weights of one stay, since the training graph may have had others."""
        labels = as_targets(self.name, self.labels, self.task)
        return self._dataset(labels, (), self.notes, keeps_ones=True)

    def _dataset(
        self,
        labels: Tensor,
        splits: tuple[Split, ...],
        notes: tuple[str, ...],
        keeps_ones: bool = False,
    ) -> Dataset:
        ends = self.sources, self.targets
        graph, repeats = merged_graph(
            self.name, ends, len(labels), self.edge_data, self.undirected, keeps_ones
        )
        graph.ndata.update({key: torch.tensor(column) for key, column in self.node_data.items()})
        if repeats:
            summed = ", adding their weights" * (WEIGHT in graph.edata)
            notes += (f"Merged {counted(repeats, 'repeated edge')}{summed}.",)
        encoding = self.encoding or (Encoding(features=[]) if self.features is None else None)
        return Dataset(
            name=self.name,
            graph=graph,
            features=as_features(self.name, self.features, len(labels)),
            labels=labels,
            num_classes=_width(labels, self.class_names),
            splits=splits,
            metric=self.metric,
            notes=notes,
            ogb_evaluator=self.ogb_evaluator,
            node_ids=self.node_ids,
            class_names=self.class_names,
            encoding=encoding.model_dump() if encoding else None,
            edge_types=self.edge_types if dgl.ETYPE in graph.edata else None,
            node_types=self.node_types,
        )


def _width(labels: Tensor, class_names: Sequence[str] | None) -> int:
    if labels.is_floating_point():
        return task_of(labels).width
    return len(class_names) if class_names else int(labels.max()) + 1
