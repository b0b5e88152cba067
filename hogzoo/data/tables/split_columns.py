"""The split that a node table gives: one column of set names, or a mask for each set."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.task import task_of
from hogzoo.data.dataset import Split
from hogzoo.data.splits import random_splits, split_from_masks
from hogzoo.data.tables import words
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.table import Table, coded, key
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError

SETS = (
    ("train", "training"),
    ("val", "valid", "validation", "validate", "dev"),
    ("test", "testing"),
)
_NO_SET = ("none", "na", "unused")


def find_split_columns(table: Table, taken: Collection[str | None]) -> list[str]:
    found = [name for keys in words.MASKS for name in table.called(keys, taken)]
    for name in table.called(words.SPLIT, taken):
        if key(name) == "split" or any(key(v) in SETS[0] for v in coded(table.text(name))[0]):
            found.append(name)
    return found


def read_split(
    table: Table, names: list[str], labels: Tensor, node_ids: Sequence[str]
) -> tuple[Split, list[str]]:
    task = task_of(labels)
    known = task.known(labels).numpy()
    is_masks = [key(name).endswith("mask") for name in names]
    if all(is_masks):
        masks = _from_masks(table, names)
    elif len(names) == 1:
        masks = _from_names(table, names[0], known)
    else:
        raise DataError(
            f"{table.name}: the columns {listed(names)} give more than one split. "
            "Leave some out with --ignore."
        )
    notes = []
    in_a_set = masks.any(0)
    if count := int(np.sum(in_a_set & ~known)):
        notes.append(f"Taken out of the split, having no label: {counted(count, 'node')}.")
    if count := int(np.sum(known & ~in_a_set)):
        notes.append(
            f"Labelled but in no set, so neither learned nor scored: {counted(count, 'node')}."
        )
    masks &= known
    if not masks[0].any():
        raise DataError(
            f"{table.name}: no labelled node is marked as train in {listed(names)}. "
            "For a random split, leave the column out with --ignore."
        )
    if not masks[1].any():
        training = task.only(labels, torch.from_numpy(np.flatnonzero(masks[0])))
        held_out = random_splits(training, count=1, node_ids=node_ids)[0].val.numpy()
        masks[0, held_out], masks[1, held_out] = False, True
        notes.append("No node is marked as val, so 32% of the training nodes are.")
    split = split_from_masks(*masks)
    sizes = ", ".join(f"{len(nodes):,} {part}" for part, nodes in split.parts().items())
    return split, [f"The split, from {listed(names)}: {sizes}.", *notes]


def _from_names(table: Table, name: str, known: np.ndarray) -> np.ndarray:
    values, codes = coded(table.text(name))
    keys = [*map(key, values), _NO_SET[0]]
    masks = np.array([[value in names for value in keys] for names in (*SETS, _NO_SET)])
    if len(stray := np.flatnonzero(known & ~masks.any(0).take(codes))):
        raise table.error(
            stray[0],
            f"{table.cell(name, stray[0])} in column {name!r} is not one set. Write train, val "
            "or test, without overlap, or leave the column out with --ignore.",
        )
    return masks[: len(SETS)].take(codes, axis=1)


def _from_masks(table: Table, names: list[str]) -> np.ndarray:
    masks, numbers = np.zeros((len(SETS), len(table)), bool), Numbers(table)
    for name in names:
        values = np.nan_to_num(numbers.require(name))
        if len(stray := np.flatnonzero((values != 0) & (values != 1))):
            raise table.error(stray[0], f"column {name!r} must hold true or false, or 1 or 0.")
        if len(shared := np.flatnonzero((values == 1) & masks.any(0))):
            raise table.error(shared[0], f"the splits overlap: {name!r} is this node's second set.")
        masks[[key(name) in keys for keys in words.MASKS]] |= values == 1
    return masks
