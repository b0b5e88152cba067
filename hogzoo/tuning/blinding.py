"""Copies of a data set without test targets, which are all that a search is given."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import torch

from hogzoo.data import Dataset
from hogzoo.saving.graphs import fingerprint
from hogzoo.saving.records import key_of
from hogzoo.training import Preparer


def _blinded(data: Dataset, split: int) -> Dataset:
    """With that split alone, no test set, and only its training and validation targets."""
    nodes = data.split(split)
    labels = data.task.only(data.labels, torch.cat([nodes.train, nodes.val]))
    return replace(data, labels=labels, splits=(replace(nodes, test=nodes.test[:0]),))


def blind_fingerprint(data: Dataset, splits: Sequence[int]) -> str:
    return key_of([data.metric, *(fingerprint(_blinded(data, split)) for split in splits)])


def blind_preparer(preparer: Preparer, split: int) -> Preparer:
    """It shares ``preparer``'s transforms, which read no labels."""
    shared = copy(preparer)
    shared.data = _blinded(preparer.data, split)
    return shared
