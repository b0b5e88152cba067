"""Users' modules get the data's fields, whatever their constructors and ``forward`` look like."""

import json

import dgl
import pytest
import torch
from click.testing import CliRunner
from dgl.nn import GATConv, GraphConv, RelGraphConv
from torch import nn

import hogzoo
import hogzoo.saving.graphs
from hogzoo import HogzooError
from hogzoo.cli.main import main
from tests.disk import folders
from tests.graphs import assert_close, labelled
from tests.models.test_adapter import OnBlocks

QUICK = {"epochs": 2, "device": "cpu"}
NODES = 30


def own_graph(typed=True):
    """Each field can be told from the ends of its edge. Node 0 has its own loop."""
    keys = torch.randperm(NODES**2 - 1, generator=torch.Generator().manual_seed(0))[:90] + 1
    keys = torch.cat([keys, keys.new_zeros(1)])
    u, v = keys // NODES, keys % NODES
    graph = labelled(dgl.graph((u, v), num_nodes=NODES))
    graph.ndata["pe"] = torch.arange(NODES).float()[:, None].repeat(1, 2)
    graph.edata.update(ends=torch.stack([u, v], 1).float(), weight=(u + 2 * v + 2).float())
    if typed:
        graph.edata[dgl.ETYPE] = (u + 2 * v) % 3
    return graph


def spy(seen, reads_types):
    class Spy(nn.Module):
        def __init__(self, in_feats, num_classes):
            super().__init__()
            self.linear = nn.Linear(in_feats, num_classes)

        def forward(self, given, feat):
            graphs = given if isinstance(given, list) else [given]
            if self.training:
                seen.extend(graphs)
            shift = graphs[0].srcdata["pe"].mean()
            if reads_types:
                shift = shift + graphs[0].edata[dgl.ETYPE].sum()
            return self.linear(feat)[: graphs[-1].num_dst_nodes()] + shift

    return Spy


def ends_of(graph):
    u, v = graph.edges()
    return graph.srcdata[dgl.NID][u], graph.dstdata[dgl.NID][v]


@pytest.mark.parametrize("batch_size", [0, 4])
@pytest.mark.parametrize("call", ["graph", "blocks"])
def test_a_module_that_reads_types_gets_the_graph_as_it_is(call, batch_size):
    given, seen = own_graph(), []
    hogzoo.train(spy(seen, True), given, call=call, batch_size=batch_size, **QUICK)
    assert seen
    for graph in seen:
        u, v = ends_of(graph)
        assert batch_size or graph.num_edges() == given.num_edges()
        assert torch.equal(graph.edata["ends"].long(), torch.stack([u, v], 1))
        assert torch.equal(graph.edata["weight"].long(), u + 2 * v + 2)
        assert torch.equal(graph.edata[dgl.ETYPE], (u + 2 * v) % 3)
        for fields in (graph.srcdata, graph.dstdata):
            assert torch.equal(fields["pe"][:, 0].long(), fields[dgl.NID])
            assert fields.keys() <= {"pe", "feat", dgl.NID, dgl.NTYPE}


@pytest.mark.parametrize("typed", [False, True])
def test_mirrored_edges_copy_their_fields_and_added_loops_have_ones(typed):
    given, seen = own_graph(typed), []
    hogzoo.train(spy(seen, False), given, **QUICK)
    graph, edges = seen[0], set(zip(*(ends.tolist() for ends in given.edges()), strict=True))
    pairs = list(zip(*(ends.tolist() for ends in ends_of(graph)), strict=True))
    assert sorted(pairs) == sorted(
        edges | {(v, u) for u, v in edges} | {(n, n) for n in range(NODES)}
    )
    columns = graph.edata["weight"].tolist(), graph.edata[dgl.ETYPE].tolist()
    for (u, v), weight, kind in zip(pairs, *columns, strict=True):
        u, v = (u, v) if (u, v) in edges else (v, u)
        expected = (u + 2 * v + 2, (u + 2 * v) % 3) if (u, v) in edges else (1, 3)
        assert (weight, kind) == (expected[0], expected[1] * typed)


def test_plain_data_has_unit_weights_and_a_dataset_built_by_hand_hides_its_labels():
    data, seen = hogzoo.generate(200, num_splits=1), []
    data.graph.ndata.update(pe=torch.ones(200, 1), label=data.labels, test_mask=data.labels > 0)
    hogzoo.train(spy(seen, True), data, **QUICK)
    assert (seen[0].edata["weight"] == 1).all()
    assert not {"label", "test_mask"} & seen[0].ndata.keys()


class Relational(nn.Module):
    def __init__(self, num_nodes, h_dim, out_dim, num_rels):
        super().__init__()
        self.rows = nn.Parameter(torch.randn(num_nodes, h_dim))
        self.conv = RelGraphConv(h_dim, out_dim, num_rels)

    def forward(self, g, nids=None):
        rows = self.rows if nids is None else self.rows[nids]
        return self.conv(g, rows, g.edata[dgl.ETYPE], g.edata["norm"])


