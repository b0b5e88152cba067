import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import dgl
import networkx as nx
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from hogzoo.cli.inspect import inspect as command
from hogzoo.data import Dataset, generate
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


def with_targets(data, targets, width):
    return replace(data, labels=targets, num_classes=width, metric="", class_names=None, splits=())


def printed(monkeypatch, data):
    monkeypatch.setattr("hogzoo.inspecting.inspect.load_for_inspection", lambda *_, **__: data)
    return CliRunner().invoke(command, ["any"], catch_exceptions=False).output


def test_numbers_give_the_correlation_across_edges(monkeypatch):
    data = generate(300, homophily=0.0, num_classes=2)
    numbers = 1e9 + data.labels.double() + torch.rand(300, dtype=torch.float64)
    numbers[:30] = torch.nan
    ends = numbers[torch.stack(data.graph.edges()).long()]
    data = with_targets(data, numbers, 1)
    found = inspect(data)
    expected = np.corrcoef(ends[:, ~ends.isnan().any(0)])[0, 1]
    assert found.adjusted_homophily == pytest.approx(expected, abs=1e-5)
    assert (found.task, found.labelled, found.class_sizes) == ("regression", 270, {})
    assert (found.targets.max, found.edge_homophily) == (numbers[30:].max(), None)
    assert "h2gcn" in found.advice
    assert "hog-gcn" not in found.advice  # it needs classes
    assert "classes" not in printed(monkeypatch, data)


def test_several_labels_count_only_where_both_ends_are_known(monkeypatch):
    data = generate(300, homophily=0.8, num_classes=4)
    labels = torch.stack([data.labels < 2, data.labels > 0, torch.rand(300) < 0.2], 1).float()
    labels[torch.rand(300, 3) < 0.2] = torch.nan
    ends = labels[torch.stack(data.graph.edges()).long()].double()
    pairs = [column[:, ~column.isnan().any(0)] for column in ends.unbind(2)]
    moments = sum(np.cov(both, bias=True) * both.shape[1] for both in pairs)
    data = with_targets(data, labels, 3)
    found = inspect(data)
    assert found.adjusted_homophily == pytest.approx(moments[0, 1] / moments[0, 0])
    shared = sum(both.prod(0).sum() for both in pairs) / sum(both[0].sum() for both in pairs)
    assert found.edge_homophily == pytest.approx(float(shared))
    assert [*found.class_sizes.values()] == labels.nansum(0).tolist()
    assert "multilabel" in printed(monkeypatch, data)


def test_weights_and_types_are_shown(monkeypatch):
    graph = dgl.graph(([0, 1, 2], [1, 2, 0]))
    graph.edata.update({"weight": torch.tensor([1.0, 2, 6]), dgl.ETYPE: torch.tensor([0, 1, 1])})
    graph.ndata[dgl.NTYPE] = torch.tensor([0, 0, 1])
    names = {"edge_types": ("buys", "rates"), "node_types": ("user", "shop")}
    data = Dataset("shop", graph, torch.eye(3), torch.tensor([0, 1, 1]), 2, (), **names)
    text = printed(monkeypatch, data)
    for fact in "1 to 6, median 2, mean 3", "buys (1), rates (2)", "user (2), shop (1)", "rgcn":
        assert fact in text


def test_ten_thousand_classes_take_little_memory(monkeypatch):
    graph = dgl.graph((torch.arange(29_999), torch.arange(1, 30_000)))
    data = Dataset("path", graph, torch.ones(30_000, 1), torch.arange(30_000) // 3, 10_000, ())
    tracemalloc.start()
    found, peak = inspect(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one matrix of classes x classes has 800 MB
    assert found.edge_homophily == pytest.approx(2 / 3, abs=1e-4)
    assert found.commonest_neighbours["7"] == {"7": 4 / 6, "6": 1 / 6, "8": 1 / 6}
    assert len(printed(monkeypatch, data).splitlines()) < 80


def test_many_random_classes_are_not_called_a_pattern():
    data = generate(900)
    found = inspect(with_targets(data, torch.randperm(900) // 3, 300))
    assert found.label_informativeness > 0.3
    assert "says little" in found.advice
