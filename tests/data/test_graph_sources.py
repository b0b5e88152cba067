"""Sources that hold a whole graph: GraphML, GML, NetworkX, SciPy and DGL's two formats."""

import dgl
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch

from hogzoo.data import load
from hogzoo.errors import DataError
from tests.data.samples import contents, named_edges


@pytest.fixture
def club():
    graph = nx.relabel_nodes(nx.karate_club_graph(), "{:03}".format)
    nx.set_node_attributes(graph, {node: int(node) ** 0.5 for node in graph}, "height")
    del graph.nodes["005"]["club"]
    return graph


def test_networkx(club):
    data = load(club)
    assert (data.node_ids, data.class_names) == (list(club), ("Mr. Hi", "Officer"))
    assert named_edges(data) == set(club.to_directed().edges)
    assert (data.labels[5], data.num_features) == (-1, 1)
    assert "Edge weights" in " ".join(data.notes)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", ["g.graphml", "g.graphml.gz", "g.gml"])
def test_files_read_as_the_graph_that_was_written(tmp_path, club, name, directed):
    if directed:
        club = club.to_directed().edge_subgraph(club.edges)
    (nx.write_gml if name == "g.gml" else nx.write_graphml)(club, tmp_path / name)
    assert contents(load(tmp_path / name)) == contents(load(club))


def graphml(path, body):
    key = '<key id="k" for="node" attr.name="class" attr.type="int"><default>007</default></key>'
    nodes = "".join(
        f'<node id="{n}"><data key="k">8</data></node><node id="{n}{n}"/>' for n in "ab"
    )
    path.write_text(
        f'<graphml>{key}<graph edgedefault="undirected">{nodes}{body}</graph></graphml>'
    )
    return path


def test_graphml_defaults_and_mixed_direction(tmp_path):
    body = '<edge source="a" target="b" directed="true"/><edge source="a" target="aa"/>'
    data = load(graphml(tmp_path / "g.graphml", body))
    assert data.class_names == ("007", "8")
    assert named_edges(data) == {("a", "b"), ("a", "aa"), ("aa", "a")}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<edge source="a" target="z"/>', "edge 1: unknown node 'z'"),
        ('<node id="a"/>', "node 5: the id 'a' .* repeated"),
        ("<node", "cannot be read as GraphML"),
        ('<node id="c"><graph/></node>', "nesting"),
    ],
)
def test_bad_graphml(tmp_path, body, message):
    with pytest.raises(DataError, match=message):
        load(graphml(tmp_path / "g.graphml", body))


def test_gml_with_its_own_ids_and_a_repeated_edge(tmp_path):
    nodes = "".join(f'node [ id {n} label "é{n}" value "{"lc"[n % 2]}" ]\n' for n in range(1, 5))
    path = tmp_path / "g.gml"
    path.write_text(f"graph\n[ {nodes} {'edge [ source 1 target 2 ] ' * 2} ]", "utf-8")
    assert named_edges(load(path)) == {("1", "2"), ("2", "1")}
    assert named_edges(load(path, id="label")) == {("é1", "é2"), ("é2", "é1")}
    path.write_text("graph [ edge [ source 1 target 2 ] ]")
    with pytest.raises(DataError, match="undefined source 1"):
        load(path)


def test_a_graph_without_classes_takes_them_from_a_table(tmp_path):
    nx.write_graphml(nx.path_graph(4), path := tmp_path / "g.graphml")
    with pytest.raises(DataError, match=r"no column looks like .* --nodes"):
        load(path)
    (table := tmp_path / "classes.csv").write_text("id,kind\n3,a\n2,a\n1,b\n0,b\n")
    assert contents(load(path, nodes=table)) == contents(load(nodes=table, edges=path))
    assert load(path, nodes=table).graph.num_edges() == 6


def test_scipy(edge_set):
    matrix = sp.csr_matrix(([2.0, 0.0, 1.0], ([0, 1, 4], [1, 2, 0])), shape=(5, 5))
    data = load(matrix, features=sp.identity(5), labels=["b", "a", "b", "a", None])
    assert edge_set(data.graph) == {(0, 1), (4, 0)}
    assert (data.labels.tolist(), data.class_names) == ([1, 0, 1, 0, -1], ("a", "b"))
    assert torch.equal(data.features.to_dense(), torch.eye(5))
    assert data.graph.edata["weight"].tolist() == [2, 1]
    assert load(matrix, labels=torch.arange(5) % 2).is_featureless
    with pytest.raises(DataError, match="5 nodes, and labels of shape"):
        load(matrix, labels=[0, 1])
    with pytest.raises(DataError, match="square"):
        load(matrix[:2], labels=[0, 1])


def test_bin(tmp_path, edge_set):
    graph, path = load("demo").to_dgl(), tmp_path / "g.bin"
    dgl.save_graphs(str(path), [graph])
    data = load(path)
    assert edge_set(data.graph) == edge_set(graph)
    assert torch.equal(data.features, graph.ndata["feat"])
    for damaged in (path.read_bytes()[:2000], b"not a graph" * 9):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=r"dgl\.save_graphs"):
            load(path)


def test_csv_dataset_agrees_with_dgl(tmp_path, edge_set):
    (tmp_path / "meta.yaml").write_text(
        "dataset_name: mini\nedge_data:\n- file_name: e.csv\nnode_data:\n- file_name: n.csv\n"
    )
    (tmp_path / "e.csv").write_text("src_id,dst_id\n0,1\n3,2\n")
    rows = [f'{n},{[0, 1, 1, 0, -1][n]},{n < 2},{n == 2},{n == 3},"{n},{n}25"' for n in range(5)]
    rows = [row.replace(",025", ",25") for row in rows]
    header = "node_id,label,train_mask,val_mask,test_mask,feat"
    (tmp_path / "n.csv").write_text("\n".join([header, *rows]))
    ours = load(tmp_path).to_dgl()
    assert len(list(tmp_path.iterdir())) == 3
    theirs = dgl.data.CSVDataset(str(tmp_path), verbose=False)[0]
    assert edge_set(ours) == edge_set(theirs)
    for key, values in ours.ndata.items():
        np.testing.assert_array_equal(values, theirs.ndata[key])
