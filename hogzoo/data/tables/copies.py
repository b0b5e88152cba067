"""Columns that only repeat the target. Nothing but the training nodes' targets is looked at."""

from collections.abc import Sequence
from math import lgamma, log

import numpy as np

from hogzoo.data.tables.table import key
from hogzoo.data.targets import NUMBERS, Targets

_BY_CHANCE = 0.02
"""The most likely that a table's unrelated columns may be to match the target."""


class CopyFinder:
    def __init__(
        self, targets: Targets, columns: Sequence[str], training: np.ndarray, tries: int
    ) -> None:
        self._is_number, self._rows = targets.task == NUMBERS, training
        self._names = {key(name) for name in (*columns, *(targets.names or ()))}
        self._can_tell = False
        if not len(training):
            return
        known = np.nan_to_num(targets.labels[training], nan=-1)
        _, self._firsts, groups, sizes = np.unique(
            known,
            return_index=True,
            return_inverse=True,
            return_counts=True,
            axis=0 if known.ndim > 1 else None,
        )
        self._alike = self._firsts[groups.ravel()]
        if self._is_number:
            chance = log(2) - lgamma(len(sizes) + 1)
        else:
            chance = lgamma(len(sizes) + 1) + (sizes * np.log(sizes / len(training))).sum()
        self._can_tell = len(sizes) > 1 and chance + log(max(tries, 1)) < log(_BY_CHANCE)

    def is_copy(self, name: str, values: np.ndarray) -> bool:
        """Whether these numbers, or codes of text, recode the target or are named as a part."""
        if not self._can_tell:
            return False
        own = values[self._rows]
        own = np.where(own == own, own, np.inf)
        if not (own == own[self._alike]).all():
            return False
        each = own[self._firsts]
        if self._is_number:
            return bool((each[1:] > each[:-1]).all() or (each[1:] < each[:-1]).all())
        if (distinct := len(np.unique(each))) == len(each):
            return len(np.unique(values)) <= 2 * len(each)
        # Such as is_red beside the class red. Without the name, it may be an honest sign.
        words = {key(name), *map(key, name.replace("_", " ").replace("=", " ").split())}
        return distinct > 1 and bool(words & self._names)
