"""Time and peak memory of sampled HOG-GCN as a power-law graph grows from ogbn-arxiv's size."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import click
from tabulate import tabulate

import hogzoo
from benchmarks.timing import machine
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer

ARXIV_NODES, ARXIV_DEGREE = 169_343, 13.7


def _measure(times: float) -> dict[str, float]:
    hogzoo.train(batch_size=256, max_pairs=0, epochs=1)  # compiles, or loads, the kernels
    nodes = int(times * ARXIV_NODES)
    data = hogzoo.generate(nodes, 40, 0.6, ARXIV_DEGREE, 128, power_law=2.5, num_splits=1)
    started = perf_counter()
    trainer = Runner(
        Request.of("hog-gcn", {"device": "cpu", "batch_size": 1024}), Preparer(data)
    ).trainer()
    prepared = perf_counter()
    trainer.train_pass(1)
    trained = perf_counter()
    trainer.logits(trainer.targets.val)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "nodes": nodes,
        "pairs": len(trainer.problem.relations["pairs"].weight),
        "prepare s": prepared - started,
        "epoch s": trained - prepared,
        "validate s": perf_counter() - trained,
        "total s": perf_counter() - started,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
    }


@click.command(help=__doc__)
@click.option("--times", default="1,10", help="Multiples of ogbn-arxiv's size.")
def main(times: str) -> None:
    rows = []
    for multiple in times.split(","):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
            rows.append(fresh_process.submit(_measure, float(multiple)).result())
    growth = {key: f"{rows[-1][key] / rows[0][key]:.1f}x" for key in rows[0]}
    cells = [
        {key: f"{value:,.1f}".removesuffix(".0") for key, value in row.items()} for row in rows
    ]
    print(f"{machine()}\n\n{tabulate([*cells, growth], 'keys', 'github', disable_numparse=True)}")


if __name__ == "__main__":
    main()
