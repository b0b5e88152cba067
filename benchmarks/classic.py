"""Full-batch epochs of GCN, GraphSAGE and GAT against DGL's and PyG's own layers.

An epoch is a training step and a validation pass. Where a library offers several ways to write a
model, a short trial chooses its fastest one for each graph.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import dgl
import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.utils import to_torch_csr_tensor

import hogzoo
from benchmarks.graphs import load
from benchmarks.timing import OURS, race, report
from hogzoo.core import Relation
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer

GRAPHS = "cora,pubmed,film,minesweeper,tolokers"
FASTER = "the faster"


class Form(NamedTuple):
    """One way to write a model: a library's layer for each of ours, and how to call one."""

    make: Callable[[Any], nn.Module]
    call: Callable[[nn.Module, Tensor], Tensor]


def _holding(layer: nn.Module, weights: dict[str, Tensor]) -> nn.Module:
    shapes = {name: value.shape for name, value in layer.state_dict().items()}
    layer.load_state_dict({name: value.reshape(shapes[name]) for name, value in weights.items()})
    return layer


def _dgl_forms(model: str, edges: Relation) -> Iterator[Form]:
    graph = edges.graph.clone()
    graph.create_formats_()

    def sage(conv: Any) -> nn.Module:
        weights = {"fc_neigh.weight": conv.weight.T, "fc_self.weight": conv.root_weight.T}
        layer = dgl.nn.SAGEConv(*conv.weight.shape, "mean")
        return _holding(layer, weights | {"fc_self.bias": conv.bias})

    def gcn(conv: Any, norm: str = "both") -> nn.Module:
        layer = dgl.nn.GraphConv(*conv.weight.shape, norm, allow_zero_in_degree=True)
        return _holding(layer, {"weight": conv.weight, "bias": conv.bias})

    def gat(conv: Any) -> nn.Module:
        (heads, width, _), (left, right) = conv.scorers.shape, conv.scorers.unbind(2)
        options = {"attn_drop": conv.dropout, "allow_zero_in_degree": True}
        weights = {"fc.weight": conv.weight.T, "attn_l": left, "attn_r": right, "bias": conv.bias}
        return _holding(dgl.nn.GATConv(len(conv.weight), width, heads, **options), weights)

    make = {"gcn": gcn, "sage": sage, "gat": gat}[model]
    yield Form(make, lambda layer, x: layer(graph, x).flatten(1))
    if model == "gcn":
        cached = edges.weight
        yield Form(lambda conv: gcn(conv, "none"), lambda layer, x: layer(graph, x, None, cached))


def _pyg_forms(model: str, edges: Relation) -> Iterator[Form]:
    index = torch.stack(edges.graph.edges()).long()

    def sage(conv: Any) -> nn.Module:
        weights = {"lin_l.weight": conv.weight.T, "lin_r.weight": conv.root_weight.T}
        return _holding(pyg.SAGEConv(*conv.weight.shape), weights | {"lin_l.bias": conv.bias})

    def gcn(conv: Any) -> nn.Module:
        layer = pyg.GCNConv(*conv.weight.shape, normalize=False)
        return _holding(layer, {"lin.weight": conv.weight.T, "bias": conv.bias})

    def gat(conv: Any) -> nn.Module:
        (heads, width, _), (left, right) = conv.scorers.shape, conv.scorers.unbind(2)
        options = {"dropout": conv.dropout, "add_self_loops": False}
        weights = {"att_src": left, "att_dst": right, "bias": conv.bias}
        layer = pyg.GATConv(len(conv.weight), width, heads, **options)
        return _holding(layer, weights | {"lin.weight": conv.weight.T})

    make = {"gcn": gcn, "sage": sage, "gat": gat}[model]
    cached = [edges.weight] if model == "gcn" else []
    yield Form(make, lambda layer, x: layer(x, index, *cached))
    # GATConv turns a sparse adjacency back into a list of edges.
    if model != "gat":
        matrix = to_torch_csr_tensor(index.flip(0), *cached, size=edges.graph.num_nodes())
        yield Form(make, lambda layer, x: layer(x, matrix))


PEERS = {"DGL": _dgl_forms, "PyG": _pyg_forms}


def _plain_epoch(trainer: Trainer, data: hogzoo.Dataset, form: Form) -> Callable[[], float]:
    config, split = trainer.config, data.splits[0]
    features, labels = data.features.to_dense(), data.labels
    layers = nn.ModuleList(map(form.make, trainer.model.convs))
    options = {"weight_decay": config.weight_decay, "fused": True}
    optimiser = torch.optim.Adam(layers.parameters(), config.lr, **options)

    def logits(training: bool) -> Tensor:
        layers.train(training)
        x = form.call(layers[0], dropout(features, config.input_dropout, training))
        for layer in layers[1:]:
            x = form.call(layer, dropout(x.relu_(), config.dropout, training))
        return x

    with torch.no_grad():
        ours = trainer.logits(torch.arange(data.num_nodes))
        torch.testing.assert_close(logits(False), ours, rtol=1e-3, atol=1e-4)

    def epoch() -> float:
        optimiser.zero_grad()
        cross_entropy(logits(True)[split.train], labels[split.train]).backward()
        optimiser.step()
        with torch.no_grad():
            return data.score(logits(False)[split.val], split.val)

    return epoch


def _fastest(epochs: list[Callable[[], float]]) -> Callable[[], float]:
    if len(epochs) == 1:
        return epochs[0]
    trial = race({str(at): epoch for at, epoch in enumerate(epochs)}, seconds=0.1, rounds=1)
    return epochs[int(min(trial, key=trial.get))]


def _time(model: str, name: str, settings: dict[str, str]) -> dict[str, float]:
    data = load(name)
    runner = Runner(
        Request.of(model, settings | {"device": "cpu", "batch_size": 0}), Preparer(data)
    )
    trainer = runner.trainer()
    sides = {OURS: trainer.epoch}
    for peer, forms in PEERS.items():
        each = forms(model, trainer.problem.relations["edges"])
        sides[peer] = _fastest([_plain_epoch(trainer, data, form) for form in each])
    times = race(sides, seconds=0.6)
    return times | {FASTER: min(times[peer] for peer in PEERS)}


@click.command(help=__doc__)
@click.option("--models", default="gcn,sage,gat")
@click.option("--data", default=GRAPHS, help="Names, or dense-128, dense-300, dense-768.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Sizes and rates.")
def main(models: str, data: str, settings: tuple[str, ...]) -> None:
    # hogzoo avoids denormal numbers, which weight decay makes and which are slow; so may the peers.
    torch.set_flush_denormal(True)
    warnings.filterwarnings("ignore", "Sparse")  # torch's notices that its CSR tensors are in beta
    changed = dict(pair.split("=") for pair in settings)
    for model in models.split(","):
        results = {name: _time(model, name, changed) for name in data.split(",")}
        report(f"{model} epoch", results, [*PEERS, FASTER])


if __name__ == "__main__":
    main()
