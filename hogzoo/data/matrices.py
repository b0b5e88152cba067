"""From a matrix of features to the tensor that a data set holds."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.data.targets import NUMERIC_KINDS
from hogzoo.errors import DataError

# Features this wide and this empty, such as bags of words, are faster to multiply as sparse.
SPARSE_MIN_WIDTH = 100
SPARSE_MAX_DENSITY = 0.15


def as_features(
    name: str, features: np.ndarray | Tensor | sp.spmatrix | None, count: int
) -> Tensor:
    if features is None:
        return torch.empty(count, 0)
    if isinstance(features, Tensor):
        return features.float().coalesce()
    if features.dtype.kind not in NUMERIC_KINDS:
        raise DataError(f"{name}: features must be real numbers, not {features.dtype}.")
    if not isinstance(features, np.ndarray):
        entries = sp.csr_array(features, dtype=np.float32, copy=True)
        entries.sum_duplicates()
        entries = entries.tocoo()
        return sparse_features(entries.row, entries.col, entries.data, entries.shape)
    if features.ndim == 1:
        features = features[:, None]
    with np.errstate(over="ignore"):  # Dataset reports the infinities, with their node
        features = np.ascontiguousarray(features, dtype=np.float32)
    if features.ndim != 2 or not _is_mostly_zero(features):
        return torch.from_numpy(features)
    rows, columns = np.divmod(np.flatnonzero(features != 0), features.shape[1])
    return sparse_features(rows, columns, features[rows, columns], features.shape)


def sparse_features(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, ...]
) -> Tensor:
    """Sparse COO from distinct entries in row-major order."""
    indices = torch.from_numpy(np.stack([rows, columns]).astype(np.int64, copy=False))
    entries = torch.from_numpy(values)
    return torch.sparse_coo_tensor(
        indices, entries, shape, check_invariants=True, is_coalesced=True
    )


def is_sparse_enough(filled: int | np.integer, shape: tuple[int, ...]) -> bool:
    return bool(shape[1] >= SPARSE_MIN_WIDTH and filled <= SPARSE_MAX_DENSITY * shape[0] * shape[1])


def _is_mostly_zero(features: np.ndarray) -> bool:
    # Counted as integers, which NumPy does much faster than floats.
    return is_sparse_enough(np.count_nonzero(features.view(np.int32)), features.shape)
