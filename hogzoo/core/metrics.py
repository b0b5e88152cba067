"""The metrics: their names, which way is better, and their formulas on one column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hogzoo.errors import SettingError, unknown_name

ACCURACY = "accuracy"
MACRO_F1 = "macro-f1"
ROC_AUC = "roc-auc"
AVERAGE_PRECISION = "average-precision"
R2 = "r2"
RMSE = "rmse"
MAE = "mae"
METRICS = (ACCURACY, MACRO_F1, ROC_AUC, AVERAGE_PRECISION, R2, RMSE, MAE)
_OWN = "own:"


class OwnMetric(str):
    """The name of a user's metric, with its function. A saved run keeps only the name."""

    function: Callable[[np.ndarray, np.ndarray], float]
    """Of the targets and the predicted values, as in scikit-learn. Higher is better."""


def as_metric(given: Any) -> str:
    """From a name or a function."""
    if callable(given):
        metric = OwnMetric(_OWN + getattr(given, "__name__", "metric").strip("<>"))
        metric.function = given
        return metric
    if given not in METRICS and not is_own(given):
        raise SettingError(unknown_name("metric", str(given), METRICS))
    return given


def is_own(metric: str) -> bool:
    return str(metric).startswith(_OWN)


def is_share(metric: str) -> bool:
    """Whether it is shown in per cent."""
    return not (is_error(metric) or is_own(metric))


def is_error(metric: str) -> bool:
    """Whether lower is better."""
    return metric in (RMSE, MAE)


def merit(metric: str, score: float) -> float:
    """The score, signed so that higher is better. It is its own inverse."""
    return -score if is_error(metric) else score


def score_text(metric: str, score: float | None) -> str:
    """A share in per cent, or any other score to four figures."""
    if score is None:
        return "-"
    return f"{100 * score:.2f}" if is_share(metric) else f"{score:.4g}"


def roc_auc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive node outranks a negative one. A tie counts as half."""
    negatives, positives = np.sort(scores[~is_positive]), np.sort(scores[is_positive])
    if not (len(negatives) and len(positives)):
        return float("nan")
    below = np.searchsorted(negatives, positives, side="left").sum()
    below_or_tied = np.searchsorted(negatives, positives, side="right").sum()
    return float((below + below_or_tied) / (2 * len(negatives) * len(positives)))


def precision_curve(
    scores: np.ndarray, is_positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each positive node's score, ascending, with the precision and recall of a cut there."""
    cuts = np.sort(scores[is_positive])
    found = len(cuts) - np.searchsorted(cuts, cuts)
    flagged = len(scores) - np.searchsorted(np.sort(scores), cuts)
    return cuts, found / flagged, found / max(len(cuts), 1)


def average_precision(scores: np.ndarray, is_positive: np.ndarray) -> float:
    if is_positive.all() or not is_positive.any():
        return float("nan")
    return float(precision_curve(scores, is_positive)[1].mean())


def best_threshold(probabilities: np.ndarray, is_positive: np.ndarray) -> float:
    """The cut with the highest F1, halfway between the nodes on either side of it."""
    if not is_positive.any():
        return 0.5
    cuts, precision, recall = precision_curve(probabilities, is_positive)
    cut = cuts[(precision * recall / (precision + recall)).argmax()]
    return float(cut + probabilities[probabilities < cut].max(initial=0)) / 2


def f1(is_flagged: np.ndarray, is_positive: np.ndarray) -> float:
    either = is_flagged.sum() + is_positive.sum()
    return float(2 * (is_flagged & is_positive).sum() / either) if either else float("nan")


def macro_f1(predicted: np.ndarray, labels: np.ndarray, classes: int) -> float:
    """The mean F1 of the classes that occur or are predicted."""
    either = np.bincount(predicted, minlength=classes) + np.bincount(labels, minlength=classes)
    both = np.bincount(labels[predicted == labels], minlength=classes)
    return float(np.mean(2 * both[either > 0] / either[either > 0]))


RANKINGS = {ROC_AUC: roc_auc, AVERAGE_PRECISION: average_precision}
"""The metrics that judge only the order of the nodes, and so leave the threshold open."""
