"""What accelerate() replaces, for how long, and beside torch's own tools."""

import copy
import pickle
import subprocess
import sys
import threading

import dgl
import pytest
import torch
from dgl.nn import GATConv, GraphConv
from torch.nn import functional

import hogzoo
from hogzoo.accelerating.switch import noting_routes
from hogzoo.graph import bridge
from hogzoo.nn import use_backend, weighted_sum
from tests.accelerating.sides import GRAPHS, compare, heterograph, random


def is_accelerated():
    with noting_routes(routes := set()):
        dgl.ops.copy_u_sum(GRAPHS["graph"](), torch.ones(14, 2))
    return bool(routes)


def everything_in_dgl():
    modules = [module for name, module in sys.modules.items() if name.startswith("dgl")]
    classes = [kind for module in modules for kind in vars(module).values() if type(kind) is type]
    owners = *modules, *classes, dgl.heterograph_index.HeteroGraphIndex, functional
    return [dict(vars(owner)) for owner in owners]


def test_a_block_restores_dgl_even_after_an_error():
    is_accelerated()
    before = everything_in_dgl()
    with pytest.raises(KeyError), hogzoo.accelerate():
        {False: None}[is_accelerated()]
    after = everything_in_dgl()
    assert all(
        new[name] is old[name] for old, new in zip(before, after, strict=True) for name in old
    )
    assert not is_accelerated()


def test_nothing_is_replaced_before_the_call_and_a_bare_call_lasts():
    code = """
import dgl, gc
forward = dgl.nn.GraphConv.forward
import hogzoo, hogzoo.accelerating, hogzoo.models
assert dgl.nn.GraphConv.forward is forward
hogzoo.accelerate()
with hogzoo.accelerate():
    gc.collect()
assert dgl.nn.GraphConv.forward is not forward
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_blocks_nest_and_repeat():
    outer = hogzoo.accelerate()
    for _ in range(2):
        with outer:
            with hogzoo.accelerate(), outer:
                assert is_accelerated()
            assert is_accelerated()
        assert not is_accelerated()


def test_blocks_in_two_threads_may_end_in_either_order():
    entered, left, seen = threading.Event(), threading.Event(), []

    def other():
        with hogzoo.accelerate():
            entered.set()
            left.wait(60)
            seen.append(is_accelerated())

    thread = threading.Thread(target=other)
    with hogzoo.accelerate():
        thread.start()
        entered.wait(60)
    left.set()
    thread.join()
    assert seen == [True]
    assert not is_accelerated()


def test_asking_for_dgl_by_name_gets_dgl():
    with hogzoo.accelerate(), noting_routes(routes := set()):
        weighted_sum(GRAPHS["graph"](), torch.ones(14, 2), None, backend="dgl")
        with use_backend("dgl"):
            assert not is_accelerated()
    assert not routes


def test_a_relations_edges_are_sorted_once(monkeypatch):
    graph, sorted_graphs, sort = heterograph(), [], bridge._sort_by_destination
    monkeypatch.setattr(
        bridge, "_sort_by_destination", lambda g: sorted_graphs.append(g) or sort(g)
    )
    graph.nodes["b"].data["x"] = torch.ones(6, 2)
    functions = dgl.function.copy_u("x", "m"), dgl.function.sum("m", "y")
    with hogzoo.accelerate():
        for _ in range(3):
            graph["two"].update_all(*functions)
    assert len(sorted_graphs) == 1


def test_what_was_made_in_a_block_outlives_it():
    graph, layer, x = GRAPHS["graph"](), GATConv(6, 4, 2), random(14, 6)
    expected = layer(graph, x)
    with hogzoo.accelerate():
        with torch.inference_mode():
            layer(graph, x)
        out = layer(graph, x)
        graph, layer = pickle.loads(pickle.dumps((graph, copy.deepcopy(layer))))
    torch.testing.assert_close(layer(graph, x), expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (out, expected)))


def test_a_meta_learning_step_differentiates_through_the_update():
    graph, layer, x = GRAPHS["graph"](), GraphConv(6, 4), random(14, 6)

    def after_one_step():
        weights = dict(layer.named_parameters())
        loss = layer(graph, x).square().sum()
        grads = torch.autograd.grad(loss, weights.values(), create_graph=True)
        moved = {name: weights[name] - 0.1 * g for name, g in zip(weights, grads, strict=True)}
        return torch.func.functional_call(layer, moved, (graph, x))

    assert compare(after_one_step, [x, *layer.parameters()])


def test_torch_compile_calls_the_fused_layer():
    graph, layer, x = GRAPHS["graph"](), GraphConv(6, 4), random(14, 6)
    expected = layer(graph, x).relu()
    with hogzoo.accelerate(), noting_routes(routes := set()):
        compiled = torch.compile(lambda x: layer(graph, x).relu(), backend="eager")
        torch.testing.assert_close(compiled(x), expected)
    assert routes


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("words_before", [0, 1, 623, 624])
def test_dropout_is_torchs_to_the_bit(dtype, words_before):
    x = random(901, 13, dtype=dtype)

    def draws():
        torch.manual_seed(5)
        torch.rand(words_before)
        outs = [functional.dropout(x, 0.3), functional.dropout(x.t(), 0.9)]
        outs += [functional.dropout(x[: 312 * 2].clone(), 0.5, inplace=True), torch.randn(3)]
        return [*outs, *torch.autograd.grad(sum(out.sum() for out in outs), x)]

    expected = draws()
    with hogzoo.accelerate():
        torch.testing.assert_close(draws(), expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_dropout_can_still_be_scripted_traced_and_compiled():
    x = torch.ones(100, 100)
    with hogzoo.accelerate():
        module = torch.nn.Sequential(torch.nn.Dropout(0.5))
        tools = [
            torch.fx.symbolic_trace,
            lambda m: torch.compile(m, backend="eager", fullgraph=True),
        ]
        if hasattr(torch.jit, "script"):  # gone from torch 2.16
            tools += [torch.jit.script, lambda m: torch.jit.trace(m, x, check_trace=False)]
        for tool in tools:
            made = tool(module)
            assert made(x).unique().tolist() == [0, 2]
            assert not torch.equal(made(x), made(x))
