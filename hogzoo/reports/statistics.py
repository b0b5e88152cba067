"""Paired comparisons over splits that overlap."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float
    p: float
    p_adjusted: float


def corrected_t(differences: Sequence[float], test_per_train: float, comparisons: int) -> Interval:
    """The corrected resampled t-test (Nadeau and Bengio, 2003) on one difference for each split.

    Splits share training nodes, so the variance of the mean of n is taken as
    ``(1/n + test_per_train) s²`` in place of ``s²/n``. The interval and ``p_adjusted`` hold for
    ``comparisons`` such tests together (Bonferroni). With a ratio of 0 it is the plain paired t.
    """
    count, mean = len(differences), fmean(differences)
    error = sqrt((1 / count + test_per_train) * variance(differences))
    p = 2 * float(stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
    margin = error * float(stdtrit(count - 1, 1 - (1 - CONFIDENCE) / (2 * comparisons)))
    return Interval(mean - margin, mean + margin, p, min(1.0, p * comparisons))


def ranks(scores: Sequence[float | None]) -> list[float]:
    """From 1 for the highest. Ties share their mean rank, and missing scores come last."""
    # Equal means can differ in their last bits.
    keys = [float("-inf") if score is None else float(f"{score:.11g}") for score in scores]
    return [sum(other > key for other in keys) + (keys.count(key) + 1) / 2 for key in keys]
