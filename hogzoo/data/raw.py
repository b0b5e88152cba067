"""What a reader finds, and its conversion to the one form that a ``Dataset`` holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.core.task import task_of
from hogzoo.data.dataset import Dataset, Split
from hogzoo.data.encoding import Encoding
from hogzoo.data.matrices import as_features
from hogzoo.data.merging import TIME, merged_graph
from hogzoo.data.protocols import splits_for
from hogzoo.data.structure import STRUCTURE_NOTE
from hogzoo.data.targets import as_targets
from hogzoo.data.wording import counted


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

    def build(self, split_seed: int | None = None, protocol: str | None = None) -> Dataset:
        """The checked data set. A seed or a protocol puts other splits in place of its own."""
        labels = as_targets(self.name, self.labels, self.task)
        splits, notes = self.splits, self.notes
        if self.features is None:
            notes += (STRUCTURE_NOTE,)
        is_asked = split_seed is not None or protocol is not None
        if (splits is None or is_asked) and task_of(labels).known(labels).any():
            times = self.node_data.get(TIME)
            splits, note = splits_for(protocol, split_seed, self.name, labels, self.node_ids, times)
            notes += (note,)
        return self._dataset(labels, splits or (), notes)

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
