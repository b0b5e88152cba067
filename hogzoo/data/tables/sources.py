"""Opening whatever holds a node table or an edge table."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.options import ReadOptions
from hogzoo.data.paths import existing_path, is_graph_file, is_networkx, suffix, tables_in
from hogzoo.data.raw import RawData
from hogzoo.data.tables import words
from hogzoo.data.tables.assemble import assemble, node_header_words
from hogzoo.data.tables.contents import read_text
from hogzoo.data.tables.delimited import parse_delimited
from hogzoo.data.tables.frames import read_frame, read_parquet
from hogzoo.data.tables.graph_files import ID, read_graph_file, read_networkx
from hogzoo.data.tables.headers import with_node_header
from hogzoo.data.tables.matrix_market import read_matrix_market
from hogzoo.data.tables.spreadsheet import read_sheet
from hogzoo.data.tables.table import Column, GraphTables, Table, as_text, key, mask
from hogzoo.errors import DataError, SettingError

_NOT_TABLES = (".xls", ".ods", ".mat", ".npz", ".npy")


def read_tables(nodes: Any, edges: Any, options: ReadOptions) -> RawData:
    """Two tables; a graph that has both; or a node table with that graph's edges."""
    options = _with_saved_encoding(options)
    graph = _open_graph(edges, options.encoding)
    if nodes is None:
        if graph is None:
            raise SettingError("Edges alone are not enough: give --nodes too, for the classes.")
        return assemble(graph, options)
    table = _open_table(nodes, "nodes", node_header_words(options), options.encoding)
    if graph is None:
        return assemble(_with_edge_table(table, edges, options), options)
    note = f"Only the edges of {Path(graph.name).name} are used, and not its nodes' attributes."
    edge_table = _by_name(graph, _id_columns(table, options)).noting(note)
    return assemble(
        replace(graph, name=table.name, nodes=table, edges=edge_table, id=None), options
    )


def read_folder(folder: Path, options: ReadOptions) -> RawData:
    if (folder / "meta.yaml").exists():
        from hogzoo.data.tables.csv_dataset import read_csv_dataset

        options = _with_saved_encoding(options)
        return assemble(read_csv_dataset(folder, options), options)
    found = []
    for role in ("nodes", "edges"):
        files = tables_in(folder, role)
        if len(files) != 1:
            raise DataError(
                f"{folder}: expected one table such as {role}.csv, and found "
                f"{', '.join(file.name for file in files) or 'none'}. "
                "Name the two files with --nodes and --edges."
            )
        found += files
    return replace(read_tables(found[0], found[1], options), name=str(folder))


def _with_saved_encoding(options: ReadOptions) -> ReadOptions:
    saved = options.saved.text_encoding if options.saved else None
    return replace(options, encoding=options.encoding or saved)


def _with_edge_table(nodes: Table, source: Any, options: ReadOptions) -> GraphTables:
    if isinstance(source, str | os.PathLike) and suffix(Path(source)) == ".mtx":
        # The format counts from 1, and a table that was saved beside it may count from 0.
        has_zero = any(pc.index(ids, "0").as_py() >= 0 for ids in _id_columns(nodes, options)[:1])
        edges, directed = read_matrix_market(existing_path(source), 0 if has_zero else 1)
        return GraphTables(nodes.name, nodes, edges, directed=directed)
    ends = options.ends or (options.saved.ends if options.saved else ())
    names = (*words.EDGE_HEADER, *(key(end) for end in ends if not end.isdigit()))
    return GraphTables(nodes.name, nodes, _open_table(source, "edges", names, options.encoding))


def _open_graph(source: Any, encoding: str | None) -> GraphTables | None:
    if is_networkx(source):
        return read_networkx(source)
    if isinstance(source, str | os.PathLike) and is_graph_file(Path(source)):
        return read_graph_file(existing_path(source), encoding)
    return None


def _open_table(
    source: Any, role: str, header_words: Collection[str], encoding: str | None
) -> Table:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, f"the data frame of {role}")
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"The {role} must be a path or a pandas data frame, not {type(source).__name__}."
        )
    path = existing_path(source)
    if suffix(path) in (".parquet", ".pq"):
        return read_parquet(path)
    if suffix(path) == ".xlsx":
        return read_sheet(path, role, header_words)
    if suffix(path) in _NOT_TABLES or is_graph_file(path):
        raise DataError(
            f"{path} is not a table of {role} that can be read. Save one as CSV or .xlsx; or, if "
            "the file holds the whole graph, give it alone."
        )
    text = read_text(path, encoding)
    if re.match(r"(?i)%+MatrixMarket", text):
        raise DataError(f"{path} is a Matrix Market file. Give it as --edges, ending in .mtx.")
    return parse_delimited(path, text, header_words)


def _id_columns(nodes: Table, options: ReadOptions) -> list[Column]:
    """Those that may hold the ids, the likeliest first."""
    nodes = with_node_header(nodes, node_header_words(options), ())
    given = nodes.find(options.id or (options.saved.id if options.saved else None))
    names = [given] if given else nodes.called(words.ID)[:1] or [*nodes.columns][:10]
    columns = [nodes.columns[name] for name in names]
    if nodes.index is not None and not given and not nodes.called(words.ID):
        columns.insert(0, nodes.index)
    return [as_text(column) for column in columns if not pa.types.is_list(column.type)]


def _by_name(graph: GraphTables, id_columns: list[Column]) -> Table:
    """The edges, with the nodes' names as ends if the node table has more of those than of ids."""

    def count_listed(values: Column) -> int:
        return max((int(mask(pc.is_in(values, ids)).sum()) for ids in id_columns), default=0)

    ids, edges = graph.nodes.text(ID), graph.edges
    choices = [graph.names, *map(graph.nodes.columns.get, graph.nodes.called(["label", "name"]))]
    for names in (as_text(c) for c in choices if c is not None and not pa.types.is_list(c.type)):
        if len(names.unique().drop_null()) == len(ids) and count_listed(names) > count_listed(ids):
            places = {end: pc.index_in(edges.text(end), ids) for end in graph.ends}
            ends = {end: pc.coalesce(names.take(p), edges.text(end)) for end, p in places.items()}
            note = f"The nodes of {Path(graph.name).name} are matched by their labels."
            return replace(edges, columns=edges.columns | ends).noting(note)
    return edges
