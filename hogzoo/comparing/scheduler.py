"""Filling a comparison's folder: the searches first, then each cell that is not there yet."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hogzoo.comparing.entries import Entry
from hogzoo.comparing.measure import measure
from hogzoo.comparing.workers import Failure, Pool, Work
from hogzoo.core import SearchSpace
from hogzoo.errors import RunError
from hogzoo.reports.comparison import Cell
from hogzoo.runs.progress import Progress
from hogzoo.saving.records import CELL, key_of
from hogzoo.tuning.identity import identity_of
from hogzoo.tuning.search import Search, Tuning
from hogzoo.tuning.space import free_space

_MOST_DEATHS_IN_A_SEARCH = 10


class Scheduler:
    def __init__(self, folder: Path, seeds: Sequence[int], workers: int, report: Progress) -> None:
        self.folder, self.seeds, self.report, self.pool = folder, seeds, report, Pool(workers)
        self._cells: dict[tuple[str, str], list[tuple[Cell, str]]] = {}
        # By key, so that labels for the same thing share their work. None while it is under way.
        self._results: dict[str, Mapping[str, Any] | None] = {}

    def run(
        self, entries: Sequence[Entry], spaces: Mapping[str, SearchSpace], prune: bool
    ) -> tuple[Cell, ...]:
        for entry in entries:
            request, column = entry.request, entry.column
            if column.trials and (space := free_space(request, spaces.get(request.label))):
                where = column.blind_checksum, column.tune_splits, self.seeds[0]
                self._tune(entry, Search(request, space, *where, prune))
            else:
                self._enter(entry)
        if found := sum(result is not None for result in self._results.values()):
            self.report.say(f"Reusing {found:,} finished cells.")
        self.pool.run()
        return tuple(
            replace(cell, **self._results.get(key) or {})
            for entry in entries
            for cell, key in self._cells[_names(entry)]
        )

    def _tune(self, entry: Entry, search: Search, deaths: int = 0) -> None:
        folder, column = self.folder / "studies" / key_of(search.identity()), entry.column
        title = " on ".join(_names(entry))

        def done(outcome: Tuning | Failure) -> None:
            if isinstance(outcome, Tuning):
                self.report.say(f"Tuned {title}: val {100 * (outcome.best.val or 0):.2f}.")
                request = entry.request.with_settings(outcome.settings)
                self._enter(Entry(request, column, outcome.source))
            elif outcome.died and deaths < _MOST_DEATHS_IN_A_SEARCH:
                self._tune(entry, search, deaths + 1)
            else:
                self.report.say(f"Tuning {title} failed. {outcome.message}")
                self._enter(entry, f"Tuning failed. {outcome.message}")

        if (earlier := search.finished(column.data, column.trials, folder)) is not None:
            done(earlier)
        else:
            work = partial(search.run, count=column.trials, folder=folder)
            self.pool.waiting.append(Work(column.data, _names(entry), work, done))

    def _enter(self, entry: Entry, error: str | None = None) -> None:
        request, column = entry.request, entry.column
        shared = identity_of(request) | {"data": column.checksum, "metric": column.data.metric}
        cells = self._cells[_names(entry)] = []
        for split in column.splits:
            for seed in self.seeds:
                identity = shared | {"split": split, "seed": seed}
                cell = replace(_blank(entry, split, seed), error=error)
                cells.append((cell, key := "" if error else key_of(identity)))
                if error or key in self._results:
                    continue
                self._results[key] = self._saved(key, identity)
                if self._results[key] is None:
                    work = partial(measure, request, split, seed)
                    done = partial(self._keep, cell, key, identity)
                    self.pool.waiting.append(Work(column.data, _names(entry), work, done))

    def _path(self, key: str) -> Path:
        return self.folder / "cells" / f"{key}.json"

    def _saved(self, key: str, identity: Mapping[str, Any]) -> Mapping[str, Any] | None:
        with suppress(RunError):  # a cell that is missing or damaged is trained again
            record = CELL.read(self._path(key))
            if record["identity"] == identity:
                return record["result"]
        return None

    def _keep(
        self, cell: Cell, key: str, identity: Mapping[str, Any], outcome: dict[str, Any] | Failure
    ) -> None:
        if isinstance(outcome, Failure):
            # Not saved, so that the next call tries again: there may be more memory then.
            self._results[key], said = {"error": outcome.message}, f"failed. {outcome.message}"
        else:
            CELL.write(self._path(key), {"identity": identity, "result": outcome})
            self._results[key] = outcome
            said = f"val {100 * outcome['val']:.2f} in {outcome['seconds']:.1f} s"
        ended = sum(result is not None for result in self._results.values())
        self.report.say(
            f"[{ended}/{len(self._results)}] {cell.model} on {cell.data}, split {cell.split}, "
            f"seed {cell.seed}: {said}"
        )


def _names(entry: Entry) -> tuple[str, str]:
    return entry.request.label, entry.column.label


def _blank(entry: Entry, split: int, seed: int) -> Cell:
    data = entry.column.data
    train, val, test = map(len, data.split(split).parts().values())
    return Cell(
        *_names(entry),
        split=split,
        seed=seed,
        metric=data.metric,
        checksum=entry.column.checksum,
        protocol=f"one of {len(data.splits)} splits: {train} train, {val} val, {test} test; "
        "epoch chosen on val",
        train_nodes=train,
        val_nodes=val,
        test_nodes=test,
        settings_source=entry.source,
        settings=dict(entry.request.settings),
    )
