"""Folders in the layout of DGL's ``CSVDataset``, which itself would write into them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pydantic import BaseModel, Field, ValidationError

from hogzoo.data.options import ReadOptions
from hogzoo.data.tables import words
from hogzoo.data.tables.contents import check_nesting, read_text
from hogzoo.data.tables.delimited import parse_delimited
from hogzoo.data.tables.headers import with_header
from hogzoo.data.tables.numbers import holds_vectors, split_vectors
from hogzoo.data.tables.table import Column, GraphTables, Table, emptied, is_text, joined, key
from hogzoo.errors import DataError

LONGEST_META = 2**20
ID, ENDS, NODE_TYPE, EDGE_TYPE = "node_id", ("src_id", "dst_id"), "node type", "edge type"


class _Part(BaseModel):
    file_name: str
    graph_id_field: str = "graph_id"


class _Nodes(_Part):
    ntype: str = "_V"
    node_id_field: str = ID


class _Edges(_Part):
    etype: tuple[str, str, str] = ("_V", "_E", "_V")
    src_id_field: str = ENDS[0]
    dst_id_field: str = ENDS[1]


class _Meta(BaseModel):
    separator: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    node_data: Annotated[list[_Nodes], Field(min_length=1)]
    edge_data: Annotated[list[_Edges], Field(min_length=1)]


def read_csv_dataset(folder: Path, options: ReadOptions) -> GraphTables:
    meta = _read_meta(folder / "meta.yaml")

    def read(part: _Part, *fields: str) -> tuple[Table, list[str]]:
        path, header = folder / part.file_name, (*words.NODE_HEADER, *map(key, fields))
        text = read_text(path, options.encoding)
        table = with_header(parse_delimited(path, text, header, meta.separator))
        graph_ids = table.find(part.graph_id_field)
        if graph_ids and (count := len(table.columns[graph_ids].unique())) > 1:
            raise DataError(f"{path}: expected one graph, and there are {count}.")
        return table, [table.require(field, "as meta.yaml says") for field in fields]

    nodes = [read(part, part.node_id_field) for part in meta.node_data]
    nodes = [(_typed(table, ids[0]), ids) for table, ids in nodes]
    edges = [read(part, part.src_id_field, part.dst_id_field) for part in meta.edge_data]
    (node_table, ids), (edge_table, ends) = nodes[0], edges[0]
    tables = GraphTables(str(folder), node_table, edge_table, ids[0], tuple(ends), directed=True)
    if nodes[1:]:
        tables = replace(tables, nodes=_all_nodes(meta, nodes, options), id=ID, node_type=NODE_TYPE)
    if nodes[1:] or edges[1:]:
        tables = replace(tables, edges=_all_edges(meta, edges), ends=ENDS, edge_type=EDGE_TYPE)
    return tables


def _read_meta(path: Path) -> _Meta:
    if len(text := read_text(path, None)) > LONGEST_META:
        raise DataError(f"{path} is over the limit of {LONGEST_META >> 20} MB.")
    starts, ends = yaml.CollectionStartEvent, yaml.CollectionEndEvent
    try:
        check_nesting(path, (isinstance(e, starts) - isinstance(e, ends) for e in yaml.parse(text)))
        # This loader keeps every value as text, and merges nothing, so aliases cannot multiply.
        return _Meta.model_validate(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError as error:
        problem = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    raise DataError(
        f"{path} must be YAML with a file_name under node_data and under edge_data, and a "
        f"separator of one character, if any ({problem})."
    )


def _typed(nodes: Table, id_column: str) -> Table:
    """In this format a comma in a cell separates numbers, and a negative class means none."""
    columns = dict(nodes.columns)
    for name, column in nodes.columns.items():
        if not is_text(column):
            continue
        if name == "label":
            if pc.all(pc.match_substring_regex(column, r"^-?\d+(\.0+)?$")).as_py():
                columns[name] = emptied(column, pc.starts_with(column, "-"))
        elif name != id_column and holds_vectors(column, least_commas=1):
            columns[name] = split_vectors(column)
    return replace(nodes, columns=columns)


def _all_nodes(meta: _Meta, parts: list[tuple[Table, list[str]]], options: ReadOptions) -> Table:
    """Each type has its own ids and its own features. Targets and splits are shared."""
    masks = [word for spellings in words.MASKS for word in spellings]
    targets = [*(options.label or "").split(","), options.saved and options.saved.label]
    targets += options.saved.more_labels if options.saved else []
    shared = {*words.LABEL, *words.SPLIT, *masks, *(key(name) for name in targets if name)}
    uses = Counter(name for table, _ in parts for name in table.columns)
    tables = []
    for part, (table, ids) in zip(meta.node_data, parts, strict=True):
        columns = {ID: _prefixed(part.ntype, table.text(ids[0]))}
        for name, column in _others(table, [*ids, part.graph_id_field]).items():
            is_own = uses[name] > 1 and key(name) not in shared
            columns[f"{part.ntype}.{name}" if is_own else name] = column
        columns[NODE_TYPE] = pa.repeat(part.ntype, len(table))
        tables.append(replace(table, columns=columns))
    return _stacked(tables)


def _all_edges(meta: _Meta, parts: list[tuple[Table, list[str]]]) -> Table:
    uses, tables = Counter(part.etype[1] for part in meta.edge_data), []
    for part, (table, ends) in zip(meta.edge_data, parts, strict=True):
        ids = [table.text(end) for end in ends]
        if meta.node_data[1:]:
            ids = [*map(_prefixed, part.etype[::2], ids)]
        kind = part.etype[1] if uses[part.etype[1]] == 1 else ":".join(part.etype)
        columns = _others(table, [*ends, part.graph_id_field]) | dict(zip(ENDS, ids, strict=True))
        tables.append(replace(table, columns=columns | {EDGE_TYPE: pa.repeat(kind, len(table))}))
    return _stacked(tables)


def _others(table: Table, taken: Collection[str]) -> dict[str, Column]:
    return {name: column for name, column in table.columns.items() if name not in taken}


def _prefixed(kind: str, ids: Column) -> Column:
    return pc.binary_join_element_wise(kind, ids, ":")


def _stacked(tables: Sequence[Table]) -> Table:
    """With gaps where a table lacks another's column."""
    types = {name: column.type for table in tables for name, column in table.columns.items()}
    columns = {}
    for name, kind in types.items():
        parts = [table.columns.get(name, pa.nulls(len(table), kind)) for table in tables]
        if any(part.type != kind for part in parts):
            raise DataError(f"{tables[0].name}: column {name!r} has lists for only some types.")
        columns[name] = joined(parts)
    starts = np.cumsum([0, *map(len, tables)]).tolist()
    return replace(
        tables[0],
        name=str(Path(tables[0].name).parent),
        columns=columns,
        rows=np.concatenate([np.asarray(table.rows, np.int64) for table in tables]),
        parts=tuple(zip(starts, (table.name for table in tables), strict=False)),
        notes=tuple(note for table in tables for note in table.notes),
    )
