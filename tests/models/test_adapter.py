import json

import dgl
import pytest
import torch
from click.testing import CliRunner
from dgl.nn import GraphConv, SAGEConv
from torch import nn

import hogzoo
from hogzoo import HogzooError
from hogzoo.cli.main import main
from hogzoo.core import Settings
from tests.graphs import GRAPHS, assert_close, labelled

QUICK = {"epochs": 3, "device": "cpu"}


class OnGraphs(nn.Module):
    def __init__(self, in_feats, num_classes, hidden=16, dropout=0):
        super().__init__()
        self.first, self.second = GraphConv(in_feats, hidden), GraphConv(hidden, num_classes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, graph, feat):
        graph.ndata["scribble"] = feat.mul_(2)
        return self.second(graph, self.dropout(self.first(graph, feat).relu()))


class OnBlocks(nn.Module):
    def __init__(self, in_feats, num_classes, conv=lambda *widths: SAGEConv(*widths, "mean")):
        super().__init__()
        self.first, self.second = conv(in_feats, 8), conv(8, num_classes)

    def forward(self, blocks, feat):
        return self.second(blocks[1], self.first(blocks[0], feat).relu())


def plain_graph(graph):
    return dgl.add_self_loop(dgl.to_bidirected(dgl.remove_self_loop(graph)))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_graph_module_computes_what_it_does_in_plain_dgl(sparse):
    graph = labelled(GRAPHS["isolated nodes"](), sparse=sparse)
    run = hogzoo.train(OnGraphs, graph, hidden=5, dropout=0.2, **QUICK)
    expected = run.model.module(plain_graph(graph), graph.ndata["feat"].clone())
    assert_close(run.predict(), expected.softmax(1))
    assert run.model.module.first.weight.shape[1] == 5
    assert hogzoo.train(OnGraphs, graph, batch_size=4, **QUICK).plan.approximate


@pytest.mark.filterwarnings("error:.*other values on blocks")
@pytest.mark.parametrize("batch_size", [0, 4])
def test_a_block_module_is_scored_with_every_neighbour(batch_size):
    graph = labelled(GRAPHS["hub"]())
    run = hogzoo.train(hogzoo.adapt(OnBlocks, "blocks"), graph, batch_size=batch_size, **QUICK)
    expected = run.model.module([plain_graph(graph)] * 2, graph.ndata["feat"])
    assert_close(run.predict(), expected.softmax(1))
    assert not run.plan.approximate


def test_a_module_that_differs_on_blocks_is_pointed_out():
    model = hogzoo.adapt(lambda *sizes: OnBlocks(*sizes, GraphConv), "blocks")
    with pytest.warns(UserWarning, match="other values on blocks"):
        hogzoo.train(model, labelled(GRAPHS["hub"]()), batch_size=4, **QUICK)


def test_each_seed_starts_from_its_own_fresh_weights():
    first, again, other = (
        hogzoo.train(OnGraphs, seed=seed, **QUICK).predict() for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (hogzoo.adapt(OnBlocks, "graph"), "call=graph|blocks"),
        (OnGraphs(2, 2), "fresh weights"),
        (lambda a, b, c: None, r"\(in_feats, num_classes\)"),
        (lambda in_dim, hidden, out_dim, out_size: None, "do not say which"),
        (lambda in_size, out_size, heads: None, "--set heads="),
        (lambda g, in_size, out_size: None, "takes its graph"),
        (lambda in_feats, classes: OnGraphs(in_feats, classes + 1), r"shape \(1000, 5\)"),
        (lambda in_feats, classes, steps=10: None, "also a setting"),
        (lambda in_feats, classes: nn.LazyLinear(classes), "lazy layer"),
        (lambda in_feats, classes: OnGraphs(in_feats + 1, classes), "failed when called"),
        ("no_such_package:Net", "Cannot import"),
    ],
)
def test_mistakes_name_their_cause(model, cause):
    with pytest.raises(HogzooError, match=cause):
        hogzoo.train(model, **QUICK)


