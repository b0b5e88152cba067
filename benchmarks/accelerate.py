"""Unchanged ``dgl.nn`` layers, forward and backward, with and without ``hogzoo.accelerate()``."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import click
import dgl
import torch
from dgl import nn as dglnn
from torch import nn

import hogzoo
from benchmarks.timing import OURS, race, report

HEADS = 4
LAYERS: dict[str, Callable[[int], nn.Module]] = {
    "GraphConv": lambda width: dglnn.GraphConv(width, width),
    "SAGEConv mean": lambda width: dglnn.SAGEConv(width, width, "mean"),
    "SAGEConv pool": lambda width: dglnn.SAGEConv(width, width, "pool"),
    "GINConv": lambda width: dglnn.GINConv(nn.Linear(width, width)),
    "TAGConv": lambda width: dglnn.TAGConv(width, width),
    "SGConv": lambda width: dglnn.SGConv(width, width, 2),
    "APPNPConv": lambda width: dglnn.APPNPConv(10, 0.1),
    "GATConv": lambda width: dglnn.GATConv(width, width // HEADS, HEADS),
    "GATv2Conv": lambda width: dglnn.GATv2Conv(width, width // HEADS, HEADS),
    "DotGatConv": lambda width: dglnn.DotGatConv(width, width // HEADS, HEADS),
    "AGNNConv": lambda width: dglnn.AGNNConv(),
    "EdgeConv": lambda width: dglnn.EdgeConv(width, width),
}


def uneven_graph(nodes: int, edges: int) -> dgl.DGLGraph:
    """Both directions of random pairs, with some hubs, and self-loops."""
    rng = torch.Generator().manual_seed(0)
    appeal = torch.rand(nodes, generator=rng).clamp(min=1e-4) ** -0.5
    ends = torch.multinomial(appeal, edges - nodes, True, generator=rng)[: (edges - nodes) // 2 * 2]
    return dgl.add_self_loop(dgl.to_bidirected(dgl.graph(tuple(ends.view(2, -1)), num_nodes=nodes)))


def both_sides(
    run: Callable[[], object], seconds: float, checked: Callable[[], object] | None = None
) -> dict[str, float]:
    """Time ``run``, once it (or ``checked``) gives the same tensors either way under one seed."""

    def seeded() -> object:
        torch.manual_seed(0)
        dgl.seed(0)
        return (checked or run)()

    expected = seeded()
    with hogzoo.accelerate():
        for ours, theirs in zip(seeded(), expected, strict=True):
            # Rounding can move a value across ReLU's corner or swap two maxima, so not each entry.
            assert (ours - theirs).norm() <= 1e-2 * theirs.norm() + 1e-3

    # As in a script, one call lasts for a whole turn.
    with ExitStack() as turn:

        def accelerated() -> None:
            turn.enter_context(hogzoo.accelerate())
            run()

        def plain() -> None:
            turn.close()
            run()

        return race({OURS: accelerated, "DGL": plain}, seconds)


def one_pass(layer: nn.Module, graph: dgl.DGLGraph, feat: torch.Tensor, grad: torch.Tensor) -> list:
    out = layer(graph, feat).flatten(1)
    return [out, *torch.autograd.grad(out, [feat, *layer.parameters()], grad)]


@click.command(help=__doc__)
@click.option("--nodes", default=22_470)
@click.option("--edges", default=364_000)
@click.option("--width", default=64)
@click.option("--data", help="A data set's graph in place of a generated one.")
@click.option("--seconds", default=0.75, help="For each side of each row.")
def main(nodes: int, edges: int, width: int, data: str | None, seconds: float) -> None:
    if data is None:
        graph = uneven_graph(nodes, edges)
    else:
        graph = dgl.add_self_loop(dgl.to_bidirected(hogzoo.load(data).graph.remove_self_loop()))
    feat, grad = torch.randn(2, graph.num_nodes(), width)
    results = {
        name: both_sides(
            partial(one_pass, make(width), graph, feat.requires_grad_(), grad), seconds
        )
        for name, make in LAYERS.items()
    }
    sizes = f"{graph.num_nodes():,} nodes, {graph.num_edges():,} edges, width {width}"
    report(f"One layer, forward and backward; {sizes}", results, ["DGL"])


if __name__ == "__main__":
    main()
