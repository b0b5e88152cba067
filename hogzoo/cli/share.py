"""``hogzoo share``."""

from pathlib import Path
from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.run_options import run_options


@click.command(cls=Command)
@click.option("--out", required=True, metavar="RUN", help="A folder for the copy.")
@run_options
@click.option("--overwrite", is_flag=True, help="Replace the run in that folder.")
def share(run: Path, out: str, overwrite: bool, **options: Any) -> str:
    """Copy a run without its graph, features, ids and labels."""
    from hogzoo.runs.store import load_run

    if Path(out).expanduser().resolve() == run.expanduser().resolve():
        raise click.UsageError("The copy needs a folder of its own.")
    load_run(run, **options).save(out, overwrite=overwrite, data=False)
    return f"Wrote {out}. It still has the names of columns, categories and words, and quantiles."
