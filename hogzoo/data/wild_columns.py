"""Rescaling those columns of a bare matrix that would swamp the others.

Bags of words, embeddings and whatever else is of an ordinary size are left exactly as they are.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from hogzoo.data.encoding import Curve
from hogzoo.data.matrices import SPARSE_MIN_WIDTH
from hogzoo.data.scaling import along, fit_curve, is_wild
from hogzoo.data.targets import NUMERIC_KINDS

Matrix: TypeAlias = np.ndarray | sp.csc_array

LARGEST_VALUE = 100
LARGEST_COUNT = 1000
LARGEST_OFFSET = 30
"""For the value nearest to zero in a column."""
SMALLEST_MATRIX = 1e-3
MOST_UNEQUAL = 100


def fit_wild_columns(matrix: Matrix) -> dict[int, Curve]:
    """A curve for each column that needs one."""
    low, high = _extremes(matrix)
    sizes = np.maximum(-low, high)
    if not 0 < sizes.max() <= np.finfo(np.float32).max:  # Dataset reports these, with the node
        return {}
    is_narrow = matrix.shape[1] < SPARSE_MIN_WIDTH
    wild = (sizes > LARGEST_VALUE) | (np.maximum(low, -high) > LARGEST_OFFSET)
    if wild.any() and not is_narrow and (low == 0).mean() > 0.9:
        wild = sizes > LARGEST_COUNT
    wild |= sizes.max() < SMALLEST_MATRIX and not sp.issparse(matrix)
    spans = (high - low)[high > low]
    if is_narrow and (wild.any() or (len(spans) and spans.max() > MOST_UNEQUAL * spans.min())):
        # Such a matrix is a table of measurements, each in its own units.
        wild = (low != 0) | (high != 1)
    chosen = np.flatnonzero(wild & (sizes > 0)).tolist()
    return {index: _fitted(_column(matrix, index), is_narrow) for index in chosen}


def _fitted(values: np.ndarray, is_narrow: bool) -> Curve:
    curve = fit_curve(values)
    if is_narrow or 2 * np.count_nonzero(values) > len(values):
        return curve
    knots = np.union1d(curve.knots, 0)  # zeros stay zeros, so that the matrix stays sparse
    scores = along(curve, knots)
    return Curve(knots=knots.tolist(), scores=(scores - scores[knots == 0]).tolist(), fill=0)


def rescaled(matrix: Matrix, curves: dict[int, Curve]) -> Matrix:
    """Infinities and NaN stay, for ``Dataset`` to report."""

    def new(index: int) -> np.ndarray:
        values = _column(matrix, index)
        return np.where(np.isfinite(values), along(curves[index], values), values)

    if isinstance(matrix, np.ndarray):
        with np.errstate(over="ignore"):
            result = matrix.astype(np.float32)
        for index in curves:
            result[:, index] = new(index)
        return result
    kept = np.setdiff1d(np.arange(matrix.shape[1]), [*curves])
    parts = [matrix[:, kept], *(sp.csc_array(new(index)[:, None]) for index in curves)]
    return sp.csc_array(sp.hstack(parts))[:, np.argsort([*kept, *curves])]


def restored(matrix: Matrix, curves: dict[int, Curve]) -> Matrix:
    """What :func:`rescaled` was given, but for rounding."""
    back = {
        i: Curve(knots=np.array(c.scores, np.float32).tolist(), scores=c.knots, fill=0)
        for i, c in curves.items()
    }
    return rescaled(matrix, back)


def wild_cells(matrix: Matrix, curves: dict[int, Curve]) -> list[tuple[int, int]]:
    rows = {i: np.flatnonzero(is_wild(curve, _column(matrix, i))) for i, curve in curves.items()}
    return [(row, index) for index, found in rows.items() for row in found.tolist()]


def as_matrix(features: Any) -> Matrix | None:
    """None for what is no matrix of numbers, which ``as_features`` and ``Dataset`` report."""
    if isinstance(features, Tensor) and features.is_sparse and features.dim() == 2:
        entries = features.float().coalesce()
        return sp.csc_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)
    if isinstance(features, Tensor):
        features = None if features.is_sparse else features.numpy()
    if features is None or features.dtype.kind not in NUMERIC_KINDS or 0 in features.shape:
        return None
    if sp.issparse(features):
        return sp.csc_array(features)
    return features.reshape(len(features), -1) if features.ndim in (1, 2) else None


def limits_of(low: float, high: float) -> tuple[float, float]:
    """How far a cell may go at prediction, given the extremes of the training matrix."""
    margin = (high - low) / 2 or 1
    return low - margin, high + margin


def _extremes(matrix: Matrix) -> list[np.ndarray]:
    found = matrix.min(axis=0), matrix.max(axis=0)
    return [(e.toarray() if sp.issparse(e) else e).ravel().astype(np.float64) for e in found]


def _column(matrix: Matrix, index: int) -> np.ndarray:
    column = matrix[:, index] if isinstance(matrix, np.ndarray) else matrix[:, [index]].toarray()
    return column.ravel().astype(np.float64)
