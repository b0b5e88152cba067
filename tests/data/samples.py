"""A small pair of tables, and a way to compare what was read from them."""

import dgl

NODES = """id,name,age,member,city,label
007,Ann,30.5,yes,Oslo,=1+1
NA,Bob,,no,Rome,NA
7,Cy,41,yes,Oslo,=1+1
=A1,Di,1200.25,no,,NA
1234567890123456789,Ed,20,no,Rome,=1+1
#x,Flo,35,yes,Oslo,NA
new,Gus,50,no,Oslo,
"""
EDGES = """source,target
007,NA
NA,007
7,=A1
=A1,1234567890123456789
#x,new
"""
IDS = ["007", "NA", "7", "=A1", "1234567890123456789", "#x", "new"]


def named_edges(data):
    ids = list(data.node_ids)
    return {(ids[u], ids[v]) for u, v in zip(*data.graph.edges(), strict=True)}


def contents(data):
    """Everything that a model sees, by id."""
    ids, classes = list(data.node_ids), [*data.class_names, None]
    rows = data.features.to_dense().tolist()
    nodes = {
        id_: (classes[label], row) for id_, label, row in zip(ids, data.labels, rows, strict=True)
    }
    splits = [[{ids[n] for n in part} for part in split.parts().values()] for split in data.splits]
    return nodes, named_edges(data), splits


def reversed_rows(table):
    header, *rows = table.splitlines()
    return "\n".join([header, *rows[::-1]]) + "\n"


def with_column(name, cells):
    """Nodes 0, 1, ... in two classes, with one more column, as semicolon-separated text."""
    rows = [f"{node};{'ab'[node % 2]};{cell}" for node, cell in enumerate(cells)]
    return "\n".join([f"id;label;{name}", *rows]) + "\n"


def edge_values(data, column="weight"):
    """By the ids of the ends, and the type if there are types."""
    ids, graph = list(data.node_ids), data.graph
    keys = [[ids[n] for n in end] for end in graph.edges()]
    if data.edge_types:
        keys.append([data.edge_types[n] for n in graph.edata[dgl.ETYPE]])
    return dict(zip(zip(*keys, strict=True), graph.edata[column].tolist(), strict=True))


def node_types(data):
    types = [data.node_types[n] for n in data.graph.ndata[dgl.NTYPE]]
    return dict(zip(data.node_ids, types, strict=True))
