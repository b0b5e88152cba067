"""The Triton back end against dense float64 formulas."""

import dgl
import pytest
import torch
from torch.nn.functional import one_hot

import hogzoo
from hogzoo.graph import k_hop_graph
from hogzoo.nn import HOGConv, edge_dot, normalise_rows, weighted_sum

schedule = pytest.importorskip("hogzoo.kernels.cuda.schedule")
SEGMENT = schedule.SHORTEST_SEGMENT

# Of the largest expected value. The interpreter truncates to bfloat16, where a GPU rounds.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def with_degrees(*degrees, shuffled=False):
    """Few nodes, so that edges repeat and the transpose has hubs too."""
    destinations = torch.repeat_interleave(torch.tensor(degrees))
    if shuffled:
        destinations = destinations[torch.randperm(len(destinations))]
    sources = torch.randint(min(3, len(degrees)), destinations.shape)
    return dgl.graph((sources, destinations), num_nodes=len(degrees))


def block(sources, destinations, edges):
    ends = (torch.randint(max(count, 1), (edges,)) for count in (sources, destinations))
    return dgl.create_block(tuple(ends), sources, destinations)


GRAPHS = {
    "isolated nodes": lambda: with_degrees(0, 3, 0, 0, 1, 0),
    # Rows end on a window's boundary and beside one, and a tail has a single slot.
    "hubs": lambda: with_degrees(SEGMENT, 0, SEGMENT + 1, 2 * SEGMENT - 1, 0, 2, SEGMENT + 40, 0),
    "unsorted hub": lambda: with_degrees(5, 3 * SEGMENT + 9, 0, 7, shuffled=True),
    "int32 ids": lambda: with_degrees(2, 40, 1, shuffled=True).int(),
    "no edges": lambda: with_degrees(0, 0, 0),
    "block": lambda: block(7, 3, 20),
    "no destinations": lambda: block(4, 0, 0),
    "no nodes": lambda: block(0, 0, 0),
}
each_graph = pytest.mark.parametrize("name", GRAPHS)


@pytest.fixture(autouse=True)
def seeded_and_poisoned(monkeypatch):
    """Fresh buffers hold NaN, so reading or returning an entry that was never written shows."""
    torch.manual_seed(0)

    def poisoned(tensor, *shape, **options):
        fresh = torch.Tensor.new_zeros(tensor, *shape, **options)
        return fresh.fill_(torch.nan) if fresh.is_floating_point() else fresh

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)


def ends(graph):
    return (end.long() for end in graph.edges())


def dense_sum(graph, feat, weight):
    sources, destinations = ends(graph)
    matrix = weight.new_zeros(graph.num_dst_nodes(), graph.num_src_nodes())
    return matrix.index_put((destinations, sources), weight, accumulate=True) @ feat


def dense_dot(graph, src_feat, dst_feat):
    sources, destinations = ends(graph)
    return (dst_feat @ src_feat.T)[destinations, sources]


def dense_shares(graph, weight):
    _, destinations = ends(graph)
    membership = one_hot(destinations, graph.num_dst_nodes() + 1).double()
    totals = membership @ (weight @ membership)
    return weight * (totals != 0) / totals.masked_fill(totals == 0, 1)


def assert_near(actual, expected, dtype):
    largest = float(expected.detach().abs().max()) if expected.numel() else 0
    atol = TOLERANCE[dtype] * max(largest, 1e-3)
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=0, atol=atol)


def check(device, ours, dense, *inputs, constant=(), summed=False):
    """Compare values and gradients. Each result must be as precise as its own type."""
    placed = [tensor.to(device, copy=True) for tensor in inputs]
    exact = [tensor.to(torch.float64, copy=True) for tensor in inputs]
    pairs = [
        (mine.requires_grad_(), theirs.requires_grad_())
        for index, (mine, theirs) in enumerate(zip(placed, exact, strict=True))
        if index not in constant
    ]
    out, expected = ours(*placed), dense(*exact)
    assert out.device == device
    assert_near(out, expected, out.dtype)
    if summed:
        out.sum().backward()
        expected.sum().backward()
    else:
        grad = torch.randn(out.shape).to(out.dtype)
        out.backward(grad.to(device))
        expected.backward(grad.double())
    for mine, theirs in pairs:
        assert_near(mine.grad, theirs.grad, mine.dtype)


