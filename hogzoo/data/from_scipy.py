"""A SciPy adjacency matrix with features and labels beside it, or a MATLAB file of the same."""

import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from hogzoo.data import keys
from hogzoo.data.arrays import ONE_RELATION, ONE_TYPE, Nodes, read_arrays, to_array
from hogzoo.data.loose_arrays import matrix_edges, sorted_out
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError, SettingError
from hogzoo.kernels.memory import require_memory

NAME = "SciPy matrix"
_BYTES_FOR_A_NUMBER = 12  # as a double, and again as a float32
_SPARSE_KINDS = ("sparse", "logical")  # SciPy calls a sparse logical matrix only logical


def read_matrix(matrix: sp.spmatrix, features: Any, labels: Any, options: ReadOptions) -> RawData:
    edges = matrix_edges(NAME, matrix)
    if labels is None and options.needs_labels:
        raise DataError(f"{NAME}: pass labels=, with a class for each node.")
    given = {keys.FEATURES[0]: features, keys.LABELS[0]: labels}
    arrays = {key: _array(values) for key, values in given.items() if values is not None}
    nodes = Nodes(matrix.shape[0], arrays)
    return read_arrays(NAME, {ONE_TYPE: nodes}, {ONE_RELATION: edges}, options)


def _array(values: Any) -> Any:
    if isinstance(values, Tensor):
        return to_array(values)
    return values if sp.issparse(values) else np.asarray(values)


def read_matlab(path: Path, options: ReadOptions) -> RawData:
    name = str(path)
    arrays = {
        key: array.ravel() if not sp.issparse(array) and array.shape[:1] == (1,) else array
        for key, array in _variables(path).items()
        if not key.startswith("__") and hasattr(array, "dtype")
    }
    lists = (*keys.EDGE_LISTS, *(word for part in keys.INDICES for word in part))
    if key := keys.find(arrays, lists):
        raise DataError(
            f"{name}: {key!r} lists nodes, which could count from 0 or from 1. "
            "Save the edges as a sparse matrix, and a split as train_mask, val_mask and test_mask."
        )
    nodes, edges = sorted_out(name, arrays, options)
    return read_arrays(name, {ONE_TYPE: nodes}, {ONE_RELATION: edges}, options)


def _variables(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    try:
        numbers = sum(prod(shape) for _, shape, kind in whosmat(path) if kind not in _SPARSE_KINDS)
        require_memory(numbers * _BYTES_FOR_A_NUMBER, f"Reading {path}", "Save matrices as sparse.")
        return loadmat(path)
    except SettingError:
        raise
    except NotImplementedError as error:
        raise DataError(f"{path} is in MATLAB's format 7.3. Save it with -v7.") from error
    except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise DataError(f"{path} is truncated, or is not a MATLAB file ({error}).") from error
