"""DGL's primitives give the same values and gradients under accelerate()."""

import dgl
import dgl.function as fn
import pytest
import torch

import hogzoo
from hogzoo.nn import use_backend
from tests.accelerating.sides import GRAPHS, compare, heterograph, random

SHAPES = [
    ((), ()),
    ((5,), ()),
    ((70,), (70,)),
    ((3, 4), (3, 1)),
    ((2, 3), (2, 3)),
    ((2, 1), (1, 3)),
]


def rows(graph, target):
    return {"u": graph.num_src_nodes(), "v": graph.num_dst_nodes(), "e": graph.num_edges()}[target]


def operands(graph, targets, shapes, dtype=torch.float32):
    left, right = (
        random(rows(graph, t), *s, dtype=dtype) for t, s in zip(targets, shapes, strict=True)
    )
    return left, (right.detach().abs().flip(0) + 0.5).requires_grad_()


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("op", ["copy_lhs", "copy_rhs", "add", "sub", "mul", "div"])
def test_aggregation(graph, op):
    graph = GRAPHS[graph]()
    for reducer in ("sum", "mean", "max", "min"):
        for shapes in SHAPES:
            inputs = operands(graph, "ue", shapes)
            routes = compare(lambda: dgl.ops.gspmm(graph, op, reducer, *inputs), inputs)  # noqa: B023
            if shapes in SHAPES[2:5] and (op.startswith("copy") or reducer == "sum"):
                assert routes == {"aggregate"}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("op", ["copy_lhs", "copy_rhs", "add", "sub", "mul", "div", "dot"])
def test_values_on_edges(graph, op):
    graph = GRAPHS[graph]()
    for targets in ("uv", "vu", "ue", "ev", "ee"):
        for shapes in SHAPES if op != "dot" else [s for s in SHAPES if s[0] == s[1]]:
            inputs = operands(graph, targets, shapes)
            routes = compare(lambda: dgl.ops.gsddmm(graph, op, *inputs, *targets), inputs)  # noqa: B023
            if shapes[0] == shapes[1] != () and (op != "dot" or "e" not in targets):
                assert routes == {"on_edges"}


@pytest.mark.parametrize("graph", ["isolated nodes", "block"])
@pytest.mark.parametrize("norm_by", ["dst", "src"])
@pytest.mark.parametrize("shape", [(), (3, 1), (2, 3)])
def test_edge_softmax(graph, norm_by, shape):
    graph = GRAPHS[graph]()
    logits = random(graph.num_edges(), *shape)
    assert compare(lambda: dgl.ops.edge_softmax(graph, logits, norm_by=norm_by), [logits])
    some = torch.arange(0, graph.num_edges(), 2)
    compare(lambda: dgl.ops.edge_softmax(graph, logits[some], some, norm_by), [logits])


COMMON = {
    "copy_u_sum": ("ue", (5,), ()),
    "copy_e_sum": ("ue", (), (5,)),
    "copy_u_max": ("ue", (5,), ()),
    "copy_e_min": ("ue", (), (5,)),
    "u_mul_e_sum": ("ue", (3, 4), (3, 1)),
    "u_div_e_mean": ("ue", (5,), (1,)),
    "u_sub_v": ("uv", (5,), (5,)),
    "u_mul_v": ("uv", (5,), (5,)),
    "e_div_v": ("ev", (5,), (5,)),
    "u_dot_v": ("uv", (3, 4), (3, 4)),
}


def common(name, graph, dtype=torch.float32):
    targets, *shapes = COMMON[name]
    inputs = operands(graph, targets, shapes, dtype)
    given = [inputs[name[5] == "e"]] if name.startswith("copy") else inputs
    return getattr(dgl.ops, name), list(given)


@pytest.mark.parametrize("name", COMMON)
def test_second_derivatives(name):
    graph = GRAPHS["block"]()
    operation, inputs = common(name, graph, torch.float64)
    assert compare(lambda: operation(graph, *inputs), inputs, order=3, tolerance=1e-7)
    constant = [inputs[0], *(other.detach() for other in inputs[1:])]
    assert compare(lambda: operation(graph, *constant), inputs[:1], order=2, tolerance=1e-9)


