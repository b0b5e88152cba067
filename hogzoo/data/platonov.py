"""``.npz`` files with the keys of Platonov et al. 2023."""

import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, is_zipfile

import numpy as np

from hogzoo.core.metrics import ROC_AUC
from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.options import ReadOptions
from hogzoo.data.pinned import read_pinned
from hogzoo.data.raw import RawData, has_opposite_edges
from hogzoo.data.splits import splits_from_fields
from hogzoo.data.targets import NUMERIC_KINDS
from hogzoo.errors import DataError

ARRAY_KEYS = ("node_features", "node_labels", "edges")
MASK_KEYS = ("train_masks", "val_masks", "test_masks")


def read_published(stem: str) -> RawData:
    raw = _read(stem, BytesIO(read_pinned(f"heterophilous-graphs/data/{stem}.npz")), ReadOptions())
    return replace(raw, undirected=not _says_directed(stem))


def read_npz(path: Path, options: ReadOptions) -> RawData:
    """A user's file. The format stores no direction or metric, so its conventions decide."""
    raw = _read(str(path), path, options)
    is_open = options.directed is None and not _says_directed(path.stem)
    if is_open and not has_opposite_edges(raw.sources, raw.targets, len(raw.labels)):
        note = (
            "No edge is listed in both directions, so the graph is read as undirected. "
            f"To keep direction, pass --directed or name the file {path.stem}_directed.npz."
        )
        raw = replace(raw, undirected=True, notes=(note,))
    if not options.predicting and raw.labels[raw.labels >= 0].max(initial=0) == 1:
        note = "There are two classes, so the metric is ROC-AUC."
        raw = replace(raw, metric=ROC_AUC, notes=(*raw.notes, note))
    return raw


def _read(name: str, file: Path | BinaryIO, options: ReadOptions) -> RawData:
    arrays = _arrays(name, file)
    required = ("node_labels", "edges") if options.needs_labels else ("edges",)
    if missing := [key for key in required if key not in arrays]:
        raise DataError(
            f"{name}: missing {', '.join(missing)}. An .npz file needs node_labels and edges, "
            f"and may have node_features, {', '.join(MASK_KEYS)}."
        )
    for key, array in arrays.items():
        if not array.ndim or array.dtype.kind not in NUMERIC_KINDS:
            raise DataError(f"{name}: {key} must be an array of numbers.")
    features, labels = arrays.get("node_features"), arrays.get("node_labels")
    edges = arrays["edges"]
    if edges.size and edges.shape[1:] != (2,):
        raise DataError(f"{name}: edges must have shape (edges, 2), not {edges.shape}.")
    sources, targets = edges.reshape(-1, 2).T
    if labels is None:
        num_nodes = int(edges.max(initial=-1)) + 1 if features is None else len(features)
        labels = np.full(num_nodes, UNLABELLED)
    splits = (
        None if options.predicting else splits_from_fields(name, arrays, MASK_KEYS, len(labels))
    )
    return RawData(name, sources, targets, features, labels, splits)


def _arrays(name: str, file: Path | BinaryIO) -> dict[str, np.ndarray]:
    if isinstance(file, Path) and not is_zipfile(file):
        raise DataError(f"{name} is truncated, unreadable or not an .npz file.")
    try:
        with np.load(file) as archive:
            return {key: archive[key] for key in ARRAY_KEYS + MASK_KEYS if key in archive.files}
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise DataError(f"{name} cannot be read as an .npz file of numbers ({error}).") from error


def _says_directed(stem: str) -> bool:
    return stem.endswith("_directed")
