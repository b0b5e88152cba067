"""Folders in the layout of OGB's node data sets.

OGB's dataset classes prompt, print, and write into or delete the folder, so only its readers run.
"""

import gzip
import hashlib
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from io import StringIO
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch

from hogzoo.cache import cache_folder
from hogzoo.core.metrics import ACCURACY, ROC_AUC
from hogzoo.data import keys, storage
from hogzoo.data.arrays import ONE_RELATION, ONE_TYPE, Edges, Nodes, Relation, read_arrays
from hogzoo.data.dataset import Dataset, Split
from hogzoo.data.on_disk import Folder, feature_key, known_rows, mapped, obstacle_in, stays_on_disk
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.targets import CLASSES, LABELS
from hogzoo.disk.edges import EdgeList
from hogzoo.disk.stored import Stored
from hogzoo.errors import DataError, HogzooError

CSV_FILES = ("edge", "num-node-list", "num-edge-list", "node-label")
SPLIT_PARTS = ("train", "valid", "test")
# OGB's Evaluator takes only its own names, and treats all single-label ones alike.
ACCURACY_EVALUATOR = "ogbn-arxiv"
# OGB lists each edge of these graphs once, and says so only in its own package.
UNDIRECTED_FOLDERS = ("products", "proteins")
METRICS = dict.fromkeys(("arxiv", "products", "papers100M", "mag"), ACCURACY) | {
    "proteins": ROC_AUC
}
READ_ERRORS = (
    OSError, ValueError, EOFError, LookupError, RuntimeError, AssertionError, BadZipFile,
    UnpicklingError, zlib.error,
)  # fmt: skip
_JOINER = "___"
_CACHE_VERSION = 2

Arrays = dict[str, np.ndarray]
"""Under ``nodes/TYPE/KEY`` and ``edges/RELATION/KEY``, so that one ``.npz`` file can hold them."""


def is_ogb_folder(path: Path) -> bool:
    return (path / "raw").is_dir()


def read_ogb_folder(folder: Path, options: ReadOptions) -> RawData | Dataset:
    raw, known_as = folder / "raw", folder.name.removeprefix("ogbn_")
    is_as_published = options.task is None and options.label is None
    metric = METRICS.get(known_as, "") if is_as_published else ""
    try:
        split_folders = sorted(path for path in folder.glob("split/*") if path.is_dir())
        order = ", ".join(path.name for path in split_folders)
        notes = [f"The splits, from 0, are: {order}."] * (len(split_folders) > 1)
        if (left := _left_on_disk(folder, split_folders, options)) is not None:
            task = LABELS if left.labels[:1].size > 1 else CLASSES if metric else None
            undirected = known_as in UNDIRECTED_FOLDERS
            left = replace(left, undirected=undirected, task=task, metric=metric, notes=notes)
            return mapped(left, options)
        is_binary = (raw / "data.npz").exists() or (raw / "edge_index_dict.npz").exists()
        nodes, edges = _parts(_read_npz(raw) if is_binary else _cached_csv(raw))
        splits = tuple(_read_split(path, nodes) for path in split_folders)
        notes = _features_from_edges(nodes, edges) + notes
    except HogzooError:
        raise
    except READ_ERRORS as error:
        raise DataError(
            f"{folder}: a file is missing, truncated or malformed ({error})."
        ) from error
    found = read_arrays(str(folder), nodes, edges, options)
    has_columns = found.labels.ndim == 2 and found.labels.shape[1] > 1
    return replace(
        found,
        splits=splits or None,
        undirected=known_as in UNDIRECTED_FOLDERS,
        metric=metric,
        notes=(*notes, *found.notes),
        ogb_evaluator=ACCURACY_EVALUATOR,
        task=LABELS if has_columns else CLASSES if metric else None,
    )


