"""``hogzoo train``."""

from typing import TYPE_CHECKING, Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import data_option, table_options
from hogzoo.cli.output import json_option, json_text, percent, table_text
from hogzoo.cli.training_options import (
    SPLITS,
    load_data,
    model_option,
    seed_option,
    training_options,
)
from hogzoo.errors import SettingError

if TYPE_CHECKING:
    from hogzoo.runs.run import Result


@click.command(cls=Command, context_settings={"show_default": True})
@model_option
@data_option
@table_options
@click.option("--splits", default="0", **SPLITS, help="Each trains a fresh model.")
@seed_option
@click.option("--settings", "file", metavar="FILE", help="From `hogzoo tune`; replaces presets.")
@click.option("--presets/--no-presets", default=True, help="Use settings shipped for this data.")
@training_options
@click.option("--out", metavar="RUN", help="A folder for checkpoints and the finished run.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in RUN.")
@click.option("--overwrite", is_flag=True, help="Replace the run in RUN, once this one finishes.")
@json_option
def train(
    model: str,
    data: str | None,
    tables: dict[str, Any],
    reading: dict[str, Any],
    file: str | None,
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> str | None:
    """Train a model and report its scores."""
    from hogzoo.models import find_model
    from hogzoo.runs.train import train_splits
    from hogzoo.training import Processes, choose_device, launched_processes

    if file is not None:
        model, tuned = _from_file(file, model)
        settings, options["presets"] = tuned | settings, False
    # Before the data loads, and before a key such as `seed` could pass for an option.
    found = find_model(model)
    found.Config.parse(settings)
    loaded = load_data(data, tables, reading)
    with launched_processes(choose_device(options["device"])):
        result = train_splits(found, loaded, progress=True, **options, **settings)
        if Processes.current().rank:
            return None
    return json_text(result.as_dict()) if as_json else _result_text(result)


def _from_file(file: str, model: str) -> tuple[str, dict[str, Any]]:
    """The model to train, and the file's settings for it."""
    from hogzoo.models import MODELS, find_model
    from hogzoo.saving.records import read_settings

    record = read_settings(file)
    source = click.get_current_context().get_parameter_source("model")
    # A file never names code to import.
    if source is click.core.ParameterSource.DEFAULT and record["model"] in MODELS:
        model = record["model"]
    if (name := find_model(model).name) != record["model"]:
        raise SettingError(f"{file} is for {record['model']}, not {name}. Name that with --model.")
    click.echo(f"Using settings for {name} on {record['data']}: {record['source']}.", err=True)
    return model, record["settings"]


def _result_text(result: "Result") -> str:
    first = result.runs[0]
    rows = [
        [run.split, run.epochs, run.best_epoch, percent(run.val_score), percent(run.test_score)]
        + [f"{value:.3f}" for value in run.model.report().values()]
        for run in result.runs
    ]
    table = table_text(rows, ("split", "epochs", "best", "val", "test", *first.model.report()))
    spread = f" ± {percent(result.test_std)} over {len(rows)} splits" if len(rows) > 1 else ""
    return (
        f"{table}\n\n{first.model.name} on {first.data.name}: test {first.data.metric} "
        f"{percent(result.test_mean)}{spread}, validation {percent(result.val_mean)} "
        f"({first.plan.mode}, {first.plan.device}, {first.backend})"
    )
