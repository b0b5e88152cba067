"""Users' modules in ``train``, and sparse features that pass for dense ones."""

import dgl
import pytest
import torch
from dgl.nn import GATConv, GraphConv
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import hogzoo
from hogzoo.accelerating.sparse_features import SparseFeatures
from hogzoo.kernels import SparseRows
from tests.accelerating.sides import GRAPHS, random
from tests.accelerating.test_layers import LAYERS, ONE_TYPE, built
from tests.accelerating.test_switch import is_accelerated
from tests.graphs import GRAPHS as AWKWARD
from tests.graphs import labelled

QUICK = {"epochs": 3, "device": "cpu"}


def both_forms(nodes):
    dense = random(nodes, 6).detach().relu()
    return dense, SparseFeatures.of(SparseRows.from_tensor(dense))


@pytest.mark.parametrize("graph", ["graph", "block"])
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_takes_sparse_features(name, graph):
    graph, layer = GRAPHS[graph](), built(LAYERS[name])
    if graph.is_block and name.startswith(ONE_TYPE):
        return
    dense, sparse = both_forms(graph.num_src_nodes())
    expected = layer(graph, dense)
    with hogzoo.accelerate():
        out = layer(graph, sparse)
    torch.testing.assert_close(out, expected)
    if weights := list(layer.parameters()):
        grads = (torch.autograd.grad(y.sin().sum(), weights) for y in (out, expected))
        torch.testing.assert_close(*grads, rtol=1e-4, atol=1e-4)
    if name in ("gcn", "sage", "sage gcn", "sage pool", "edge", "gat", "gatv2", "tag", "sg"):
        assert sparse._is_sparse()


def overwritten_through_a_slice(x):
    x[2:5].mul_(3)
    return x @ torch.eye(6)


def overwritten_under_a_slice(x):
    part = x[2:5]
    x.add_(1)
    return functional.linear(part, torch.eye(6))


def stored_in_a_graph(x):
    graph = GRAPHS["graph"]()
    graph.ndata["x"] = x
    graph.update_all(dgl.function.copy_u("x", "m"), dgl.function.max("m", "y"))
    return graph.ndata["y"]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: torch.cat([x, x.t().t()], 1),
        lambda x: torch.as_tensor(x.numpy()),
        lambda x: x[torch.tensor([3, 1])] + x[4:4].sum() + x[::7],
        lambda x: x.double() @ torch.ones(6, 2).double(),
        lambda x: x @ torch.ones(6),
        lambda x: torch.autograd.grad((x.requires_grad_() @ torch.ones(6, 2)).sum(), x)[0],
        lambda x: functional.dropout(x, 0.5, training=False)[:3] * len(x) * x.size(1),
        overwritten_through_a_slice,
        overwritten_under_a_slice,
        stored_in_a_graph,
    ],
)
def test_sparse_features_behave_as_a_dense_tensor(use):
    dense, sparse = both_forms(14)
    torch.testing.assert_close(use(sparse), use(dense))


def test_dropout_keeps_them_sparse():
    dense, sparse = both_forms(500)
    dropped = nn.Dropout(0.25)(sparse)
    assert dropped._is_sparse()
    ratios = (dropped / dense)[dense > 0]
    torch.testing.assert_close(ratios[ratios > 0], torch.full_like(ratios[ratios > 0], 4 / 3))
    assert abs((ratios == 0).float().mean() - 0.25) < 0.05


class OwnMessages(nn.Linear):
    def forward(self, graph, feat):
        graph.ndata["x"] = super().forward(feat)
        graph.update_all(lambda e: {"m": e.src["x"]}, lambda n: {"y": n.mailbox["m"].mean(1)})
        return graph.ndata["y"]


@pytest.mark.parametrize(
    ("module", "asked", "ran"),
    [
        (lambda *sizes: GraphConv(*sizes), "auto", "numba"),
        (lambda *sizes: GraphConv(*sizes), "torch", "torch"),
        (lambda *sizes: GraphConv(*sizes), "dgl", "dgl"),
        (lambda *sizes: OwnMessages(*sizes), "auto", "dgl"),
    ],
)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_result_names_the_back_end_that_ran(module, asked, ran, sparse):
    graph = labelled(AWKWARD["hub"](), sparse=sparse)
    assert hogzoo.train(module, graph, backend=asked, **QUICK).backend == ran
    assert not is_accelerated()


@pytest.mark.parametrize("sparse", [False, True])
def test_a_checkpointed_module_trains_as_a_plain_one(sparse):
    class Net(nn.Module):
        def __init__(self, in_feats, classes, saving=False):
            super().__init__()
            self.conv, self.saving = GATConv(in_feats, classes, 1, 0.5, 0.5), saving

        def forward(self, graph, feat):
            if self.saving:
                return checkpoint(self.conv, graph, feat, use_reentrant=False)[:, 0]
            return self.conv(graph, feat)[:, 0]

    graph = labelled(AWKWARD["hub"](), sparse=sparse)
    runs = [hogzoo.train(Net, graph, saving=saving, **QUICK) for saving in (False, True)]
    torch.testing.assert_close(*(run.predict() for run in runs))
    assert not is_accelerated()


def test_a_failed_backward_pass_restores_dgl():
    class Failing(nn.Linear):
        def forward(self, graph, feat):
            return super().forward(feat).exp().mul_(2)

    with pytest.raises(RuntimeError, match="inplace"):
        hogzoo.train(lambda *sizes: Failing(*sizes), labelled(AWKWARD["hub"]()), **QUICK)
    assert not is_accelerated()
