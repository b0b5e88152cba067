"""``graph.to("cuda")`` with a DGL that has no CUDA, on a pretend GPU and on a real one."""

import copy
import pickle
from contextlib import nullcontext

import dgl
import dgl.function as fn
import pytest
import torch
from dgl import nn as dglnn

import hogzoo
from hogzoo.accelerating.hosted import dgl_runs_on
from hogzoo.kernels.memory import CPU
from tests.accelerating.sides import GRAPHS, heterograph, random
from tests.accelerating.test_layers import LAYERS, ONE_TYPE, built
from tests.accelerating.test_operations import SHAPES, operands
from tests.models.test_adapter import OnBlocks, OnGraphs

GPU = torch.device("cuda", 0)


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    pytest.importorskip("triton")
    from tests.cuda.pretend_gpu import pretend_gpu  # it needs a recent torch

    if dgl_runs_on(GPU):
        pytest.skip("this DGL has CUDA")
    if (request.param == "real") != torch.cuda.is_available():
        pytest.skip("needs a CUDA device" if request.param == "real" else "there is a real one")

    return pretend_gpu if request.param == "pretend" else nullcontext


def agree(gpu, compute, graph, inputs, module=None):
    """``compute(graph, *inputs)`` has the same values and gradients on both devices."""

    def on(device):
        leaves = [x.detach().clone().requires_grad_() for x in inputs]
        first = () if module is None else (copy.deepcopy(module).to(device),)
        out = compute(*first, graph.to(device), *(x.to(device) for x in leaves))
        assert out.device == device
        out.masked_fill(out.isinf(), 0).sin().sum().backward()
        return [None if x is None else x.detach().cpu() for x in (out, *(x.grad for x in leaves))]

    expected = on(CPU)
    with gpu(), hogzoo.accelerate():
        found = on(GPU)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


OTHER_LAYERS = {
    "edge with batch norm": lambda: dglnn.EdgeConv(6, 4, True),
    "sage lstm": lambda: dglnn.SAGEConv(6, 4, "lstm"),
    "sg cached": lambda: dglnn.SGConv(6, 4, 2, cached=True),
}


@pytest.mark.parametrize("graph", ["graph", "block"])
@pytest.mark.parametrize("name", [*LAYERS, *OTHER_LAYERS])
def test_layers(gpu, name, graph):
    graph, layer = GRAPHS[graph](), built({**LAYERS, **OTHER_LAYERS}[name])
    if not (graph.is_block and name.startswith(ONE_TYPE)):
        agree(gpu, type(layer).__call__, graph, [random(graph.num_src_nodes(), 6)], layer)


@pytest.mark.parametrize("op", ["copy_lhs", "copy_rhs", "add", "sub", "mul", "div", "dot"])
def test_every_built_in_runs(gpu, op):
    graph = GRAPHS["block"]()
    for shapes in SHAPES if op != "dot" else [((), ()), ((2, 3), (1, 3))]:
        for reducer in ("mean", "max") if op != "dot" else ():
            inputs = operands(graph, "ue", shapes)
            agree(gpu, lambda g, *x: dgl.ops.gspmm(g, op, reducer, *x), graph, inputs)  # noqa: B023
        inputs = operands(graph, "ev", shapes)
        agree(gpu, lambda g, *x: dgl.ops.gsddmm(g, op, *x, "e", "v"), graph, inputs)


def reversed_sum(graph, x):
    return dgl.ops.copy_u_sum(dgl.reverse(graph), x)


def own_functions(graph, x):
    graph.ndata["x"] = x
    graph.update_all(
        lambda edges: {"m": edges.src["x"] * edges.dst["x"]},
        lambda nodes: {"y": nodes.mailbox["m"].sum(1)},
    )
    return graph.ndata["y"]


def normalised_weights(graph, x):
    sources, _ = graph.edges()
    return dglnn.EdgeWeightNorm()(graph, x[sources, 0].exp())


def some_edges(graph, x):
    ids = torch.arange(14, device=graph.device)
    return dgl.ops.edge_softmax(graph, x, ids) + graph.subgraph(ids).in_degrees()[:, None]


@pytest.mark.parametrize("compute", [reversed_sum, own_functions, normalised_weights, some_edges])
def test_other_uses_of_a_graph(gpu, compute):
    agree(gpu, lambda g, x: compute(g.local_var(), x), GRAPHS["graph"](), [random(14, 3)])


