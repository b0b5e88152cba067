"""Whether the first row of a text file names its columns."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from hogzoo.data.tables.ids import NodeIndex
from hogzoo.data.tables.numbers import is_number
from hogzoo.data.tables.table import Column, Table, key, mask, named
from hogzoo.data.tables.words import EDGE_HEADER
from hogzoo.data.wording import counted, listed

ROWS_COMPARED = 20


def with_node_header(table: Table, words: Collection[str], known_ids: Collection[str]) -> Table:
    """``known_ids`` are some of the ids that edges refer to."""
    if table.has_header:
        return table
    cells = _first_row(table)
    if cells[0] not in known_ids and _names_node_columns(table, cells, words):
        return with_header(_without_repeated_header(table))
    return table.noting(
        f"{Path(table.name).name} has no header, so its columns are numbered from 1."
    )


def _names_node_columns(table: Table, cells: list[str], words: Collection[str]) -> bool:
    if _heads_an_index(cells) or key(cells[0]) in words:
        return True
    texts, recurs, heads_numbers = 0, False, False
    for cell, column in zip(cells, table.columns.values(), strict=True):
        if cell and not is_number(cell):
            below = column[1:].drop_null()[:ROWS_COMPARED].to_pylist()
            if _has(column[1:], cell):
                recurs = True
            elif key(cell) in words:
                return True
            heads_numbers |= bool(below) and all(map(is_number, below))
            texts += 1
    return not recurs and (heads_numbers or texts == sum(map(bool, cells)))


def with_edge_header(table: Table, nodes: NodeIndex, ends: Collection[str]) -> Table:
    if table.has_header:
        return table
    cells = _first_row(table)
    known = [_has(nodes.ids, cell) for cell in cells[:2]]
    if all(known):
        return table
    words = {*EDGE_HEADER, *(key(end) for end in ends if not is_number(end))}
    if _heads_an_index(cells) or any(key(cell) in words for cell in cells):
        return with_header(table)
    if any(known) or any(map(is_number, cells[:2])):
        return table
    return with_header(table).noting(
        f"The first row of {Path(table.name).name} is read as a header: {listed(cells)}."
    )


def with_header(table: Table) -> Table:
    if table.has_header:
        return table
    body = table.tail(1)
    columns = named(table.name, _first_row(table), body.columns.values())
    return replace(body, columns=columns, has_header=True)


def _without_repeated_header(table: Table) -> Table:
    """In files that were joined end to end, it would pass for a node."""
    repeats = np.ones(len(table), bool)
    for cell, column in zip(_first_row(table), table.columns.values(), strict=True):
        repeats &= mask(pc.equal(column, cell) if cell else column.is_null())
        if not repeats[1:].any():
            return table
    repeats[0] = False
    count = counted(int(repeats.sum()), "repeat")
    return table.filtered(~repeats).noting(
        f"Skipped {count} of the header in {Path(table.name).name}."
    )


def _heads_an_index(cells: list[str]) -> bool:
    """pandas and R leave the first column unnamed. pandas numbers any others that have no name."""
    numbers = [cell for cell in cells if is_number(cell)]
    counts_up = numbers == [*map(str, range(len(numbers)))] and numbers != ["0"]
    return not cells[0] and counts_up and len(cells) > 2


def _has(column: Column, cell: str) -> bool:
    return pc.index(column, cell).as_py() >= 0


def _first_row(table: Table) -> list[str]:
    return [column[0].as_py() or "" for column in table.columns.values()]
