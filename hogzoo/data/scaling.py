"""Bringing numbers to a size that a network can learn from, whatever their tails."""

from statistics import NormalDist

import numpy as np

from hogzoo.data.encoding import Curve

_NORMAL = NormalDist()
_LEVELS = np.array([_NORMAL.cdf(score) for score in np.linspace(-3, 3, 25)])
_TIED_SHARE = 0.02
_BEYOND = 0.5
"""What a value gains by lying one more training range outside that range."""
_WIDEST_SPAN = 8
WIDE_LIMIT = 5.0
WILD = "Far outside the usual values, so read as the nearest limit"


def fit_curve(values: np.ndarray, evenly: bool = False) -> Curve:
    """A quantile transform to a normal distribution, or ``evenly`` to a uniform one.

    The plain transform jumps beside a value that many rows share, so that rounding an export
    changes predictions. Here ties count for less, and the slope beside them is limited.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) == 1:
        size = max(abs(distinct[0]), 1)
        return Curve(knots=[distinct[0] - size, distinct[0] + size], scores=[-1, 1], fill=0)
    weights = np.sqrt(counts)
    tops = weights.cumsum() / weights.sum()
    chosen = np.unique([0, *np.searchsorted(tops, _LEVELS), len(distinct) - 1])
    knots, ranks = distinct[chosen], (tops - weights / weights.sum() / 2)[chosen]
    steps = np.diff(ranks if evenly else [*map(_NORMAL.inv_cdf, ranks.clip(1e-4, 1 - 1e-4))])
    gaps, is_tied = np.diff(knots), counts[chosen] >= max(2, _TIED_SHARE * counts.sum())
    gentle = np.minimum(steps, gaps * 2 * np.median(steps) / np.median(gaps))
    scores = np.append(0, np.where(is_tied[:-1] | is_tied[1:], gentle, steps).cumsum())
    each = np.interp(distinct, knots, scores)
    mean = np.average(each, weights=counts)
    spread = max(np.average((each - mean) ** 2, weights=counts) ** 0.5, scores[-1] / _WIDEST_SPAN)
    scores, span = (scores - mean) / spread, knots[-1] - knots[0]
    median = each[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    ends = np.nextafter([knots[0] - span, knots[-1] + span], [-np.inf, np.inf])
    return Curve(
        knots=[ends[0], *knots.tolist(), ends[1]],
        scores=np.round([scores[0] - _BEYOND, *scores, scores[-1] + _BEYOND], 6).tolist(),
        fill=round((median - mean) / spread, 6),
    )


def along(curve: Curve, values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), curve.fill, np.interp(values, curve.knots, curve.scores))


def is_wild(curve: Curve, values: np.ndarray) -> np.ndarray:
    return (values < curve.knots[0]) | (values > curve.knots[-1])


def fit_wide(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of ``columns``, its median and a scale that takes a typical distance to 1."""
    offsets = _medians(columns)
    distances = np.abs(columns - offsets[:, None])
    distances[distances == 0] = np.nan
    return offsets, np.nan_to_num(_medians(distances), nan=1) / np.sinh(1)


def _medians(rows: np.ndarray) -> np.ndarray:
    """The lower ones. ``np.nanmedian`` loops over the rows in Python."""
    middles = np.maximum((~np.isnan(rows)).sum(1) - 1, 0) // 2
    return np.sort(rows, axis=1)[np.arange(len(rows)), middles]
