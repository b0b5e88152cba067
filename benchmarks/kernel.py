"""``weighted_sum`` and its gradients, with and without weights, against DGL and torch.sparse."""

from collections.abc import Callable
from functools import partial

import click
import dgl
import torch
from torch import Tensor

from benchmarks.graphs import load
from benchmarks.peers import Layout, ends_of
from benchmarks.timing import OURS, race, report
from hogzoo.graph import k_hop_graph
from hogzoo.nn import weighted_sum

Side = Callable[[], tuple[Tensor, ...]]


def with_gradients(forward: Callable[..., Tensor], *inputs_and_grad: Tensor) -> Side:
    *inputs, grad = inputs_and_grad
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]

    def run() -> tuple[Tensor, ...]:
        out = forward(*inputs)
        return out, *torch.autograd.grad(out, inputs, grad)

    return run


def _layout(graph: dgl.DGLGraph, device: torch.device) -> Layout:
    return Layout(*ends_of(graph, device).flip(0), (graph.num_nodes(),) * 2)


def torch_sparse(graph: dgl.DGLGraph, feat: Tensor, weight: Tensor, grad: Tensor) -> Side:
    """Two CSR products and ``sampled_addmm``. Each call has new weights, as in training."""
    layout = _layout(graph, feat.device)
    return with_gradients(lambda x, w: layout.times(w.view(-1), x), feat, weight, grad)


def check_agreement(sides: dict[str, Side]) -> None:
    expected = sides[OURS]()
    for side in sides.values():
        for ours, theirs in zip(expected, side(), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-2)


def _weighted(graph: dgl.DGLGraph, feat: Tensor, grad: Tensor) -> dict[str, Side]:
    inputs = feat, torch.rand(graph.num_edges()), grad
    return {
        OURS: with_gradients(partial(weighted_sum, graph), *inputs),
        "DGL": with_gradients(partial(dgl.ops.u_mul_e_sum, graph), *inputs),
        "torch.sparse": torch_sparse(graph, *inputs),
    }


def _unweighted(graph: dgl.DGLGraph, feat: Tensor, grad: Tensor) -> dict[str, Side]:
    layout, ones = _layout(graph, feat.device), torch.ones(graph.num_edges())
    return {
        OURS: with_gradients(lambda feat: weighted_sum(graph, feat, None), feat, grad),
        "DGL": with_gradients(partial(dgl.ops.copy_u_sum, graph), feat, grad),
        "torch.sparse": with_gradients(partial(layout.times, ones), feat, grad),
    }


SUMS = {"weighted": (_weighted, (48, 64, 256)), "unweighted": (_unweighted, (16, 64, 256))}


def _graph(name: str) -> dgl.DGLGraph:
    return k_hop_graph(load(name.removesuffix("^2")).graph.int(), 2 if name.endswith("^2") else 1)


@click.command(help=__doc__)
@click.option("--sums", default=",".join(SUMS))
@click.option("--data", default="cora^2,pubmed^2,pubmed,squirrel,tolokers", help="^2 is A + A^2.")
@click.option("--widths", help="In place of each sum's own three.")
def main(sums: str, data: str, widths: str | None) -> None:
    graphs = {name: _graph(name) for name in data.split(",")}
    for kind in sums.split(","):
        (make_sides, usual), results = SUMS[kind], {}
        for name, graph in graphs.items():
            for width in map(int, widths.split(",")) if widths else usual:
                sides = make_sides(graph, *torch.randn(2, graph.num_nodes(), width))
                check_agreement(sides)
                results[f"{name}, width {width}"] = race(sides, seconds=0.3)
        report(f"The {kind} sum, forward and gradients", results, ["DGL", "torch.sparse"])


if __name__ == "__main__":
    main()