def test_from_the_command_line_to_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "import dgl\ndef gcn(*sizes):\n    print('hello')\n    return dgl.nn.GraphConv(*sizes)"
    (tmp_path / "my_own_net.py").write_text(source)
    own, invoke = "--model my_own_net:gcn", CliRunner().invoke
    trained = invoke(main, f"train {own} --epochs 2 --out run --json")
    assert json.loads(trained.stdout)["model"] == "own-gcn"
    assert "pass it again" in invoke(main, "predict run --out p.csv").stderr
    assert invoke(main, f"predict run {own} --out p.csv").exit_code == 0
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 1001


def test_a_buffer_that_the_module_replaces_ends_as_in_the_best_epoch():
    class Counting(nn.Module):
        def __init__(self, in_feats, classes):
            super().__init__()
            self.rows = nn.Embedding(1000, classes, sparse=True)
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, graph, feat):
            self.calls = self.calls + self.training
            return self.rows(graph.nodes())

    run = hogzoo.train(Counting, **QUICK)
    assert run.model.module.calls == run.best_epoch


def test_a_setting_whose_value_is_the_word_auto_keeps_it():
    class Config(Settings):
        mode: str = "auto"

    config = Config.parse(Config().as_dict() | {"weight_decay": "auto"})
    assert (config.mode, config.weight_decay) == ("auto", None)


class Zipped(nn.Module):
    """With hidden as wide as the classes, a missing last layer changes no shape."""

    def __init__(self, in_feats, classes, layers=3, kind="mean"):
        super().__init__()
        widths = [in_feats, *[classes] * (layers - 1)]
        self.convs = nn.ModuleList(SAGEConv(width, classes, kind) for width in widths)

    def forward(self, blocks, feat):
        blocks = blocks if isinstance(blocks, list) else [blocks] * len(self.convs)
        for conv, block in zip(self.convs, blocks, strict=False):
            feat = conv(block, feat).tanh()
        return feat


class Indexed(Zipped):
    def forward(self, blocks, feat):
        for index, block in enumerate(blocks):
            feat = self.convs[index](block, feat).tanh()
        return feat


class AnyDepth(Zipped):
    def forward(self, blocks, feat):
        for index, block in enumerate(blocks):
            feat = self.convs[min(index, 1)](block, feat)
        return feat


@pytest.mark.parametrize("batch_size", [0, 4])
@pytest.mark.parametrize(("module", "layers"), [(Zipped, 1), (Zipped, 3), (Indexed, 5)])
def test_a_block_module_keeps_all_its_layers(module, layers, batch_size):
    graph = labelled(GRAPHS["hub"]())
    model = hogzoo.adapt(module, "blocks")
    run = hogzoo.train(model, graph, layers=layers, batch_size=batch_size, **QUICK)
    expected = run.model.module([plain_graph(graph)] * layers, graph.ndata["feat"])
    assert_close(run.predict(), expected.softmax(1))


@pytest.mark.parametrize(
    ("module", "settings", "steps"),
    [
        (Zipped, {"layers": 3}, 3),
        (Zipped, {"layers": 4, "kind": "pool"}, 4),
        (lambda *sizes: dgl.nn.SGConv(*sizes, k=10, cached=True), {}, 10),
        (Zipped, {"steps": 1}, 1),
        (AnyDepth, {"call": "blocks"}, 2),
        (AnyDepth, {"call": "blocks", "steps": 5}, 5),
    ],
)
def test_steps_default_to_the_modules_depth(module, settings, steps):
    model = hogzoo.adapt(module)
    assert model.needs(model.Config.parse(settings)).steps == steps


@pytest.mark.parametrize(
    ("model", "batch_size"),
    [
        (hogzoo.adapt(Zipped, "blocks", 2), 0),
        # These fit only the real features, so their depth is first seen in training.
        (hogzoo.adapt(lambda _, classes: Zipped(7, classes), "blocks"), 0),
        (hogzoo.adapt(lambda _, classes: Zipped(7, classes)), 2),
    ],
)
def test_too_few_steps_are_refused(model, batch_size):
    data = hogzoo.generate(400, 3, 0.3, 4, 7, num_splits=1)
    with pytest.raises(HogzooError, match="Set steps=3"):
        hogzoo.train(model, data, batch_size=batch_size, **QUICK)