def test_second_derivatives_count_an_operand_once_that_is_made_from_the_other():
    graph, x = GRAPHS["graph"](), random(14, 4, dtype=torch.float64)
    assert compare(lambda: dgl.ops.u_dot_v(graph, x, x), [x], order=2)
    assert compare(lambda: dgl.ops.u_mul_v(graph, x, 2 * x), [x], order=2)


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("name", COMMON)
def test_the_other_back_ends(name, backend):
    if backend == "triton" and (not pytest.importorskip("triton") or torch.cuda.is_available()):
        pytest.skip("runs in Triton's interpreter")
    graph = GRAPHS["isolated nodes"]()
    operation, inputs = common(name, graph)
    with use_backend(backend):
        assert compare(lambda: operation(graph, *inputs), inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("message", [fn.copy_u("x", "m"), fn.copy_e("x", "m")])
@pytest.mark.parametrize("reducer", [fn.max, fn.min])
def test_extremes_of_ties_gaps_and_infinities(dtype, message, reducer):
    graph = GRAPHS["isolated nodes"]()
    frame = graph.ndata if message.name == "copy_u" else graph.edata
    x = random(14 if message.name == "copy_u" else 30, 20, dtype=dtype).detach().round()
    x[1, :5], x[2, 3:8], x[3, 6:12] = torch.nan, torch.inf, -torch.inf
    frame["x"] = x.requires_grad_()

    def compute():
        graph.update_all(message, reducer("m", "out"))
        return graph.ndata["out"]

    assert compute().isfinite().all()
    assert compare(compute, [x])


@pytest.mark.parametrize("last", [False, True])
def test_ties_go_as_they_would_on_any_processor(monkeypatch, last):
    monkeypatch.setattr("hogzoo.graph.bridge._takes_last", lambda *_: last)
    x = torch.ones(3, 20, requires_grad=True)
    with hogzoo.accelerate():
        dgl.ops.copy_u_max(dgl.graph(([0, 1, 2], [0, 0, 0])), x)[0].sum().backward()
    assert x.grad.sum(1).tolist() == ([0, 0, 20] if last else [20, 0, 0])


@pytest.mark.parametrize(
    "compute",
    [
        lambda g: g.update_all(fn.copy_u("x", "m"), fn.sum("m", "out")),
        lambda g: g.update_all(fn.copy_u("x", "m"), fn.max("m", "out")),
        lambda g: g.update_all(fn.copy_e("w", "m"), fn.min("m", "out")),
        lambda g: g.update_all(fn.u_mul_e("x", "w", "m"), fn.sum("m", "out")),
        lambda g: g.update_all(fn.u_add_v("x", "x", "m"), fn.sum("m", "out")),
        lambda g: g.apply_edges(fn.u_dot_v("x", "x", "out")),
        lambda g: g.apply_edges(fn.e_sub_v("w", "x", "out")),
        lambda g: g.edata.update(out=dgl.ops.edge_softmax(g, g.edata["w"])),
        lambda g: g.edata.update(out=dgl.ops.edge_softmax(g, g.edata["w"], norm_by="src")),
        lambda g: g.update_all(fn.copy_u("x", "m"), fn.mean("m", "out"), etype="two"),
        lambda g: g.multi_update_all(
            dict.fromkeys(g.etypes, (fn.copy_u("x", "m"), fn.mean("m", "out"))), "sum"
        ),
    ],
)
def test_heterographs(compute):
    graph = heterograph()
    graph.ndata["x"] = {name: random(graph.num_nodes(name), 4) for name in graph.ntypes}
    graph.edata["w"] = {name: random(graph.num_edges(name), 4) for name in graph.canonical_etypes}

    def outputs():
        local = graph.local_var()
        compute(local)
        return [dict(sorted(frame["out"].items())) for frame in (local.ndata, local.edata)]

    assert compare(outputs, [*graph.ndata["x"].values(), *graph.edata["w"].values()])


@pytest.mark.parametrize("reducer", [fn.sum, fn.max])
def test_an_empty_relation_adds_nothing(reducer):
    """DGL's own kernels fail on it."""
    graph = heterograph(few=0)
    graph.ndata["x"] = {name: random(graph.num_nodes(name), 4) for name in graph.ntypes}
    rest = graph.edge_type_subgraph(["one", "two", "three"])
    rest.update_all(fn.copy_u("x", "m"), reducer("m", "out"))
    with hogzoo.accelerate():
        graph.update_all(fn.copy_u("x", "m"), reducer("m", "out"))
    torch.testing.assert_close(graph.ndata["out"], rest.ndata["out"])


def test_every_relation_gets_a_gradient_as_in_dgl():
    graph = heterograph()
    scores = {name: random(graph.num_edges(name), 2) for name in graph.canonical_etypes}
    with hogzoo.accelerate():
        dgl.ops.edge_softmax(graph, scores)["c", "three", "a"][0, 0].backward()
    assert all(score.grad is not None for score in scores.values())


def test_results_can_be_changed_in_place():
    graph, x = GRAPHS["graph"](), random(14, 2, 3)
    assert compare(
        lambda: dgl.ops.u_add_v(graph, dgl.ops.copy_u_sum(graph, x).relu_(), x).mul_(2), [x]
    )


def test_other_types_are_left_to_dgl():
    graph, x = GRAPHS["graph"](), random(14, 4, dtype=torch.bfloat16)
    assert not compare(lambda: dgl.ops.copy_u_sum(graph, x), [x], tolerance=0)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda g: dgl.ops.copy_u_sum(g, torch.ones(13, 2)),
        lambda g: dgl.ops.copy_u_sum(g, torch.ones(14, 2).long()),
        lambda g: dgl.ops.u_add_v(g, torch.ones(14, 2), torch.ones(14, 3)),
        lambda g: dgl.ops.u_dot_v(g, torch.ones(14, 2), torch.ones(14, 1)),
        lambda g: dgl.ops.u_mul_e_sum(g, torch.ones(14, 2), torch.ones(74).double()),
        lambda g: dgl.ops.gspmm(g, "pow", "sum", torch.ones(14, 2), torch.ones(74)),
    ],
)
def test_mistakes_get_dgls_errors(mistake):
    with hogzoo.accelerate(), pytest.raises(dgl.DGLError):
        mistake(GRAPHS["graph"]())


def test_edges_added_in_place_count():
    graph, x = GRAPHS["graph"](), random(14, 3)
    with hogzoo.accelerate():
        before = dgl.ops.copy_u_sum(graph, x)
        graph.add_edges(3, 0)
        torch.testing.assert_close((dgl.ops.copy_u_sum(graph, x) - before)[0], x[3])


@pytest.mark.parametrize("only", ["csc", "coo"])
def test_a_graph_with_one_format(only):
    graph, x = GRAPHS["graph"]().formats(only), random(14, 3)
    assert compare(lambda: dgl.ops.copy_u_sum(graph, x), [x])
