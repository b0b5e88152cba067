"""From a node table and an edge table to arrays."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import dgl
import numpy as np
import pyarrow as pa

from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.encoding import column_names
from hogzoo.data.merging import ADDED
from hogzoo.data.options import ReadOptions
from hogzoo.data.paths import suffix
from hogzoo.data.raw import RawData
from hogzoo.data.tables import words
from hogzoo.data.tables.columns import columns_as_saved, columns_fitted
from hogzoo.data.tables.edges import EdgeList, read_edges
from hogzoo.data.tables.ends import mirrored, named_ends
from hogzoo.data.tables.fitting import NAME_SHARE
from hogzoo.data.tables.headers import with_edge_header, with_node_header
from hogzoo.data.tables.ids import NodeIds, NodeIndex
from hogzoo.data.tables.numbers import Numbers, is_number
from hogzoo.data.tables.roles import asked_column, read_types, refuse_two_roles, usual_column
from hogzoo.data.tables.table import Column, GraphTables, Table, as_text, joined, key
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError

EDGES_SAMPLED = 20
LISTED = "node"
"""The type of the node table's nodes, where no column gives one."""
_TOTALS = ("total", "totals", "grandtotal", "sum")


def node_header_words(options: ReadOptions) -> set[str]:
    """Keys that mark a row of the node table as its header."""
    names = [options.id, *(options.label or "").split(","), *options.ignore, *options.categorical]
    if saved := options.saved:
        names += [saved.id, saved.label, *saved.more_labels]
        names += [column_names(item)[0] for item in saved.features]
    return {*words.NODE_HEADER, *(key(name) for name in names if name and not is_number(name))}


def assemble(tables: GraphTables, options: ReadOptions) -> RawData:
    some_ids = _some_ids(tables.edges)
    nodes = with_node_header(tables.nodes, node_header_words(options), some_ids)
    if not nodes.has_header and suffix(Path(nodes.name)) == ".content":
        nodes = _with_last_as_label(nodes, options)
    if tables.id is None and not options.predicting:
        _refuse_edge_table(nodes, options)
    nodes, id_column = _choose_id(nodes, tables.id, options, some_ids)
    index = NodeIndex(nodes, id_column)
    ends = options.ends or (options.saved.ends if options.saved else ())
    tables = replace(tables, edges=with_edge_header(tables.edges, index, ends))
    referred = NodeIndex(nodes, tables.id) if tables.id and tables.id != id_column else index
    edges = read_edges(tables, referred, options)
    notes = [*nodes.notes, f"{counted(len(nodes), 'node')}, with ids from column {id_column!r}."]
    if edges.added:
        nodes = nodes.with_added(id_column, joined(edges.added.values()))
        index = NodeIndex(nodes, id_column)
    raw = RawData(
        name=tables.name,
        sources=edges.sources,
        targets=edges.targets,
        features=None,
        labels=np.full(len(nodes), UNLABELLED),
        undirected=not edges.directed,
        node_ids=NodeIds(index.ids),
        edge_data=edges.data,
        edge_types=edges.types,
    )
    if edges.added or (options.saved and options.saved.node_types):  # for a feature
        types, names = read_types(_node_types(nodes, None, edges))
        raw = replace(raw, node_data={dgl.NTYPE: types}, node_types=names)
    type_column = asked_column(nodes, "node_type", options, tables.node_type)
    read_columns = columns_as_saved if options.predicting else columns_fitted
    for_nodes = _for_nodes(options, nodes, tables.edges, type_column)
    raw = read_columns(raw, Numbers(nodes, options.decimal), id_column, for_nodes)
    assert raw.encoding is not None
    if not options.predicting:
        if tables.id is None and not options.label:
            _refuse_end_as_target(nodes, raw.encoding.label)
        # A type that gives the target away is not among the features, and so is not used here.
        features = {name for item in raw.encoding.features for name in column_names(item)}
        others = {*nodes.columns} - features
        type_column = type_column or usual_column(nodes, "node_type", options, others)
        refuse_two_roles(nodes, type_column, [id_column, raw.encoding.label])
        choices = edges.choices | {"node_type": type_column, "text_encoding": options.encoding}
        raw = replace(raw, encoding=raw.encoding.model_copy(update=choices))
    notes += raw.notes
    if type_column or edges.added or (options.saved and options.saved.unlisted == "add"):
        types, names = read_types(_node_types(nodes, type_column, edges))
        raw = replace(raw, node_data={**raw.node_data, dgl.NTYPE: types}, node_types=names)
        if type_column:
            notes.append(f"Node types, from column {type_column!r}: {listed(names)}.")
    if edges.added and options.predicting:
        is_added = np.arange(len(nodes)) >= len(nodes) - nodes.added
        raw = replace(raw, node_data={**raw.node_data, ADDED: is_added})
    return replace(raw, notes=(*notes, *edges.notes, *_isolated(index, edges, nodes.added)))


