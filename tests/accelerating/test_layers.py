"""DGL's layers give the same values, gradients and errors in their fused forms."""

from functools import wraps

import dgl
import pytest
import torch
from dgl import nn as dglnn
from torch import nn
from torch.nn.utils import prune

import hogzoo
from hogzoo.nn import use_backend
from tests.accelerating.sides import GRAPHS, compare, ends, heterograph, random

ANY = {"allow_zero_in_degree": True}
LAYERS = {
    "gcn": lambda: dglnn.GraphConv(6, 4, activation=torch.tanh, **ANY),
    "gcn left": lambda: dglnn.GraphConv(6, 9, "left", bias=False, **ANY),
    "gcn right": lambda: dglnn.GraphConv(6, 6, "right", weight=False, **ANY),
    "gcn none": lambda: dglnn.GraphConv(6, 4, "none", **ANY),
    "sage": lambda: dglnn.SAGEConv(6, 4, "mean", norm=nn.LayerNorm(4), activation=nn.ELU()),
    "sage wide": lambda: dglnn.SAGEConv(6, 20, "mean", bias=False),
    "sage gcn": lambda: dglnn.SAGEConv(6, 4, "gcn"),
    "sage gcn wide": lambda: dglnn.SAGEConv(6, 9, "gcn"),
    "sage pool": lambda: dglnn.SAGEConv(6, 4, "pool"),
    "gin": lambda: dglnn.GINConv(nn.Sequential(nn.Linear(6, 5), nn.Tanh()), "sum", 0.3, True),
    "gin mean": lambda: dglnn.GINConv(None, "mean", activation=torch.tanh),
    "gin max": lambda: dglnn.GINConv(nn.Linear(6, 4), "max"),
    "edge": lambda: dglnn.EdgeConv(6, 4, **ANY),
    "gat": lambda: dglnn.GATConv(6, 4, 3, activation=nn.ELU(), **ANY),
    "gat one head": lambda: dglnn.GATConv(6, 5, 1, residual=True, negative_slope=0.1, **ANY),
    "gat identity": lambda: dglnn.GATConv(6, 3, 2, residual=True, **ANY),
    "gatv2": lambda: dglnn.GATv2Conv(6, 4, 3, residual=True, **ANY),
    "gatv2 shared": lambda: dglnn.GATv2Conv(6, 5, 1, share_weights=True, **ANY),
    "agnn": lambda: dglnn.AGNNConv(1.5, **ANY),
    "dot": lambda: dglnn.DotGatConv(6, 4, 3, **ANY),
    "tag": lambda: dglnn.TAGConv(6, 4, 3, activation=torch.tanh),
    "tag wide": lambda: dglnn.TAGConv(6, 9),
    "sg": lambda: dglnn.SGConv(6, 3, 2, **ANY),
    "sg norm": lambda: dglnn.SGConv(6, 9, 2, norm=nn.LayerNorm(6), **ANY),
    "appnp": lambda: dglnn.APPNPConv(3, 0.2),
}
ONE_TYPE = ("tag", "sg", "appnp")
PRIMITIVES = {"aggregate", "on_edges", "softmax"}


def built(make, dtype=torch.float32):
    """With no parameter left at zero."""
    torch.manual_seed(0)
    layer = make().to(dtype)
    for parameter in layer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return layer


def features(graph, as_pair=False, dtype=torch.float32):
    src = random(graph.num_src_nodes(), 6, dtype=dtype)
    dst = random(graph.num_dst_nodes(), 1, 6, dtype=dtype).detach()[:, 0].requires_grad_()
    return (src, dst) if as_pair else src


def check(layer, graph, feat, order=1, **keywords):
    """Whether the layer's fused form ran."""
    given = *(feat if isinstance(feat, tuple) else [feat]), *keywords.values()
    inputs = [x for x in (*given, *layer.parameters()) if getattr(x, "requires_grad", False)]
    return bool(compare(lambda: layer(graph, feat, **keywords), inputs, order) - PRIMITIVES)


@pytest.mark.parametrize("graph", ["graph", "isolated nodes", "block"])
@pytest.mark.parametrize("name", LAYERS)
def test_one_tensor_of_features(name, graph):
    graph = GRAPHS[graph]()
    if not (graph.is_block and name.startswith(ONE_TYPE)):
        assert check(built(LAYERS[name]), graph, features(graph))


@pytest.mark.parametrize("graph", ["graph", "block", "bipartite"])
@pytest.mark.parametrize("name", [name for name in LAYERS if not name.startswith(ONE_TYPE)])
def test_a_pair_of_features(name, graph):
    make = (lambda: dglnn.DotGatConv((6, 6), 4, 3, **ANY)) if name == "dot" else LAYERS[name]
    graph = GRAPHS[graph]()
    assert check(built(make), graph, features(graph, True)) or len(graph.ntypes) == 1


