"""``hogzoo explain``."""

from pathlib import Path
from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.run_options import run_options


@click.command(cls=Command)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for explain.html.",
)
@click.option("--node", metavar="ID", help="Whose neighbours.  [default: a typical test node]")
@click.option("--points", default=2000, show_default=True, help="The most nodes in the t-SNE.")
@click.option("--columns", type=int, help="The most columns to measure.  [default: up to 32]")
@run_options
def explain(
    run: Path, out: Path, node: str | None, points: int, columns: int | None, **options: Any
) -> str:
    """Show what a saved run has learned, as one HTML page."""
    from hogzoo.explaining.explain import explain
    from hogzoo.runs.store import load_run

    found = explain(load_run(run, **options), out, node=node, points=points, columns=columns)
    return f"Wrote {found.path}, from {found.model} trained on split {found.split}."
