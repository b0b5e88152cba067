"""``hogzoo compare``."""

from typing import Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import NAMES, table_options
from hogzoo.cli.output import json_option, json_text, table_text
from hogzoo.cli.search_options import by_model, space_option
from hogzoo.cli.training_options import NUMBERS, SPLITS, load_data, prune_option, training_options
from hogzoo.errors import TrainingError


@click.command(cls=Command, context_settings={"show_default": True})
@click.option(
    "--models", required=True, **NAMES, metavar="A,B", help="[LABEL=]name or module:Factory."
)
@click.option("--data", **NAMES, metavar="A,B", help="Names, files or folders.  [default: demo]")
@table_options
@click.option("--splits", default="all", **SPLITS, help="The splits to score on.")
@click.option("--seeds", default="0", **NUMBERS, help="Each runs on every split.")
@click.option("--metrics", **NAMES, metavar="NAME,NAME", help="Further metrics to report.")
@click.option("--trials", default=0, type=click.IntRange(0), help="Tune each model first.")
@click.option("--tune-splits", default="0", **SPLITS, help="The splits that score a trial.")
@space_option("[MODEL:]KEY=VALUES")
@prune_option
@click.option("--baseline", metavar="MODEL", help="Test against this one.  [default: all pairs]")
@click.option("--presets/--no-presets", default=False, help="Shipped settings; unequal budgets.")
@click.option("--settings", "files", multiple=True, metavar="FILE...", help="From `hogzoo tune`.")
@click.argument("more_files", nargs=-1, metavar="")
@training_options
@click.option("--jobs", type=click.IntRange(0), help="Worker processes.  [default: one a core]")
@click.option("--out", required=True, metavar="DIR", help="A folder for the results. It resumes.")
@json_option
def compare(
    models: list[str] | None,
    data: list[str] | None,
    tables: dict[str, Any],
    reading: dict[str, Any],
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    settings: dict[str, Any],
    space: dict[str, Any] | None,
    as_json: bool,
    **options: Any,
) -> str:
    """Compare models on the same splits, with the same budget.

    --set and --space apply to every model, or with MODEL: in front to that one.
    """
    from hogzoo.comparing.compare import compare
    from hogzoo.comparing.entries import label_data, read_models
    from hogzoo.models import find_model
    from hogzoo.reports.comparison_tables import score_table

    if more_files and not files:
        raise click.UsageError(f"Unexpected {more_files[0]!r}. Lists take commas and no spaces.")
    found, labels = {}, {}
    for text in models or ():
        label, _, name = text.rpartition("=")
        model = find_model(name)
        if (label := label or model.name) in found:
            raise click.UsageError(
                f"The name {label!r} stands for more than one model. Label each, as in a={name}."
            )
        found[label], labels[text], labels[label] = model, label, label
    own = by_model(settings, labels)
    entries = {label: (model, own[label]) for label, model in found.items()}
    spaces = {label: each for label, each in by_model(space or {}, labels).items() if each}
    read_models(entries, {})  # before the data, which may take long to load
    if tables.keys() & {"nodes", "edges"}:
        loaded = [(name, load_data(name, {}, reading)) for name in data or ()]
        loaded.append((tables.get("nodes", ""), load_data(None, tables, reading)))
    else:
        loaded = [(name, load_data(name, tables, reading)) for name in data or ["demo"]]
    comparison = compare(
        entries,
        label_data(loaded),
        settings_files=files + more_files,
        progress=True,
        **options,
        spaces=spaces,
    )
    if all(cell.error is not None for cell in comparison.cells):
        raise TrainingError(f"Every cell failed. The first: {comparison.cells[0].error}")
    if as_json:
        return json_text(comparison.as_dict())
    header, rows = score_table(comparison)
    spaces_searched = dict.fromkeys(
        f"{c.model} searched {c.space}" for c in comparison.cells if c.space
    )
    return "\n".join([table_text(rows, header), "", *spaces_searched]).rstrip()
