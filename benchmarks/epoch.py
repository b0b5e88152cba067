"""Full-batch epochs, each a training step and a validation pass, against the strongest peer.

Where a library offers several ways to write a model, a short trial chooses its fastest for each
graph. Input dropout is off unless it is set, which is the peers' best case.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import click
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

import hogzoo
from benchmarks.graphs import load
from benchmarks.peers import InDGL, InPyG, InTorch, SparseFeatures
from benchmarks.plain_models import PlainHOGGCN, PlainStack
from benchmarks.stock_layers import FORMS, StockStack
from benchmarks.timing import OURS, STRONGEST, race, report, with_strongest
from hogzoo.kernels.memory import free_memory
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer

GRAPHS = "texas,chameleon-filtered,cora,pubmed,minesweeper,tolokers,dense-128"
OPERATIONS = {"torch": InTorch, "DGL": InDGL, "PyG": InPyG}
Forward = Callable[[Tensor | None], list[Tensor]]


def full_batch_trainer(model: str, data: hogzoo.Dataset, settings: dict[str, Any]) -> Trainer:
    request = Request.of(model, {"device": "cpu", "batch_size": 0} | settings)
    return Runner(request, Preparer(data)).trainer()


def _ways(peer: str, name: str, trainer: Trainer, x: Tensor) -> Iterator[tuple[nn.Module, Forward]]:
    (edges,) = trainer.problem.relations.values()
    edges = replace(edges, weight=edges.weight.to(x.device))
    if name != "hog-gcn" and peer in FORMS:
        for form in FORMS[peer](name, edges):
            model = StockStack(trainer.model, form).to(x.device)
            yield model, partial(model, x)
    # PyG holds several tensors of edges x width.
    messages = 4 * len(edges.weight) * min(x.shape[1], trainer.config.hidden)
    if peer != "PyG" or (name == "hog-gcn" and 5 * messages < free_memory(x.device)):
        model = (PlainHOGGCN if name == "hog-gcn" else PlainStack)(trainer.model)
        hops = [OPERATIONS[peer](edges.graph, edges.weight)] * len(model.convs)
        yield model, partial(model, hops, SparseFeatures.if_faster(x))


def _epoch(
    trainer: Trainer, data: hogzoo.Dataset, model: Any, forward: Forward
) -> Callable[[], float]:
    config, split = trainer.config, data.splits[0]
    labels, known = data.labels[split.train], torch.zeros(data.num_nodes, data.num_classes)
    known[split.train] = one_hot(labels, data.num_classes).float()
    labels, known, train, val = (
        each.to(trainer.plan.device) for each in (labels, known, split.train, split.val)
    )
    groups = [
        {"params": [parameter for name, parameter in model.named_parameters() if name != "log_t"]}
    ]
    if hasattr(model, "log_t"):
        groups.append({"params": [model.log_t], "weight_decay": 0})
    optimiser = torch.optim.Adam(groups, config.lr, weight_decay=config.weight_decay, fused=True)

    @torch.no_grad()
    def logits() -> Tensor:
        model.eval()
        return forward(None)[0]

    def epoch() -> float:
        optimiser.zero_grad()
        model.train()
        outputs = (out.index_select(0, train) for out in forward(known))
        sum(cross_entropy(out, labels) for out in outputs).backward()
        optimiser.step()
        return data.score(logits()[val].cpu(), split.val)

    ours = trainer.logits(torch.arange(data.num_nodes))
    torch.testing.assert_close(logits().cpu(), ours, rtol=1e-3, atol=1e-4)
    return epoch


def _fastest(epochs: list[Callable[[], float]]) -> tuple[float, Callable[[], float]]:
    trial = race({str(at): epoch for at, epoch in enumerate(epochs)}, seconds=0.05, rounds=1)
    return min(trial.values()), epochs[int(min(trial, key=trial.get))]


def _time(
    model: str, name: str, peers: list[str], settings: dict[str, str], compiled: bool
) -> dict[str, float]:
    data = load(name)
    trainer = full_batch_trainer(model, data, settings)
    trials, sides, x = {}, {}, data.features.to_dense().to(trainer.plan.device)
    for peer in peers:
        ways = list(_ways(peer, model, trainer, x))
        if compiled:
            torch.compiler.reset()
            again = _ways(peer, model, trainer, x)
            ways += [(module, torch.compile(forward, dynamic=False)) for module, forward in again]
        if ways:
            trials[peer], sides[peer] = _fastest([_epoch(trainer, data, *way) for way in ways])
    # A peer that is far behind keeps its time from the trial.
    close = {peer: sides[peer] for peer in sides if trials[peer] < 2 * min(trials.values())}
    return with_strongest(trials | race({OURS: trainer.epoch} | close, seconds=0.45))


@click.command(help=__doc__)
@click.option("--models", default="gcn,sage,gat,hog-gcn")
@click.option("--data", default=GRAPHS, help="Names, or dense-128, dense-300, dense-768.")
@click.option("--peers", default=",".join(OPERATIONS))
@click.option("--compile", "compiled", is_flag=True, help="Also try torch.compile on each peer.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Such as device=cuda.")
def main(models: str, data: str, peers: str, compiled: bool, settings: tuple[str, ...]) -> None:
    # hogzoo avoids denormal numbers, which weight decay makes and which are slow; so may the peers.
    torch.set_flush_denormal(True)
    chosen = peers.split(",")
    changed = {"input_dropout": "0"} | dict(pair.split("=") for pair in settings)
    for model in models.split(","):
        results = {name: _time(model, name, chosen, changed, compiled) for name in data.split(",")}
        report(f"{model} epoch", results, [*chosen, STRONGEST])


if __name__ == "__main__":
    main()
