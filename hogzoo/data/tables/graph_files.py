"""Graph files and NetworkX graphs, as a node table and an edge table."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hogzoo.data.paths import suffix
from hogzoo.data.tables.contents import (
    GRAPH_COST,
    check_brackets,
    check_nesting,
    read_bytes,
    read_text,
)
from hogzoo.data.tables.frames import from_records, to_column
from hogzoo.data.tables.table import GraphTables, Table
from hogzoo.errors import DataError, HogzooError

ID = "id"
ENDS = ("source", "target")
_DIRECTIONS: dict[str | None, str] = {"true": "directed", "false": "undirected"}


def read_graph_file(path: Path, encoding: str | None) -> GraphTables:
    name, read = _FORMATS[suffix(path)]
    with _failing_as(f"{path} cannot be read as {name}"):
        return read(path, encoding)


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    except (HogzooError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, NetworkX's readers raise almost anything
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{message}: {problem or 'it ends early'}.") from error


def read_networkx(
    graph: Any, name: str = "NetworkX graph", listed: Sequence[Any] | None = None
) -> GraphTables:
    """``listed`` are a file's own nodes: NetworkX merges repeats, and adds any that edges name."""
    nodes, edges = list(graph if listed is None else listed), list(graph.edges(data=True))
    ends = {end: [str(edge[side]) for edge in edges] for side, end in enumerate(ENDS)}
    return GraphTables(
        name,
        from_records(name, "node", {ID: [*map(str, nodes)]}, [graph.nodes[n] for n in nodes]),
        from_records(name, "edge", ends, [attributes for *_, attributes in edges]),
        ID,
        ENDS,
        graph.is_directed(),
    )


def _read_gml(path: Path, encoding: str | None) -> GraphTables:
    import networkx as nx

    text = read_text(path, encoding, GRAPH_COST)
    # In GML a backslash escapes nothing, and a comment may hold anything.
    check_brackets(path, re.sub(r'"[^"]*"|#.*', "", text))
    # Without this key, NetworkX refuses a repeated edge.
    if not re.search(r"\bmultigraph\s", text):
        text = re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    # NetworkX numbers the nodes in order as it writes, and keeps their own ids as labels.
    is_renumbered = list(graph) == list(range(len(graph)))
    if not is_renumbered or len({str(v) for v in labels.values() if v is not None}) < len(graph):
        return read_networkx(graph, str(path))
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    tables = read_networkx(nx.relabel_nodes(graph, labels), str(path))
    note = "The GML ids only count the nodes, so each node's label is its id."
    return replace(tables, nodes=tables.nodes.noting(note))


def _read_gexf(path: Path, encoding: str | None) -> GraphTables:
    import networkx as nx

    root = _read_xml(path)
    graph = nx.read_gexf(BytesIO(ElementTree.tostring(root)))
    for node, attributes in graph.nodes(data=True):
        attributes.update(graph.graph.get("node_default", {}) | attributes)
        for drawing in ("viz", "spells", "parents"):
            attributes.pop(drawing, None)
        if attributes.get("label") in (node, None):
            attributes.pop("label", None)
    for *_, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
    return read_networkx(graph, str(path), [node.get(ID) for node in root.iterfind(".//{*}node")])


def _read_pajek(path: Path, encoding: str | None) -> GraphTables:
    import networkx as nx

    lines = [line.strip() for line in read_text(path, encoding, GRAPH_COST).splitlines()]
    lines = [line for line in lines if line and line[0] != "%"]
    # Pajek writes the headings of empty sections too.
    lines = [a for a, b in zip(lines, [*lines[1:], "*"], strict=True) if a[0] + b[0] != "**"]
    headings = [line.lower().split() for line in lines if line[0] == "*"]
    kinds = " ".join(words[0] for words in headings)
    if not re.fullmatch(r"\*vertices( \*(arcs|edges|matrix))?", kinds):
        raise ValueError("expected a list of *Vertices, then one of *Arcs, *Edges or *Matrix")
    graph = nx.parse_pajek(lines)
    listed = [node for node, number in graph.nodes(data=ID) if number is not None]
    if len(listed) != int(headings[0][1]):
        raise ValueError("each vertex needs a line, and a label of its own")
    for _, attributes in graph.nodes(data=True):
        for drawing in (ID, "x", "y", "shape"):
            attributes.pop(drawing, None)
    return read_networkx(graph, str(path), listed)


def _read_node_link(path: Path, encoding: str | None) -> GraphTables:
    import networkx as nx

    text = read_text(path, encoding, GRAPH_COST)
    check_brackets(path, text)
    data = json.loads(text)
    if not isinstance(data, dict):
        raise ValueError("expected an object with 'nodes' and 'edges' or 'links'")
    # NetworkX's name for the edges depends on its version. As arcs, they keep their order of ends.
    edges = data["links"] if "links" in data else data["edges"]
    fixed = {"links": edges, "edges": edges, "multigraph": True, "directed": True}
    graph = nx.node_link_graph(data | fixed)
    ids = [node.get(ID, number) for number, node in enumerate(data["nodes"])]
    tables = read_networkx(graph, str(path), [tuple(i) if isinstance(i, list) else i for i in ids])
    return replace(tables, directed=bool(data["directed"]) if "directed" in data else None)


def _read_xml(path: Path) -> ElementTree.Element:
    content = read_bytes(path, GRAPH_COST)
    if b"<!ENTITY" in content.replace(b"\0", b""):  # UTF-16 too
        raise ValueError("it declares entities, which can expand without limit")
    # XML names its own encoding.
    events = ElementTree.iterparse(BytesIO(content), ("start", "end"))
    check_nesting(path, (1 if event == "start" else -1 for event, _ in events))
    return events.root  # type: ignore[attr-defined]


def _read_graphml(path: Path, encoding: str | None) -> GraphTables:
    """NetworkX's reader would merge repeated ids, add unknown nodes and retype 007 as 7."""
    root = _read_xml(path)
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1 or root.find(".//{*}hyperedge") is not None:
        raise DataError(f"{path}: expected one GraphML graph, without nesting or hyperedges.")
    keys = root.findall("{*}key")
    names = {key.get("id"): key.get("attr.name") or key.get("id") for key in keys}

    def table(kind: str, fixed: tuple[str, ...]) -> Table:
        defaults = {
            names[key.get("id")]: default
            for key in keys
            if key.get("for", "all") in (kind, "all") and (default := key.findtext("{*}default"))
        }
        items = graphs[0].findall(f"{{*}}{kind}")
        records = [
            defaults
            | {names.get(d.get("key"), d.get("key")): d.text for d in item.findall("{*}data")}
            for item in items
        ]
        columns = {name: [item.get(name) for item in items] for name in fixed}
        if kind == "edge" and any(item.get("directed") for item in items):
            columns["direction"] = [
                _DIRECTIONS.get(item.get("directed"), default_way) for item in items
            ]
        return from_records(str(path), kind, columns, records)

    default_way = graphs[0].get("edgedefault", "directed")
    shown = [node.findtext(".//{*}NodeLabel") for node in graphs[0].findall("{*}node")]  # yEd's
    tables = GraphTables(str(path), table("node", (ID,)), table("edge", ENDS), ID, ENDS)
    return replace(
        tables, directed=default_way == "directed", names=to_column(shown) if any(shown) else None
    )


_FORMATS = {
    ".graphml": ("GraphML", _read_graphml),
    ".gml": ("GML", _read_gml),
    ".gexf": ("GEXF", _read_gexf),
    ".net": ("Pajek", _read_pajek),
    ".json": ("node-link JSON", _read_node_link),
}