def _left_on_disk(folder: Path, split_folders: list[Path], options: ReadOptions) -> Folder | None:
    """None for a folder that is to be read whole."""
    if not (path := folder / "raw" / "data.npz").exists():
        return None
    with ZipFile(path) as archive:
        sizes = {each.filename.removesuffix(".npy"): each.file_size for each in archive.infolist()}
    own, on_edges = (
        {name.removeprefix(side): Stored(path, name) for name in sizes if name.startswith(side)}
        for side in ("node_", "edge_")
    )
    own["label"] = Stored(path.with_name("node-label.npz"), "node_label")
    target = None if options.predicting else keys.chosen(str(folder), own, options.label, ["label"])
    key = feature_key(folder, [name for name in own if name != target], options)
    if not stays_on_disk(
        folder, sum(sizes.values()), obstacle_in(key, [*on_edges], options), options
    ):
        return None
    with np.load(path) as arrays:
        counts = arrays["num_nodes_list"].ravel().tolist()
    if len(counts) != 1:
        raise DataError(f"{folder}: expected one graph, and there are {len(counts)}.")
    count, edges = int(counts[0]), EdgeList(Stored(path, "edge_index"))
    splits = [_read_split(each, {ONE_TYPE: Nodes(count)}) for each in split_folders]
    labelled = known_rows(own[target] if target else None, count)
    return Folder(folder, count, edges, own[str(key)], *labelled, splits)


def _parts(arrays: Arrays) -> tuple[dict[str, Nodes], dict[Relation, Edges]]:
    groups: dict[tuple[str, str], Arrays] = {}
    for path, array in sorted(arrays.items()):
        side, kind, key = path.split("/")
        groups.setdefault((side, kind), {})[key] = array
    nodes, edges = {}, {}
    for (side, kind), own in groups.items():
        if side == "nodes":
            nodes[kind] = Nodes(int(own.pop("count")), own)
        else:
            (first, relation, last), (sources, targets) = kind.split(_JOINER), own.pop("ends")
            edges[first, relation, last] = Edges(sources, targets, own)
    return nodes, edges


def _features_from_edges(nodes: dict[str, Nodes], edges: dict[Relation, Edges]) -> list[str]:
    """All that ogbn-proteins knows of a node is on its edges."""
    part, links = nodes.get(ONE_TYPE), edges.get(ONE_RELATION)
    if not (part and links) or "feat" in part.arrays or "feat" not in links.arrays:
        return []
    ends, columns = (links.sources, links.targets), links.arrays["feat"]
    if columns.ndim != 2 or columns.shape[1] == 1:
        return []
    sums = [sum(np.bincount(ids, column, part.count) for ids in ends) for column in columns.T]
    degrees = sum(np.bincount(ids, minlength=part.count) for ids in ends)
    part.arrays["feat"] = np.stack(sums, 1) / np.maximum(degrees, 1)[:, None]
    return ["Only the edges have features, so each node gets the mean of its edges'."]


def _cached_csv(raw: Path) -> Arrays:
    """The parsed tables, kept in one cache file for each folder until a table changes."""
    needed = [f"{stem}.csv.gz" for stem in CSV_FILES if not _is_typed(raw)]
    if missing := [f"raw/{table}" for table in needed if not (raw / table).exists()]:
        raise DataError(f"{raw.parent}: missing {', '.join(missing)}.")
    stats = [(table, table.stat()) for table in sorted(raw.rglob("*.csv.gz"))]
    stamp = repr([_CACHE_VERSION, *((str(t), s.st_size, s.st_mtime_ns) for t, s in stats)])
    key = hashlib.sha256(bytes(raw.resolve())).hexdigest()[:24]
    cached = cache_folder() / "parsed" / f"{key}.npz"
    # An absent or damaged cache file is simply written again.
    with suppress(*READ_ERRORS), cached.open("rb") as file, np.load(file) as archive:
        if str(archive["stamp"]) == stamp:
            return {name: archive[name] for name in archive.files if name != "stamp"}
    arrays = _read_csv(raw)
    with storage.scratch_folder() as scratch:
        np.savez(scratch / cached.name, stamp=stamp, **arrays)  # type: ignore[arg-type]
        storage.publish(scratch / cached.name, cached)
    return arrays


def _is_typed(raw: Path) -> bool:
    return (raw / "triplet-type-list.csv.gz").exists() or (raw / "edge_index_dict.npz").exists()


def _read_csv(raw: Path) -> Arrays:
    """OGB's readers rename one further file and cut a relation's features, so we read those."""
    arrays = _read_graph(raw, "csv")
    for path in list(arrays):
        side, kind, key = path.split("/")
        if key == "count":
            labels, others = raw / "node-label" / kind, raw / "node-feat" / kind
            labels, others = (labels, others) if _is_typed(raw) else (raw, raw)
            files = {"label": labels / "node-label.csv.gz"} | _further_files(others, "node_")
        elif key == "ends":
            folder = raw / "relations" / kind if _is_typed(raw) else raw
            files = {"feat": folder / "edge-feat.csv.gz"} if _is_typed(raw) else {}
            files |= _further_files(folder, "edge_")
        else:
            continue
        arrays |= {f"{side}/{kind}/{k}": _table(file) for k, file in files.items() if file.exists()}
    return arrays


