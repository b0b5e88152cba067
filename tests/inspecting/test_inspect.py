import json
import subprocess
import sys

import dgl
import networkx as nx
import pytest
import torch
from click.testing import CliRunner

from hogzoo.cli.inspect import inspect as command
from hogzoo.data import generate
from hogzoo.graph import k_hop_graph
from hogzoo.inspecting.inspect import inspect


@pytest.mark.skipif(not hasattr(dgl, "adjusted_homophily"), reason="the oracle came with DGL 2")
@pytest.mark.parametrize(("homophily", "model"), [(0.05, "h2gcn"), (0.9, "appnp")])
def test_measures_match_dgl(homophily, model):
    data = generate(300, homophily=homophily, power_law=2.5, directed=True)
    found, graph, labels = inspect(data), dgl.to_bidirected(data.graph), data.labels
    assert found.edge_homophily == pytest.approx(dgl.edge_homophily(graph, labels))
    assert found.adjusted_homophily == pytest.approx(
        dgl.adjusted_homophily(graph, labels), abs=1e-5
    )
    expected = dgl.edge_label_informativeness(graph, labels)
    assert found.label_informativeness == pytest.approx(expected, abs=1e-5)
    assert (found.k_hop.pairs, found.k_hop.exact) == (k_hop_graph(graph).num_edges(), True)
    assert (found.edges, found.pairs, found.directed) == (1500, 1500, True)
    assert found.degrees.max == graph.in_degrees().max()
    assert model in found.advice


def test_compatibility_matches_networkx_and_leaves_out_unlabelled_nodes():
    club = nx.karate_club_graph()
    del club.nodes[0]["club"]
    found = inspect(club)
    order = {name: index for index, name in enumerate(found.class_sizes)}
    mixing = nx.attribute_mixing_matrix(club.subgraph(range(1, 34)), "club", mapping=order)
    torch.testing.assert_close(found.compatibility, (mixing / mixing.sum(1)[:, None]).tolist())
    assert (found.labelled, found.features, found.components) == (33, 0, 1)
    assert found.class_sizes == {"Mr. Hi": 16, "Officer": 17}


def test_duplicates_across_splits():
    # 0, 1 and 2 point at the same three nodes, but 2 is of another class. 3, 4 and 5 point at one
    # node, and only 3 and 4 have the same features.
    graph = dgl.graph(([0, 1, 2] * 3 + [3, 4, 5], [6] * 3 + [7] * 3 + [8] * 3 + [6] * 3))
    nodes = torch.arange(9)
    graph.ndata.update(
        label=(nodes == 2).long(),
        feat=torch.tensor([1.0, 2, 3, 4, 4, 5, 6, 6, 6]),
        train_mask=nodes == 0,
        val_mask=nodes == 3,
        test_mask=(nodes == 1) | (nodes == 2) | (nodes == 4),
    )
    found = inspect(graph).duplicates
    assert (found.nodes, found.leaked) == (4, 1)


def test_a_graph_without_classes_or_edges_is_described():
    found = inspect(nx.empty_graph(4))
    assert (found.nodes, found.isolated, found.classes, found.edge_homophily) == (4, 4, 0, None)
    json.dumps(found.as_dict(), allow_nan=False)


def test_the_command_passes_on_the_table_options(tmp_path):
    (tmp_path / "n").write_text("id,a,b,c\n1,x,p,5\n2,y,p,6\n3,x,q,7\n4,y,q,7\n")
    (tmp_path / "e").write_text("1,3\n1,2\n")
    files = ["--nodes", tmp_path / "n", "--edges", tmp_path / "e"]
    arguments = [*map(str, files), "--label", "a", "--ignore", "b, c", "--directed"]
    found = json.loads(CliRunner().invoke(command, [*arguments, "--json"]).output)
    keys = ("nodes", "edges", "features", "classes", "labelled", "edge_homophily")
    assert [found[key] for key in keys] == [4, 2, 0, 2, 4, 0.5]
    text = CliRunner().invoke(command, arguments[:-1]).output
    assert "4 (both ways, 2 pairs)" in text
    assert "Ignored, as asked: 'b', 'c'." in text


def test_the_options_import_nothing_slow():
    code = "import sys, hogzoo.cli.inspect; assert not {'torch', 'dgl', 'pandas'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
