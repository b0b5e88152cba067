"""Turning columns into a feature matrix, as an encoding says."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from hogzoo.data.encoding import Category, Feature, Flags, Number
from hogzoo.data.matrices import is_sparse_enough
from hogzoo.data.tables.numbers import Numbers, read_vectors
from hogzoo.data.tables.table import Table, coded
from hogzoo.data.wording import counted, listed

Block: TypeAlias = np.ndarray | sp.csc_array
"""Some adjacent features, with a row for each node."""


def encode(numbers: Numbers, features: Sequence[Feature]) -> tuple[Block, list[str]]:
    """The matrix, and notes on gaps and unknown categories."""
    table = numbers.table
    blocks: list[Block] = []
    gaps: dict[str, int] = {}
    notes: list[str] = []

    def locate(name: str) -> str:
        return table.require(name, "like the one that the model was trained with")

    def filled(name: str, fill: float) -> np.ndarray:
        values = numbers.require(locate(name))
        gaps[name] = int(np.isnan(values).sum())
        return np.where(np.isnan(values), fill, values)[:, None]

    for feature in features:
        if isinstance(feature, Flags):
            blocks += [filled(name, 0).astype(np.float32) for name in feature.names]
        elif isinstance(feature, Number):
            values = filled(feature.name, feature.fill)
            with np.errstate(over="ignore"):  # Dataset reports the infinities
                blocks.append(((values - feature.offset) / feature.scale).astype(np.float32))
        else:
            name = locate(feature.name)
            gaps[name] = table.columns[name].null_count
            if isinstance(feature, Category):
                blocks.append(_one_hot(table, name, feature.categories, notes))
            else:
                blocks.append(read_vectors(table, name, feature.width))
    if with_gaps := [name for name, count in gaps.items() if count]:
        notes.append(
            f"Filled {counted(sum(gaps.values()), 'gap')} in {listed(with_gaps)}: with the median "
            "in a scaled number column, and with zeros in any other."
        )
    return _joined(blocks), notes


def _one_hot(table: Table, name: str, categories: list[str], notes: list[str]) -> sp.csc_array:
    values, codes = coded(table.text(name))
    known = {category: index for index, category in enumerate(categories)}
    columns = np.array([*(known.get(value, -1) for value in values), -1])[codes]
    rows = np.flatnonzero(columns >= 0)
    if unknown := sorted(value for value in values if value not in known):
        count = int(np.sum(codes >= 0)) - len(rows)
        notes.append(
            f"Column {name!r} has {counted(count, 'cell')} outside its "
            f"{counted(len(categories), 'known category', 'known categories')}, "
            f"read as gaps: {listed(unknown)}."
        )
    ones = np.ones(len(rows), np.float32)
    return sp.csc_array((ones, (rows, columns[rows])), shape=(len(table), len(categories)))


def _joined(blocks: list[Block]) -> Block:
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    filled = sum(np.count_nonzero(b) if isinstance(b, np.ndarray) else b.nnz for b in blocks)
    if any(map(sp.issparse, blocks)) and is_sparse_enough(filled, shape):
        return sp.hstack([sp.csc_array(block) for block in blocks])
    # Filled by column and transposed once, which is much faster than writing across rows.
    return np.vstack([(b if isinstance(b, np.ndarray) else b.toarray()).T for b in blocks]).T
