"""Each back end against dense float64 formulas."""

import dgl
import dgl.function as fn
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hogzoo import HogzooError
from hogzoo.nn import HOGConv, edge_dot, normalise_rows, weighted_sum
from tests.graphs import GRAPHS, assert_close, dense_weights, rw

on_backends = pytest.mark.parametrize("backend", ["dgl", "numba", "torch"])
on_graphs = pytest.mark.parametrize("name", GRAPHS)


def check(function, oracle, *inputs, tolerance=2e-4):
    """The output and the gradient of every input."""
    ours = [tensor.clone().requires_grad_() for tensor in inputs]
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    actual, expected = function(*ours), oracle(*exact)
    assert_close(actual, expected, tolerance)
    probe = torch.randn(actual.shape)
    actual.backward(probe)
    expected.backward(probe.double())
    for mine, theirs in zip(ours, exact, strict=True):
        assert_close(mine.grad, theirs.grad, tolerance)


def check_weighted_sum(graph, width, backend, tolerance=2e-4):
    check(
        lambda feat, weight: weighted_sum(graph, feat, weight, backend),
        lambda feat, weight: dense_weights(graph, weight) @ feat,
        torch.randn(graph.num_src_nodes(), width),
        torch.randn(graph.num_edges()),
        tolerance=tolerance,
    )


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@on_backends
@on_graphs
@pytest.mark.parametrize("width", [1, 5, 16, 40, 300])
def test_weighted_sum(backend, name, width):
    check_weighted_sum(GRAPHS[name](), width, backend)


@on_backends
@on_graphs
def test_unweighted_sum(backend, name):
    graph = GRAPHS[name]()
    check(
        lambda feat: weighted_sum(graph, feat, None, backend),
        lambda feat: dense_weights(graph, feat.new_ones(graph.num_edges())) @ feat,
        torch.randn(graph.num_src_nodes(), 40),
    )


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("width", [5, 64, 200])
def test_weighted_sum_large_enough_for_threads_and_packing(threads, width):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        check_weighted_sum(dgl.rand_graph(150, 9000), width, "numba", 1e-3)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("width", [3, 16, 48])
def test_edges_in_slot_order_and_a_loss_on_some_rows(width):
    sources, destinations = torch.randint(150, (2, 9000))
    graph, scored = dgl.graph((sources, destinations.sort()[0])), torch.rand(150, 1) < 0.5
    check(
        lambda feat, weight: (
            weighted_sum(graph, feat, weight * edge_dot(graph, feat, feat)[:, 0]) * scored
        ),
        lambda feat, weight: (dense_weights(graph, weight) * (feat @ feat.T)) @ feat * scored,
        torch.randn(150, width) / width**0.5,
        torch.randn(9000),
        tolerance=1e-3,
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 140), st.data())
def test_weighted_sum_on_any_block(sources, destinations, width, data):
    pair = st.tuples(st.integers(0, sources - 1), st.integers(0, max(destinations - 1, 0)))
    edges = data.draw(st.lists(pair, max_size=40 if destinations else 0))
    ends = tuple(torch.tensor(edges, dtype=torch.int64).reshape(-1, 2).T)
    check_weighted_sum(dgl.create_block(ends, sources, destinations), width, "numba")


@on_backends
@on_graphs
def test_edge_dot(backend, name):
    graph = GRAPHS[name]()
    src, dst = (ends.long() for ends in graph.edges())
    check(
        lambda left, right: edge_dot(graph, left, right, backend),
        lambda left, right: (left[src] * right[dst]).sum(1, keepdim=True),
        *torch.randn(2, 24, 7),
    )


@on_backends
@on_graphs
def test_normalise_rows(backend, name):
    graph = GRAPHS[name]()
    dst = graph.edges()[1].long()
    check(
        lambda weight, scale: normalise_rows(graph, weight, scale, backend),
        lambda weight, scale: weight * scale / dense_weights(graph, weight * scale).sum(1)[dst],
        *(torch.rand(2, graph.num_edges()) + 0.1),
    )


@on_backends
@pytest.mark.parametrize(
    ("feat_shape", "weight_shape"), [((), ()), ((4,), (1,)), ((2, 3), (1, 1)), ((2, 3), (2, 1))]
)
def test_shapes_follow_update_all(backend, feat_shape, weight_shape):
    graph = GRAPHS["random"]()
    feat, weight = torch.randn(24, *feat_shape), torch.randn(50, *weight_shape)
    graph.ndata["x"], graph.edata["w"] = feat, weight
    graph.update_all(fn.u_mul_e("x", "w", "m"), fn.sum("m", "y"))
    assert_close(weighted_sum(graph, feat, weight, backend), graph.ndata["y"])


@on_backends
@pytest.mark.parametrize("shape", [(1,), (4,), (2, 3)])
def test_edge_dot_has_the_shape_of_u_dot_v(backend, shape):
    graph, (left, right) = GRAPHS["random"](), torch.randn(2, 24, *shape)
    assert_close(edge_dot(graph, left, right, backend), dgl.ops.u_dot_v(graph, left, right))


@on_backends
@pytest.mark.parametrize("shape", [(50,), (50, 1)])
def test_normalise_rows_keeps_the_shape(backend, shape):
    assert normalise_rows(GRAPHS["random"](), torch.rand(shape), backend=backend).shape == shape


