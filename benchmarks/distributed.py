"""DistDGL machines against one process: test scores, and each machine's peak memory.

The machines are network namespaces on this one, so it needs root, and says nothing of speed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import psutil
from tabulate import tabulate

from tests.distributed.machines import machines

_PIPE: dict[str, Any] = {"stdout": subprocess.PIPE, "text": True}


def _partition(data: str, parts: int, models: Sequence[str], out: Path) -> None:
    import hogzoo

    source: Any = data
    if data[0].isdigit():
        nodes, features = map(int, data.split("x"))
        source = hogzoo.generate(nodes, 5, 0.7, 6, features, num_splits=1)
        tenths = {part: ids[::10].clone() for part, ids in source.split(0).parts().items()}
        source = replace(source, splits=(replace(source.split(0), **tenths),))
    hogzoo.partition(source, parts, out, models=models)


def _held(processes: Sequence[psutil.Process]) -> int:
    """Private and shared memory, the latter once. Mapped files, such as libraries, are left out."""
    total, shared = 0, 0
    for process in processes:
        with suppress(OSError):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes = {line.split()[0]: int(line.split()[1]) for line in lines if line[:3] == "Rss"}
            total += sizes.get("RssAnon:", 0)
            shared = max(shared, sizes.get("RssShmem:", 0))
    return 1024 * (total + shared)


def _outcome(jobs: Sequence[Any], on_each: Sequence[Callable[[], Any]]) -> tuple[float, int]:
    peak = 0
    while any(job.poll() is None for job in jobs):
        found = [each() for each in on_each]
        for _ in range(20):
            peak = max(peak, *map(_held, found))
            time.sleep(0.05)
    if any(job.returncode for job in jobs):
        raise click.ClickException("Training failed.")
    return json.loads(jobs[0].communicate()[0])["test_mean"], peak


@click.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--data", default="pubmed", help="Or NODESxFEATURES, generated with a tenth labelled."
)
@click.option("--parts", default=2)
@click.option("--models", default="sage,hog-gcn")
@click.argument("options", nargs=-1)
def main(data: str, parts: int, models: str, options: tuple[str, ...]) -> None:
    """OPTIONS go to `hogzoo train` on both sides."""
    rows = []
    with tempfile.TemporaryDirectory() as folder, machines(parts) as several:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_partition, data, parts, models.split(","), Path(folder)).result()
        for model in models.split(","):
            train = "-m", "hogzoo", "train", "--json", "--model", model, "--data", folder, *options
            jobs = [machine.torchrun(*train, **_PIPE) for machine in several]
            theirs, each = _outcome(jobs, [machine.processes for machine in several])
            click.echo(f"{model} on {parts} machines: {theirs:.4f}, {each / 1e9:.2f} GB", err=True)
            alone = psutil.Popen([sys.executable, *train], **_PIPE)
            score, peak = _outcome([alone], [lambda alone=alone: [alone]])
            rows.append([model, score, theirs, peak / 1e9, each / 1e9, each / peak])
    headers = "model", "test, one", f"test, {parts}", "GB, one", "GB, the fullest", "share"
    click.echo(tabulate(rows, headers, floatfmt=".4f"))


if __name__ == "__main__":
    main()