def _further_files(folder: Path, prefix: str) -> dict[str, Path]:
    files = {
        file.name.removeprefix(prefix).removesuffix(".csv.gz"): file
        for file in folder.glob(f"{prefix}*.csv.gz")
    }
    files.pop("reltype", None)  # it only repeats the relation
    return files


def _table(file: Path) -> np.ndarray:
    import pandas as pd

    # A blank line is an unlabelled node, and must keep its place.
    with gzip.open(file, "rt") as lines:
        width = next((line.count(",") + 1 for line in lines if line.strip()), 1)
    values = pd.read_csv(file, names=range(width), skip_blank_lines=False).to_numpy()
    values = values if values.dtype.kind == "i" else values.astype(np.float64)
    return values[:, 0] if width == 1 else values


def _read_npz(raw: Path) -> Arrays:
    arrays = _read_graph(raw, "binary")
    with np.load(raw / "node-label.npz") as archive:
        kinds = {kind: kind for kind in archive.files} if _is_typed(raw) else {}
        for kind, key in (kinds or {ONE_TYPE: "node_label"}).items():
            arrays[f"nodes/{kind}/label"] = archive[key]
    return arrays


def _read_graph(raw: Path, form: str) -> Arrays:
    from ogb.io import read_graph_raw

    read = getattr(read_graph_raw, f"read_{form}_{'hetero' * _is_typed(raw)}graph_raw")
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        graphs = read(str(raw))
    if len(graphs) != 1:
        raise DataError(f"{raw.parent}: expected one graph, and there are {len(graphs)}.")
    arrays = {}
    for field, value in graphs[0].items():
        field = field.removesuffix("_dict")
        side = "edges" if field.startswith("edge_") else "nodes"
        key = {"edge_index": "ends", "num_nodes": "count"}.get(field, field[5:])
        if value is None or key == "reltype":
            continue
        only = ONE_RELATION if side == "edges" else ONE_TYPE
        for kind, array in (value if _is_typed(raw) else {only: value}).items():
            if key == "ends" and len(array) != 2:
                raise DataError(f"{raw.parent}: an edge must be two node ids, not {len(array)}.")
            kind = _JOINER.join(kind) if side == "edges" else kind
            arrays[f"{side}/{kind}/{key}"] = np.asarray(array, order="C" if key == "feat" else "K")
    return arrays


def _read_split(folder: Path, nodes: dict[str, Nodes]) -> Split:
    saved = folder / "split_dict.pt"
    parts: dict[str, Any]
    if saved.exists():
        if torch.__version__ < "2.6":
            raise DataError(
                f"{saved} is a pickle, and reading one safely needs torch 2.6 or later."
            )
        with torch.serialization.safe_globals(_integer_array_types()):
            parts = torch.load(saved, weights_only=True)
    else:
        places = {kind: folder / kind for kind in nodes if (folder / kind).is_dir()}
        parts = {
            part: {
                kind: np.loadtxt(place / f"{part}.csv.gz", dtype=np.int64, ndmin=1)
                for kind, place in (places or {ONE_TYPE: folder}).items()
            }
            for part in SPLIT_PARTS
        }
    starts = dict(zip(nodes, np.cumsum([0, *(p.count for p in nodes.values())]), strict=False))
    sets = []
    for part in SPLIT_PARTS:
        by_type = parts[part] if isinstance(parts[part], dict) else {ONE_TYPE: parts[part]}
        ids = [torch.as_tensor(own).long() + int(starts[kind]) for kind, own in by_type.items()]
        sets.append(torch.cat(ids).sort().values)
    return Split(*sets)


def _integer_array_types() -> list:
    """What a pickle of NumPy ids refers to. Nothing else is allowed, so no code can run."""
    rebuild = np.empty(0).__reduce__()[0]
    rebuilders = [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    return [*rebuilders, np.ndarray, np.dtype, type(np.dtype("int32")), type(np.dtype("int64"))]
