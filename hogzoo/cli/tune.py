"""``hogzoo tune``."""

from pathlib import Path
from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import data_option, table_options
from hogzoo.cli.output import json_option, json_text, percent, table_text
from hogzoo.cli.training_options import (
    SPLITS,
    load_data,
    model_option,
    prune_option,
    seed_option,
    training_options,
)


@click.command(cls=Command, context_settings={"show_default": True})
@model_option
@data_option
@table_options
@click.option("--trials", default=30, type=click.IntRange(1), help="In all, with earlier ones.")
@click.option("--splits", default="0", **SPLITS, help="Trials are scored by their mean.")
@seed_option
@prune_option
@training_options
@click.option("--out", required=True, metavar="DIR", help="A folder for the study. It resumes.")
@click.option("--storage", metavar="URL", help="A database that several machines share.")
@json_option
def tune(
    model: str,
    data: str | None,
    tables: dict[str, Any],
    reading: dict[str, Any],
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> str:
    """Search a model's settings, on validation scores only."""
    from hogzoo.models import find_model
    from hogzoo.tuning.tune import tune

    found = find_model(model)
    found.Config.parse(settings)
    tuning = tune(found, load_data(data, tables, reading), progress=True, **options, **settings)
    if as_json:
        return json_text(tuning.as_dict())
    return (
        f"{table_text(tuning.settings.items()) or 'The defaults were best.'}\n\n"
        f"{tuning.model} on {tuning.data}: validation {tuning.metric} {percent(tuning.best.val)} "
        f"in trial {tuning.best.number}, and {percent(tuning.trials[0].val)} with the defaults."
        f"\nUse it with --settings {Path(options['out'], 'settings.json')}"
    )
