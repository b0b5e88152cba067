import dgl
import pytest
import torch

from hogzoo.errors import SettingError
from hogzoo.nn import AttentionConv, edge_softmax
from hogzoo.nn.attention import attend
from tests.attention import check_layer, check_softmax, dense_softmax
from tests.graphs import GRAPHS, assert_close
from tests.nn.test_functional import check

BACKENDS = ["numba", "dgl", "torch"]
WITH_BLOCKS = GRAPHS | {
    "block": lambda: dgl.create_block(([4, 0, 3, 1], [0, 0, 2, 2]), 6, 3),
    "empty block": lambda: dgl.create_block(([], []), 4, 0),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", WITH_BLOCKS)
def test_awkward_graphs(name, backend):
    graph = WITH_BLOCKS[name]()
    check_softmax(graph, torch.randn(graph.num_edges(), 5), backend)
    check_layer(graph, 8, 8, backend)
    check_layer(graph, 1, 3, backend)


@pytest.mark.parametrize(("heads", "width"), [(5, 7), (19, 8), (5, 70)])
def test_heads_that_do_not_fill_vectors(heads, width):
    check_layer(GRAPHS["hub"](), heads, width, "numba")


def test_double_precision():
    graph = GRAPHS["hub"]()
    logits = 30 * torch.randn(graph.num_edges(), 1, dtype=torch.float64)
    check_softmax(graph, logits, "numba", tolerance=1e-13)


def test_threads_share_a_large_graph():
    graph, logits = dgl.rand_graph(300, 20_000), torch.randn(20_000, 8, 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert_close(edge_softmax(graph, logits), dgl.ops.edge_softmax(graph, logits))
    finally:
        torch.set_num_threads(threads)


def test_small_shares_keep_their_relative_precision():
    gaps = torch.linspace(-80, 0, 4001)
    graph = dgl.graph((torch.zeros(8002, dtype=torch.int64), torch.arange(4001).repeat(2)))
    shares = edge_softmax(graph, torch.cat([gaps, torch.zeros(4001)]))[:4001]
    torch.testing.assert_close(shares.double(), gaps.double().sigmoid(), rtol=5e-7, atol=0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_extreme_logits(backend):
    graph = dgl.graph(([0] * 8, [0, 0, 0, 1, 1, 1, 2, 2]))
    logits = torch.tensor([1e30, -1e30, 1e30, -torch.inf, -500, -500, torch.nan, 0])
    shares = edge_softmax(graph, logits, backend)
    assert shares[:6].tolist() == [0.5, 0, 0.5, 0, 0.5, 0.5]
    assert shares[6:].isnan().all()


def test_half_precision_logits_give_single_precision_shares():
    graph = dgl.graph(([0] * 5000, [0] * 5000))
    shares = edge_softmax(graph, torch.zeros(5000, dtype=torch.float16))
    assert shares.dtype == torch.float32
    assert_close(shares.sum(), torch.tensor(1.0))


@pytest.mark.parametrize(("heads", "width"), [(1, 3), (3, 8), (2, 70)])
def test_gradients_pass_through_the_same_dropout(heads, width):
    pairs = torch.randperm(36)[:25]
    graph = dgl.graph((pairs // 6, pairs % 6), num_nodes=6)

    def ours(values, theirs, own):
        torch.manual_seed(1)
        return attend(graph, values, theirs, own, 0.2, 0.4)

    # A one-hot value for each source shows which of its edges each head kept.
    kept = ours(torch.eye(6).repeat(1, heads), *torch.zeros(2, 6, heads)).view(6, heads, 6) > 0
    sources, destinations = graph.edges()
    assert 0 < kept[destinations, :, sources].float().mean() < 1

    def dense(values, theirs, own):
        scores = torch.nn.functional.leaky_relu(theirs[sources] + own[destinations], 0.2)
        shares = dense_softmax(graph, scores) * kept[destinations, :, sources] / 0.6
        terms = shares.repeat_interleave(width, 1) * values[sources]
        return torch.zeros_like(values).index_add(0, destinations, terms)

    check(ours, dense, torch.randn(6, heads * width), *torch.randn(2, 6, heads))


def test_dropout_removes_attention_for_each_head_and_keeps_the_mean():
    layer, nodes = AttentionConv(1, 8, 8, dropout=0.25, bias=False), torch.arange(2000)
    torch.nn.init.ones_(layer.weight)
    graph, feat = dgl.graph((nodes, nodes)), torch.ones(2000, 1)
    out = layer(graph, feat).detach()
    assert_close(out.unique(), torch.tensor([0, 4 / 3]))
    assert (out.mean(0) - 1).abs().max() < 0.06
    assert (out.T.corrcoef() - torch.eye(8)).abs().max() < 0.1
    assert_close(layer.eval()(graph, feat), torch.ones(2000, 8))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: edge_softmax(graph, torch.ones(3)), "has 2 edges"),
        (lambda graph: edge_softmax(graph, torch.ones(2).long()), "floating-point"),
        (lambda graph: edge_softmax(graph, torch.ones(2, 0)), "no value"),
        (lambda graph: AttentionConv(3, 10, 4), "among 4 heads"),
        (lambda graph: AttentionConv(3, 4, dropout=1), "below 1"),
        (lambda graph: AttentionConv(3, 4)(graph, torch.ones(1, 3)), "has 2 source nodes"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(SettingError, match=message):
        mistake(dgl.graph(([0, 1], [1, 1])))