@pytest.mark.parametrize("make", [dglnn.GATConv, dglnn.GATv2Conv, dglnn.SAGEConv])
def test_a_pair_of_widths(make):
    graph = GRAPHS["block"]()
    layer = built(lambda: make((6, 3), 4, "mean" if make is dglnn.SAGEConv else 2))
    assert check(layer, graph, (random(17, 6), random(8, 3)))


@pytest.mark.parametrize(
    "name", [name for name in LAYERS if not name.startswith(("edge", "gatv2", "agnn", "dot"))]
)
def test_edge_weights(name):
    graph = GRAPHS["graph"]()
    weight = (random(graph.num_edges()).detach().abs() + 0.1).requires_grad_()
    is_fused = check(built(LAYERS[name]), graph, features(graph), edge_weight=weight)
    assert is_fused != name.startswith((*ONE_TYPE, "sage pool", "gin max"))


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_a_graph_without_edges(name):
    graph = dgl.graph(([], []), num_nodes=5)
    with torch.no_grad():
        check(built(LAYERS[name]), graph, features(graph))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: dglnn.SAGEConv(6, 4, "mean", feat_drop=0.3),
        lambda: dglnn.GATConv(6, 4, 3, 0.3, 0.6, residual=True),
        lambda: dglnn.GATv2Conv(6, 4, 3, 0.3, 0.6),
        lambda: dglnn.APPNPConv(3, 0.1, edge_drop=0.5),
    ],
)
def test_a_seed_drops_what_it_does_in_dgl(make, order, monkeypatch):
    monkeypatch.setattr("hogzoo.accelerating.parts.SORTED_FROM", 0)
    graph = dgl.add_self_loop(dgl.graph(ends(700, 700, 4000)))
    torch.set_default_dtype(torch.float64)
    try:
        assert check(built(make, torch.float64), graph, features(graph, dtype=torch.float64), order)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gatv2", "dot", "agnn", "sage pool"])
@pytest.mark.parametrize("graph", ["graph", "block"])
def test_a_graph_large_enough_to_be_renumbered(name, graph, monkeypatch):
    monkeypatch.setattr("hogzoo.accelerating.parts.SORTED_FROM", 0)
    graph, layer = GRAPHS[graph](), built(LAYERS[name], torch.float64)
    feat = features(graph, dtype=torch.float64)
    assert check(layer, graph, feat, order=2)
    if name in ("gat", "gatv2", "dot"):
        assert check(layer, graph, feat, get_attention=True)
    if name in ("gcn", "sage", "gat"):
        assert check(layer, graph, feat, edge_weight=random(graph.num_edges(), dtype=feat.dtype))


def test_an_external_weight():
    graph, layer = GRAPHS["graph"](), built(lambda: dglnn.GraphConv(6, 4, weight=False))
    assert check(layer, graph, features(graph), weight=random(6, 4))


@pytest.mark.parametrize("name", ["gat", "gatv2", "dot"])
def test_attention_comes_in_the_order_of_the_edges(name):
    graph = GRAPHS["graph"]()
    assert check(built(LAYERS[name]), graph, features(graph), get_attention=True)


@pytest.mark.parametrize("name", LAYERS)
def test_second_derivatives(name):
    dtype, graph = torch.float32 if name == "appnp" else torch.float64, GRAPHS["graph"]()
    assert check(built(LAYERS[name], dtype), graph, features(graph, dtype=dtype), order=2)


@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize("name", ["gcn", "sage", "sage pool", "edge", "gat", "gatv2", "dot"])
def test_the_other_back_ends(name, backend):
    if backend == "triton" and (not pytest.importorskip("triton") or torch.cuda.is_available()):
        pytest.skip("runs in Triton's interpreter")
    graph = GRAPHS["block"]()
    with use_backend(backend):
        assert check(built(LAYERS[name]), graph, features(graph))


def test_a_layer_for_each_relation():
    graph = heterograph()
    names = dict(zip(graph.etypes, ("gcn", "sage", "sage gcn", "edge"), strict=True))
    layer = dglnn.HeteroGraphConv({etype: built(LAYERS[name]) for etype, name in names.items()})
    feat = {name: random(graph.num_nodes(name), 6) for name in graph.ntypes}
    assert compare(lambda: layer(graph, feat), [*feat.values(), *layer.parameters()]) - PRIMITIVES