def _with_last_as_label(nodes: Table, options: ReadOptions) -> Table:
    """The LINQS format, unless the column goes by its number."""
    *names, last = nodes.columns
    if options.label or last in (*options.ignore, *options.categorical):
        return nodes
    if options.saved and options.saved.label != "label":
        return nodes
    return replace(nodes, columns=dict(zip([*names, "label"], nodes.columns.values(), strict=True)))


def _for_nodes(
    options: ReadOptions, nodes: Table, edges: Table, type_column: str | None
) -> ReadOptions:
    """``--ignore`` may name edge columns too, and a node type is a category."""
    ignore = [name for name in options.ignore if nodes.find(name) or not edges.find(name)]
    categorical = [*options.categorical, *filter(None, [type_column])]
    return replace(options, ignore=ignore, categorical=categorical)


def _node_types(nodes: Table, column: str | None, edges: EdgeList) -> Column:
    count = len(nodes) - nodes.added
    own = nodes.text(column)[:count] if column else pa.repeat(LISTED, count)
    return joined([own, *(pa.repeat(kind, len(ids)) for kind, ids in edges.added.items())])


def _refuse_edge_table(nodes: Table, options: ReadOptions) -> None:
    """Its ``target`` would pass for the class."""
    ends = named_ends(nodes)
    if not ends or options.label or nodes.called(words.LABEL, [*ends, "Label"]):
        return
    is_first = ends[0] == (options.id or next(iter(nodes.columns)))
    if key(ends[1]) in words.LABEL and _share_values(nodes, ends):
        raise _edge_table_error(nodes, ends)
    if is_first and len(nodes.text(ends[0]).unique()) < len(nodes):
        raise _edge_table_error(nodes, ends)


def _refuse_end_as_target(nodes: Table, label: str | None) -> None:
    """For a target that was guessed from its cells."""
    if label and key(label) not in words.LABEL:
        for ends in filter(None, [named_ends(nodes), *mirrored([*nodes.columns])]):
            if label in ends and _share_values(nodes, ends):
                raise _edge_table_error(nodes, ends)


def _share_values(table: Table, names: Sequence[str]) -> bool:
    one, other = ({*table.text(name).unique().drop_null().to_pylist()} for name in names)
    return len(one & other) > 1


def _edge_table_error(nodes: Table, ends: Sequence[str]) -> DataError:
    return DataError(
        f"{nodes.name} is an edge table, going by its columns {listed(ends)}. Give it as "
        "--edges, with a table of nodes as --nodes. If its rows are nodes, pass --label."
    )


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


def _isolated(nodes: NodeIndex, edges: EdgeList, added: int) -> list[str]:
    table, row = nodes.table, -1 - added
    last = nodes.ids[row].as_py()
    alone = np.ones(len(table), bool)
    alone[edges.sources] = alone[edges.targets] = False
    if alone[row] and key(last) in _TOTALS:
        raise table.error(row, f"{last!r} looks like a row of totals. Remove it.")
    names = NodeIds(nodes.ids.filter(alone))
    return [f"Without any edge: {counted(len(names), 'node')}, {listed(names, 3)}."] * bool(names)
