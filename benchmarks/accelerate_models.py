"""Whole training epochs of plain DGL models, with and without ``hogzoo.accelerate()``."""

import copy
import warnings
from collections.abc import Callable, Iterable

import click
import dgl
import torch
from dgl.nn import GATConv, GraphConv, SAGEConv
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.accelerate import both_sides, uneven_graph
from benchmarks.timing import report

FEATURES, CLASSES, BATCH, FANOUT = 128, 10, 1024, 10


class Net(nn.Module):
    def __init__(self, convs: list[nn.Module], activation: Callable, dropout: float) -> None:
        super().__init__()
        self.convs, self.activation = nn.ModuleList(convs), activation
        self.dropout = nn.Dropout(dropout)

    def forward(self, blocks: list[dgl.DGLGraph], x: Tensor) -> Tensor:
        for conv, block in zip(self.convs[:-1], blocks, strict=False):
            x = self.dropout(self.activation(conv(block, x).flatten(1)))
        return self.convs[-1](blocks[-1], x).flatten(1)


def _sage(*widths: int) -> Net:
    pairs = zip((FEATURES, *widths), (*widths, CLASSES), strict=True)
    return Net([SAGEConv(*pair, "mean") for pair in pairs], functional.relu, 0.5)


# The sizes and rates of dropout are those of DGL's examples.
MODELS: dict[str, Callable[[], Net]] = {
    "GCN": lambda: Net([GraphConv(FEATURES, 16), GraphConv(16, CLASSES)], functional.relu, 0.5),
    "GraphSAGE": lambda: _sage(256, 256),
    "GAT": lambda: Net(
        [GATConv(FEATURES, 8, 8, 0.6, 0.6), GATConv(64, CLASSES, 1, 0.6, 0.6)], functional.elu, 0.0
    ),
}


def epoch_of(model: Net, batches: Callable[[], Iterable[tuple]]) -> Callable[[], list[Tensor]]:
    """Each epoch starts from the same weights, so that the two sides' losses can be compared."""
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    weights, moments = copy.deepcopy((model.state_dict(), optimiser.state_dict()))

    def epoch() -> list[Tensor]:
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        losses = []
        for blocks, x, rows, labels in batches():
            loss = functional.cross_entropy(model(blocks, x)[rows], labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
        return losses

    return epoch


@click.command(help=__doc__)
@click.option("--nodes", default=50_000)
@click.option("--edges", default=800_000)
@click.option("--seconds", default=1.5, help="For each side of each row.")
def main(nodes: int, edges: int, seconds: float) -> None:
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    graph, train = uneven_graph(nodes, edges), torch.arange(0, nodes, 12)
    x, labels = torch.randn(nodes, FEATURES), torch.randint(CLASSES, (nodes,))

    def whole(depth: int) -> Callable[[], Iterable[tuple]]:
        return lambda: [([graph] * depth, x, train, labels[train])]

    def sampled(depth: int) -> Callable[[], Iterable[tuple]]:
        sampler = dgl.dataloading.NeighborSampler([FANOUT] * depth)
        loader = dgl.dataloading.DataLoader(graph, train, sampler, batch_size=BATCH)
        return lambda: ((blocks, x[ins], slice(None), labels[outs]) for ins, outs, blocks in loader)

    results = {}
    for name, make in MODELS.items():
        for mode, batches in (("full-batch", whole), ("sampled", sampled)):
            model = make()
            draw = batches(len(model.convs))
            # On several threads DGL's sampler does not repeat a seed, so one draw is checked.
            epoch, replay = epoch_of(model, draw), epoch_of(model, list(draw()).copy)
            results[f"{name}, {mode}"] = both_sides(epoch, seconds, replay)
    sizes = f"{nodes:,} nodes, {graph.num_edges():,} edges, {len(train):,} training nodes"
    report(f"A training epoch, with any sampling; {sizes}", results, ["DGL"])


if __name__ == "__main__":
    main()