def test_float64_passes_gradcheck_with_strided_inputs():
    graph = GRAPHS["hub"]()
    feat = torch.randn(3, 24, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(2 * graph.num_edges(), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, w: weighted_sum(graph, x.T, w[::2]), (feat, weight))


@on_backends
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_sums_do_not_stall_on_a_hub(backend, dtype):
    graph = dgl.graph((torch.arange(4096), torch.zeros(4096, dtype=torch.int64)))
    out = weighted_sum(graph, torch.ones(4096, 2, dtype=dtype), torch.ones(4096), backend)
    assert out.dtype == dtype
    assert out[0].tolist() == [4096, 4096]


def test_edges_changed_in_place_are_noticed():
    graph, feat = dgl.graph(([0], [1]), num_nodes=3), torch.eye(3)
    assert weighted_sum(graph, feat, torch.ones(1))[1].tolist() == [1, 0, 0]
    graph.remove_edges(0)
    graph.add_edges(2, 1)
    assert weighted_sum(graph, feat, torch.ones(1))[1].tolist() == [0, 0, 1]


def test_a_graph_first_used_in_inference_mode_still_trains():
    graph = GRAPHS["random"]()
    with torch.inference_mode():
        weighted_sum(graph, torch.ones(24, 2), torch.ones(50))
    check_weighted_sum(graph, 2, "numba")


@pytest.mark.parametrize(
    ("feat", "weight", "backend", "cause"),
    [
        (torch.ones(23, 2), torch.ones(50), "auto", "24 source nodes"),
        (torch.ones(24, 2), torch.ones(49), "auto", "50 edges"),
        (torch.ones(24, 2), torch.ones(50, 2), "auto", "one value for each edge"),
        (torch.ones(24, 2).long(), torch.ones(50), "auto", "floating-point"),
        (torch.ones(24, 2), torch.ones(50), "numbba", "Did you mean 'numba'"),
        (torch.ones(24, 2), torch.ones(50), "triton", "needs a CUDA device"),
    ],
)
def test_bad_input_names_its_cause(feat, weight, backend, cause, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(HogzooError, match=cause):
        weighted_sum(GRAPHS["random"](), feat, weight, backend)


@on_backends
@on_graphs
@pytest.mark.parametrize("widths", [(6, 3), (3, 40), (40, 20)])
@pytest.mark.parametrize("as_block", [False, True])
def test_hogconv(backend, name, widths, as_block):
    graph = GRAPHS[name]()
    if as_block:
        seeds = torch.arange(5, dtype=graph.idtype)
        graph = dgl.to_block(dgl.in_subgraph(graph, seeds), seeds)
    walks = graph.edata["A"] = torch.randint(1, 4, (graph.num_edges(),)).float()
    conv = HOGConv(*widths, mu=0.7, xi=1.3, activation=torch.tanh, backend=backend)

    def layer(feat, homophily, ego, neighbour):
        weights = {"ego_weight": ego, "neighbour_weight": neighbour}
        return torch.func.functional_call(conv, weights, (graph, feat, homophily))

    def formula(feat, homophily, ego, neighbour):
        mixed = rw(dense_weights(graph, walks * homophily)) @ feat
        return torch.tanh(0.7 * feat[: len(mixed)] @ ego + 1.3 * mixed @ neighbour)

    feat, homophily = torch.randn(graph.num_src_nodes(), widths[0]), torch.rand(len(walks)) + 0.1
    check(layer, formula, feat, homophily, *(torch.randn(2, *widths) / 4))


@on_backends
def test_hogconv_reads_edata_and_leaves_the_graph_as_it_was(backend):
    graph, conv, feat = GRAPHS["random"](), HOGConv(4, 2, backend=backend), torch.randn(24, 4)
    homophily = torch.rand(50, 1)
    given_beside = conv(graph, feat, edge_weight=homophily)
    graph.edata["H"] = homophily
    assert torch.equal(conv(graph, feat), given_beside)
    assert_close(conv(graph, (feat, feat)), given_beside)
    assert (list(graph.edata), list(graph.ndata)) == (["H"], [])


@on_backends
def test_a_node_with_no_weight_keeps_only_its_ego_term(backend):
    graph, conv, feat = GRAPHS["random"](), HOGConv(4, 2, backend=backend), torch.randn(24, 4)
    homophily = torch.zeros(50, requires_grad=True)
    out = conv(graph, feat, homophily)
    out.sum().backward()
    assert_close(out, feat @ conv.ego_weight)
    assert homophily.grad.isfinite().all()


@on_backends
@pytest.mark.parametrize("widths", [(6, 3), (3, 40)])
def test_hogconv_under_autocast(backend, widths):
    graph, conv = GRAPHS["hub"](), HOGConv(*widths, backend=backend)
    feat = torch.randn(24, widths[0])
    with torch.autocast("cpu", torch.bfloat16):
        out = conv(graph, feat)
    out.sum().backward()
    torch.testing.assert_close(out.float(), conv(graph, feat), atol=0.03, rtol=0.03)


def test_second_derivatives_are_refused_not_wrong():
    feat = torch.randn(24, 4, requires_grad=True)
    out = HOGConv(4, 2)(GRAPHS["random"](), feat)
    with pytest.raises(HogzooError, match="first derivatives only"):
        torch.autograd.grad(out.sum(), feat, create_graph=True)


def test_hogconv_takes_torchs_sparse_tensors():
    graph, conv, feat = GRAPHS["random"](), HOGConv(4, 2), torch.randn(24, 4).relu()
    assert_close(conv(graph, feat.to_sparse()), conv(graph, feat))


def test_hogconv_between_node_types_needs_both_their_features():
    graph, conv = dgl.heterograph({("user", "buys", "item"): ([0, 2], [1, 0])}), HOGConv(4, 2)
    assert conv(graph, (torch.ones(3, 4), torch.ones(2, 4))).shape == (2, 2)
    with pytest.raises(HogzooError, match="node type"):
        conv(graph, torch.ones(3, 4))
