"""The records that every loader returns, and the checks that hold whatever the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from math import isnan
from pathlib import Path
from runpy import run_path
from typing import TYPE_CHECKING, Any

import dgl
import torch
from torch import Tensor

from hogzoo.core.metrics import ACCURACY, MACRO_F1, MAE, RMSE, ROC_AUC, as_metric
from hogzoo.core.task import UNLABELLED as UNLABELLED
from hogzoo.core.task import Task, task_of
from hogzoo.data.structure import STRUCTURE_WIDTH, structure_features
from hogzoo.disk.structure import IN_MEMORY, DiskGraph
from hogzoo.errors import DataError, SettingError

_ALWAYS_DEFINED = (MACRO_F1, RMSE, ACCURACY, MAE)


@dataclass(frozen=True, eq=False)
class Split:
    """Three disjoint sets of labelled nodes, as sorted int64 ids. Only ``test`` may be empty."""

    train: Tensor
    val: Tensor
    test: Tensor
    arrival: Tensor | None = None
    """For inductive training: whether each node is first seen in training (0), at validation (1) or
    at the test (2). Without it, training sees the whole graph."""

    def parts(self) -> dict[str, Tensor]:
        return {"train": self.train, "val": self.val, "test": self.test}

    def __repr__(self) -> str:
        return f"Split({len(self.train):,} train, {len(self.val):,} val, {len(self.test):,} test)"


@dataclass(frozen=True)
class Reference:
    """Where data is kept that is too large to copy."""

    folder: Path
    reading: dict[str, Any] | None = None
    """For data that stays on disk, the options of ``load`` that give its edges and features."""
    stamp: list[int] | None = None
    """The size and time of the features' file."""
    fingerprint: str | None = None
    """Where the folder states it."""
    may_be_read: bool = False
    """Whether it may be read whole for a model that needs that: unless told to stay on disk."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One graph with its features, labels and splits. Construction checks that they agree."""

    name: str
    graph: dgl.DGLGraph
    """On the CPU, with the source's edge direction.

    Where the source has them, ``edata`` holds ``weight`` (float32), ``dgl.ETYPE`` (int64) and
    further columns of numbers, and ``ndata`` holds ``dgl.NTYPE``. Parallel edges differ in type.
    """
    features: Tensor
    """Nodes x features, finite float32: dense, or coalesced sparse COO.

    A featureless graph is given no columns, and makes them from its structure on first use.
    """
    labels: Tensor
    """The targets, whose form gives the ``task``.

    Classes are int64, from 0 to ``num_classes - 1``, or ``UNLABELLED``. Several labels are float32,
    nodes x labels, and numbers are float64; both are NaN where unknown.
    """
    num_classes: int
    """The classes or the labels; 1 for regression."""
    splits: tuple[Split, ...]
    """Empty for data that is loaded only to be predicted."""
    metric: str = ""
    """By default one that suits the task and the balance of classes."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the data was read."""
    ogb_evaluator: str | None = None
    """The name under which OGB's ``Evaluator`` computes accuracy, for data in OGB's layout."""
    node_ids: Sequence[str] | None = None
    """Each node's id as it was typed. None means that the ids are the positions, from 0."""
    class_names: tuple[str, ...] | None = None
    """Each class as it was typed. None means that the names are the numbers, from 0."""
    encoding: dict[str, Any] | None = None
    """How columns became features, as JSON data. None if the source gave a feature matrix."""
    edge_types: tuple[str, ...] | None = None
    """The name of each value of ``graph.edata[dgl.ETYPE]``."""
    node_types: tuple[str, ...] | None = None
    """The same for ``graph.ndata[dgl.NTYPE]``."""
    reference: Reference | None = None
    """With one, a saved run names the data's folder and holds no copy."""

    def __post_init__(self) -> None:
        self._check_labels()
        self._check_names()
        if self.is_featureless and not self.features.shape[-1]:
            object.__delattr__(self, "features")
        elif not self.on_disk:  # those are checked as they are read
            self._check_features()
        for index, split in enumerate(self.splits):
            self._check_split(split, f"split {index}")
        if not self.metric:
            object.__setattr__(self, "metric", self._default_metric())
        object.__setattr__(self, "metric", as_metric(self.metric))

    def _default_metric(self) -> str:
        """The task's, unless a validation set leaves that undefined."""
        usual = self.task.default_metric(self._training_targets())
        if not any(self._is_undefined(usual, split.val) for split in self.splits):
            return usual
        return next((name for name in _ALWAYS_DEFINED if name in self.task.metrics), usual)

    def _is_undefined(self, metric: str, nodes: Tensor) -> bool:
        if metric in _ALWAYS_DEFINED or metric not in self.task.metrics or not len(nodes):
            return False
        targets = self.labels[nodes]
        return isnan(self.task.score_of_guessing(metric, targets, targets))

    @cached_property
    def task(self) -> Task:
        """Fitted to the first split's training nodes. A run has its own."""
        return self._unfitted_task.fitted(self._training_targets())

    @property
    def _unfitted_task(self) -> Task:
        return task_of(self.labels, self.num_classes)

    def _training_targets(self) -> Tensor:
        known = self.splits[0].train if self.splits else self._unfitted_task.known(self.labels)
        return self.labels[known]

    if not TYPE_CHECKING:  # to a type checker, it would make every attribute valid

        def __getattr__(self, name: str) -> Tensor:
            if name != "features":
                raise AttributeError(f"'Dataset' object has no attribute {name!r}")
            object.__setattr__(self, name, structure_features(self.graph, self.node_ids))
            return self.features

    @property
    def on_disk(self) -> bool:
        """If so, ``graph`` tells only its sizes, and ``features`` its shape and ``[nodes]``."""
        return isinstance(self.graph, DiskGraph)

    def require_in_memory(self) -> None:
        if self.on_disk:
            raise SettingError(f"This needs all of {self.name}, which is on disk. {IN_MEMORY}")

    @property
    def is_featureless(self) -> bool:
        """Whether ``features`` are made from the structure, because the source had none."""
        return self.encoding is not None and not self.encoding.get("features")

    @property
    def num_nodes(self) -> int:
        return len(self.labels)

    @property
    def num_features(self) -> int:
        return self.features.shape[1] if "features" in vars(self) else STRUCTURE_WIDTH

    def listed_ids(self) -> list[str]:
        """``node_ids``, or else the positions, as text."""
        return [*map(str, range(self.num_nodes) if self.node_ids is None else self.node_ids)]

    def listed_classes(self) -> tuple[str, ...]:
        """``class_names``, or else the numbers, as text."""
        return self.class_names or tuple(map(str, range(self.num_classes)))

    def check_trainable(self) -> None:
        """Refuse data that could be predicted, but not learned from."""
        task, metric = self.task, self.metric
        known = self.labels[task.known(self.labels)].nan_to_num(0)
        if not len(known):
            raise self._unusable("no node has a label.")
        if (known == known[0]).all():
            if not task.has_classes:
                raise self._unusable("every labelled node has the same target.")
            name = repr(self.class_names[known[0]]) if self.class_names else int(known[0])
            raise self._unusable(
                f"every labelled node is in class {name}; at least two classes are needed."
            )
        if reason := task.unsuited(metric):
            raise self._unusable(reason)
        if not self.splits:
            raise self._unusable("there is no split.")
        for index, split in enumerate(self.splits):
            for part, nodes in split.parts().items():
                where = f"the {part} set of split {index}"
                if not len(nodes) and part != "test":
                    raise self._unusable(f"{where} is empty.")
                if (part != "test" or metric == ROC_AUC) and self._is_undefined(metric, nodes):
                    raise self._unusable(
                        f"{where} has only one class or value, so {metric} is undefined. "
                        "Use other splits, or another --metric."
                    )

    def split(self, index: int) -> Split:
        """``splits[index]``, with a user's error for one that does not exist."""
        last = len(self.splits) - 1
        if not 0 <= index <= last:
            known = {-1: "no splits", 0: "only split 0"}.get(last, f"splits 0 to {last}")
            raise SettingError(f"There is no split {index}: {self.name} has {known}.")
        return self.splits[index]

    def score(self, outputs: Tensor, nodes: Tensor) -> float:
        """This data set's metric on the labelled ``nodes``; NaN if there are none.

        ``outputs`` are what ``Run.predict`` gives, or for classes also logits, on any device, with
        a row either for each of ``nodes``, in their order, or for each node of the graph.
        """
        if outputs.shape == (self.num_nodes, self.num_classes) and len(nodes) != self.num_nodes:
            outputs = outputs.detach()[nodes.to(outputs.device)]
        if outputs.shape != (len(nodes), self.num_classes):
            raise SettingError(
                f"Expected outputs with {len(nodes)} or {self.num_nodes} rows and "
                f"{self.num_classes} columns, not shape {tuple(outputs.shape)}."
            )
        if not len(nodes):
            return float("nan")
        labels = self.labels[nodes.cpu()]
        if not self.task.known(labels).all():
            raise SettingError("Unlabelled nodes cannot be scored.")
        # NumPy has no bfloat16.
        rows = outputs.detach().to("cpu", torch.promote_types(outputs.dtype, torch.float32))
        if self.ogb_evaluator and self.metric == ACCURACY and self.task.has_classes:
            answers = {"y_true": labels[:, None], "y_pred": rows.argmax(1, keepdim=True)}
            return float(_ogb_evaluator(self.ogb_evaluator).eval(answers)["acc"])
        return self.task.score(self.metric, rows, labels)

    def to_dgl(self, split: int = 0) -> dgl.DGLGraph:
        """A copy as one graph, with ndata ``feat`` (dense), ``label`` and that split's masks."""
        self.require_in_memory()
        graph = self.graph.clone()
        for part, nodes in self.split(split).parts().items():
            mask = torch.zeros(self.num_nodes, dtype=torch.bool)
            graph.ndata[f"{part}_mask"] = mask.index_fill_(0, nodes, True)
        features = self.features
        graph.ndata["feat"] = features.to_dense() if features.is_sparse else features.clone()
        graph.ndata["label"] = self.labels.clone()
        return graph

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, nodes={self.num_nodes}, edges={self.graph.num_edges()}, "
            f"features={self.num_features}, classes={self.num_classes}, "
            f"splits={len(self.splits)}, metric={self.metric!r})"
        )

    def _unusable(self, reason: str) -> DataError:
        return DataError(f"{self.name}: {reason}")

    def _check_labels(self) -> None:
        labels, count = self.labels, self.graph.num_nodes()
        forms = {
            torch.int64: (count,),
            torch.float64: (count,),
            torch.float32: (count, self.num_classes),
        }
        if labels.shape != forms.get(labels.dtype) or self._unfitted_task.width != self.num_classes:
            raise self._unusable(
                f"expected one int64 label for each of {count} nodes (or a float64 number, or a "
                f"float32 row of labels), not {labels.dtype} of shape {tuple(labels.shape)}."
            )
        if fault := self._unfitted_task.fault(labels):
            raise self._unusable(fault)

    def _check_names(self) -> None:
        if self.node_ids is not None and len(self.node_ids) != self.num_nodes:
            raise self._unusable(f"there are {len(self.node_ids)} ids for {self.num_nodes} nodes.")
        if self.class_names is not None and len(self.class_names) != self.num_classes:
            raise self._unusable(
                f"there are {len(self.class_names)} names for {self.num_classes} classes."
            )

    def _check_features(self) -> None:
        features = self.features
        if features.ndim != 2 or len(features) != self.num_nodes or not features.shape[1]:
            raise self._unusable(
                f"features must have a row for each of {self.num_nodes} nodes and at least one "
                f"column, not shape {tuple(features.shape)}."
            )
        is_coalesced = features.is_sparse and features.is_coalesced()
        if features.dtype != torch.float32 or not (
            features.layout == torch.strided or is_coalesced
        ):
            raise self._unusable("features must be float32, and dense or coalesced sparse COO.")
        values = features.values() if features.is_sparse else features
        # The extremes show any NaN or infinity, without a mask as large as the features.
        if values.numel() and not all(extreme.isfinite() for extreme in values.aminmax()):
            first = int((~values.isfinite()).nonzero()[0, 0])
            node = int(features.indices()[0, first]) if features.is_sparse else first
            raise self._unusable(
                f"the features of node {node} are NaN, infinite or too large for float32."
            )

    def _check_split(self, split: Split, title: str) -> None:
        taken = torch.zeros(self.num_nodes, dtype=torch.bool)
        for part, nodes in split.parts().items():
            where = f"the {part} set of {title}"
            if not len(nodes):
                continue
            if nodes.dtype != torch.int64 or nodes.ndim != 1 or (nodes.diff() <= 0).any():
                raise self._unusable(f"{where} must be sorted int64 node ids, without repeats.")
            if nodes[0] < 0 or nodes[-1] >= self.num_nodes:
                raise self._unusable(f"{where} has ids outside 0 to {self.num_nodes - 1}.")
            if len(shared := nodes[taken[nodes]]):
                raise self._unusable(f"{where} overlaps another set, at node {int(shared[0])}.")
            taken[nodes] = True
            if len(unlabelled := nodes[~self._unfitted_task.known(self.labels[nodes])]):
                raise self._unusable(f"{where} includes unlabelled node {int(unlabelled[0])}.")


@cache
def _ogb_evaluator(name: str) -> Any:
    # By its file: the package imports any PyG, which is slow, and fails beside some torches.
    source = files("ogb").joinpath("nodeproppred").joinpath("evaluate.py")
    return run_path(str(source))["Evaluator"](name)
