"""Columns that only repeat the target. No test node's target is looked at."""

import re
from collections.abc import Sequence
from math import lgamma, log

import numpy as np

from hogzoo.data.tables.table import key
from hogzoo.data.targets import NUMBERS, Targets

_BY_CHANCE = 0.02
"""The most likely that a table's unrelated columns may be to match the target."""
_WORD = re.compile(r"[^\W_][^\W_A-Z]*")


class _Groups:
    """Some rows, grouped by their targets, which are taken in order."""

    def __init__(self, labels: np.ndarray, rows: np.ndarray, is_number: bool) -> None:
        known = np.nan_to_num(labels[rows], nan=-1)
        _, firsts, groups, sizes = np.unique(
            known,
            return_index=True,
            return_inverse=True,
            return_counts=True,
            axis=0 if known.ndim > 1 else None,
        )
        self.rows, self.firsts, self.alike = rows, rows[firsts], rows[firsts[groups.ravel()]]
        if is_number:
            self.log_chance = log(2) - lgamma(len(sizes) + 1)
        else:
            self.log_chance = lgamma(len(sizes) + 1) + (sizes * np.log(sizes / len(rows))).sum()


class CopyFinder:
    """It judges by the training nodes, and by ``validation`` too where those are too few."""

    def __init__(
        self,
        targets: Targets,
        columns: Sequence[str],
        training: np.ndarray,
        validation: np.ndarray,
        tries: int,
    ) -> None:
        self._labels, self._is_number = targets.labels, targets.task == NUMBERS
        self._columns = {*map(key, columns)}
        self._names = self._columns | {*map(key, targets.names or ())}
        self._most_chance = log(_BY_CHANCE / max(tries, 1))
        self._groups = self._grouped(training)
        if self._groups.log_chance >= self._most_chance:
            self._groups = self._grouped(np.append(training, validation))

    def is_copy(self, name: str, values: np.ndarray) -> bool:
        """Whether these numbers, or codes of text, recode the target or are named as a part."""
        groups = self._groups
        own, others = values[groups.rows], values[groups.alike]
        if (np.abs(own - others) > 0).any():  # a gap, which is NaN, contradicts nothing
            return False
        if self._recodes(name, np.nan_to_num(values, nan=np.inf), groups):
            return True
        filled = groups.rows[~np.isnan(own)]
        has_few_gaps = len(own) / 2 <= len(filled) < len(own)
        return has_few_gaps and self._recodes(name, values, self._grouped(filled))

    def _grouped(self, rows: np.ndarray) -> _Groups:
        return _Groups(self._labels, rows, self._is_number)

    def _recodes(self, name: str, values: np.ndarray, groups: _Groups) -> bool:
        each = values[groups.firsts]
        if not (values[groups.rows] == values[groups.alike]).all() or len(np.unique(each)) < 2:
            return False
        words = {key(name), *map(key, [*_WORD.findall(name), *re.split("[ _=]", name)])}
        # Such as label_code. Fewer nodes then suffice.
        is_named = bool(words & self._columns)
        if groups.log_chance >= (log(0.25) if is_named else self._most_chance):
            return False
        if self._is_number:
            rises, falls = (each[1:] > each[:-1]), (each[1:] < each[:-1])
            is_rounded = is_named and not (rises.any() and falls.any())
            return bool(rises.all() or falls.all() or is_rounded)
        if len(np.unique(each)) == len(each):
            return len(np.unique(values[np.isfinite(values)])) <= 2 * len(each)
        # Such as is_red beside the class red. Without the name, it may be an honest sign.
        return bool(words & self._names)
