"""``hogzoo tune``."""

from functools import cache
from pathlib import Path
from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import data_option, table_options
from hogzoo.cli.output import json_option, json_text, table_text
from hogzoo.cli.search_options import space_option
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
@space_option("KEY=VALUES")
@prune_option
@training_options
@click.option("--out", required=True, metavar="DIR", help="A folder for the study. It resumes.")
@click.option("--storage", metavar="URL", help="A database that several machines share.")
@json_option
def tune(
    model: str | None,
    data: str | None,
    tables: dict[str, Any],
    reading: dict[str, Any],
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> str:
    """Search a model's settings, on validation scores only."""
    from hogzoo.core.metrics import score_text
    from hogzoo.models import find_model
    from hogzoo.runs.request import default_model
    from hogzoo.tuning.tune import tune

    loaded = cache(lambda: load_data(data, tables, reading))  # after the checks, if they allow
    found = find_model(model or default_model(loaded()))
    found.Config.parse(settings)
    tuning = tune(found, loaded(), progress=True, **options, **settings)
    if as_json:
        return json_text(tuning.as_dict())
    best, first = (
        score_text(tuning.metric, trial.val) + " (approximate)" * trial.approximate
        for trial in (tuning.best, tuning.trials[0])
    )
    return (
        f"{table_text(tuning.settings.items()) or 'The defaults were best.'}\n\n"
        f"Searched {tuning.space}\n"
        f"{tuning.model} on {tuning.data}: validation {tuning.metric} {best} "
        f"in trial {tuning.best.number}, and {first} with the defaults."
        f"\nUse it with --settings {Path(options['out'], 'settings.json')}"
    )
