"""``hogzoo partition``."""

from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import NAMES, data_option, table_options
from hogzoo.cli.training_options import SPLITS, _settings, load_data


@click.command(cls=Command)
@data_option
@table_options
@click.option("--parts", required=True, type=click.IntRange(1), help="One for each machine.")
@click.option("--out", required=True, metavar="DIR", help="A new folder.")
@click.option(
    "--model",
    "models",
    **NAMES,
    metavar="NAME,NAME",
    help="Those to prepare for.  [default: hog-gcn,sage,gcn]",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="A setting that changes what is prepared, such as k. Repeatable.",
)
@click.option("--splits", default="0", **SPLITS, help="For models that spread labels beforehand.")
@click.option("--split-seed", type=click.IntRange(0), help="Ten random splits, not the data's own.")
def partition(
    data: str | None,
    tables: dict[str, Any],
    split_seed: int | None,
    models: list[str] | None,
    settings: dict[str, Any],
    **options: Any,
) -> str:
    """Divide a graph among machines, in DGL's partition format."""
    from hogzoo.runs.partition import describe, partition

    loaded = load_data(data, {"on_disk": False} | tables, {"split_seed": split_seed})
    return describe(partition(loaded, models=models or None, **options, **settings))
