"""A folder of arrays as a ``Dataset`` whose edges and features stay where they are."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.task import task_of
from hogzoo.data import keys
from hogzoo.data.dataset import Dataset, Reference, Split
from hogzoo.data.encoding import Curve, Encoding, Matrix
from hogzoo.data.options import NO_COLUMN, TABLE_OPTIONS, ReadOptions
from hogzoo.data.protocols import splits_for
from hogzoo.data.targets import array_targets, as_targets
from hogzoo.data.wild_columns import fit_wild_columns, rescaled
from hogzoo.data.wording import counted
from hogzoo.disk.edges import EdgeList
from hogzoo.disk.features import DiskFeatures
from hogzoo.disk.files import stamp
from hogzoo.disk.stored import Stored
from hogzoo.disk.structure import IN_MEMORY, DiskGraph
from hogzoo.errors import DataError, SettingError
from hogzoo.kernels.memory import require_memory, total_memory

LARGEST_READ_WHOLE = 32 * 2**20
"""Bytes of edges and features. A smaller folder is simply read, so that everything works on it."""
BYTES_FOR_A_NODE = 64
_BYTES_FOR_AN_EDGE = 100
ON_DISK_NOTE = "The edges and features stay on disk."


@dataclass(frozen=True, eq=False)
class Folder:
    """What a layout's reader found: one kind of node, and one of edge."""

    path: Path
    num_nodes: int
    edges: EdgeList
    features: Stored
    labelled: np.ndarray
    """Distinct ids."""
    labels: np.ndarray
    """Those nodes', as the files hold them."""
    splits: Sequence[Split]
    undirected: bool = False
    task: str | None = None
    metric: str = ""
    notes: Sequence[str] = ()


def stays_on_disk(folder: Path, size: int, obstacle: str | None, options: ReadOptions) -> bool:
    """``obstacle`` is what the folder has that only a graph in memory can."""
    if options.is_inductive or options.time:
        obstacle = "an inductive split"
    if options.on_disk is False or (options.on_disk is None and size <= LARGEST_READ_WHOLE):
        return False
    if obstacle and (options.on_disk or size > total_memory() / 2):
        raise SettingError(f"{folder} cannot stay on disk with {obstacle}. {IN_MEMORY}")
    return not obstacle


def feature_key(folder: Path, present: Sequence[str], options: ReadOptions) -> str | None:
    return keys.chosen(str(folder), present, options.features, keys.FEATURES)


def obstacle_in(features: str | None, edge_keys: Sequence[str], options: ReadOptions) -> str | None:
    for option, usual, what in (
        ("weight", keys.WEIGHTS, "edge weights (--weight none leaves them out)"),
        ("edge_type", keys.EDGE_TYPES, "edge types (--edge-type none leaves them out)"),
        ("node_type", (), "node types"),
    ):
        given = getattr(options, option)
        if given != NO_COLUMN and (given or set(usual) & set(edge_keys)):
            return what
    return None if features else "no node features (--features names them)"


