"""``.npz`` files: those of Platonov et al. 2023, those of Shchur et al. 2018, and users' own."""

import zlib
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from hogzoo.core.metrics import ROC_AUC
from hogzoo.data import keys
from hogzoo.data.arrays import ONE_RELATION, ONE_TYPE, read_arrays
from hogzoo.data.direction import UNDIRECTED, looks_directed
from hogzoo.data.loose_arrays import sorted_out
from hogzoo.data.options import ReadOptions
from hogzoo.data.pinned import read_pinned
from hogzoo.data.raw import RawData
from hogzoo.data.targets import CLASSES, NUMERIC_KINDS, array_targets
from hogzoo.errors import DataError, SettingError
from hogzoo.kernels.memory import require_memory

_CSR_PARTS = ("data", "indices", "indptr", "shape")


def read_published(stem: str) -> RawData:
    file = BytesIO(read_pinned(f"heterophilous-graphs/data/{stem}.npz"))
    raw = _read(stem, _arrays(stem, file), ReadOptions())
    return replace(raw, undirected=not _says_directed(stem))


def read_npz(path: Path, options: ReadOptions) -> RawData:
    """A user's file. The format stores no direction or metric, so its conventions decide."""
    if not is_zipfile(path):
        raise DataError(f"{path} is truncated, unreadable or not an .npz file.")
    arrays = _arrays(str(path), path)
    raw = _read(str(path), arrays, options)
    is_open = options.directed is None and not _says_directed(path.stem)
    is_listed = keys.find(arrays, keys.EDGE_LISTS)
    if is_open and is_listed and not looks_directed(raw.sources, raw.targets, len(raw.labels)):
        note = (
            f"The edges are listed one way, so {UNDIRECTED}. "
            f"To keep direction, pass --directed or name the file {path.stem}_directed.npz."
        )
        raw = replace(raw, undirected=True, notes=(*raw.notes, note))
    if options.predicting or raw.labels.dtype.kind not in NUMERIC_KINDS:
        return raw
    if options.task in (None, CLASSES) and _are_two_classes(raw.labels, options):
        note = "There are two classes, so the metric is ROC-AUC."
        raw = replace(raw, metric=ROC_AUC, notes=(*raw.notes, note))
    return raw


def _are_two_classes(labels: np.ndarray, options: ReadOptions) -> bool:
    if labels.shape[1:] not in ((), (1,)):
        return False
    with suppress(DataError):  # raised again when the targets are made
        found = array_targets("", labels, options.task, options.unlabelled)
        return found.task == CLASSES and found.labels.max() == 1
    return False


def _read(name: str, arrays: dict[str, Any], options: ReadOptions) -> RawData:
    nodes, edges = sorted_out(name, arrays, options)
    return read_arrays(name, {ONE_TYPE: nodes}, {ONE_RELATION: edges}, options)


def _arrays(name: str, file: Path | BinaryIO) -> dict[str, Any]:
    try:
        with ZipFile(file) as archive:
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            headers = {member[:-4]: _header(archive, member) for member in members}
            size = sum(_loaded_size(*header) for header in headers.values())
            require_memory(size, f"Reading {name}", "Save only the arrays that the graph needs.")
            # Objects are pickles, which can run code. Only those that the graph needs are an error.
            needed = (*keys.FEATURES, *keys.LABELS, *keys.EDGE_LISTS, *keys.ADJACENCIES)
            arrays = {}
            for key, (_, dtype) in headers.items():
                if not dtype.hasobject or key.lower() in needed:
                    with archive.open(f"{key}.npy") as member:
                        arrays[key] = npy.read_array(member, allow_pickle=False)
        return _with_matrices(arrays)
    except SettingError:
        raise
    except (OSError, ValueError, TypeError, EOFError, BadZipFile, zlib.error) as error:
        raise DataError(f"{name} cannot be read as an .npz file of numbers ({error}).") from error


def _header(archive: ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as file:
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
    return shape, dtype


def _loaded_size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """With its copies: features become float32, and labels and edges pass through 64 bits."""
    is_wide = len(shape) == 2 and min(shape) > 2
    return prod(shape) * (dtype.itemsize + (4 * (dtype != np.float32) if is_wide else 16))


def _with_matrices(arrays: dict[str, Any]) -> dict[str, Any]:
    """``adj_data``, ``adj_indices``, ``adj_indptr`` and ``adj_shape`` become one ``adj``."""
    for prefix in [key.removesuffix("indptr") for key in arrays if key.endswith("indptr")]:
        if prefix and all(prefix + part in arrays for part in _CSR_PARTS):
            *entries, shape = (arrays.pop(prefix + part) for part in _CSR_PARTS)
            matrix = sp.csr_array(tuple(entries), tuple(shape))
            matrix.check_format(full_check=True)
            arrays[prefix.rstrip("_.")] = matrix
    return arrays


def _says_directed(stem: str) -> bool:
    return stem.endswith("_directed")
