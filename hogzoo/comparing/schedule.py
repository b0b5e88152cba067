"""Filling a comparison's folder: the searches first, then each cell that is not there yet.

Keys are made in the workers, because planning a model runs its code, which may crash.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from hogzoo.comparing.entries import Entry
from hogzoo.comparing.measure import measure
from hogzoo.comparing.records import read_cell, write_cell
from hogzoo.comparing.workers import Failure, Workers
from hogzoo.core.metrics import score_text
from hogzoo.reports.comparison import Cell
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.saving.records import key_of
from hogzoo.training import Preparer
from hogzoo.tuning.identity import identity_of
from hogzoo.tuning.search import Search, Tuning
from hogzoo.tuning.space import space_text

_MOST_DEATHS_IN_A_SEARCH = 10


def tuned(
    entries: list[Entry], seed: int, prune: bool, folder: Path, workers: Workers, report: Progress
) -> list[Entry]:
    """The entries, each with the best settings in its space."""
    calls = {}
    for entry in filter(lambda entry: entry.space, entries):
        dataset = entry.dataset
        where = dataset.blind_checksum, dataset.tune_splits, seed
        search = Search(entry.request, entry.code, entry.space, *where, prune)
        calls[entry] = dataset.data, partial(_search, search, dataset.trials, folder)
    after = {}
    for entry, outcome in workers.run(calls, retries=_MOST_DEATHS_IN_A_SEARCH):
        if isinstance(outcome, Failure):
            report.say(f"Tuning {entry.title} failed. {outcome.message}")
            after[entry] = replace(entry, error=f"Tuning failed. {outcome.message}")
        else:
            report.say(f"Tuned {entry.title}: val {score_text(outcome.metric, outcome.best.val)}.")
            request = entry.request.with_settings(outcome.settings)
            after[entry] = replace(entry, request=request, source=outcome.source)
    return [after.get(entry, entry) for entry in entries]


def _search(search: Search, trials: int, folder: Path, preparer: Preparer) -> Tuning:
    return search.run(preparer, trials, folder / "studies" / key_of(search.identity(preparer)))


def cells_of(
    entries: list[Entry], seeds: Sequence[int], folder: Path, workers: Workers, report: Progress
) -> tuple[Cell, ...]:
    cells, calls, reused = list[Cell](), {}, 0
    for entry in entries:
        for split, seed in product(entry.dataset.splits, seeds):
            cells.append(cell := _blank(entry, split, seed))
            if entry.error is None:
                call = partial(_train_or_reuse, entry.request, entry.code, cell, folder)
                calls[len(cells) - 1] = entry.dataset.data, call
    for ended, (index, outcome) in enumerate(workers.run(calls), 1):
        if isinstance(outcome, Failure):
            # Not saved, so that the next call tries again: there may be more memory then.
            cell = cells[index] = replace(cells[index], error=outcome.message)
            said = f"failed. {outcome.message}"
        else:
            result, new_identity = outcome
            cell = cells[index] = replace(cells[index], **result)
            if new_identity is None:
                reused += 1
                continue
            write_cell(folder, new_identity, result)
            said = f"val {score_text(cell.metric, cell.val)} in {cell.seconds:.1f} s"
        where = f"{cell.model} on {cell.data}, split {cell.split}, seed {cell.seed}"
        report.say(f"[{ended}/{len(calls)}] {where}: {said}")
    if reused:
        report.say(f"Reusing {reused:,} finished cells.")
    return tuple(cells)


def _train_or_reuse(
    request: Request, code: str, cell: Cell, folder: Path, preparer: Preparer
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """What was measured, with the identity to save it under if it is new."""
    runner = Runner(request, preparer)
    where = {"data": cell.checksum, "metric": cell.metric, "split": cell.split, "seed": cell.seed}
    identity = identity_of(runner, code) | where | {"further": [*map(str, request.metrics)]}
    if saved := read_cell(folder, identity, cell):
        return saved, None
    return measure(runner, cell.split, cell.seed), identity


def _blank(entry: Entry, split: int, seed: int) -> Cell:
    data = entry.dataset.data
    train, val, test = map(len, data.split(split).parts().values())
    return Cell(
        model=entry.request.label,
        data=entry.dataset.label,
        split=split,
        seed=seed,
        metric=str(data.metric),
        checksum=entry.dataset.checksum,
        protocol=f"one of {len(data.splits)} splits: {train} train, {val} val, {test} test; "
        "epoch chosen on val",
        train_nodes=train,
        val_nodes=val,
        test_nodes=test,
        settings_source=entry.source,
        error=entry.error,
        settings=dict(entry.request.settings),
        space=space_text(entry.space),
    )