@pytest.mark.parametrize("name", LAYERS)
def test_hooks_on_a_layers_parts_still_run(name):
    graph, layer = GRAPHS["graph"](), built(LAYERS[name])
    for part in layer.children():
        hook = part.register_forward_hook(lambda module, inputs, out: 0.5 * out + 0.1)
        check(layer, graph, features(graph))
        hook.remove()


def test_a_pruned_or_normalised_weight():
    graph, layer = GRAPHS["graph"](), built(LAYERS["sage"])
    prune.l1_unstructured(layer.fc_neigh, "weight", 0.5)
    nn.utils.parametrizations.weight_norm(layer.fc_self)
    check(layer, graph, features(graph))


def test_autocast_and_further_axes_are_left_to_dgls_layer():
    graph, layer = GRAPHS["graph"](), built(LAYERS["gcn"])
    assert not check(layer, graph, random(14, 2, 6))
    with torch.autocast("cpu"):
        assert not check(layer, graph, features(graph))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("mistake", ["width", "rows", "type", "empty row", "relations", "weights"])
def test_mistakes_get_dgls_errors(name, mistake):
    layer, graph, feat, extra = LAYERS[name](), GRAPHS["isolated nodes"](), random(14, 6), {}
    if mistake == "empty row":
        layer._allow_zero_in_degree = False
    elif mistake == "relations":
        graph = heterograph()
    elif mistake == "weights":
        extra = {"edge_weight": torch.ones(3)}
    else:
        feat = {"width": random(14, 7), "rows": random(13, 6), "type": feat.double()}[mistake]

    def outcome():
        try:
            return layer(graph, feat, **extra).shape
        except Exception as error:
            return type(error), str(error)

    expected = outcome()
    with hogzoo.accelerate():
        assert outcome() == expected


def test_a_reversible_layer_can_free_tensors_that_the_kernels_saw():
    graph, x = dgl.add_self_loop(GRAPHS["graph"]()), random(14, 6)
    first, last = built(lambda: dglnn.GraphConv(6, 6)), built(LAYERS["gcn"])
    middle = dglnn.GroupRevRes(built(lambda: dglnn.GraphConv(3, 3)), 2)

    def gradient():
        x.grad = None
        last(graph, middle(graph, first(graph, x))).sum().backward()
        return x.grad

    expected = gradient()
    with hogzoo.accelerate():
        torch.testing.assert_close(gradient(), expected)


@pytest.mark.parametrize(
    ("make", "is_weighted"),
    [
        (lambda: dglnn.GraphConv(6, 6), False),
        (lambda: dglnn.GraphConv(6, 6), True),
        (lambda: dglnn.TAGConv(6, 6), False),
        (lambda: dglnn.SAGEConv(6, 6, "gcn"), False),
        (lambda: dglnn.SGConv(6, 6), False),
        (lambda: dglnn.GINConv(nn.Linear(6, 6)), False),
        (LAYERS["appnp"], False),
    ],
)
def test_a_residual_added_in_place(make, is_weighted):
    graph, layer, x = GRAPHS["graph"](), built(make), random(14, 6)
    extra = {"edge_weight": random(graph.num_edges())} if is_weighted else {}

    def residual():
        hidden = 2 * x
        hidden += layer(graph, hidden, **extra)
        return hidden

    assert compare(residual, [x, *extra.values(), *layer.parameters()]) - PRIMITIVES


@pytest.mark.parametrize("name", ["gcn", "tag", "sg"])
def test_training_on_features_from_inference_mode(name):
    with torch.inference_mode():
        feat = torch.linspace(-1, 1, 14 * 6).view(14, 6)
    check(built(LAYERS[name]), GRAPHS["graph"](), feat)


@pytest.mark.parametrize(("name", "part"), [("gatv2", "attn"), ("gat", "attn_l")])
def test_one_scorer_for_all_heads(name, part):
    graph, layer = GRAPHS["graph"](), built(LAYERS[name])
    setattr(layer, part, nn.Parameter(random(1, 1, 4).detach()))
    check(layer, graph, features(graph))


def test_a_forward_that_the_user_patched_still_runs(monkeypatch):
    graph, layer, forward = GRAPHS["graph"](), built(LAYERS["gcn"]), dglnn.GraphConv.forward
    monkeypatch.setattr(dglnn.GraphConv, "forward", wraps(forward)(lambda *given: -forward(*given)))
    check(layer, graph, features(graph))


def test_a_cpu_graph_under_another_default_device():
    graph, layer, x = GRAPHS["graph"](), built(LAYERS["gat"]), random(14, 6)
    expected = layer(graph, x)
    with hogzoo.accelerate(), torch.device("meta"):
        found = layer(graph, x)
    torch.testing.assert_close(found, expected)
