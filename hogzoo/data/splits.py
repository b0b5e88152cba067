"""Splits, drawn at random or read from masks."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.task import task_of
from hogzoo.data.dataset import UNLABELLED, Split
from hogzoo.errors import DataError, SettingError

TRAIN_SHARE = 0.48
VAL_SHARE = 0.32

Sizes = Callable[[int], tuple[int, int]]
"""A class's training and validation nodes, from how many it has."""


def by_shares(train: float, val: float) -> Sizes:
    has_test = train + val < 1 - 1e-9
    return lambda nodes: (max(1, round(train * nodes)), round(val * nodes) if has_test else nodes)


def random_splits(
    labels: Tensor,
    count: int = 10,
    seed: int = 0,
    node_ids: Sequence[str] | None = None,
    sizes: Sizes | None = None,
) -> tuple[Split, ...]:
    """Divide each class 48/32/20 or by ``sizes``, ``count`` times. More only adds splits.

    A class's first node goes to training and its second to validation. Unlabelled nodes are in
    no set. With ``node_ids``, the order of the nodes makes no difference.
    """
    if count < 1:
        raise SettingError(f"The number of splits must be at least 1, not {count}.")
    if seed < 0:
        raise SettingError(f"The seed must not be negative, and it is {seed}.")
    classes = task_of(labels).strata(labels).cpu().numpy()
    labelled = np.flatnonzero(classes > UNLABELLED)
    if node_ids is not None:
        labelled = np.array(sorted(labelled.tolist(), key=[*node_ids].__getitem__), dtype=np.int64)
    by_class = labelled[np.argsort(classes[labelled], kind="stable")]
    members = np.split(by_class, np.flatnonzero(np.diff(classes[by_class])) + 1)
    rng = np.random.default_rng(seed)
    sizes = sizes or by_shares(TRAIN_SHARE, VAL_SHARE)
    return tuple(_draw(members, len(classes), sizes, rng) for _ in range(count))


def _draw(
    members: list[np.ndarray], num_nodes: int, sizes: Sizes, rng: np.random.Generator
) -> Split:
    masks = np.zeros((3, num_nodes), dtype=bool)
    for nodes in members:
        parts = np.split(rng.permutation(nodes), np.cumsum(sizes(len(nodes))))
        for mask, part in zip(masks, parts, strict=True):
            mask[part] = True
    return split_from_masks(*masks)


def split_from_masks(*masks: np.ndarray) -> Split:
    """A split from its train, val and test masks, each with one value for each node."""
    return Split(*(torch.from_numpy(np.flatnonzero(mask)) for mask in masks))


def splits_from_fields(
    source: str, fields: Mapping[str, np.ndarray], keys: Sequence[str], num_nodes: int
) -> tuple[Split, ...] | None:
    """Splits from the three masks under ``keys``, each splits x nodes; None if all are absent."""
    missing = [key for key in keys if key not in fields]
    if len(missing) == len(keys):
        return None
    if missing:
        raise DataError(
            f"{source}: missing {' and '.join(missing)}. "
            "Give all three masks, or none to get random splits."
        )
    masks = [np.atleast_2d(fields[key]) for key in keys]
    for key, mask in zip(keys, masks, strict=True):
        if mask.ndim != 2 or mask.shape[1] != num_nodes:
            raise DataError(
                f"{source}: {key} must have one value for each of {num_nodes} nodes in each split."
            )
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise DataError(f"{source}: {key} must hold only true and false, or 1 and 0.")
    if len({len(mask) for mask in masks}) > 1:
        raise DataError(f"{source}: {', '.join(keys)} hold different numbers of splits.")
    return tuple(split_from_masks(*parts) for parts in zip(*masks, strict=True))
