"""A full-batch HOG-GCN epoch (training step and validation pass) against plain DGL and PyG."""

from collections.abc import Callable
from typing import Any

import click
import psutil
import torch
from torch.nn.functional import cross_entropy, one_hot

import hogzoo
from benchmarks.graphs import PAPER, load
from benchmarks.plain_hog_gcn import InDGL, InPyG, PlainHOGGCN
from benchmarks.timing import OURS, race, report
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer


def _plain_epoch(trainer: Trainer, data: hogzoo.Dataset, hop: Any) -> Callable[[], float]:
    model, config, split = PlainHOGGCN(trainer.model), trainer.config, data.splits[0]
    features, labels, hops = data.features.to_dense(), data.labels, [hop, hop]
    known = torch.zeros(data.num_nodes, data.num_classes)
    known[split.train] = one_hot(labels[split.train], data.num_classes).float()
    groups = [{"params": model.dense_parameters()}, {"params": [model.log_t], "weight_decay": 0}]
    optimiser = torch.optim.Adam(groups, config.lr, weight_decay=config.weight_decay, fused=True)

    with torch.no_grad():
        ours = trainer.predictor.logits(torch.arange(data.num_nodes))
        torch.testing.assert_close(model.eval()(hops, features)[0], ours, rtol=1e-3, atol=1e-4)

    def epoch() -> float:
        optimiser.zero_grad()
        outputs = model.train()(hops, features, known)
        sum(cross_entropy(out[split.train], labels[split.train]) for out in outputs).backward()
        optimiser.step()
        with torch.no_grad():
            return data.score(model.eval()(hops, features)[0][split.val], split.val)

    return epoch


def _time(name: str, peers: list[str], settings: dict[str, str]) -> dict[str, float]:
    data = load(name)
    runner = Runner(
        Request.of("hog-gcn", settings | {"device": "cpu", "batch_size": 0}), Preparer(data)
    )
    trainer = runner.trainer()
    pairs = trainer.problem.relations["pairs"]
    sides = {OURS: trainer.epoch}
    if "DGL" in peers:
        sides["DGL"] = _plain_epoch(trainer, data, InDGL(pairs.graph, pairs.weight))
    # PyG holds several tensors of edges x width.
    messages = 4 * len(pairs.weight) * min(data.num_features, trainer.config.hidden)
    if "PyG" in peers and 5 * messages < psutil.virtual_memory().available:
        sides["PyG"] = _plain_epoch(trainer, data, InPyG(pairs.graph, pairs.weight))
    return race(sides)


@click.command(help=__doc__)
@click.option("--data", default=",".join(PAPER), help="Names, or dense-128, dense-300, dense-768.")
@click.option("--peers", default="DGL,PyG")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE")
def main(data: str, peers: str, settings: tuple[str, ...]) -> None:
    # hogzoo avoids denormal numbers, which weight decay makes and which are slow; so may the peers.
    torch.set_flush_denormal(True)
    chosen, changed = peers.split(","), dict(pair.split("=") for pair in settings)
    results = {name: _time(name, chosen, changed) for name in data.split(",")}
    report("HOG-GCN epoch", results, chosen)


if __name__ == "__main__":
    main()
