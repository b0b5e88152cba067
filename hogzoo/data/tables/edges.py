"""The edge table: its ends, its direction, and what goes unused."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from hogzoo.data.raw import has_opposite_edges
from hogzoo.data.tables import words
from hogzoo.data.tables.ids import NOWHERE, NodeIndex
from hogzoo.data.tables.table import Table, coded, key
from hogzoo.data.wording import NO_WEIGHTS, counted, listed
from hogzoo.errors import DataError

_ONE_WAY = {"directed": True, "undirected": False, "mutual": False}
_ROW_NUMBERS = ("column 1", "Unnamed: 0")


@dataclass(frozen=True, eq=False)
class EdgeList:
    sources: np.ndarray
    targets: np.ndarray
    directed: bool
    notes: list[str]


def read_edges(
    table: Table,
    nodes: NodeIndex,
    ends: Sequence[str],
    *,
    forced: bool | None,
    default: bool | None,
) -> EdgeList:
    """Direction is ``forced``, else as a column says, else ``default``, else as edges suggest."""
    source, target = _choose_ends(table, ends)
    with ThreadPoolExecutor(2) as pool:
        sources, targets = pool.map(nodes.positions, map(table.scalars, (source, target)))
    if min(sources.min(initial=0), targets.min(initial=0)) == NOWHERE:
        unknown = np.flatnonzero((sources == NOWHERE) | (targets == NOWHERE))
        raise _unknown_node(
            table, nodes, source if sources[unknown[0]] == NOWHERE else target, unknown
        )
    count, why = len(sources), ""
    type_column, one_way = _direction_column(table, (source, target))
    if forced is not None:
        directed = forced
    elif one_way is not None:
        directed, why = bool(one_way.any()), f", as {type_column!r} says"
        if directed and not one_way.all():
            back = targets[~one_way], sources[~one_way]
            sources, targets = np.append(sources, back[0]), np.append(targets, back[1])
            why = f" except for {len(back[0]):,}{why}"
    elif default is not None:
        directed = default
    elif directed := has_opposite_edges(sources, targets, len(nodes.ids)):
        why = ", since some are listed both ways (or pass --undirected)"
    else:
        why = ", since none is listed both ways (or pass --directed)"
    notes = [
        f"{counted(count, 'edge')} from column {source!r} to {target!r}, "
        f"{'directed' if directed else 'undirected'}{why}."
    ]
    if unused := [name for name in table.columns if name not in (source, target, type_column)]:
        notes.append(f"Edge columns not used: {listed(unused)}. {NO_WEIGHTS}")
    return EdgeList(sources, targets, directed, notes)


def _choose_ends(table: Table, ends: Sequence[str]) -> Sequence[str]:
    if ends:
        return [table.require(name, "for an end of the edges") for name in ends]
    for source, target in words.ENDS:
        if (sources := table.called([source])) and (targets := table.called([target])):
            return sources[0], targets[0]
    names = [*table.columns]
    if len(names) < 2:
        raise DataError(f"{table.name}: edges need two columns, a source and a target.")
    if len(names) > 2 and (names[0] in _ROW_NUMBERS or key(names[0]) in ("id", "edgeid")):
        return names[1:3]
    return names[:2]


def _direction_column(table: Table, ends: Sequence[str]) -> tuple[str | None, np.ndarray | None]:
    """Gephi's ``Type``, and whether each edge goes one way. An empty cell means that it does."""
    for name in table.called(words.DIRECTION, ends):
        values, codes = coded(table.text(name))
        if values and all(key(value) in _ONE_WAY for value in values):
            return name, np.array([*(_ONE_WAY[key(value)] for value in values), True])[codes]
    return None, None


def _unknown_node(table: Table, nodes: NodeIndex, column: str, rows: np.ndarray) -> DataError:
    row = int(rows[0])
    if not table.columns[column][row].is_valid:
        return table.error(row, f"the edge has no node in column {column!r}.")
    advice = "Give each node a row there; its class may be empty."
    if 2 * len(rows) > len(table):
        advice = "Ids match as text. If these are the wrong columns, pass --id or --ends."
    return table.error(
        row,
        f"unknown node {table.cell(column, row)} in column {column!r}: it is not in column "
        f"{nodes.column!r} of {nodes.table.name} ({counted(len(rows), 'such edge')}). {advice}",
    )