def check_sum(device, graph, width, dtype=torch.float32, **options):
    check(
        device,
        lambda feat, weight: weighted_sum(graph, feat, weight, "triton"),
        lambda feat, weight: dense_sum(graph, feat, weight),
        torch.randn(graph.num_src_nodes(), width, dtype=dtype),
        torch.randn(graph.num_edges(), dtype=torch.promote_types(dtype, torch.float32)),
        **options,
    )


def check_dot(device, graph, width, dtype=torch.float32, **options):
    check(
        device,
        lambda *feats: edge_dot(graph, *feats, "triton").flatten(),
        lambda *feats: dense_dot(graph, *feats),
        torch.randn(graph.num_src_nodes(), width, dtype=dtype),
        torch.randn(graph.num_dst_nodes(), width, dtype=dtype),
        **options,
    )


def check_shares(device, graph, dtype=torch.float32, constant=(1,)):
    check(
        device,
        lambda weight, scale: normalise_rows(graph, weight, scale, "triton"),
        lambda weight, scale: dense_shares(graph, weight * scale),
        *torch.rand(2, graph.num_edges(), dtype=dtype) + 0.1,
        constant=constant,
    )


@each_graph
def test_weighted_sum(device, name):
    check_sum(device, GRAPHS[name](), 5)


@each_graph
def test_edge_dot(device, name):
    check_dot(device, GRAPHS[name](), 5)


@each_graph
def test_normalise_rows(device, name):
    check_shares(device, GRAPHS[name]())


@pytest.mark.parametrize("width", [0, 1, 40, 256, 1000])
def test_any_width(device, width):
    check_sum(device, with_degrees(9, 0, 2, shuffled=True), width)
    check_dot(device, with_degrees(9, 0, 2), width)


def test_a_hub_with_several_tiles_of_columns_and_of_partial_sums(device, monkeypatch):
    monkeypatch.setattr(schedule, "SHORTEST_SEGMENT", 4)
    check_sum(device, with_degrees(1, 30, shuffled=True), 300)


