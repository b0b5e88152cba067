"""Training from disk: memory, growth with the graph, and an epoch against plain DGL."""

import os
import re
import tempfile
import threading
import warnings
from itertools import count
from pathlib import Path
from time import perf_counter, process_time, sleep

import click
import dgl
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

import hogzoo
from benchmarks import disk_graph
from benchmarks.timing import OURS, machine, race, report
from hogzoo.cache import cache_folder
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer

FOLDER = click.Path(path_type=Path)


@click.group(help=__doc__)
def main() -> None:
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--nodes", default=10_000_000)
@click.option("--edges", type=int, help="[default: ten for each node]")
@click.option("--features", default=128)
@click.option("--labelled", default=100_000)
@click.option("--dtype", default="float32")
def generate(
    folder: Path, nodes: int, edges: int, features: int, labelled: int, dtype: str
) -> None:
    """Write a power-law graph."""
    disk_graph.generate(folder, nodes, edges or 10 * nodes, features, labelled, dtype)


def _private_bytes() -> int:
    """On Linux: all but the pages of files, which the system takes back when it needs them."""
    status = Path("/proc/self/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status)))


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--model", default="sage")
@click.option("--epochs", default=1)
@click.option("--fanout", type=int)
@click.option("--out", type=FOLDER)
def run(folder: Path, model: str, epochs: int, fanout: int | None, out: Path | None) -> None:
    """From the files to a test score, with the peak of private memory, sampled every 10 ms."""
    peaks, started = [0], [perf_counter(), process_time()]

    def watch() -> None:
        while True:
            peaks[-1] = max(peaks[-1], _private_bytes())
            sleep(0.01)

    def lap(stage: str) -> None:
        now = [perf_counter(), process_time()]
        seconds, cpu = np.subtract(now, started)
        click.echo(f"{stage}: {seconds:.1f} s, {cpu:.1f} s of CPU, {peaks[-1] / 1e9:.2f} GB")
        started[:] = now
        peaks.append(0)

    threading.Thread(target=watch, daemon=True).start()
    data = hogzoo.load(folder, on_disk=True)
    lap("load")
    options = {"device": "cpu", "fanout": fanout, "out": out, "overwrite": bool(out)}
    callbacks = [lambda epoch: lap(f"epoch {epoch.number}")]
    found = hogzoo.train(model, data, epochs=epochs, callbacks=callbacks, **options)
    lap("test")
    click.echo(f"{found}; {found.plan}\n{machine()}\npeak: {max(peaks) / 1e9:.2f} GB")


def _trainer(model: str, folder: Path, **settings: object) -> Trainer:
    request = Request.of(model, {"device": "cpu", "lr_decay": False, **settings})
    return Runner(request, Preparer(hogzoo.load(folder, on_disk=True))).trainer()


@main.command()
@click.argument("folders", type=FOLDER, nargs=2)
@click.option("--model", default="sage")
def growth(folders: tuple[Path, Path], model: str) -> None:
    """Preparing with an empty cache, and an epoch with its validation, on two graphs."""
    home, rows = cache_folder(), []
    home.mkdir(parents=True, exist_ok=True)
    for folder in (folders[0], *folders):  # the first turn only loads the kernels
        with (folder / "edges.npy").open("rb") as file:  # so that both start in the page cache
            while file.read(1 << 24):
                pass
        with tempfile.TemporaryDirectory(dir=home) as cache:
            os.environ["HOGZOO_CACHE"], started = cache, perf_counter()
            trainer = _trainer(model, folder)
            prepared = perf_counter() - started
            epochs = [trainer.epoch().seconds for _ in range(4 if rows else 1)]
            rows.append((prepared, epochs[0], np.median(epochs[-3:])))
    click.echo(machine())
    for stage, small, large in zip(("prepare", "first epoch", "epoch"), *rows[1:], strict=True):
        click.echo(f"{model}, {stage}: {small:.2f} s and {large:.2f} s, {large / small:.1f}x")


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--hidden", default=256)
def epoch(folder: Path, hidden: int) -> None:
    """GraphSAGE's training pass. DGL has its graph in memory, and only the features mapped."""
    trainer = _trainer("sage", folder, hidden=hidden, batch_size=1024, fanout=10)
    config, layers = trainer.config, nn.ModuleList()
    features = np.load(folder / "feat.npy", mmap_mode="r")
    lists = hogzoo.load(folder, on_disk=True).graph.lists()
    arrays = torch.tensor(lists.indptr), torch.from_numpy(lists.ends.astype(np.int64))
    graph = dgl.graph(("csc", (*arrays, torch.arange(len(lists.ends)))), num_nodes=len(features))
    for conv in trainer.model.convs:
        layers.append(layer := dgl.nn.SAGEConv(*conv.weight.shape, "mean"))
        weights = {"fc_neigh.weight": conv.weight.t(), "fc_self.weight": conv.root_weight.t()}
        layer.load_state_dict(weights | {"fc_self.bias": conv.bias})

    def logits(inputs: Tensor, blocks: list[dgl.DGLGraph], training: bool) -> Tensor:
        x = torch.from_numpy(features.take(inputs.numpy(), 0)).float()
        state = layers[0](blocks[0], dropout(x, config.input_dropout, training)).relu()
        return layers[1](blocks[1], dropout(state, config.dropout, training))

    nodes = trainer.targets.val[:16]
    inputs, _, blocks = dgl.dataloading.MultiLayerFullNeighborSampler(2).sample(graph, nodes)
    with torch.no_grad():
        theirs = logits(inputs, blocks, False)
    torch.testing.assert_close(theirs, trainer.logits(nodes), rtol=1e-3, atol=1e-4)

    adam = torch.optim.Adam(
        layers.parameters(), config.lr, weight_decay=config.weight_decay, fused=True
    )
    sampler, numbers = dgl.dataloading.NeighborSampler([10, 10]), count(1)
    loader = dgl.dataloading.DataLoader(
        graph, trainer.targets.train, sampler, batch_size=1024, shuffle=True
    )

    def plain_epoch() -> None:
        for inputs, outputs, blocks in loader:
            cross_entropy(logits(inputs, blocks, True), trainer.labels[outputs]).backward()
            adam.step()
            adam.zero_grad()

    sides = {OURS: lambda: trainer.train_pass(next(numbers)), "DGL": plain_epoch}
    report("Sampled epoch from disk", {"sage": race(sides, 0)}, ["DGL"])


if __name__ == "__main__":
    main()
