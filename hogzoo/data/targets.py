"""From an array of labels to a task's targets."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.task import UNLABELLED, Classification, MultiLabel, Regression
from hogzoo.errors import DataError

CLASSES, LABELS, NUMBERS = Classification.name, MultiLabel.name, Regression.name
FEW = 20
"""So few classes are believable anywhere."""
# A label above both this and the node count is an id or a measurement, not a class.
PLAUSIBLE_CLASSES = 1000
NUMERIC_KINDS = "biuf"


class Targets(NamedTuple):
    task: str
    labels: np.ndarray
    names: tuple[str, ...] | None
    """Of the classes, the labels or the number. None means 0, 1, ..."""


def as_targets(name: str, labels: np.ndarray, task: str | None = None) -> Tensor:
    """Labels whose task is settled, in the form of ``Dataset.labels``. By default, classes."""
    if task == LABELS:
        return torch.from_numpy(labels.astype(np.float32))
    values = _one_each(name, labels)
    if task == NUMBERS:
        return torch.from_numpy(values)
    values[~(values >= 0)] = UNLABELLED
    _require_whole(name, values)
    if values.max() > max(len(values), PLAUSIBLE_CLASSES):
        raise DataError(
            f"{name}: label {values.max():g} is too large for {len(values)} nodes. "
            "Number the classes from 0."
        )
    return torch.from_numpy(values.astype(np.int64))


def array_targets(
    name: str, labels: np.ndarray, task: str | None, unlabelled: Sequence[str] | None
) -> Targets:
    """What a user's array of numbers means. ``task`` settles it."""
    if labels.ndim == 2 and (labels.shape[1] > 1 or task == LABELS):
        return _from_rows(name, labels, task, unlabelled)
    values = _without(_one_each(name, labels), unlabelled)
    if task == LABELS:
        return _from_rows(name, values[:, None], task, unlabelled)
    known = values[~np.isnan(values)]
    if task is None and (known % 1 == 0).all() and len(np.unique(known[known < 0])) <= 1:
        known = known[known >= 0]
    if (task or task_of_numbers(known, f"{name}: the labels")) == NUMBERS:
        return Targets(NUMBERS, values, None)
    if unlabelled is None or any(unlabelled):
        values[values < 0] = np.nan
    is_known = ~np.isnan(values)
    _require_whole(name, values[is_known])
    classes, codes = np.unique(values[is_known], return_inverse=True)
    numbered = np.full(len(values), UNLABELLED)
    numbered[is_known] = codes
    is_from_zero = np.array_equal(classes, np.arange(len(classes)))
    return Targets(CLASSES, numbered, None if is_from_zero else tuple(f"{c:.0f}" for c in classes))


def task_of_numbers(known: np.ndarray, subject: str, may_be_codes: bool = True) -> str:
    """Fractions are measurements. Whole numbers are classes if they are few, or count classes."""
    if not np.isfinite(known).all() or (known % 1 != 0).any():
        return NUMBERS
    values = np.unique(known)
    count = len(values)
    if count <= 2:
        return CLASSES
    counts_up = values[0] in (-1, 0, 1) and 0.95 * np.ptp(values) < count
    repeats = 2 * count <= len(known)
    if (counts_up or repeats) if count <= FEW else (counts_up and repeats and may_be_codes):
        return CLASSES
    raise DataError(
        f"{subject} are {count:,} different whole numbers, from {values[0]:.0f} to "
        f"{values[-1]:.0f}, which could be classes or amounts. "
        "Pass --task classification or --task regression, or choose another target with --label."
    )


def one_hot_classes(name: str, rows: np.ndarray) -> np.ndarray:
    ones = rows == 1
    if len(several := np.flatnonzero(ones.sum(1) > 1)):
        raise DataError(
            f"{name}: node {several[0]} has several labels, so the task is not classification. "
            "Pass --task multilabel."
        )
    return np.where(ones.any(1), ones.argmax(1), UNLABELLED)


def plain_class(name: str) -> str:
    """One spelling for ``1`` and ``1.0``, which a program writes once a label is missing."""
    if name.lower() in ("true", "false"):  # each program has its own capitals
        return name.capitalize()
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0{4,}$", r"\1\2", name)


def _from_rows(
    name: str, labels: np.ndarray, task: str | None, unlabelled: Sequence[str] | None
) -> Targets:
    rows = _without(_numbers(name, labels), unlabelled)
    rows[(rows < 0).all(1)] = np.nan
    if task == NUMBERS or ((rows != 0) & (rows != 1) & ~np.isnan(rows)).any():
        raise DataError(
            f"{name}: labels have shape {labels.shape}, so each must be 0, 1, or NaN for unknown. "
            "For classes or regression, give one number for each node."
        )
    counts = (rows == 1).sum(1)
    if task is None and counts.max() == 1:
        raise DataError(
            f"{name}: labels have shape {labels.shape}, and no node has more than one. Pass "
            "--task classification if they are one-hot classes, or else --task multilabel."
        )
    if task == CLASSES:
        return Targets(CLASSES, one_hot_classes(name, rows), None)
    return Targets(LABELS, rows, None)


def _without(values: np.ndarray, unlabelled: Sequence[str] | None) -> np.ndarray:
    marks = [float(mark) for mark in unlabelled or () if re.fullmatch(r"-?\d+(\.\d*)?", mark)]
    values[np.isin(values, marks)] = np.nan
    return values


def _numbers(name: str, labels: np.ndarray) -> np.ndarray:
    if not len(labels):
        raise DataError(f"{name}: there are no nodes.")
    if labels.dtype.kind not in NUMERIC_KINDS:
        raise DataError(f"{name}: labels must be real numbers, not {labels.dtype}.")
    return labels.astype(np.float64)


def _one_each(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise DataError(
            f"{name}: labels have shape {labels.shape}, but each node needs one class, one "
            "number or one row of labels."
        )
    return _numbers(name, labels).ravel()


def _require_whole(name: str, values: np.ndarray) -> None:
    if len(odd := values[np.isinf(values) | (values != np.floor(values))]):
        raise DataError(f"{name}: classes must be integers, and one is {odd[0]:g}.")
