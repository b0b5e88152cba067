"""``hogzoo train``."""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import NAMES, data_option, table_options
from hogzoo.cli.output import json_option, json_text, table_text
from hogzoo.cli.training_options import (
    NUMBERS,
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
@click.option("--seeds", **NUMBERS, help="Several, each trained on every split.")
@click.option("--metrics", **NAMES, metavar="NAME,NAME", help="Further metrics to report.")
@click.option("--settings", "file", metavar="FILE", help="From `hogzoo tune`; replaces presets.")
@click.option("--presets/--no-presets", default=True, help="Use settings shipped for this data.")
@training_options
@click.option("--refit", is_flag=True, help="After scoring, train again on every label.")
@click.option("--out", metavar="RUN", help="A folder for checkpoints and the finished run.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in RUN.")
@click.option("--overwrite", is_flag=True, help="Replace the run in RUN, once this one finishes.")
@json_option
def train(
    model: str | None,
    data: str | None,
    tables: dict[str, Any],
    reading: dict[str, Any],
    file: str | None,
    settings: dict[str, Any],
    seed: int,
    seeds: list[int] | None,
    as_json: bool,
    **options: Any,
) -> str | None:
    """Train a model and report its scores."""
    from hogzoo.kernels.devices import choose_device
    from hogzoo.runs.checks import choose_seeds
    from hogzoo.runs.request import OPTIONS, Request, default_model
    from hogzoo.runs.train import carry_out
    from hogzoo.training import Processes, launched_processes

    tuned: dict[str, Any] = {}
    if file is not None:
        (model, tuned), options["presets"] = _from_file(file, model), False
    if seeds and seed:
        raise click.UsageError("Give --seed or --seeds, not both.")
    asked = {name: options.pop(name) for name in OPTIONS if name in options}
    read = cache(lambda: load_data(data, tables, reading))  # after the checks, if they allow
    request = Request.of(model or default_model(read()), asked)
    request = request.with_settings(settings).starting_from(tuned)
    loaded, chosen = read(), choose_seeds(seeds or [seed])
    with launched_processes(choose_device(request.compute.device, request.compute.backend)):
        result = carry_out(request, loaded, seeds=chosen, progress=True, **options)
        if Processes.current().rank:
            return None
    return json_text(result.as_dict()) if as_json else _result_text(result)


def _from_file(file: str, model: str | None) -> tuple[str, dict[str, Any]]:
    """The model to train, and the file's settings for it."""
    from hogzoo.models import MODELS, find_model
    from hogzoo.saving.records import read_settings

    record = read_settings(file)
    # A file never names code to import.
    model = model or (record["model"] if record["model"] in MODELS else "hog-gcn")
    if (name := find_model(model).name) != record["model"]:
        raise SettingError(f"{file} is for {record['model']}, not {name}. Name that with --model.")
    click.echo(f"Using settings for {name} on {record['data']}: {record['source']}.", err=True)
    return model, record["settings"]


def _result_text(result: "Result") -> str:
    from hogzoo.core.metrics import score_text

    first, runs = result.runs[0], result.runs
    shown = partial(score_text, first.data.metric)
    varied = [key for key in ("split", "seed") if len({getattr(run, key) for run in runs}) > 1]
    keys = ["split", "seed"] if "seed" in varied else ["split"]
    rows = [
        [*(getattr(run, key) for key in keys), run.epochs, run.best_epoch]
        + [shown(run.val_score), shown(run.test_score)]
        + [score_text(name, scores["test"]) for name, scores in run.record.further.items()]
        + [f"{value:.3f}" for value in run.model.report().values()]
        for run in runs
    ]
    further = [f"test {name}" for name in first.record.further]
    headers = (*keys, "epochs", "best", "val", "test", *further, *first.model.report())
    over = " x ".join(f"{len({getattr(run, key) for run in runs})} {key}s" for key in varied)
    spread = f" ± {shown(result.test_std)} over {over}" * bool(over)
    guessing = f" (guessing scores {shown(result.guessing)})" * (result.guessing is not None)
    return (
        f"{table_text(rows, headers)}\n\n{first.model.name} on {first.data.name}: "
        f"test {first.data.metric} {shown(result.test_mean)}{spread}{guessing}, "
        f"validation {shown(result.val_mean)} "
        f"({first.plan.mode}, {first.plan.device}, {first.backend})"
    )
