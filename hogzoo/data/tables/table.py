"""Named columns that know where each row came from."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.wording import listed, quoted
from hogzoo.errors import DataError

Column: TypeAlias = pa.Array | pa.ChunkedArray
"""Text without surrounding spaces, numbers, or lists of numbers. A gap is null."""

_NEO4J_HEADER = re.compile(
    r"(?P<name>[^:]*):(?:(?P<role>(?:START_|END_)?ID)(?:\(.*\))?"
    r"|(?:int|long|short|float|double|boolean|string)(?:\[\])?)"
)


def key(name: str) -> str:
    """What is left of a column's name when case, spaces and punctuation do not count."""
    if name.isascii() and name.isalnum():
        return name.lower()
    if ":" in name and (typed := _NEO4J_HEADER.fullmatch(name)):
        name = typed["role"] or typed["name"]
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def is_text(column: Column) -> bool:
    return pa.types.is_string(column.type)


def as_text(column: Column) -> Column:
    if pa.types.is_floating(column.type):
        # A data frame turns whole numbers into floats as soon as one is missing.
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    return column.cast(pa.string())


def tidied(column: Column) -> Column:
    trimmed = pc.utf8_trim_whitespace(column)
    return emptied(trimmed, pc.equal(trimmed, ""))


def emptied(column: Column, where: Column) -> Column:
    """With gaps in these rows. Before pyarrow 24, ``if_else`` garbles text that is a slice."""
    is_gap = mask(where)
    return column.take(pa.array(np.arange(len(column)), mask=is_gap)) if is_gap.any() else column


def joined(parts: Iterable[Column]) -> Column:
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.concat_arrays(chunks) if chunks else pa.array([], pa.string())


def mask(condition: Column) -> np.ndarray:
    return pc.fill_null(condition, False).to_numpy(zero_copy_only=False)


def coded(column: Column) -> tuple[list[str], np.ndarray]:
    """The distinct values, and each row's index among them: -1 for a gap."""
    encoded = pc.dictionary_encode(column)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: dict[str, Column]
    rows: np.ndarray | range
    """What each row is called in a message: in a text file, its line."""
    unit: str = "row"
    has_header: bool = True
    """Without one, the columns are named by their numbers, from 1."""
    delimiter: str | None = None
    index: Column | None = None
    """A data frame's index."""
    notes: tuple[str, ...] = ()
    parts: tuple[tuple[int, str], ...] = ()
    """In a table that joins several files, the first row and the name of each."""
    added: int = 0
    """How many of the last rows are nodes that only the edges name. They have an id and no more."""

    def __len__(self) -> int:
        return len(self.rows)

    def text(self, name: str) -> Column:
        return as_text(self.scalars(name))

    def scalars(self, name: str) -> Column:
        if pa.types.is_list(self.columns[name].type):
            raise DataError(f"{self.name}: column {name!r} must have one value in each cell.")
        return self.columns[name]

    def cell(self, name: str, row: int) -> str:
        return quoted(str(self.columns[name][int(row)].as_py()))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(key(name), []).append(name)
        return names

    def find(self, name: str | None) -> str | None:
        """The column with this name, or else the only one that is spelled almost the same."""
        if name is None or name in self.columns:
            return name
        alike = self._by_key.get(key(name), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is None:
            raise DataError(
                f"{self.name}: there is no column {name!r} {purpose}. "
                f"The columns are {listed([*self.columns], 20)}."
            )
        return found

    def called(self, keys: Iterable[str], taken: Collection[str | None] = ()) -> list[str]:
        """The columns with any of these keys, in the order of the keys."""
        return [name for key in keys for name in self._by_key.get(key, []) if name not in taken]

    def error(self, row: int, problem: str) -> DataError:
        names = [self.name, *(name for first, name in self.parts if first <= row % len(self))]
        return DataError(f"{names[-1]}, {self.unit} {self.rows[row]}: {problem}")

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def tail(self, first: int) -> "Table":
        columns = {name: column[first:] for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[first:])

    def with_added(self, id_column: str, ids: Column) -> "Table":
        gaps = {column.type: pa.nulls(len(ids), column.type) for column in self.columns.values()}
        columns = {name: joined([cells, gaps[cells.type]]) for name, cells in self.columns.items()}
        columns[id_column] = joined([self.text(id_column), ids])
        rows = np.append(self.rows, np.arange(1, len(ids) + 1) + self.rows[-1])
        return replace(self, columns=columns, rows=rows, index=None, added=len(ids))

    def filtered(self, keep: np.ndarray) -> "Table":
        return replace(
            self,
            columns={name: column.filter(keep) for name, column in self.columns.items()},
            rows=np.asarray(self.rows)[keep],
            parts=tuple((int(keep[:first].sum()), name) for first, name in self.parts),
            index=None if self.index is None else self.index.filter(keep),
        )


def named(source: str, names: Iterable[str], columns: Iterable[Column]) -> dict[str, Column]:
    """Columns under their names. One without a name gets its number, or goes if it is empty."""
    result = {}
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if not name and len(column) and column.null_count == len(column):
            continue
        name = name or f"column {number}"
        if name in result:
            raise DataError(f"{source}: two columns are called {name!r}. Rename one.")
        result[name] = column
    return result


@dataclass(frozen=True, eq=False)
class GraphTables:
    name: str
    nodes: Table
    edges: Table
    id: str | None = None
    """The column that edges refer to, where the format fixes it."""
    ends: tuple[str, ...] = ()
    directed: bool | None = None
    names: Column | None = None
    """What a graph file shows for each node, which a separate node table may use as its ids."""
    node_type: str | None = None
    edge_type: str | None = None
    """Like ``node_type``, the column of types where the format fixes it."""
