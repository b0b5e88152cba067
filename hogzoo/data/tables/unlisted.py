"""Finding each edge's ends among the nodes, and what to do about those that are not there."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables.ids import NOWHERE, NodeIndex, without_zero_fraction
from hogzoo.data.tables.table import Column, Table, coded, mask
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError

UNLISTED = "unlisted"


@dataclass(frozen=True, eq=False)
class Matched:
    table: Table
    """Without any edges that were dropped."""
    sources: np.ndarray
    targets: np.ndarray
    added: dict[str, Column] = field(default_factory=dict)
    """For each new node type, the ids of its nodes. They are numbered on from the listed ones."""


def match_ends(
    table: Table,
    ends: Sequence[str],
    nodes: NodeIndex,
    unlisted: str | None,
    other: tuple[int, str] | None,
) -> Matched:
    """``other`` is an end that names another kind of thing than ``nodes`` do, and that kind."""
    for name in ends:
        if table.scalars(name).null_count:
            row = int(mask(table.columns[name].is_null()).argmax())
            raise table.error(row, f"the edge has no node in column {name!r}.")
    if other and unlisted != "add":
        raise DataError(
            f"{table.name}: column {ends[other[0]]!r} names another kind of thing than column "
            f"{nodes.column!r} of {nodes.table.name}. Pass --unlisted add to make a node of each "
            f"{other[1]}. If they are one kind, call the edges' columns source and target."
        )
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(nodes.positions, map(table.scalars, ends)))
    if other:
        found[other[0]] = np.full(len(table), NOWHERE)
    if all(side.min(initial=0) != NOWHERE for side in found):
        return Matched(table, found[0], found[1])
    lost = [side == NOWHERE for side in found]
    is_lost = lost[0] | lost[1]
    if unlisted is None or np.all(lost):
        raise _unknown_node(table, ends, nodes, lost)
    if unlisted == "drop":
        note = f"Dropped {counted(int(is_lost.sum()), 'edge')} with an unlisted node."
        return Matched(table.filtered(~is_lost).noting(note), *(side[~is_lost] for side in found))
    found, added, count = [side.copy() for side in found], {}, len(nodes.ids)
    groups = [(UNLISTED, "", [side for side in (0, 1) if not other or side != other[0]])]
    groups += [(other[1], f"{other[1]}:", [other[0]])] if other else []
    for kind, prefix, sides in groups:
        parts = [without_zero_fraction(table.text(ends[side]).filter(lost[side])) for side in sides]
        names = sorted({name for part in parts for name in coded(part)[0]})
        for side, part in zip(sides, parts, strict=True):
            found[side][lost[side]] = pc.index_in(part, pa.array(names, pa.string())).to_numpy()
            found[side][lost[side]] += count
        if names:
            names = [prefix + name for name in names]
            added[kind], count = pa.array(names, pa.string()), count + len(names)
            table = table.noting(
                f"Added {counted(len(names), 'node')} of type {kind!r}: {listed(names, 3)}."
            )
    return Matched(table, found[0], found[1], added)


def _unknown_node(
    table: Table, ends: Sequence[str], nodes: NodeIndex, lost: list[np.ndarray]
) -> DataError:
    rows = np.flatnonzero(lost[0] | lost[1])
    row = int(rows[0])
    column = ends[0] if lost[0][row] else ends[1]
    advice = "Pass --unlisted add to add such nodes, or --unlisted drop to drop their edges."
    doubt = "Ids match as text. If these are the wrong columns, pass --id or --ends."
    if np.all(lost):
        advice = f"No end of any edge is there. {doubt}"
    elif 2 * len(rows) > len(table):
        advice += f" {doubt}"
    return table.error(
        row,
        f"unknown node {table.cell(column, row)} in column {column!r}: it is not in column "
        f"{nodes.column!r} of {nodes.table.name} ({counted(len(rows), 'such edge')}). {advice}",
    )
