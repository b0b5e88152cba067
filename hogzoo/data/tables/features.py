"""Turning columns into a feature matrix, as an encoding says."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from hogzoo.data import encoding as kinds
from hogzoo.data.encoding import Encoding, Feature
from hogzoo.data.matrices import is_sparse_enough
from hogzoo.data.scaling import WIDE_LIMIT, WILD, along, is_wild
from hogzoo.data.tables import text
from hogzoo.data.tables.lists import list_text
from hogzoo.data.tables.numbers import Numbers, read_vectors
from hogzoo.data.tables.table import coded
from hogzoo.data.tables.times import read_times
from hogzoo.data.wild_columns import rescaled
from hogzoo.data.wording import counted, listed

Block: TypeAlias = np.ndarray | sp.csc_array
"""Some adjacent features, with a row for each node."""
_WILD_CELLS_NAMED = 3


def encode(numbers: Numbers, encoding: Encoding) -> tuple[list[Block], list[str]]:
    """The features, and notes on gaps, wild cells and unknown categories."""
    encoder = _Encoder(numbers, encoding.version)
    return [*map(encoder.block, encoding.features)], encoder.notes()


class _Encoder:
    def __init__(self, numbers: Numbers, version: int) -> None:
        self._numbers, self._table, self._version = numbers, numbers.table, version
        self._gaps: dict[str, int] = {}
        self._wild: dict[str, np.ndarray] = {}
        self._notes: list[str] = []

    def block(self, feature: Feature) -> Block:
        match feature:
            case kinds.Quantiles():
                return self._along(feature.name, feature.curve, self._values([feature.name])[0])
            case kinds.Time():
                times = read_times(self._table, self._find(feature.name), feature.day_first, True)
                assert times is not None
                block = self._along(feature.name, feature.curve, times[0])
                return np.column_stack([block, np.isnan(times[0])]) if feature.marks_gaps else block
            case kinds.Flags():
                flags = np.nan_to_num(self._values(feature.names, np.float32), copy=False)
                return (flags if self._version == 1 else self._within(feature.names, flags, 0, 1)).T
            case kinds.Wide():
                offsets, scales = np.array([feature.offsets, feature.scales])[:, :, None]
                values = np.arcsinh((self._values(feature.names) - offsets) / scales)
                values = np.nan_to_num(values, copy=False)
                return self._within(feature.names, values, -WIDE_LIMIT, WIDE_LIMIT).T
            case kinds.Gaps():
                return np.isnan(self._values(feature.names, np.float32)).T
            case kinds.Number():
                values = np.nan_to_num(self._values([feature.name]), nan=feature.fill)
                return ((values - feature.offset) / feature.scale).T
            case kinds.Category():
                return self._one_hot(self._find(feature.name), feature.categories)
            case kinds.Terms():
                return text.term_rows(list_text(self._table, self._find(feature.name)), feature)
            case kinds.Embedded():
                return text.embedded_rows(self._table.text(self._find(feature.name)), feature)
            case kinds.Vector():
                return self._vectors(self._find(feature.name), feature)
        raise AssertionError(f"{feature.kind} is not made from a table")

    def notes(self) -> list[str]:
        notes, table = self._notes, self._table
        if with_gaps := [name for name, count in self._gaps.items() if count]:
            gaps = counted(sum(self._gaps.values()), "gap")
            notes.append(f"Filled {gaps} in {listed(with_gaps)}: with the median, or with false.")
        if count := sum(map(len, self._wild.values())):
            first = [(name, row) for name, rows in self._wild.items() for row in rows[:3].tolist()]
            cells = "; ".join(
                f"{table.cell(name, row)} in column {name!r}, {table.unit} {table.rows[row]}"
                for name, row in first[:_WILD_CELLS_NAMED]
            )
            notes.append(f"{WILD} ({counted(count, 'cell')}): {cells}.")
        return notes

    def _find(self, name: str) -> str:
        return self._table.require(name, "like the one that the model was trained with")

    def _values(self, names: Sequence[str], dtype: type = np.float64) -> np.ndarray:
        """A row for each column."""
        values: np.ndarray = np.array([self._numbers.require(self._find(n)) for n in names], dtype)
        gaps = np.isnan(values[:, : len(self._table) - self._table.added]).sum(1)
        self._gaps.update(zip(names, gaps.tolist(), strict=True))
        return values

    def _along(self, name: str, curve: kinds.Curve, values: np.ndarray) -> np.ndarray:
        self._wild[self._find(name)] = np.flatnonzero(is_wild(curve, values))
        return along(curve, values).astype(np.float32)[:, None]

    def _within(self, names: list[str], values: np.ndarray, low: float, high: float) -> np.ndarray:
        outside = (values < low) | (values > high)
        for index in np.flatnonzero(outside.any(1)):
            self._wild[self._find(names[index])] = np.flatnonzero(outside[index])
        return values.clip(low, high, out=values).astype(np.float32, copy=False)

    def _vectors(self, name: str, feature: kinds.Vector) -> np.ndarray:
        rows = read_vectors(self._table, name, feature.width)
        if feature.limits is None:
            return rows
        rows, (low, high) = rescaled(rows, dict(feature.curves)), feature.limits
        self._wild[name] = np.flatnonzero(((rows < low) | (rows > high)).any(1))
        return rows.clip(low, high)

    def _one_hot(self, name: str, categories: list[str]) -> sp.csc_array:
        values, codes = coded(self._table.text(name))
        known = {category: index for index, category in enumerate(categories)}
        if self._version > 1:  # an export may add ".0" to a code, or drop its leading zeros
            known = {_plain_code(category): index for category, index in known.items()} | known
            known |= {
                v: known[_plain_code(v)] for v in {*values} - {*known} if _plain_code(v) in known
            }
        columns = np.array([*(known.get(value, -1) for value in values), -1])[codes]
        rows = np.flatnonzero(columns >= 0)
        if unknown := sorted(value for value in values if value not in known):
            count = int(np.sum(codes >= 0)) - len(rows)
            self._notes.append(
                f"Column {name!r} has {counted(count, 'cell')} outside its "
                f"{counted(len(categories), 'known category', 'known categories')}, "
                f"read as gaps: {listed(unknown)}."
            )
        ones = np.ones(len(rows), np.float32)
        return sp.csc_array((ones, (rows, columns[rows])), shape=(len(codes), len(categories)))


def _plain_code(cell: str) -> str:
    digits = cell.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else cell


def joined(blocks: list[Block]) -> Block:
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    filled = sum(np.count_nonzero(b) if isinstance(b, np.ndarray) else b.nnz for b in blocks)
    with np.errstate(over="ignore"):  # Dataset reports the infinities
        blocks = [block.astype(np.float32, copy=False) for block in blocks]
    if any(map(sp.issparse, blocks)) and is_sparse_enough(filled, shape):
        return sp.hstack([sp.csc_array(block) for block in blocks])
    # Filled by column and transposed once, which is much faster than writing across rows.
    return np.vstack([(b if isinstance(b, np.ndarray) else b.toarray()).T for b in blocks]).T
