"""A sampled training epoch of HOG-GCN and of GraphSAGE against the same model in plain DGL."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import click
import dgl
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, one_hot

import hogzoo
from benchmarks.graphs import load
from benchmarks.peers import InDGL
from benchmarks.plain_models import PlainHOGGCN
from benchmarks.timing import OURS, race, report
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer

Loss = Callable[[Tensor, Tensor, list[dgl.DGLGraph]], Tensor]
Peer = tuple[Loss, list[torch.optim.Optimizer]]


def _adam(trainer: Trainer, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    config = trainer.config
    return torch.optim.Adam(parameters, config.lr, weight_decay=config.weight_decay, fused=True)


def _check(trainer: Trainer, logits: Callable[[Tensor, list[dgl.DGLGraph]], Tensor]) -> None:
    """With every neighbour, the peer computes what hogzoo does."""
    (relation,), nodes = trainer.problem.relations.values(), trainer.targets.val[:64]
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    inputs, _, blocks = sampler.sample(relation.graph.long(), nodes)
    with torch.no_grad():
        theirs = logits(inputs, blocks)
    torch.testing.assert_close(theirs, trainer.logits(nodes), rtol=1e-3, atol=1e-4)


def _hog_gcn(trainer: Trainer, data: hogzoo.Dataset) -> Peer:
    model, features = PlainHOGGCN(trainer.model), data.features.to_dense()
    walks, train = trainer.problem.relations["pairs"].weight, trainer.targets.train
    known = torch.zeros(data.num_nodes, data.num_classes)
    known[train] = one_hot(data.labels[train], data.num_classes).float()

    def hops(blocks: list[dgl.DGLGraph]) -> list[InDGL]:
        ids = [block.edata[dgl.EID] for block in blocks]
        return [InDGL(block, walks[at], at) for block, at in zip(blocks, ids, strict=True)]

    def loss(inputs: Tensor, outputs: Tensor, blocks: list[dgl.DGLGraph]) -> Tensor:
        rows = features.index_select(0, inputs), known.index_select(0, inputs)
        heads = model.train()(hops(blocks), *rows)
        return sum(cross_entropy(logits, data.labels[outputs]) for logits in heads)

    _check(trainer, lambda inputs, blocks: model.eval()(hops(blocks), features[inputs])[0])
    for_t = torch.optim.SparseAdam([model.log_t], trainer.config.lr)
    return loss, [_adam(trainer, model.dense_parameters()), for_t]


def _sage(trainer: Trainer, data: hogzoo.Dataset) -> Peer:
    config, features, layers = trainer.config, data.features.to_dense(), nn.ModuleList()
    for conv in trainer.model.convs:
        layers.append(layer := dgl.nn.SAGEConv(*conv.weight.shape, "mean"))
        weights = {"fc_neigh.weight": conv.weight.t(), "fc_self.weight": conv.root_weight.t()}
        layer.load_state_dict(weights | {"fc_self.bias": conv.bias})

    def logits(inputs: Tensor, blocks: list[dgl.DGLGraph], training: bool = False) -> Tensor:
        x = dropout(features.index_select(0, inputs), config.input_dropout, training)
        hidden = dropout(layers[0](blocks[0], x).relu(), config.dropout, training)
        return layers[1](blocks[1], hidden)

    def loss(inputs: Tensor, outputs: Tensor, blocks: list[dgl.DGLGraph]) -> Tensor:
        return cross_entropy(logits(inputs, blocks, training=True), data.labels[outputs])

    _check(trainer, logits)
    return loss, [_adam(trainer, list(layers.parameters()))]


PEERS = {"hog-gcn": _hog_gcn, "sage": _sage}


def _time(model: str, preparer: Preparer, batch_size: int, fanouts: list[int]) -> dict[str, float]:
    options = {"device": "cpu", "batch_size": batch_size, "fanout": fanouts}
    trainer = Runner(
        Request.of(model, {"hidden": 256, "lr_decay": False, **options}), preparer
    ).trainer()
    loss, optimisers = PEERS[model](trainer, preparer.data)
    (relation,), numbers = trainer.problem.relations.values(), count(1)
    loader = dgl.dataloading.DataLoader(
        relation.graph.long(),  # DGL 2.1.0's sampler corrupts blocks with int32 ids
        trainer.targets.train,
        dgl.dataloading.NeighborSampler(fanouts),
        batch_size=batch_size,
        shuffle=True,
    )

    def plain_epoch() -> None:
        for batch in loader:
            loss(*batch).backward()
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()

    return race({OURS: lambda: trainer.train_pass(next(numbers)), "DGL": plain_epoch}, 0)


@click.command(help=__doc__)
@click.option("--data", default="ogbn-arxiv")
@click.option("--models", default=",".join(PEERS))
@click.option("--batch-size", default=1024)
@click.option("--fanout", default="10,10")
@click.option("--batches", type=int, help="Time this many batches, not a whole epoch.")
def main(data: str, models: str, batch_size: int, fanout: str, batches: int | None) -> None:
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    loaded, fanouts = load(data), [int(part) for part in fanout.split(",")]
    if batches:
        split = loaded.splits[0]
        some = split.train[torch.randperm(len(split.train))[: batches * batch_size]].sort().values
        loaded = replace(loaded, splits=(replace(split, train=some),))
    preparer = Preparer(loaded)
    results = {model: _time(model, preparer, batch_size, fanouts) for model in models.split(",")}
    report(f"{batches} sampled batches" if batches else "Sampled epoch", results, ["DGL"])


if __name__ == "__main__":
    main()
