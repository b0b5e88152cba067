"""``load``: from whatever the user names to a checked ``Dataset``."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import dgl
import numpy as np
import scipy.sparse as sp
import torch

from hogzoo.core.needs import WEIGHT
from hogzoo.data.catalogue import is_named, list_datasets, read_named, short_name
from hogzoo.data.dataset import Dataset
from hogzoo.data.dgl_folder import is_dgl_folder, read_dgl_folder
from hogzoo.data.encoding import Encoding
from hogzoo.data.from_dgl import is_dgl_dataset, read_bin, read_dgl_dataset, read_graph
from hogzoo.data.from_pyg import is_pyg, read_pyg
from hogzoo.data.from_scipy import read_matlab, read_matrix
from hogzoo.data.inductive import INDUCTIVE_NOTE, with_arrival
from hogzoo.data.interpret import interpreted
from hogzoo.data.merging import TIME
from hogzoo.data.npz import read_npz
from hogzoo.data.ogb_folder import is_ogb_folder, read_ogb_folder
from hogzoo.data.on_disk import read_whole
from hogzoo.data.options import KEY_OPTIONS, NO_COLUMN, TABLE_OPTIONS, ReadOptions
from hogzoo.data.partitioned import is_partition, read_partition
from hogzoo.data.paths import existing_path, is_graph_file, is_networkx, tables_in
from hogzoo.data.prediction import for_prediction
from hogzoo.data.protocols import splits_for, times_in
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError, SettingError, unknown_name

DataSource: TypeAlias = Any
"""A name, a path, a ``Dataset``, a DGL, PyG or NetworkX object, or a SciPy sparse matrix."""


@dataclass(frozen=True)
class PathForm:
    description: str
    matches: Callable[[Path], bool]
    read: Callable[[Path, ReadOptions], RawData | Dataset]


def _read_tables(nodes: Any, edges: Any, options: ReadOptions) -> RawData:
    from hogzoo.data.tables.sources import read_tables

    return read_tables(nodes, edges, options)


def _read_folder(folder: Path, options: ReadOptions) -> RawData:
    from hogzoo.data.tables.sources import read_folder

    return read_folder(folder, options)


def _is_ogb_alone(path: Path) -> bool:
    """People's own folders have a ``raw`` too."""
    return is_ogb_folder(path) and not tables_in(path, "nodes")


def _is_dgl_alone(path: Path) -> bool:
    """So may a folder of tables have a ``metadata.yaml``, for another purpose."""
    return is_dgl_folder(path) and (not tables_in(path, "nodes") or any(path.rglob("*.npy")))


