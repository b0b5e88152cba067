"""What the accuracy benchmarks share: resumable comparisons in one folder, and their tables."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import click
from tabulate import tabulate

import hogzoo
from benchmarks.graphs import PAPER
from hogzoo.reports.comparison import Comparison

GRAPHS = (*PAPER, "cornell")
WEBKB = ("texas", "wisconsin", "cornell-2020", "cornell")
# The budget that every model has on these graphs.
TRIALS = {name: 12 if name in WEBKB else 6 for name in GRAPHS}
TUNE_SPLITS = {name: (0, 1, 2) if name in WEBKB else (0,) for name in GRAPHS}
BUDGET: dict[str, Any] = {"epochs": 200, "patience": 40}
PATIENT: dict[str, Any] = {"epochs": 300, "patience": 80}

Budgets = Mapping[str, tuple[int, Sequence[int]]]
"""For each graph, the number of trials and the tuning splits."""
EQUAL: Budgets = {name: (TRIALS[name], TUNE_SPLITS[name]) for name in GRAPHS}


def percent(comparison: Comparison, model: str, data: str) -> str:
    row = comparison.summary[model, data]
    if row.test_mean is None:
        return "failed"
    return f"{100 * row.test_mean:.1f} ± {100 * row.test_std:.1f}"


def means(comparison: Comparison, cells: Iterable[tuple[str, str]]) -> list[float]:
    return [100 * (comparison.summary[cell].test_mean or float("nan")) for cell in cells]


def chosen(comparison: Comparison, model: str, data: str, keys: Iterable[str]) -> dict[str, Any]:
    settings = comparison.groups[model, data][0].settings
    return {key: settings[key] for key in (*keys, *BUDGET)}


def searched(budgets: Budgets) -> dict[str, str]:
    """How each graph's settings were found, in the words of a preset."""
    return {
        name: f"the best of {trials} trials on the validation nodes of {len(splits)} of 10 splits"
        for name, (trials, splits) in budgets.items()
    }


@dataclass
class Study:
    out: Path
    jobs: int | None

    def compare(self, part: str, models: Any, data: Any, **options: Any) -> Comparison:
        folder = self.out / part
        return hogzoo.compare(models, data, out=folder, jobs=self.jobs, progress=True, **options)

    def search(self, part: str, models: Any, budgets: Budgets, **options: Any) -> Comparison:
        trials, splits = ({name: pair[at] for name, pair in budgets.items()} for at in (0, 1))
        return self.compare(part, models, [*budgets], trials=trials, tune_splits=splits, **options)

    def write(self, name: str, rows: Sequence[Sequence[str]], headers: Sequence[str]) -> None:
        text = tabulate(rows, headers, "github", disable_numparse=True)
        (self.out / f"{name}.md").write_text(text + "\n", encoding="utf-8")
        print(f"\n{text}", flush=True)

    def ship(
        self,
        model: str,
        keys: Sequence[str],
        candidates: Sequence[tuple[Comparison, Mapping[str, str]]],
    ) -> None:
        """Write a preset for each graph: the candidate with the best mean validation score."""
        presets, rows, scores = {}, [], {}
        for name in dict.fromkeys(name for _, sources in candidates for name in sources):
            best, sources = max(
                (pair for pair in candidates if name in pair[1]),
                key=lambda pair: pair[0].summary[model, name].val_mean or 0,
            )
            (scores[name],) = means(best, [(model, name)])
            presets[name] = {
                "source": sources[name],
                "score": round(scores[name], 1),
                "settings": chosen(best, model, name, keys),
            }
            val = f"{100 * (best.summary[model, name].val_mean or 0):.1f}"
            rows.append([name, val, percent(best, model, name)])
        (self.out / f"{model}.json").write_text(json.dumps(presets, indent=2) + "\n")
        rows.append(["mean of the paper's 7", "", f"{fmean(scores[name] for name in PAPER):.2f}"])
        self.write(f"{model}-shipped", rows, ["", "Validation", "Test"])


def command(study: type[Study], parts: Sequence[str]) -> Callable[[], None]:
    """A command that runs the named methods of a study, or all of them."""

    @click.command(help=study.__doc__)
    @click.option("--out", default="runs/paper", type=click.Path(path_type=Path), show_default=True)
    @click.option("--jobs", type=int, help="Worker processes.  [default: one for each core]")
    @click.argument("wanted", nargs=-1, type=click.Choice(parts))
    def main(out: Path, jobs: int | None, wanted: tuple[str, ...]) -> None:
        out.mkdir(parents=True, exist_ok=True)
        running = study(out, jobs)
        for part in wanted or parts:
            getattr(running, part)()

    return main
