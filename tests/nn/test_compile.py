"""``torch.compile(fullgraph=True)`` for a fixed graph."""

import pytest
import torch

from hogzoo.graph import k_hop_graph
from hogzoo.nn import AttentionConv, HOGConv, WeightedConv, edge_dot, weighted_sum
from tests.graphs import GRAPHS, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def check(fast, plain, graph, *inputs):
    results = []
    for function in (fast, plain):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        out = function(graph, *leaves)
        results.append((out, *torch.autograd.grad(out.square().sum(), leaves)))
    for found, wanted in zip(*results, strict=True):
        assert_close(found, wanted, 1e-3)


def test_weighted_sum_notices_another_graph_and_changed_edges():
    fast, feat, weight = compiled(weighted_sum), torch.randn(24, 5), torch.rand(50)
    graph = GRAPHS["random"]()
    check(fast, weighted_sum, graph, feat, weight)
    check(fast, weighted_sum, graph.reverse(), feat, weight)
    graph.remove_edges(0)
    graph.add_edges(3, 4)
    check(fast, weighted_sum, graph, feat, weight)


@pytest.mark.parametrize("widths", [(6, 3), (3, 40)])
def test_hogconv_reads_the_present_edata(widths):
    pairs, conv = k_hop_graph(GRAPHS["random"]()), HOGConv(*widths, bias=True)
    fast, feat = compiled(conv), torch.randn(24, widths[0])
    check(fast, conv, pairs, feat, torch.rand(pairs.num_edges()))
    for _ in range(2):
        pairs.edata["H"] = torch.rand(pairs.num_edges())
        check(fast, conv, pairs, feat)


def test_a_model_of_several_layers():
    hog, plain, attention = HOGConv(4, 4), WeightedConv(4, 4), AttentionConv(4, 4, 2)

    def model(graph, x):
        alike = edge_dot(graph, x, x).sigmoid()
        return attention(graph, plain(graph, hog(graph, x, alike).relu(), None))

    check(compiled(model), model, GRAPHS["random"](), torch.randn(24, 4))
