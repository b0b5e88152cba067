"""hog-plus and boosted-trees on folders of tables, from the files to a saved run."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from time import perf_counter, process_time
from typing import Any

import click
import numpy as np
import torch
from tabulate import tabulate

import hogzoo
from hogzoo.data import Dataset, Split

MODELS = ("boosted-trees", "hog-plus")


def with_split(folder: Path, number: int) -> Dataset:
    """Split 0 is the table's own. The others deal its nodes again, into sets of the same sizes."""
    data = hogzoo.load(folder, unlisted="add")
    own = data.split(0)
    if number:
        nodes = torch.cat([own.train, own.val, own.test]).sort().values
        dealt = nodes[np.random.default_rng(number).permutation(len(nodes))]
        parts = dealt.split([len(own.train), len(own.val), len(own.test)])
        own = Split(*(part.sort().values for part in parts))
    return replace(data, splits=(own,))


def measure(folder: Path, model: str, split: int, out: Path) -> dict[str, Any]:
    started, cpu_started = perf_counter(), process_time()
    run = hogzoo.train(model, with_split(folder, split), out=out, overwrite=True)
    times = {"seconds": perf_counter() - started, "cpu": process_time() - cpu_started}
    return {"metric": run.data.metric, "val": run.val_score, "test": run.test_score} | times


@click.command()
@click.argument("tasks", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="It resumes.")
@click.option("--splits", default=3, type=click.IntRange(1))
def main(tasks: Path, out: Path, splits: int) -> None:
    """Mean test scores and times on each folder in TASKS that has nodes.csv and edges.csv."""
    folders = sorted(file.parent for file in tasks.glob("*/nodes.csv"))
    found: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for split in range(splits):
        for folder in folders:
            for model in MODELS:
                file = out / f"{folder.name}-{model}-{split}.json"
                if not file.exists():
                    file.write_text(json.dumps(measure(folder, model, split, file.with_suffix(""))))
                found.setdefault((folder.name, model), []).append(json.loads(file.read_text()))

    def means(task: str, key: str) -> list[float]:
        return [fmean(run[key] for run in found[task, model]) for model in MODELS]

    rows = [
        [
            task,
            found[task, MODELS[0]][0]["metric"],
            *(100 * mean for mean in means(task, "test")),
            *means(task, "seconds"),
            *means(task, "cpu"),
        ]
        for task in (folder.name for folder in folders)
    ]
    headers = [f"{model}{unit}" for unit in ("", ", s", ", CPU s") for model in MODELS]
    click.echo(tabulate(rows, ["Task", "Metric", *headers], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
