"""The edge table: its ends, direction, weights, types and further numbers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dgl
import numpy as np
import pyarrow as pa

from hogzoo.core.needs import WEIGHT
from hogzoo.data.direction import looks_directed
from hogzoo.data.merging import TIME
from hogzoo.data.options import ReadOptions
from hogzoo.data.tables import words
from hogzoo.data.tables.ends import (
    UnclearEndsError,
    first_two,
    guess_ends,
    named_ends,
    other_kind,
    refuse_other_shapes,
)
from hogzoo.data.tables.ids import NodeIndex
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.roles import asked_column, read_types, refuse_two_roles, usual_column
from hogzoo.data.tables.table import Column, GraphTables, Table, coded, key
from hogzoo.data.tables.times import read_moments
from hogzoo.data.tables.unlisted import match_ends
from hogzoo.data.wording import counted, listed, spelling_notes
from hogzoo.errors import DataError

_ONE_WAY = {"directed": True, "undirected": False, "mutual": False}


@dataclass(frozen=True, eq=False)
class EdgeList:
    sources: np.ndarray
    targets: np.ndarray
    directed: bool
    data: dict[str, np.ndarray]
    types: tuple[str, ...] | None
    added: dict[str, Column]
    """The ids of nodes that only the edges name, by node type."""
    choices: dict[str, Any]
    """The fields of ``Encoding`` that say how to read another edge table in the same way."""
    notes: list[str]


def read_edges(tables: GraphTables, nodes: NodeIndex, options: ReadOptions) -> EdgeList:
    table, saved = tables.edges, options.saved
    ignored = [*map(table.find, options.ignore)]
    direction = _direction_column(table, ignored)
    weight = asked_column(table, "weight", options)
    kind = asked_column(table, "edge_type", options, tables.edge_type)
    taken = [*ignored, direction, weight, kind, *map(table.find, options.ends)]
    weight = weight or usual_column(table, "weight", options, taken)
    kind = kind or usual_column(table, "edge_type", options, taken)
    ends, is_guess = _choose_ends(tables, nodes, options, [*ignored, direction, weight, kind])
    refuse_two_roles(table, weight, [*ends, kind])
    refuse_two_roles(table, kind, ends)

    unlisted = options.unlisted or (saved.unlisted if saved else None)
    # A model that was trained on these columns as one kind goes on reading them so.
    other = other_kind(table, ends, nodes) if not saved or saved.unlisted == "add" else None
    if other and saved and saved.node_types and other[1] not in saved.node_types:
        other = None
    matched = match_ends(table, ends, nodes, unlisted, other)
    table, sources, targets = matched.table, matched.sources, matched.targets

    numbers, notes, types = Numbers(table, options.decimal), [], None
    rest = [name for name in table.columns if name not in (*ends, direction, weight, kind)]
    data = _further_numbers(numbers, [name for name in rest if name not in ignored], options)
    choices = {"weight": weight, "edge_type": kind, "edge_columns": [*data], "unlisted": unlisted}
    choices["ends"] = list(ends if is_guess else options.ends)
    if data:
        notes.append(f"Edge columns kept as numbers, for your own models: {listed([*data])}.")
    if unused := [name for name in rest if name not in (*data, table.find(options.time))]:
        notes.append(f"Edge columns not used: {listed(unused)}.")
    if time := table.find(options.time):
        data[TIME] = read_moments(numbers, time)
        notes.append(f"Each edge appears at its time in column {time!r}.")
    if kind:
        data[dgl.ETYPE], types = read_types(table.text(kind))
        notes.insert(0, f"Edge types, from column {kind!r}: {listed(types)}.")
        notes += spelling_notes(kind, types)
    if weight:
        # In a graph's own formats, an edge without a weight has weight 1.
        groups = None if tables.ends else data.get(dgl.ETYPE, np.zeros(len(table), int))
        data[WEIGHT], note = _weights(numbers, weight, groups)
        notes.insert(0, note)

    directed, why = options.directed, ""
    if directed is None and direction:
        one_way = _one_way(table, direction)
        directed, why = bool(one_way.any()), f", as {direction!r} says"
        if directed and len(back := np.flatnonzero(~one_way & (sources != targets))):
            sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
            data = {name: np.append(values, values[back]) for name, values in data.items()}
            why = f" except for {len(back):,}{why}"
    if directed is None:
        directed = saved.directed if saved and tables.directed is None else tables.directed
    if directed is None:
        count = len(nodes.ids) + sum(map(len, matched.added.values()))
        directed = looks_directed(sources, targets, count)
        why = f", since {'some' if directed else 'under 1%'} are listed both ways"
        why += f" (or pass --{'un' * directed}directed)"
    summary = (
        f"{counted(len(table), 'edge')} from column {ends[0]!r} to {ends[1]!r}, "
        f"{'directed' if directed else 'undirected'}{why}."
    )
    notes = [summary, *table.notes, *notes]
    return EdgeList(sources, targets, directed, data, types, matched.added, choices, notes)


def _choose_ends(
    tables: GraphTables, nodes: NodeIndex, options: ReadOptions, taken: list[str | None]
) -> tuple[Sequence[str], bool]:
    """The two columns, and whether their cells, which may differ next time, chose them."""
    table = tables.edges
    usual, given = named_ends(table), options.ends or tables.ends
    if not given and options.saved and (all(map(table.find, options.saved.ends)) or not usual):
        given = options.saved.ends
    if given or usual:
        return [table.require(n, "for an end of the edges") for n in given or usual or ()], False
    refuse_other_shapes(table, nodes)
    try:
        ends = guess_ends(table, nodes, [*filter(None, taken)])
    except UnclearEndsError:
        if not options.saved:
            raise
        ends = first_two(table)  # as in training, or the run would have their names
    return ends, table.has_header and len(table.columns) > 2


def _direction_column(table: Table, taken: list[str | None]) -> str | None:
    """Gephi's ``Type``."""
    for name in table.called(words.DIRECTION, taken):
        values = table.text(name).unique().drop_null().to_pylist()
        if values and all(key(value) in _ONE_WAY for value in values):
            return name
    return None


