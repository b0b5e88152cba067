"""Models x data sets x splits x seeds, with the same budget for each model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hogzoo.comparing.entries import Entry, make_entries, read_datasets, read_models
from hogzoo.comparing.records import read_comparison, write_comparison
from hogzoo.comparing.schedule import cells_of, tuned
from hogzoo.comparing.workers import Workers, default_workers
from hogzoo.core import SearchSpace
from hogzoo.errors import SettingError
from hogzoo.reports.comparison import Comparison
from hogzoo.runs.checks import choose_seeds, require_known, whole_number
from hogzoo.runs.progress import Progress
from hogzoo.saving.files import Location
from hogzoo.saving.records import COMPARISON
from hogzoo.training import choose_device
from hogzoo.tuning.folder import writing_to
from hogzoo.tuning.identity import UNKNOWN_CODE
from hogzoo.tuning.interruption import interruptible
from hogzoo.tuning.space import space_text

Splits = Sequence[int] | str


def compare(
    models: Any,
    data: Any = "demo",
    *,
    splits: Splits | Mapping[str, Splits] = "all",
    seeds: Sequence[int] = (0,),
    trials: int | Mapping[str, int] = 0,
    tune_splits: Splits | Mapping[str, Splits] = (0,),
    out: Location | None = None,
    baseline: str | None = None,
    presets: bool = False,
    settings_files: Sequence[Location] = (),
    pair_settings: Mapping[tuple[str, str], Mapping[str, Any]] | None = None,
    spaces: Mapping[str, SearchSpace] | None = None,
    prune: bool = True,
    jobs: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Train every model on the same splits and seeds of every data set.

    Args:
        models: A list of what :func:`hogzoo.train` takes, or a dict of them by label. An entry may
            be ``(model, settings)``, as in ``{"k=1": ("hog-gcn", {"k": 1})}``.
        data: A list of what :func:`hogzoo.load` takes, or a dict of them by label.
        splits: Like ``trials`` and ``tune_splits``, one choice or a dict by data label.
        trials: Tune each model on each data set first, on ``tune_splits`` with the first seed.
        out: A folder for the cells and reports. Cells that it has are not trained again.
        baseline: The label to test the other models against. By default every pair is tested.
        presets: Use shipped settings, although each model's had a different budget.
        settings_files: From :func:`hogzoo.tune`; each applies to the model and data it names.
        pair_settings: By (model label, data label). They win over all other settings.
        spaces: By model label, a space to search in place of the model's own.
        jobs: Worker processes, or 0 for none. By default one for each core, or one with a GPU.
        settings: For every model. Settings that are given in any way are not searched.
    """
    requests = read_models(models, settings)
    require_known("model", [*(spaces or {}), *([] if baseline is None else [baseline])], requests)
    chosen_seeds = choose_seeds(seeds)
    on_gpu = (
        choose_device(settings.get("device", "auto"), settings.get("backend", "auto")).type
        == "cuda"
    )
    datasets = read_datasets(data, splits, tune_splits, trials)
    if spaces and not any(dataset.trials for dataset in datasets.values()):
        raise SettingError("A space is searched only with trials. Say how many (--trials).")
    given = settings_files, pair_settings or {}, spaces or {}
    entries = make_entries(requests, datasets, presets, *given)
    if jobs is None:
        jobs = 1 if on_gpu else min(default_workers(each.data) for each in datasets.values())
    jobs, report = whole_number("jobs", jobs, 0), Progress(progress)
    notes = tuple(_notes(entries, presets, bool(settings_files or pair_settings)))
    for note in notes:
        report.say(note)
    for label in dict.fromkeys(e.request.label for e in entries if e.code.startswith(UNKNOWN_CODE)):
        report.say(f"hogzoo cannot tell when {label}'s code changes, so it reuses no result of it.")
    with interruptible(), ExitStack() as held:
        folder = Path(held.enter_context(TemporaryDirectory()) if out is None else out).expanduser()
        record: dict[str, Any] = {"notes": notes, "baseline": baseline, "cells": []}
        held.enter_context(writing_to(folder))
        held.enter_context(COMPARISON.holding(folder, record, wait=False))
        with Workers(jobs) as workers:
            entries = tuned(entries, chosen_seeds[0], prune, folder, workers, report)
            cells = cells_of(entries, chosen_seeds, folder, workers, report)
        comparison = Comparison(cells, notes, baseline)
        if out is not None:
            from hogzoo.reports.comparison_files import write_reports

            write_comparison(comparison, folder, report)
            write_reports(comparison, folder)
            report.say(f"The tables and report.html are in {out}.")
    return comparison


def load_comparison(path: Location) -> Comparison:
    """The last comparison that finished in a folder."""
    return read_comparison(Path(path).expanduser())


def _notes(entries: list[Entry], presets: bool, has_own: bool) -> Iterator[str]:
    datasets = list(dict.fromkeys(entry.dataset for entry in entries))
    if presets:
        yield "Shipped presets are used where they exist, so the models' budgets are not equal."
    else:
        yield "Shipped presets are off, so that no model gains from earlier tuning."
    if has_own:
        yield "Some settings were given for one model and data set; their budget is not counted."
    budgets: dict[str, list[str]] = {}
    for dataset in datasets:
        budget = "no model was tuned here"
        if dataset.trials:
            budget = (
                f"each model had {dataset.trials} trials, the first being its defaults, scored on "
                f"the validation nodes of split{'s' * (len(dataset.tune_splits) > 1)} "
                f"{', '.join(map(str, dataset.tune_splits))}"
            )
        budgets.setdefault(budget, []).append(dataset.label)
    for budget, labels in budgets.items():
        yield f"On {', '.join(labels)}, {budget}."
    searched: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        if entry.dataset.trials:
            space = space_text(entry.space) or "nothing, as all its settings were fixed"
            searched.setdefault((entry.request.label, space), []).append(entry.dataset.label)
    for (model, space), labels in searched.items():
        yield f"On {', '.join(labels)}, {model} searched {space}."
    if any(
        dataset.trials and len({*dataset.splits, *dataset.tune_splits}) > 1 for dataset in datasets
    ):
        yield (
            "One choice of settings serves all splits. Each tuning split had its own test labels "
            "erased, but splits overlap: its training and validation nodes are test nodes in other "
            "splits. This is the field's usual protocol, and it can raise every tuned score."
        )
    for dataset in datasets:
        yield from (f"{dataset.label}: {note}" for note in dataset.data.notes)