def is_array_folder(source: DataSource) -> bool:
    """Whether it is in a layout that can stay on disk."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return _is_dgl_alone(path) or (path / "raw" / "data.npz").is_file()


# The first form that matches reads the path.
PATH_FORMS = (
    PathForm("a folder from hogzoo partition", is_partition, read_partition),
    PathForm("a folder in the layout of DGL's OnDiskDataset", _is_dgl_alone, read_dgl_folder),
    PathForm("a folder in OGB's layout", _is_ogb_alone, read_ogb_folder),
    PathForm("a folder of tables", Path.is_dir, _read_folder),
    PathForm("GraphML, GML, GEXF, Pajek or JSON", is_graph_file, partial(_read_tables, None)),
    PathForm("an .npz file", lambda path: path.suffix.lower() == ".npz", read_npz),
    PathForm("MATLAB's .mat", lambda path: path.suffix.lower() == ".mat", read_matlab),
    PathForm("DGL's .bin", lambda path: path.suffix.lower() in (".bin", ".dgl"), read_bin),
)


def load(
    source: DataSource = None,
    *,
    nodes: Any = None,
    edges: Any = None,
    id: str | None = None,
    label: str | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    ends: Sequence[str] = (),
    decimal: str | None = None,
    directed: bool | None = None,
    task: str | None = None,
    unlabelled: Sequence[str] | None = None,
    weight: str | None = None,
    edge_type: str | None = None,
    node_type: str | None = None,
    unlisted: str | None = None,
    encoding: str | None = None,
    text_model: str | None = None,
    protocol: str | None = None,
    inductive: bool | None = None,
    features: Any = None,
    labels: Any = None,
    split_seed: int | None = None,
    metric: str | None = None,
    on_disk: bool | None = None,
) -> Dataset:
    """Load a data set to train on.

    Args:
        source: A name from ``list_datasets``, a path, a ``Dataset``, a NetworkX graph, a SciPy
            sparse adjacency matrix, a ``DGLDataset``, a PyG ``Data``, or a ``DGLGraph`` with ndata
            ``label`` and, optionally, ``feat``, ``train_mask``, ``val_mask`` and ``test_mask``.
            A name wins over a file or folder of that name.
        nodes: In place of ``source``, a table with a row for each node: a path or a data frame.
        edges: With ``nodes``, a table with a row for each edge, a graph file or a NetworkX graph.
        id: The column of node ids.
        label: The target's column, which is empty for the nodes to predict; or several columns.
        ignore: Columns to leave out.
        categorical: Columns to read as categories, whatever they hold.
        ends: The edge table's source and target columns.
        decimal: The decimal mark, ``"."`` or ``","``, for a file that could have either.
        directed: Whether an edge goes one way, in place of what the source says or suggests.
        task: ``classification``, ``multilabel`` or ``regression``, if the target leaves it open.
        unlabelled: Target cells that mean "no label".
        weight: The column of edge weights, or ``"none"``.
        edge_type: The column of edge types, or ``"none"``.
        node_type: The column of node types, or ``"none"``.
        unlisted: ``add`` the nodes that only the edges name, or ``drop`` those edges.
        encoding: Of text files, if it is not UTF-8.
        text_model: A sentence-transformers model for text columns, in place of word counts.
        protocol: ``public``, ``20-per-class``, shares such as ``10/10/80``, or ``time:COL``.
        inductive: Whether training sees no validation or test node. By default, if split by time.
        features: With a SciPy matrix, a dense or sparse matrix with a row for each node.
            With a source that has named arrays, the key of the features, or ``"none"``.
        labels: With a SciPy matrix, each node's class, as a number or as text.
        split_seed: Use ten random splits from this seed in place of the source's own.
        metric: One that suits the task, in place of the source's own.
        on_disk: Whether a folder of DGL's or OGB's arrays stays on disk. By default, if over 32 MB.
    """
    options = ReadOptions(
        id,
        label,  # type: ignore[arg-type]  # it joins several names
        ignore,
        categorical,
        ends,
        decimal,
        directed,
        task,
        unlabelled,
        weight,
        edge_type,
        node_type,
        unlisted,
        encoding,
        text_model,
        protocol,
        inductive,
        split_seed,
        on_disk,
    )
    found = _read(source, nodes, edges, features, labels, options)
    data = _built(found, options, metric)
    data.check_trainable()
    return data


def load_for_prediction(
    source: DataSource = None,
    *,
    encoding: Mapping[str, Any] | None,
    class_names: Sequence[str] | None,
    num_classes: int | None = None,
    file_encoding: str | None = None,
    nodes: Any = None,
    edges: Any = None,
    features: Any = None,
    labels: Any = None,
    **reading: Any,
) -> Dataset:
    """Load a graph in the terms of the data that a model was trained on. It has no splits.

    ``encoding``, ``class_names`` and ``num_classes`` are that data's; the last is needed only
    without class names. ``file_encoding`` is the ``encoding`` of :func:`load`, and the rest is as
    there. Columns are matched by name, and labels are optional.
    """
    saved = None if encoding is None else Encoding.parse(encoding)
    options = ReadOptions(
        **reading, encoding=file_encoding, needs_labels=False, predicting=True, saved=saved
    )
    found = _read(source, nodes, edges, features, labels, options)
    if isinstance(found, Dataset) and found.on_disk:
        return found
    return for_prediction(found, saved, class_names, num_classes, options.task)


def load_for_inspection(
    source: DataSource = None,
    *,
    nodes: Any = None,
    edges: Any = None,
    features: Any = None,
    labels: Any = None,
    metric: str | None = None,
    **reading: Any,
) -> Dataset:
    """As :func:`load`, but data that is not fit to train on, having no labels, loads too."""
    options = ReadOptions(**reading, needs_labels=False)
    found = _read(source, nodes, edges, features, labels, options)
    if isinstance(found, Dataset) and found.on_disk:
        found = read_whole(found) or found
    return _built(found, options, metric)


def _built(found: RawData | Dataset, options: ReadOptions, metric: str | None) -> Dataset:
    if metric is not None:
        found = replace(found, metric=metric)
    return found.build(options) if isinstance(found, RawData) else _split_again(found, options)


def _split_again(data: Dataset, options: ReadOptions) -> Dataset:
    name, graph, splits, notes = data.name, data.graph.local_var(), data.splits, data.notes
    was_inductive = any(split.arrival is not None for split in splits)
    is_inductive = options.is_inductive or (was_inductive and options.inductive is None)
    if not options.replaces_splits and is_inductive == was_inductive:
        return data
    if is_inductive:
        data.require_in_memory()
    if is_inductive and (data.encoding or {}).get("features"):
        raise SettingError(
            f"{name} is already built, with features fitted to nodes that inductive training must "
            "not see. Load its source again, with these options."
        )
    if options.replaces_splits:
        for fields in (graph.ndata, graph.edata):
            fields.pop(TIME, None)
            for key, column in times_in(name, fields, options.time).items():
                fields[key] = torch.from_numpy(column)
    times, edge_times = (f[TIME].numpy() if TIME in f else None for f in (graph.ndata, graph.edata))
    if options.replaces_splits:
        asked = options.protocol, options.split_seed
        splits, note = splits_for(*asked, name, data.labels, data.node_ids, times)
        notes += (note,)
    splits = tuple(replace(split, arrival=None) for split in splits)
    notes = tuple(note for note in notes if not note.startswith(INDUCTIVE_NOTE))
    if is_inductive:
        sources, targets = (ids.numpy() for ids in graph.edges())
        given = (sources, targets), data.num_nodes, times, edge_times
        splits, notes = tuple(with_arrival(s, *given) for s in splits), (*notes, INDUCTIVE_NOTE)
    return replace(data, graph=graph, splits=splits, notes=notes)


def _read(
    source: DataSource, nodes: Any, edges: Any, features: Any, labels: Any, options: ReadOptions
) -> RawData | Dataset:
    if isinstance(features, str):
        features, options = None, replace(options, features=features)
    if (features is not None or labels is not None) and not sp.issparse(source):
        raise SettingError(
            "features= and labels= go with a SciPy matrix. For a column, use label=."
        )
    is_file = isinstance(source, str | os.PathLike) and is_graph_file(Path(source))
    if edges is None and (is_networkx(source) or (is_file and nodes is not None)):
        source, edges = None, source
    if source is not None and (nodes is not None or edges is not None):
        raise SettingError("Give either one data set, file or folder, or --nodes and --edges.")
    if source is None:
        if edges is None:
            raise SettingError("Give a data set, a file or a folder, or both --nodes and --edges.")
        found: RawData | Dataset = _read_tables(nodes, edges, options)
    elif sp.issparse(source):
        found = read_matrix(source, features, labels, options)
    else:
        found = _read_source(source, options)
    if isinstance(found, Dataset) and found.on_disk and options.on_disk is False:
        found = read_whole(found) or found
    is_on_disk = isinstance(found, Dataset) and found.on_disk
    if options.on_disk not in (None, is_on_disk):
        raise SettingError(
            f"{found.name} is needed in memory, and it is too large or was told to stay on disk."
            if is_on_disk
            else "--on-disk needs a folder of DGL's OnDiskDataset, or of OGB's binary arrays."
        )
    if is_on_disk and found is not source:
        return replace(found, name=short_name(found.name))
    if isinstance(found, RawData):
        nodes, edges = (
            times_in(found.name, data, options.time) | dict(data)
            for data in (found.node_data, found.edge_data)
        )
        found = replace(found, name=short_name(found.name), node_data=nodes, edge_data=edges)
        is_callers = source is not None and not isinstance(source, str | os.PathLike)
        if is_callers and isinstance(found.features, np.ndarray):
            # No conversion copies these, and the caller may change them after training.
            is_shared = found.features.dtype == np.float32
            found = replace(found, features=found.features.copy()) if is_shared else found
    if isinstance(found, Dataset) or found.encoding is None:
        by_name = isinstance(source, str) and is_named(source)
        options.refuse(TABLE_OPTIONS, found.name)
        if by_name or isinstance(found, Dataset):
            _refuse_keys(found, options)
        found = interpreted(found, options, by_name)
    elif options.features is not None:
        raise SettingError(
            "--features names an array. To leave out a table's column, use --ignore."
        )
    if options.directed is None:
        return found
    if isinstance(found, Dataset):
        raise SettingError(f"{found.name} is already built, so its direction cannot be changed.")
    return replace(found, undirected=not options.directed)


def _refuse_keys(found: RawData | Dataset, options: ReadOptions) -> None:
    options.refuse(KEY_OPTIONS, found.name)
    held = found.graph.edata if isinstance(found, Dataset) else found.edge_data
    unwanted = (options.weight, WEIGHT), (options.edge_type, dgl.ETYPE)
    is_changed = any(option == NO_COLUMN and key in held for option, key in unwanted)
    if options.features or (is_changed and not options.predicting):
        raise SettingError(f"{found.name} is already built, so nothing can be left out of it.")


def _read_source(source: DataSource, options: ReadOptions) -> RawData | Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, dgl.DGLGraph):
        return read_graph(source, options)
    if is_dgl_dataset(source):
        return read_dgl_dataset(source, options)
    if is_pyg(source):
        return read_pyg(source, options)
    if isinstance(source, os.PathLike):
        return _read_path(source, options)
    if not isinstance(source, str):
        raise DataError(
            f"Cannot load an object of type {type(source).__name__}. "
            "Pass a name, a path, a Dataset, a DGLGraph, a DGLDataset, a PyG Data, a NetworkX "
            "graph or a SciPy matrix; or, for data frames, hogzoo.load(nodes=..., edges=...)."
        )
    if is_named(source):
        return read_named(source)
    if os.path.exists(source) or os.path.dirname(source) or Path(source).suffix:
        return _read_path(source, options)
    raise DataError(unknown_name("data set", source, (info.name for info in list_datasets())))


def _read_path(location: str | os.PathLike[str], options: ReadOptions) -> RawData | Dataset:
    path = existing_path(location)
    for form in PATH_FORMS:
        if form.matches(path):
            return form.read(path, options)
    expected = ", or ".join(form.description for form in PATH_FORMS)
    raise DataError(
        f"Cannot read {path}: expected {expected}. For two tables, pass --nodes and --edges."
    )
