"""From ids, which are text, to positions."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables.table import Column, Table, as_text, emptied, is_text, mask
from hogzoo.data.wording import listed
from hogzoo.errors import DataError

NOWHERE = -1
# Whole-number ids up to this many times the node count index an array, which beats hashing text.
_DENSE_SPREAD = 16


class NodeIndex:
    """The ids in one column of the node table, checked to be present and distinct."""

    def __init__(self, table: Table, column: str) -> None:
        if not len(table):
            raise DataError(f"{table.name} has no nodes.")
        self.table, self.column, self.ids = table, column, table.text(column)
        if self.ids.null_count:
            raise table.error(
                int(mask(self.ids.is_null()).argmax()), f"there is no id in column {column!r}."
            )
        self._by_number = self._number_table()
        first = self._as_typed(self.ids)
        if len(repeated := np.flatnonzero(first != np.arange(len(table)))):
            row = int(repeated[0])
            raise table.error(
                row,
                f"the id {table.cell(column, row)} in column {column!r} is repeated from "
                f"{table.unit} {table.rows[first[row]]}. Each node has one row; "
                "if the ids are in another column, name it with --id.",
            )

    def positions(self, ids: Column) -> np.ndarray:
        """Each id's row, or ``NOWHERE``. Where 7.0 is not listed, it is 7 written as a float."""
        found = self._as_typed(ids)
        if found.min(initial=0) == NOWHERE:
            found, lost = found.copy(), found == NOWHERE
            whole = without_zero_fraction(as_text(ids.filter(lost)))
            found[lost] = _places(whole, without_zero_fraction(self.ids))
        return found

    @cached_property
    def are_numbers(self) -> bool:
        return bool(pc.all(pc.match_substring_regex(self.ids, r"^-?\d+(\.0+)?$")).as_py())

    def _as_typed(self, ids: Column) -> np.ndarray:
        if self._by_number is None:
            return _places(as_text(ids), self.ids)
        found, start = np.empty(len(ids), np.int64), 0
        for chunk in getattr(ids, "chunks", [ids]):  # each stays in the processor's cache
            if (numbers := _plain_numbers(chunk)) is None:
                return _places(as_text(ids), self.ids)
            self._by_number.take(numbers, out=found[start : start + len(chunk)], mode="clip")
            start += len(chunk)
        return found

    def _number_table(self) -> np.ndarray | None:
        """Each number's row. The last entry stands for all larger numbers."""
        numbers = _plain_numbers(self.ids)
        if numbers is None or numbers.max() > _DENSE_SPREAD * len(numbers):
            return None
        positions = np.full(int(numbers.max()) + 2, NOWHERE)
        positions[numbers[::-1]] = np.arange(len(numbers))[::-1]
        return positions


class NodeIds(Sequence[str]):
    """Ids kept as one block of text: millions of Python strings take long to make."""

    def __init__(self, ids: Column) -> None:
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self._ids[index].to_pylist())
        return self._ids[operator.index(index)].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids.to_numpy(zero_copy_only=False).tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeIds | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"NodeIds({listed(self)})"


def without_zero_fraction(ids: Column) -> Column:
    """``7.0`` as ``7``, and so too the ``7.000000000000000000e+00`` that NumPy writes."""
    is_scientific = pc.match_substring_regex(ids, r"^\d\.\d{15,}e\+(0\d|1[0-4])$")
    if pc.any(is_scientific).as_py():
        numbers = emptied(ids, pc.invert(is_scientific)).cast(pa.float64())
        ids = pc.coalesce(as_text(numbers), ids)
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1")


def _places(ids: Column, among: Column) -> np.ndarray:
    found = pc.index_in(ids, value_set=among).fill_null(NOWHERE)
    return found.to_numpy(zero_copy_only=False).astype(np.int64)


def _plain_numbers(ids: Column) -> np.ndarray | None:
    """The ids as numbers, if each is written in the one plain way: 7, and not 007."""
    if ids.null_count:
        return None
    try:
        numbers = ids.cast(pa.uint32()).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    if not is_text(ids):
        return numbers
    powers = range(1, len(str(numbers.max(initial=0))))
    digits = len(numbers) + sum(np.count_nonzero(numbers >= 10**power) for power in powers)
    is_plain = digits == pc.sum(pc.binary_length(ids), min_count=0).as_py()
    return numbers if is_plain else None
