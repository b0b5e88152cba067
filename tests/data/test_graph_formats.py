"""Weights, types and names in graph files, and in folders of DGL's CSVDataset."""

import json

import dgl
import networkx as nx
import pytest

from hogzoo.data import load, load_for_prediction
from hogzoo.errors import DataError
from tests.data.samples import contents, edge_values, named_edges, node_types


def write_json(graph, path):
    nodes = [{"id": node, **data} for node, data in graph.nodes(data=True)]
    links = [{"source": u, "target": v, **data} for u, v, data in graph.edges(data=True)]
    path.write_text(json.dumps({"directed": graph.is_directed(), "nodes": nodes, "links": links}))


WRITERS = {
    "graphml": nx.write_graphml,
    "gml": nx.write_gml,
    "gexf": nx.write_gexf,
    "net": nx.write_pajek,
    "json": write_json,
}


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_keeps_weights_and_types(tmp_path, suffix, kind):
    graph = kind()
    graph.add_nodes_from((f"00{n}", {"class": "ab"[n % 2], "type": "xy"[n < 3]}) for n in range(6))
    graph.add_edge("000", "001", weight=2.5, etype="pays")
    graph.add_edge("004", "001", weight=4.0, etype="knows")
    WRITERS[suffix](graph, path := tmp_path / f"g.{suffix}")
    data = load(path)
    arcs = graph.to_directed().edges(data=True)
    assert edge_values(data) == {(u, v, d["etype"]): d["weight"] for u, v, d in arcs}
    assert node_types(data) == dict(graph.nodes(data="type"))
    assert contents(data) == contents(load(graph))


def test_networkx_does_not_hide_unknown_or_repeated_nodes(tmp_path):
    nodes, path = [{"id": n, "class": n % 2} for n in range(4)], tmp_path / "g.json"
    path.write_text(json.dumps({"nodes": nodes, "edges": [{"source": 0, "target": 9}]}))
    with pytest.raises(DataError, match="unknown node '9'"):
        load(path)
    assert named_edges(load(path, unlisted="add")) == {("0", "9"), ("9", "0")}
    path.write_text(json.dumps({"nodes": nodes * 2, "edges": []}))
    with pytest.raises(DataError, match="repeated"):
        load(path)


@pytest.mark.parametrize("prefix", ["town", "n"])
def test_a_table_names_yed_nodes_by_label_or_by_id(tmp_path, prefix):
    node = '<node id="n{0}"><data key="d"><y:NodeLabel>town{0}</y:NodeLabel></data></node>'
    (path := tmp_path / "g.graphml").write_text(
        '<graphml xmlns:y="http://www.yworks.com/xml/graphml"><graph>'
        f'{"".join(map(node.format, range(4)))}<edge source="n3" target="n1"/></graph></graphml>'
    )
    rows = "".join(f"{prefix}{n},{'ab'[n % 2]}\n" for n in range(4))
    (table := tmp_path / "n.csv").write_text(f"name,label\n{rows}")
    assert named_edges(load(nodes=table, edges=path)) == {(f"{prefix}3", f"{prefix}1")}


def write_folder(folder, meta, **tables):
    (folder / "meta.yaml").write_text(f"dataset_name: mini\n{meta}")
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def test_csv_dataset_separator_and_negative_labels(tmp_path):
    meta = "separator: ':'\nnode_data: [{file_name: n.csv}]\nedge_data: [{file_name: e.csv}]"
    nodes = "node_id:label:feat\n" + "".join(
        f"{n}:{c}:1,{n}\n" for n, c in enumerate([1, -1, 0, 1, 0])
    )
    data = load(write_folder(tmp_path, meta, n=nodes, e="src_id:dst_id:weight\n0:1:3\n"))
    assert (data.labels.tolist(), data.num_features) == ([1, -1, 0, 1, 0], 2)
    assert edge_values(data) == {("0", "1"): 3}


def test_csv_dataset_keeps_negative_measurements(tmp_path):
    meta = "node_data: [{file_name: n.csv}]\nedge_data: [{file_name: e.csv}]"
    nodes = "node_id,label\n" + "".join(f"{n},{n - 4.5}\n" for n in range(10))
    data = load(write_folder(tmp_path, meta, n=nodes, e="src_id,dst_id\n0,1\n"))
    assert data.labels.flatten().tolist() == [n - 4.5 for n in range(10)]


def test_csv_dataset_with_several_types_agrees_with_dgl(tmp_path):
    meta = """
node_data: [{file_name: users.csv, ntype: user}, {file_name: items.csv, ntype: item}]
edge_data:
- {file_name: follows.csv, etype: [user, follows, user]}
- {file_name: likes.csv, etype: [user, likes, item]}
"""
    users = "node_id,label,feat\n" + "".join(f'{n},{n % 2},"{n},1,2"\n' for n in range(4))
    tables = {
        "users": users,
        "items": 'node_id,feat\n0,"5,6"\n1,"7,8"\n',
        "follows": "src_id,dst_id,weight\n0,1,2\n2,1,5\n",
        "likes": "src_id,dst_id,weight\n0,1,3\n3,0,4\n",
    }
    data = load(write_folder(tmp_path, meta, **tables))
    theirs, expected = dgl.data.CSVDataset(str(tmp_path), verbose=False)[0], {}
    for left, name, right in theirs.canonical_etypes:
        edges = zip(*theirs.edges(etype=name), theirs.edges[name].data["weight"], strict=True)
        expected |= {(f"{left}:{u}", f"{right}:{v}", name): float(w) for u, v, w in edges}
    later = load_for_prediction(tmp_path, encoding=data.encoding, class_names=data.class_names)
    assert edge_values(data) == edge_values(later) == expected
    assert all(node.startswith(kind) for node, kind in node_types(later).items())
    assert data.labels.tolist() == [0, 1, 0, 1, -1, -1]
    assert {"user.feat", "item.feat"} <= {item.get("name") for item in data.encoding["features"]}
    (tmp_path / "likes.csv").write_text("src_id,dst_id\n0,1\n0,3\n")
    with pytest.raises(DataError, match=r"likes\.csv, row 3: unknown node 'item:3'"):
        load(tmp_path)