def test_a_heterograph(gpu):
    def compute(graph, *features):
        graph = graph.local_var()
        graph.ndata["x"] = dict(zip("abc", features, strict=True))
        graph.apply_edges(fn.u_dot_v("x", "x", "score"))
        graph.edata["share"] = dgl.ops.edge_softmax(graph, graph.edata["score"])
        graph.update_all(fn.u_mul_e("x", "share", "m"), fn.sum("m", "y"))
        return graph.nodes["b"].data["y"]

    agree(gpu, compute, heterograph(), [random(nodes, 4) for nodes in (7, 6, 4)])


def test_second_derivatives_are_taken_on_the_cpu(gpu):
    def penalised(layer, graph, x):
        seed = torch.ones(14, 4, device=x.device)
        # torch.autograd.grad would turn the pretend GPU off while it runs.
        run = torch.autograd.Variable._execution_engine.run_backward
        return x * run((layer(graph, x).tanh(),), (seed,), True, True, (x,), False, False)[0]

    agree(gpu, penalised, GRAPHS["graph"](), [random(14, 6)], built(LAYERS["gcn"]))


def test_features_move_there_and_back(gpu):
    graph = GRAPHS["graph"]()
    graph.ndata["x"], edges = torch.ones(14, 2), graph.edges()
    with gpu(), hogzoo.accelerate():
        moved = graph.to("cuda").int()
        assert moved.device == moved.ndata["x"].device == moved.edges()[0].device == GPU
        assert graph.device == graph.ndata["x"].device == CPU
        assert pickle.loads(pickle.dumps(moved._graph)).ctx == moved._graph.ctx
        back = moved.cpu().long()
        assert back.device == back.ndata["x"].device == CPU
    torch.testing.assert_close(dgl.batch([back]).edges(), edges)


def test_half_precision_is_summed_in_float32(gpu):
    hub = dgl.graph((torch.arange(3000), torch.zeros(3000).long()))
    with gpu(), hogzoo.accelerate():
        out = dgl.ops.copy_u_sum(hub.to(GPU), torch.ones(3000, 2, device=GPU).half())
        assert (out.dtype, out[0, 0].item()) == (torch.float16, 3000)


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        (dgl.add_self_loop, "add_self_loop"),
        (lambda graph: dgl.batch([graph, graph]), "batch"),
        (lambda graph: dgl.sampling.sample_neighbors(graph, [0], 2), "sample_neighbors"),
    ],
)
def test_what_cannot_run_says_so_by_name(gpu, operation, name):
    with (
        gpu(),
        hogzoo.accelerate(),
        pytest.raises(dgl.DGLError, match=f"{name} cannot run on cuda"),
    ):
        operation(GRAPHS["graph"]().to(GPU))


def test_a_graph_left_on_the_gpu_says_what_it_needs(gpu):
    with gpu():
        with hogzoo.accelerate():
            graph, layer = GRAPHS["graph"]().to(GPU), dglnn.GraphConv(2, 2).to(GPU)
        with pytest.raises(hogzoo.HogzooError, match=r"accelerate\(\), which has ended"):
            layer(graph, torch.ones(14, 2, device=GPU))
        assert graph.cpu().num_edges() == 74


@pytest.mark.parametrize("batch_size", [0, 16])
@pytest.mark.parametrize("model", [OnGraphs, hogzoo.adapt(OnBlocks, "blocks")])
def test_an_adapted_module_trains_there(gpu, model, batch_size):
    data = hogzoo.generate(40, 3, 0.3, 4, 8, num_splits=1)
    with gpu():
        run = hogzoo.train(model, data, device="cuda", epochs=1, batch_size=batch_size)
        assert run.backend == "triton"
        assert all(weight.device == GPU for weight in run.model.state_dict().values())
        assert run.predict().isfinite().all()


def test_a_module_that_needs_dgls_cuda_stays_on_the_cpu(gpu):
    class Looping(OnGraphs):
        def forward(self, graph, feat):
            return super().forward(dgl.add_self_loop(graph), feat)

    with gpu():
        assert hogzoo.adapt(OnGraphs).runs_on(GPU)
        assert not hogzoo.adapt(Looping).runs_on(GPU)