class RelationalOnBlocks(Relational):
    def forward(self, g):
        rows = self.rows[g[0].srcdata[dgl.NID]]
        return self.conv(g[0], rows, g[0].edata[dgl.ETYPE], g[0].edata["norm"])


@pytest.mark.parametrize(("module", "batch_size"), [(Relational, 0), (RelationalOnBlocks, 4)])
def test_a_relational_module_computes_what_it_does_in_plain_dgl(module, batch_size, tmp_path):
    graph = own_graph()
    run = hogzoo.train(module, graph, h_dim=5, batch_size=batch_size, out=tmp_path / "a", **QUICK)
    v, types = graph.edges()[1], graph.edata[dgl.ETYPE]
    graph.edata["norm"] = 1 / ((v == v[:, None]) & (types == types[:, None])).sum(1, keepdim=True)
    expected = Relational.forward(run.model.module, graph).softmax(1)
    assert_close(run.predict(), expected)
    assert_close(hogzoo.load_run(tmp_path / "a", model=module).predict(), expected)
    with pytest.raises(HogzooError, match="for each node"):
        hogzoo.train(module, hogzoo.load(graph, inductive=True), **QUICK)


def test_a_table_of_nodes_is_not_laid_over_a_subgraph_in_another_order():
    with pytest.raises(HogzooError, match="full-batch"):
        hogzoo.train(Relational, own_graph(), batch_size=100, **QUICK)


def test_loops_that_are_asked_for_have_a_type_of_their_own():
    run = hogzoo.train(Relational, own_graph(), self_loops=True, **QUICK)
    assert run.model.module.conv.linear_r.num_types == 4


class Weighted(nn.Module):
    def __init__(self, in_size, hid_size, out_size, pull=0.0):
        super().__init__()
        self.first, self.last = GraphConv(in_size, hid_size), nn.Linear(hid_size, out_size)
        self.pull, self.spare = pull, nn.Parameter(torch.zeros(()))

    def forward(self, x, graph, edge_weight):
        logits = self.last(self.first(graph, x, edge_weight=edge_weight.mul_(2)))
        return logits, self.pull * (self.spare - 1) ** 2


def test_an_extra_loss_is_trained_and_the_data_cannot_be_overwritten():
    data = hogzoo.load(own_graph())
    before = data.graph.edata["weight"].clone()
    off, on = (hogzoo.train(Weighted, data, pull=pull, **QUICK) for pull in (0, 5))
    assert off.model.module.spare == 0 < on.model.module.spare
    assert on.history[0].loss == pytest.approx(off.history[0].loss + 5)
    assert torch.equal(data.graph.edata["weight"], before)


class Heads(nn.Module):
    def __init__(self, in_size, hid_size, out_size, heads, activation):
        super().__init__()
        self.first = GATConv(in_size, hid_size, heads[0], activation=activation)
        self.second = GATConv(hid_size * heads[0], out_size, heads[1])

    def forward(self, g):
        return self.second(g, self.first(g, g.ndata["feat"]).flatten(1)).mean(1)


def test_three_styles_enter_one_comparison_from_the_command_line(tmp_path):
    dgl.save_graphs(str(tmp_path / "graph.bin"), own_graph())
    models = ",".join(f"{__name__}:{name}" for name in ("Relational", "Weighted", "Heads"))
    command = (
        f"compare --models {models} --data {tmp_path}/graph.bin --out {tmp_path}/out --splits 0 "
        "--set Heads:heads=2,1 --set Heads:activation=elu --epochs 2 --trials 2 --jobs 0 --json"
    )
    cells = json.loads(CliRunner().invoke(main, command).stdout)["cells"]
    assert [cell["error"] for cell in cells] == [None] * 3
    assert "h_dim=64,256" in cells[0]["space"]


def test_a_run_that_stored_no_ids_or_edge_origins_still_opens(tmp_path, monkeypatch):
    def factory(in_feats, num_classes):
        return GraphConv(in_feats, num_classes)

    def as_released(problem, pack=hogzoo.saving.graphs.pack_problem):
        return {
            key: t for key, t in pack(problem).items() if "ids" not in key and "types" not in key
        }

    monkeypatch.setattr(hogzoo.saving.graphs, "pack_problem", as_released)
    run = hogzoo.train(factory, out=tmp_path / "run", **QUICK)
    assert_close(hogzoo.load_run(tmp_path / "run", model=factory).predict(), run.predict())


def test_a_block_module_trains_from_disk(tmp_path):
    data = hogzoo.load(folders.write_dgl(tmp_path, folders.graph()), on_disk=True)
    assert hogzoo.train(OnBlocks, data, batch_size=32, **QUICK).predict().shape == (300, 3)
