"""From a node table and an edge table to arrays."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.encoding import column_names
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.tables import words
from hogzoo.data.tables.columns import columns_as_saved, columns_fitted
from hogzoo.data.tables.edges import EdgeList, read_edges
from hogzoo.data.tables.fitting import NAME_SHARE
from hogzoo.data.tables.headers import with_edge_header, with_node_header
from hogzoo.data.tables.ids import NodeIds, NodeIndex
from hogzoo.data.tables.numbers import Numbers, is_number
from hogzoo.data.tables.table import Column, GraphTables, Table, as_text, key
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError

EDGES_SAMPLED = 20
_TOTALS = ("total", "totals", "grandtotal", "sum")


def node_header_words(options: ReadOptions) -> set[str]:
    """Keys that mark a row of the node table as its header."""
    names = [options.id, options.label, *options.ignore, *options.categorical]
    if saved := options.saved:
        names += [saved.id, saved.label, *(column_names(item)[0] for item in saved.features)]
    return {*words.NODE_HEADER, *(key(name) for name in names if name and not is_number(name))}


def assemble(tables: GraphTables, options: ReadOptions) -> RawData:
    some_ids = _some_ids(tables.edges)
    nodes = with_node_header(tables.nodes, node_header_words(options), some_ids)
    nodes, id_column = _choose_id(nodes, tables.id, options, some_ids)
    index = NodeIndex(nodes, id_column)
    edge_table = with_edge_header(tables.edges, index, options.ends)
    default = tables.directed
    if default is None and options.saved:
        default = options.saved.directed
    edges = read_edges(
        edge_table,
        NodeIndex(nodes, tables.id) if tables.id and tables.id != id_column else index,
        options.ends or tables.ends,
        forced=options.directed,
        default=default,
    )
    raw = RawData(
        name=tables.name,
        sources=edges.sources,
        targets=edges.targets,
        features=None,
        labels=np.full(len(nodes), UNLABELLED),
        undirected=not edges.directed,
        node_ids=NodeIds(index.ids),
    )
    read_columns = columns_as_saved if options.predicting else columns_fitted
    raw = read_columns(raw, Numbers(nodes, options.decimal), id_column, options)
    notes = [*nodes.notes, f"{counted(len(nodes), 'node')}, with ids from column {id_column!r}."]
    notes += [*raw.notes, *edge_table.notes, *edges.notes, *_isolated(index, edges)]
    return replace(raw, notes=tuple(notes))


def _some_ids(edges: Table) -> set[str]:
    """The cells of the last edges, which are not a header, in the likeliest columns."""
    names = edges.called(words.EDGE_HEADER)[:2] or [*edges.columns][:2]
    last = edges.tail(max(len(edges) - EDGES_SAMPLED, 0 if edges.has_header else 1))
    return {cell for name in names for cell in last.text(name).drop_null().to_pylist()}


def _choose_id(
    table: Table, fixed: str | None, options: ReadOptions, some_ids: Collection[str]
) -> tuple[Table, str]:
    if options.id is not None:
        return table, table.require(options.id, "for --id")
    saved = table.find(options.saved.id) if options.saved else None
    if found := saved or fixed or next(iter(table.called(words.ID)), None):
        return table, found
    # Without a telling name, the ids are where most of those that the edges refer to are found.
    choices = [(table, name) for name in table.columns if name != options.label]
    if table.index is not None:
        name = "index" if "index" not in table.columns else "the index"
        choices.insert(1, (replace(table, columns={name: table.index, **table.columns}), name))
    if not choices:
        raise DataError(f"{table.name} has no column of ids.")
    best, most = choices[0], 0.0
    for choice in choices:
        if (share := _share_found(choice[0].columns[choice[1]], some_ids)) == 1:
            return choice
        if share > max(most, 0.5):
            best, most = choice, share
    return best


def _share_found(column: Column, some_ids: Collection[str]) -> float:
    if pa.types.is_list(column.type) or pa.types.is_floating(column.type):
        return 0
    ids = set(as_text(column).to_pylist())
    if len(ids) < NAME_SHARE * len(column):
        return 0
    return len(ids.intersection(some_ids)) / len(some_ids) if some_ids else 1


def _isolated(nodes: NodeIndex, edges: EdgeList) -> list[str]:
    table, last = nodes.table, nodes.ids[-1].as_py()
    alone = np.ones(len(table), bool)
    alone[edges.sources] = alone[edges.targets] = False
    if alone[-1] and key(last) in _TOTALS:
        raise table.error(-1, f"{last!r} looks like a row of totals. Remove it.")
    names = NodeIds(nodes.ids.filter(alone))
    return [f"Without any edge: {counted(len(names), 'node')}, {listed(names, 3)}."] * bool(names)
