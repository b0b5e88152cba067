"""Two R-GCN layers, forward and backward, beside DGL's and PyG's: ``python -m benchmarks.rgcn``."""

from collections.abc import Callable
from functools import partial

import dgl
import torch
from torch import Tensor, nn

from benchmarks import pyg
from benchmarks.timing import OURS, race, report
from hogzoo.core import Batch, Edges, Sizes, Source, Step
from hogzoo.graph.typed import TypedNeighbours
from hogzoo.models.rgcn import RGCN

NODES, EDGES, WIDTH, CLASSES = 10_000, 200_000, 64, 8


def _pass(module: nn.Module, outputs: Callable[[], Tensor]) -> None:
    module.zero_grad()
    outputs().square().mean().backward()


def sides(types: int) -> dict[str, Callable[[], object]]:
    torch.manual_seed(0)
    given, x = dgl.rand_graph(NODES, EDGES), torch.randn(NODES, WIDTH)
    given.edata[dgl.ETYPE] = torch.randint(types, (EDGES,))
    relation = TypedNeighbours()(Source(given, x))
    assert relation.types is not None
    config = RGCN.Config(hidden=WIDTH, dropout=0, input_dropout=0)
    model = RGCN(config, Sizes(WIDTH, CLASSES, NODES, {}, edge_types=types))
    step = Step({"edges": Edges(relation.graph, relation.weight, None, relation.types)}, NODES)
    batch = Batch({"x": x, "type": torch.zeros(NODES, dtype=torch.int64)}, [step] * 2)

    # The peers get the same edges, sorted by type as DGL's fastest path asks.
    kinds, order = relation.types.sort()
    ends = torch.stack(relation.graph.edges()).long()[:, order]
    graph, norm = dgl.graph(tuple(ends), num_nodes=NODES), relation.weight[order, None]
    bases = config.bases if 2 * types > config.bases else None
    by_dgl = nn.ModuleList(
        dgl.nn.RelGraphConv(WIDTH, width, 2 * types, bases and "basis", bases)
        for width in (WIDTH, CLASSES)
    )
    by_pyg = nn.ModuleList(
        pyg.nn.RGCNConv(WIDTH, width, 2 * types, bases) for width in (WIDTH, CLASSES)
    )

    def with_dgl() -> Tensor:
        first, second = (partial(conv, etypes=kinds, norm=norm, presorted=True) for conv in by_dgl)
        return second(graph, first(graph, x).relu())

    def with_pyg() -> Tensor:
        return by_pyg[1](by_pyg[0](x, ends, kinds).relu(), ends, kinds)

    return {
        OURS: partial(_pass, model, lambda: model(batch).logits),
        "DGL": partial(_pass, by_dgl, with_dgl),
        "PyG": partial(_pass, by_pyg, with_pyg),
    }


if __name__ == "__main__":
    results = {f"{types} types": race(sides(types)) for types in (2, 10, 100)}
    report(f"R-GCN on {NODES:,} nodes and {EDGES:,} directed edges", results, ["DGL", "PyG"])