def known_rows(stored: Stored | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes whose labels are not NaN, and those labels."""
    if stored is None:
        return np.empty(0, np.int64), np.empty(0)
    if (labels := stored.array).shape[:1] != (count,):
        raise DataError(f"{stored} has shape {labels.shape}, for {count:,} nodes.")
    nodes = np.flatnonzero(~np.isnan(labels.reshape(count, -1)).all(1))
    return nodes, labels[nodes]


def mapped(folder: Folder, options: ReadOptions) -> Dataset:
    name, count = str(folder.path), folder.num_nodes
    options.refuse(TABLE_OPTIONS, name)
    features = DiskFeatures(folder.features)
    if len(features) != count:
        raise DataError(f"{folder.features} has {len(features):,} rows for {count:,} nodes.")
    require_memory(BYTES_FOR_A_NODE * count, f"{name}, with {count:,} nodes,", "Free some memory.")
    notes = [*folder.notes, ON_DISK_NOTE]
    splits: tuple[Split, ...] = ()
    if options.predicting:
        curves = dict(options.saved.matrix.curves) if options.saved and options.saved.matrix else {}
        labels, names = torch.full((count,), -1), None
    else:
        curves = fit_wild_columns(features.sample().astype(np.float64))
        labels, names = _targets(name, folder, options)
        splits = () if options.replaces_splits else tuple(folder.splits)
        if not (splits or options.replaces_splits):
            splits, note = splits_for(None, None, name, labels, None, None)
            notes.append(note)
    encoding = None
    if curves:
        matrix = Matrix(name="features", width=features.shape[1], curves=[*curves.items()])
        encoding = Encoding(features=[matrix], task=task_of(labels).name).model_dump()  # type: ignore[arg-type]
        notes.append(
            "Scaled by their quantiles in a sample of rows, as the features differ too much in "
            f"size: {counted(len(curves), 'column')}."
        )
    undirected = folder.undirected if options.directed is None else not options.directed
    reading = {"features": options.features, "directed": not undirected}
    reading |= {"weight": NO_COLUMN, "edge_type": NO_COLUMN}
    return Dataset(
        name=name,
        graph=DiskGraph(folder.edges, count, undirected),
        features=scaled(features, curves),  # type: ignore[arg-type]
        labels=labels,
        num_classes=task_of(labels).width if labels.is_floating_point() else _classes(labels),
        splits=splits,
        metric=folder.metric * (not options.predicting),
        notes=tuple(notes),
        class_names=names,
        encoding=encoding,
        reference=Reference(
            folder.path, reading, stamp(folder.features.path)[:2], None, not options.on_disk
        ),
    )


def read_whole(data: Dataset, why: str = "The data is read into memory.") -> Dataset | None:
    """The same data in memory. None if it was told to stay on disk, or is too large."""
    size = 8 * data.num_nodes * data.num_features + _BYTES_FOR_AN_EDGE * data.graph.num_edges()
    if not (data.reference and data.reference.may_be_read) or size > total_memory() / 2:
        return None
    require_memory(size, f"Reading all of {data.name}", "Free some memory.")
    graph, nodes = data.graph.read(), torch.arange(data.num_nodes)
    notes = tuple(why if note == ON_DISK_NOTE else note for note in data.notes)
    return replace(data, graph=graph, features=data.features[nodes], notes=notes, reference=None)


def _classes(labels: Tensor) -> int:
    return max(int(labels.max()) + 1, 1)


def scaled(features: DiskFeatures, curves: dict[int, Curve]) -> DiskFeatures:
    return features.then(partial(_rescaled, curves)) if curves else features


def _rescaled(curves: dict[int, Curve], rows: Tensor) -> Tensor:
    return torch.from_numpy(rescaled(rows.numpy(), curves))


def _targets(
    name: str, folder: Folder, options: ReadOptions
) -> tuple[Tensor, tuple[str, ...] | None]:
    if not len(folder.labelled):
        raise DataError(f"{name}: no node has a label.")
    task, given, names = folder.task, folder.labels, None
    if not task or options.unlabelled or options.task not in (None, task):
        task, given, names = array_targets(name, given, options.task or task, options.unlabelled)
    return at_nodes(as_targets(name, given, task), folder.labelled, folder.num_nodes), names


def at_nodes(targets: Tensor, nodes: np.ndarray | Tensor, count: int) -> Tensor:
    """Targets for all the nodes, of which the others' are unknown."""
    labels = targets.new_full((count, *targets.shape[1:]), task_of(targets).unknown)
    return labels.index_copy_(0, torch.as_tensor(nodes), targets)


def files_digest(data: Dataset) -> str:
    """A checksum of the structure, and of the features' shape, type and a sample of rows."""
    features: DiskFeatures = data.features  # type: ignore[assignment]
    sample = np.ascontiguousarray(features.sample())
    header = f"{data.graph.digest}{features.shape}{sample.dtype}"
    return hashlib.sha256(header.encode() + sample.tobytes()).hexdigest()
