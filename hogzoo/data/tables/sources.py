"""Opening whatever holds a node table or an edge table."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from hogzoo.data.options import ReadOptions
from hogzoo.data.paths import existing_path, is_networkx, suffix, tables_in
from hogzoo.data.raw import RawData
from hogzoo.data.tables import words
from hogzoo.data.tables.assemble import assemble, node_header_words
from hogzoo.data.tables.delimited import read_delimited
from hogzoo.data.tables.frames import read_frame, read_parquet
from hogzoo.data.tables.graph_files import read_gml, read_graphml, read_networkx
from hogzoo.data.tables.table import GraphTables, Table, key
from hogzoo.errors import DataError, SettingError

_GRAPH_FILES = {".graphml": read_graphml, ".gml": read_gml}


def read_tables(nodes: Any, edges: Any, options: ReadOptions) -> RawData:
    """Two tables; a graph that has both; or a node table with that graph's edges."""
    graph = _open_graph(edges)
    if nodes is None:
        if graph is None:
            raise SettingError("Edges alone are not enough: give --nodes too, for the classes.")
        return assemble(graph, options)
    node_table = _open_table(nodes, "nodes", node_header_words(options))
    if graph is None:
        ends = options.ends or (options.saved.ends if options.saved else ())
        header_words = (*words.EDGE_HEADER, *(key(end) for end in ends if not end.isdigit()))
        graph = GraphTables("", node_table, _open_table(edges, "edges", header_words))
    else:
        name = Path(graph.name).name
        note = f"Only the edges of {name} are used, and not its nodes' attributes."
        graph = replace(graph, nodes=node_table, edges=graph.edges.noting(note), id=None)
    return assemble(replace(graph, name=node_table.name), options)


def read_folder(folder: Path, options: ReadOptions) -> RawData:
    if (folder / "meta.yaml").exists():
        from hogzoo.data.tables.csv_dataset import read_csv_dataset

        return assemble(read_csv_dataset(folder), options)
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


def _open_graph(source: Any) -> GraphTables | None:
    if is_networkx(source):
        return read_networkx(source)
    if isinstance(source, str | os.PathLike) and (read := _GRAPH_FILES.get(suffix(Path(source)))):
        return read(existing_path(source))
    return None


def _open_table(source: Any, role: str, header_words: Collection[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, f"the data frame of {role}")
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"The {role} must be a path or a pandas data frame, not {type(source).__name__}."
        )
    path = existing_path(source)
    if suffix(path) in (".parquet", ".pq"):
        return read_parquet(path)
    if suffix(path) in (".xlsx", ".xls", ".ods", *_GRAPH_FILES):
        raise DataError(f"{path} is not a table of {role} that can be read. Save one as CSV UTF-8.")
    return read_delimited(path, header_words)
