"""Every model's epoch (training step and validation pass) with its defaults, to find outliers."""

import click
from tabulate import tabulate

from benchmarks.graphs import load
from benchmarks.timing import machine, race
from hogzoo.models import MODELS
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer


def _milliseconds(model: str, preparer: Preparer) -> float:
    trainer = Runner(Request.of(model, {"batch_size": 0}), preparer).trainer()
    return race({model: trainer.epoch}, seconds=0.2, rounds=2)[model]


@click.command(help=__doc__)
@click.option("--data", default="cora,pubmed,dense-128")
@click.option("--models", default=",".join(sorted(MODELS)))
def main(data: str, models: str) -> None:
    preparers = {name: Preparer(load(name)) for name in data.split(",")}
    rows = [
        [f"`{model}`", *(_milliseconds(model, preparer) for preparer in preparers.values())]
        for model in models.split(",")
    ]
    headers = ["", *(f"{name} ms" for name in preparers)]
    print(f"{machine()}\n\n{tabulate(rows, headers, 'github', floatfmt='.1f')}")


if __name__ == "__main__":
    main()
