"""``hogzoo predict``."""

from pathlib import Path
from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import table_options
from hogzoo.cli.run_options import run_options

_FILE: dict[str, Any] = {"type": click.Path(dir_okay=False, path_type=Path), "metavar": "FILE"}


@click.command(cls=Command)
@click.option("--data", help="The graph to score.  [default: the one it was trained on]")
@table_options
@click.option("--out", required=True, help="Predictions, as .csv or .parquet.", **_FILE)
@click.option("--embeddings", help="Also write each node's embedding.", **_FILE)
@click.option("--pairs", help="Also write the learned T and H of each pair.", **_FILE)
@click.option("--use-labels", is_flag=True, help="Show the model the labels in the data.")
@run_options
@click.option("--overwrite", is_flag=True, help="Replace files that hold something else.")
def predict(
    run: Path,
    data: str | None,
    tables: dict[str, Any],
    out: Path,
    embeddings: Path | None,
    pairs: Path | None,
    use_labels: bool,
    overwrite: bool,
    **options: Any,
) -> str:
    """Write a saved run's predictions for every node."""
    from hogzoo.runs.predict import predict
    from hogzoo.runs.store import run_for

    paths = [path.resolve() for path in (out, embeddings, pairs) if path]
    if len(set(paths)) < len(paths):
        raise click.UsageError("--out, --embeddings and --pairs need different files.")
    loaded = run_for(run, data, **options)
    scored = predict(loaded, data, use_labels=use_labels, **tables)
    for note in scored.notes:
        click.echo(note, err=True)
    makers = (out, scored.table), (embeddings, scored.embedding_table), (pairs, scored.pair_table)
    for path, table in [(path, make()) for path, make in makers if path]:
        if table.write(path, overwrite):
            click.echo(
                "Text that starts like a formula has an apostrophe in front, for spreadsheets. "
                "A .parquet file keeps it as typed.",
                err=True,
            )
    written = ", ".join(str(path) for path, _ in makers if path)
    return f"Wrote {written}, from {loaded.model.name} trained on split {loaded.split}."