def _one_way(table: Table, name: str) -> np.ndarray:
    """An empty cell means that the edge goes one way."""
    values, codes = coded(table.text(name))
    return np.array([*(_ONE_WAY[key(value)] for value in values), True])[codes]


def _weights(numbers: Numbers, name: str, groups: np.ndarray | None) -> tuple[np.ndarray, str]:
    """Within each of the ``groups``, either all edges have weights or none has."""
    table, way_out = numbers.table, "pass --weight none to use no weights"
    try:
        weights = numbers.find(name)
    except DataError as error:
        raise DataError(f"{error} These are the edges' weights; or {way_out}.") from error
    if weights is None:
        raise DataError(f"{table.name}: the weights in column {name!r} are not numbers; {way_out}.")
    if len(negative := np.flatnonzero(weights < 0)):
        raise table.error(
            negative[0],
            f"the weight {table.cell(name, negative[0])} in column {name!r} is negative. Make the "
            f"sign an edge type and use absolute values, shift the weights, or {way_out}.",
        )
    gaps = np.isnan(weights)
    if groups is not None and len(lone := np.flatnonzero(gaps & np.isin(groups, groups[~gaps]))):
        raise table.error(
            lone[0], f"the edge has no weight in column {name!r}. Give it one, or {way_out}."
        )
    filled = f" The weight is 1 for {counted(int(gaps.sum()), 'edge')} without one."
    note = f"Edge weights, from column {name!r}.{filled * bool(gaps.any())}"
    return np.where(gaps, 1, weights), note


def _further_numbers(
    numbers: Numbers, names: list[str], options: ReadOptions
) -> dict[str, np.ndarray]:
    """No model of the zoo needs these, so one that cannot be read is only left out."""
    table, data = numbers.table, {}
    wanted = {name: name for name in names if key(name) not in (*words.ROW_NUMBERS, WEIGHT)}
    if options.saved:
        wanted = {name: found for name in options.saved.edge_columns if (found := table.find(name))}
    for title, name in wanted.items():
        # DGL and hogzoo keep names that start with _ for themselves.
        if not title.startswith("_") and not pa.types.is_list(table.columns[name].type):
            with suppress(DataError):
                if (values := numbers.find(name)) is not None and not np.isnan(values).all():
                    data[title] = values
    return data
