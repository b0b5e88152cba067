"""The ways of splitting nodes that papers use: ``--protocol``."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.task import task_of
from hogzoo.data.dataset import Split
from hogzoo.data.merging import TIME
from hogzoo.data.pinned import read_pinned
from hogzoo.data.splits import TRAIN_SHARE, VAL_SHARE, by_shares, random_splits, split_from_masks
from hogzoo.data.wording import counted
from hogzoo.errors import DataError, SettingError

NUM_SPLITS = 10
PLANETOID = ("cora", "citeseer", "pubmed")
PUBLIC_TRAIN_PER_CLASS = 20
PUBLIC_VAL = 500
VAL_PER_CLASS = 30  # as in Shchur et al. 2018
_SHARES = r"\d*\.?\d+/\d*\.?\d+/\d*\.?\d+"
_FORMS = re.compile(
    rf"public|(?P<each>[1-9]\d*)-per-class|(?P<shares>{_SHARES})"
    rf"|time:(?P<time>.+?)(:(?P<periods>{_SHARES}))?"
)

Splits = tuple[tuple[Split, ...], str]
"""With a note that says how they were made."""


def parse(protocol: str) -> dict[str, str | None]:
    if not (match := _FORMS.fullmatch(str(protocol))):
        raise SettingError(
            f"Unknown protocol {protocol!r}. Use public, a number of labels such as 20-per-class, "
            "shares such as 10/10/80, or time:COL."
        )
    if shares := match["shares"] or match["periods"]:
        _shares(shares)
    return match.groupdict()


def splits_for(
    protocol: str | None,
    seed: int | None,
    name: str,
    labels: Tensor,
    node_ids: Sequence[str] | None,
    times: np.ndarray | None,
    count: int = NUM_SPLITS,
) -> Splits:
    """A larger ``count`` only adds splits, where they are random."""
    if protocol is None:
        note = f"The splits are random: 48/32/20 of each class, with seed {seed or 0}."
        return random_splits(labels, count, seed or 0, node_ids), note
    form = parse(protocol)
    if form["each"]:
        return _per_class(int(form["each"]), labels, node_ids, seed or 0, count)
    if form["shares"]:
        sizes = by_shares(*_shares(form["shares"]))
        note = f"The splits are random: {protocol} of each class, with seed {seed or 0}."
        return random_splits(labels, count, seed or 0, node_ids, sizes), note
    if seed is not None:
        raise SettingError(f"The split {protocol} is not random, so --split-seed cannot apply.")
    if not form["time"]:
        return _public(name, labels)
    if times is None:
        raise DataError(f"{name}: the nodes have no column {form['time']!r} for a split by time.")
    shares = _shares(form["periods"]) if form["periods"] else (TRAIN_SHARE, VAL_SHARE)
    return _by_time(name, form["time"], labels, times, shares)


def times_in(name: str, columns: Mapping[str, Any], column: str | None) -> dict[str, np.ndarray]:
    """``TIME`` from the arrays of the nodes or of the edges, if they have that column."""
    if column is None or column not in columns:
        return {}
    times = np.asarray(columns[column]).astype(np.float64)
    if times.shape[1:] not in ((), (1,)):
        raise DataError(f"{name}: {column!r} needs one time in each row, not shape {times.shape}.")
    return {TIME: times.ravel()}


def _shares(text: str) -> tuple[float, float]:
    train, val, test = map(float, text.split("/"))
    total = train + val + test
    if not (train and val and np.isclose(total, [1, 100]).any()):
        raise SettingError(
            f"The shares {text} must add up to 100, with some for training and validation."
        )
    return train / total, val / total


def _public(name: str, labels: Tensor) -> Splits:
    if name not in PLANETOID:
        raise SettingError(
            f"Only {', '.join(PLANETOID)} have a public split, and {name} does not. "
            "Without --protocol, its own splits are used."
        )
    listed = read_pinned(f"geom-gcn/data/ind.{name}.test.index").split()
    end = PUBLIC_TRAIN_PER_CLASS * (int(labels.max()) + 1)
    test = torch.tensor(sorted(map(int, listed)))
    split = Split(torch.arange(end), torch.arange(end, end + PUBLIC_VAL), test)
    return (split,), "The split is the public one of Yang et al. 2016."


def _per_class(
    each: int, labels: Tensor, node_ids: Sequence[str] | None, seed: int, count: int
) -> Splits:
    task = task_of(labels)
    if not task.has_classes:
        raise SettingError(f"{task.name} has no classes to count. Use shares, such as 10/10/80.")
    note = (
        f"The splits are random, with seed {seed}: of each class, {each} nodes for training, "
        f"up to {VAL_PER_CLASS} for validation, and the rest for testing."
    )
    counts = labels[task.known(labels)].bincount()
    if small := int(((counts > 0) & (counts <= each)).sum()):
        note += f" Training takes the whole of {counted(small, 'small class', 'small classes')}."

    def sizes(nodes: int) -> tuple[int, int]:
        return each, min(VAL_PER_CLASS, max(nodes - each + 1, 0) // 2)

    return random_splits(labels, count, seed, node_ids, sizes), note


def _by_time(
    name: str, column: str, labels: Tensor, times: np.ndarray, shares: tuple[float, float]
) -> Splits:
    """Nodes of one time stay together, so the shares are as near as that allows."""
    known = task_of(labels).known(labels).numpy()
    dated = known & ~np.isnan(times)
    moments, counts = np.unique(times[dated], return_counts=True)
    has_test = sum(shares) < 1 - 1e-9
    if len(moments) < 2 + has_test:
        raise DataError(
            f"{name}: the labelled nodes have {counted(len(moments), 'value')} of {column!r}, "
            "and a split by time needs one for each set."
        )
    reached = counts.cumsum()[: len(moments) - has_test] / counts.sum()
    first = int(np.abs(reached[:-1] - shares[0]).argmin())
    second = first + 1 + int(np.abs(reached[first + 1 :] - sum(shares)).argmin())
    part = np.where(dated, moments[[first, second]].searchsorted(times), -1)
    split = split_from_masks(part == 0, part == 1, part == 2)
    note = (
        f"The split is by {column!r}: the first {len(split.train):,} nodes for training, "
        f"the next {len(split.val):,} for validation, and the last {len(split.test):,} for testing."
    )
    if undated := int(known.sum() - dated.sum()):
        note += f" In no set, for want of a time: {counted(undated, 'node')}."
    return (split,), note
