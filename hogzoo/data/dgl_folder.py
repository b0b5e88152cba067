"""Folders in the layout of DGL's ``OnDiskDataset``: ``metadata.yaml`` beside the arrays.

GraphBolt would load every edge and write into the folder, so it is not used.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from hogzoo.data import keys
from hogzoo.data.arrays import ONE_RELATION, ONE_TYPE, Edges, Nodes, Relation, read_arrays
from hogzoo.data.dataset import Dataset, Split
from hogzoo.data.on_disk import Folder, feature_key, known_rows, mapped, obstacle_in, stays_on_disk
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.targets import CLASSES
from hogzoo.data.wording import listed
from hogzoo.disk.edges import EdgeList
from hogzoo.disk.stored import Stored
from hogzoo.errors import DataError
from hogzoo.kernels.memory import require_memory

METADATA = "metadata.yaml"
_NODE_IDS = ("seed_nodes", "seeds")


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    type: str | None = None


class _Count(_Entry):
    num: NonNegativeInt


class _Edges(_Entry):
    format: Literal["csv", "numpy"]
    path: str


class _Array(_Entry):
    domain: str = "node"
    name: str | None = None
    format: Literal["numpy", "torch"]
    path: str

    def under(self, folder: Path) -> Stored:
        return Stored(folder / self.path, is_torch=self.format == "torch")


class _Set(_Entry):
    data: list[_Array]


class _Task(_Entry):
    name: str = ""
    num_classes: int | None = None
    train_set: list[_Set] | None = None
    validation_set: list[_Set] | None = None
    test_set: list[_Set] | None = None


class _Graph(_Entry):
    nodes: list[_Count]
    edges: list[_Edges]
    feature_data: list[_Array] | None = None


class _Metadata(_Entry):
    graph: _Graph
    feature_data: list[_Array] | None = None
    tasks: list[_Task] | None = None

    def arrays(self, folder: Path, domain: str, kind: str | None) -> dict[str, Stored]:
        entries = (*(self.graph.feature_data or ()), *(self.feature_data or ()))
        is_alone = len(self.graph.nodes if domain == "node" else self.graph.edges) == 1
        return {
            str(entry.name): entry.under(folder)
            for entry in entries
            if entry.domain == domain and (is_alone or entry.type == kind)
        }


def is_dgl_folder(path: Path) -> bool:
    return (path / METADATA).is_file()


def read_dgl_folder(folder: Path, options: ReadOptions) -> RawData | Dataset:
    metadata = _metadata(folder)
    graph = metadata.graph
    lists = [EdgeList(Stored(folder / each.path), each.format == "csv") for each in graph.edges]
    arrays = [each.under(folder) for each in metadata.feature_data or ()]
    files = [each.stored.path for each in lists] + [each.path for each in arrays]
    if missing := [file for file in files if not file.is_file()]:
        raise DataError(f"{folder / METADATA} names a file that is missing: {missing[0]}.")
    size = sum(file.stat().st_size for file in files)
    task, (labelled, labels, splits) = _task_of(folder, metadata, options)
    own = metadata.arrays(folder, "node", None)
    target = keys.chosen(
        str(folder), own, None if options.predicting else options.label, keys.LABELS
    )
    key = feature_key(folder, [name for name in own if name != target], options)
    is_typed = len(graph.nodes) != 1 or len(graph.edges) != 1
    obstacle = "several types of node or edge" if is_typed else None
    obstacle = obstacle or obstacle_in(key, [*metadata.arrays(folder, "edge", None)], options)
    if options.label and not options.predicting:
        labelled = labels = task = None
    if not stays_on_disk(folder, size, obstacle, options):
        require_memory(4 * size, f"Reading {folder} whole", "Say --on-disk.")
        found = _read_whole(folder, metadata, lists, labelled, labels, options)
        return replace(found, splits=splits or found.splits, task=None if options.task else task)
    if labelled is None or labels is None:
        labelled, labels = known_rows(own[target] if target else None, graph.nodes[0].num)
    assert key is not None
    parts = folder, graph.nodes[0].num, lists[0], own[key], labelled, labels, splits
    return mapped(Folder(*parts, task=task), options)


def _metadata(folder: Path) -> _Metadata:
    import yaml

    path = folder / METADATA
    try:
        return _Metadata.model_validate(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise DataError(f"Cannot read {path}: {error}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise DataError(f"{path}: {place} is wrong ({first['msg']}).") from error


def _task_of(
    folder: Path, metadata: _Metadata, options: ReadOptions
) -> tuple[str | None, tuple[np.ndarray | None, np.ndarray | None, tuple[Split, ...]]]:
    """Of the one task about nodes: its kind if that is said, its nodes, labels and split."""

    def is_about_nodes(task: _Task) -> bool:
        named = [a for part in task.train_set or () for a in part.data if a.name in _NODE_IDS]
        return bool(named) and all(a.under(folder).array.shape[1:] in ((), (1,)) for a in named)

    tasks = [] if options.predicting else [*filter(is_about_nodes, metadata.tasks or ())]
    if not tasks:
        if metadata.tasks and not options.predicting and options.needs_labels and not options.label:
            raise DataError(f"{folder / METADATA}: no task's train_set has seed_nodes or seeds.")
        return None, (None, None, ())
    if len(tasks) > 1:
        names = listed([task.name for task in tasks])
        raise DataError(f"{folder / METADATA} has several tasks about nodes: {names}. Keep one.")
    (task,) = tasks
    sets = [
        [_read_set(folder, metadata, each) for each in part or ()]
        for part in (task.train_set, task.validation_set, task.test_set)
    ]
    # A test set may come without its labels.
    sets[2] = [each for each in sets[2] if each[1] is not None or sets[0][0][1] is None]
    none = np.empty(0, np.int64)
    ids = [np.sort(np.concatenate([none, *(nodes for nodes, _ in part)])) for part in sets]
    splits = (Split(*map(torch.from_numpy, ids)),)
    given = [each for part in sets for each in part if each[1] is not None and len(each[0])]
    if not given:
        return None, (None, None, splits)
    if len({values.shape[1:] for _, values in given}) > 1:  # type: ignore[union-attr]
        raise DataError(f"{folder}: the sets' labels differ in shape.")
    nodes, labels = (np.concatenate(side) for side in zip(*given, strict=True))
    nodes, firsts = np.unique(nodes, return_index=True)  # Dataset reports a repeat
    has_classes = (task.num_classes or 0) > 1 and labels.ndim == 1
    return CLASSES if has_classes else None, (nodes, labels[firsts], splits)


def _read_set(
    folder: Path, metadata: _Metadata, part: _Set
) -> tuple[np.ndarray, np.ndarray | None]:
    """Ids among the nodes of all types."""
    kinds, arrays = metadata.graph.nodes, {each.name: each.under(folder) for each in part.data}
    stored = next((arrays[name] for name in _NODE_IDS if name in arrays), None)
    types = [kind.type for kind in kinds]
    if stored is None or (len(kinds) > 1 and part.type not in types):
        raise DataError(f"{folder / METADATA}: each set needs seeds, of a listed node type.")
    index = types.index(part.type) if len(kinds) > 1 else 0
    ids, count = stored.array.reshape(-1), kinds[index].num
    if len(ids) and (ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < count):
        raise DataError(f"{stored} must hold node numbers, from 0 to {count - 1}.")
    labels = next((arrays[n].array for n in ("labels", "label") if n in arrays), None)
    if labels is not None and labels.shape[:1] != ids.shape:
        raise DataError(f"{stored} has {len(ids):,} nodes, and labels of shape {labels.shape}.")
    labels = labels[:, 0] if labels is not None and labels.shape[1:] == (1,) else labels
    return ids.astype(np.int64) + sum(kind.num for kind in kinds[:index]), labels


def _read_whole(
    folder: Path,
    metadata: _Metadata,
    lists: list[EdgeList],
    labelled: np.ndarray | None,
    labels: np.ndarray | None,
    options: ReadOptions,
) -> RawData:
    def arrays(domain: str, kind: str | None) -> dict[str, np.ndarray]:
        found = metadata.arrays(folder, domain, kind)
        return {name: np.array(stored.array) for name, stored in found.items()}

    graph, nodes, first = metadata.graph, {}, 0
    total = sum(kind.num for kind in graph.nodes)
    require_memory(64 * total, f"{folder}, with {total:,} nodes,", "Check num in metadata.yaml.")
    if labels is not None:
        given, labels = labels, np.full((total, *labels.shape[1:]), np.nan)
        labels[labelled] = given
    for kind in graph.nodes:
        own = arrays("node", kind.type)
        if labels is not None:
            own = {name: values for name, values in own.items() if name not in keys.LABELS}
            own["label"] = labels[first : first + kind.num]
        nodes[str(kind.type) if len(graph.nodes) > 1 else ONE_TYPE] = Nodes(kind.num, own)
        first += kind.num
    edges: dict[Relation, Edges] = {}
    for entry, edge_list in zip(graph.edges, lists, strict=True):
        relation = tuple((entry.type or "").split(":"))
        if len(nodes) == 1:
            is_named = len(lists) > 1 and len(relation) == 3
            relation = (ONE_TYPE, relation[1], ONE_TYPE) if is_named else ONE_RELATION
        if len(relation) != 3 or relation in edges or not {relation[0], relation[2]} <= {*nodes}:
            raise DataError(f"{folder / METADATA}: {entry.type!r} is not source:name:target.")
        parts = [np.stack(part[:2]) for part in edge_list.parts(total)] or [
            np.empty((2, 0), np.int64)
        ]
        sources, targets = np.concatenate(parts, 1)
        edges[relation] = Edges(sources, targets, arrays("edge", entry.type))
    return read_arrays(str(folder), nodes, edges, options)