def test_segments_grow_to_bound_the_partial_sums(device, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_WINDOWS", 3)
    graph = with_degrees(3, 4 * SEGMENT, 1)
    assert schedule.Schedule.of(torch.empty(4), graph.num_edges()).windows == 3
    check_sum(device, graph, 2)
    check_shares(device, graph)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_other_types(device, dtype):
    graph = with_degrees(2, SEGMENT + 9, 0, shuffled=True)
    check_sum(device, graph, 3, dtype)
    check_dot(device, graph, 3, dtype)
    check_shares(device, graph, torch.promote_types(dtype, torch.float32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_sums_do_not_stall_on_a_hub(device, dtype):
    # In half precision, adding one to 4,096 changes nothing, so the ones would be lost.
    graph, weight = with_degrees(2562, 0), torch.ones(2562, device=device)
    weight[0], weight[-1] = 4096, -4096
    out = weighted_sum(graph, torch.ones(2, 1, dtype=dtype, device=device), weight, "triton")
    assert out.dtype == dtype
    assert out.tolist() == [[2560], [0]]


@pytest.mark.parametrize("constant", [0, 1])
def test_one_gradient_alone(device, constant):
    graph = GRAPHS["block"]()
    check_sum(device, graph, 4, constant=[constant])
    check_dot(device, graph, 4, constant=[constant])
    check_shares(device, graph, constant=[constant])


def test_expanded_gradients(device):
    graph = with_degrees(4, 0, 3)
    check_sum(device, graph, 4, summed=True)
    check_sum(device, graph, 1, summed=True)
    check_dot(device, graph, 4, summed=True)
    weight = torch.rand(7, device=device, requires_grad=True)
    normalise_rows(graph, weight, backend="triton").sum().backward()
    assert weight.grad.abs().max() < 1e-5  # each row sums to one, whatever its weights


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m[:, 1:4],
        lambda m: m[:, ::2],
        lambda m: m.T[:, :3],
        lambda m: m[0, :3].expand(6, 3),
    ],
    ids=["strided rows", "strided columns", "transposed", "one row"],
)
def test_views(device, view):
    graph = with_degrees(2, 0, 5, 1, 0, 3, shuffled=True)
    check(
        device,
        lambda feat, weight, start: weighted_sum(
            graph, view(feat), weight[::2], "triton", start=view(start)
        ),
        lambda feat, weight, start: dense_sum(graph, view(feat), weight[::2]) + view(start),
        torch.randn(6, 6),
        torch.randn(22),
        torch.randn(6, 6),
    )


def test_offsets_pass_32_bits(device):
    # On the CPU, only the three pages that are touched take memory.
    feat = torch.empty_strided((3, 2), (2**30 + 8, 1), dtype=torch.float16, device=device)
    feat.copy_(torch.tensor([[1, 2], [3, 4], [5, 6]]))
    graph = dgl.graph(([2, 1], [0, 2]))
    out = weighted_sum(graph, feat, torch.ones(2, device=device), "triton", start=feat)
    assert out.tolist() == [[6, 8], [3, 4], [8, 10]]
    assert edge_dot(graph, feat, feat, "triton").tolist() == [[17], [39]]


def test_a_row_without_weight_has_no_shares(device):
    graph = with_degrees(2, 2)
    check(
        device,
        lambda weight: normalise_rows(graph, weight, backend="triton"),
        lambda weight: dense_shares(graph, weight),
        torch.tensor([0.0, 0.0, 1.0, 3.0]),
    )


@pytest.mark.parametrize("name", ["isolated nodes", "unsorted hub", "no edges", "block"])
def test_hogconv(device, name):
    graph = GRAPHS[name]()
    walks = graph.edata["A"] = torch.randint(1, 4, (graph.num_edges(),)).float()
    layer = HOGConv(4, 3, mu=0.5, xi=2.0, bias=True, backend="triton").to(device)

    def ours(feat, homophily, ego, neighbour, bias):
        parameters = {"ego_weight": ego, "neighbour_weight": neighbour, "bias": bias}
        return torch.func.functional_call(layer, parameters, (graph, feat, homophily))

    def dense(feat, homophily, ego, neighbour, bias):
        gathered = dense_sum(graph, feat, dense_shares(graph, walks * homophily))
        return 0.5 * feat[: graph.num_dst_nodes()] @ ego + 2 * gathered @ neighbour + bias

    feat, homophily = torch.randn(graph.num_src_nodes(), 4), torch.rand(graph.num_edges()) + 0.1
    check(device, ours, dense, feat, homophily, *torch.randn(2, 4, 3), torch.randn(3))


@pytest.mark.parametrize("batches", [{"batch_size": 0}, {"batch_size": 4, "fanout": 2}], ids=str)
def test_training_follows_the_numba_back_end(device, batches):
    data = hogzoo.generate(12, 2, 0.3, 2, 4, num_splits=1)
    settings = {"epochs": 2, "hidden": 8, "mlp_hidden": 8, "dropout": 0, "input_dropout": 0}
    ours, expected = (
        hogzoo.train("hog-gcn", data, device=where, backend=backend, **settings, **batches)
        for where, backend in ((device, "triton"), ("cpu", "numba"))
    )
    assert (ours.backend, ours.plan.device) == ("triton", device)
    for mine, theirs in zip(ours.history, expected.history, strict=True):
        assert (mine.loss, mine.val_loss) == pytest.approx((theirs.loss, theirs.val_loss), rel=1e-3)
    torch.testing.assert_close(ours.predict(), expected.predict(), rtol=0, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [5, 64, 300])
def test_a_large_graph_gives_the_same_bits_each_time(width):
    graph = k_hop_graph(hogzoo.generate(5000, power_law=2.5, num_splits=1).graph)
    assert graph.in_degrees().max() > 4 * SEGMENT
    feat, grad = torch.randn(2, graph.num_nodes(), width)
    weight = torch.rand(graph.num_edges())

    def run(device, dtype):
        inputs = [tensor.to(device, dtype).requires_grad_() for tensor in (feat, weight)]
        shares = normalise_rows(
            graph, inputs[1] + edge_dot(graph, inputs[0], inputs[0]).flatten().sigmoid()
        )
        out = weighted_sum(graph, inputs[0], shares)
        return out, *torch.autograd.grad(out, inputs, grad.to(out))

    first = run("cuda", torch.float32)
    for actual, expected in zip(first, run("cpu", torch.float64), strict=True):
        assert_near(actual, expected, torch.float32)
    for _ in range(5):
        assert all(map(torch.equal, first, run("cuda", torch.float32)))
