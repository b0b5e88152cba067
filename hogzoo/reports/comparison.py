"""The records of a comparison: its cells, and what is computed from them."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import isclose
from statistics import fmean, median, pstdev
from typing import Any

from hogzoo.core.metrics import merit
from hogzoo.reports.statistics import corrected_t, ranks


@dataclass(frozen=True)
class Cell:
    """One model trained on one split with one seed. Scores are never in per cent."""

    model: str
    """Its label in the comparison."""
    data: str
    split: int
    seed: int
    metric: str
    checksum: str
    protocol: str
    train_nodes: int
    val_nodes: int
    test_nodes: int
    settings_source: str
    error: str | None = None
    """Why it failed; then nothing below was measured."""
    val: float | None = None
    test: float | None = None
    epochs: int | None = None
    best_epoch: int | None = None
    epoch_seconds: float | None = None
    """The median, with validation."""
    seconds: float | None = None
    peak_memory: int | None = None
    """Bytes beyond the data and its preprocessing."""
    mode: str | None = None
    device: str | None = None
    backend: str | None = None
    threads: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    approximate: bool = False
    """Whether it was trained or scored on subgraphs, which cut off part of what it would see."""
    space: str = ""
    """What was searched for its settings, as ``--space`` takes it."""
    further: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """``val`` and ``test`` by each further metric."""


@dataclass(frozen=True)
class Summary:
    """One model on one data set. If any cell failed it has no scores: the rest are a biased few."""

    model: str
    data: str
    metric: str
    cells: int
    failed: int
    rank: float
    test_mean: float | None = None
    test_std: float | None = None
    """The population deviation over splits, with seeds averaged; on one split, over seeds."""
    val_mean: float | None = None
    epoch_seconds: float | None = None
    peak_memory: float | None = None
    approximate: bool = False
    space: str = ""


@dataclass(frozen=True)
class Difference:
    """``model`` minus ``other`` in test score. A single pair of scores gives no interval."""

    data: str
    model: str
    other: str
    splits: int
    comparisons: int
    mean: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    over: str = "splits"
    """What the interval and test are over: ``splits``, or ``seeds`` where there is one split."""
    approximate: bool = False
    """Whether either model is."""

    @property
    def is_significant(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def _values(cells: list[Cell], name: str) -> list[float]:
    return [getattr(cell, name) for cell in cells]


@dataclass(frozen=True)
class Comparison:
    cells: tuple[Cell, ...]
    notes: tuple[str, ...] = ()
    """How it was run."""
    baseline: str | None = None
    """The model that the others are tested against; without one, every pair is tested."""

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell.model for cell in self.cells))

    @cached_property
    def datasets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell.data for cell in self.cells))

    @cached_property
    def groups(self) -> dict[tuple[str, str], list[Cell]]:
        """The cells of each (model, data)."""
        groups = defaultdict(list)
        for cell in self.cells:
            groups[cell.model, cell.data].append(cell)
        return dict(groups)

    def split_scores(self, model: str, data: str) -> list[float]:
        """The test score of each split, with seeds averaged; none if a cell failed."""
        cells = self.groups[model, data]
        if any(cell.error is not None for cell in cells):
            return []
        splits = sorted({cell.split for cell in cells})
        return [fmean(_values([c for c in cells if c.split == s], "test")) for s in splits]

    def metric(self, data: str) -> str:
        return self.groups[self.models[0], data][0].metric

    def over(self, data: str) -> str:
        """What scores vary over on this data set."""
        cells = self.groups[self.models[0], data]
        return "seeds" if len(cells) > 1 and len({c.split for c in cells}) == 1 else "splits"

    def scores(self, model: str, data: str) -> list[float]:
        """The test score of each of those; none if a cell failed."""
        by_split = self.split_scores(model, data)
        if len(by_split) != 1:
            return by_split
        return _values(sorted(self.groups[model, data], key=lambda cell: cell.seed), "test")

    @cached_property
    def summary(self) -> dict[tuple[str, str], Summary]:
        """For each (model, data)."""
        summary = {}
        for data in self.datasets:
            scores, metric = [self.scores(model, data) for model in self.models], self.metric(data)
            places = ranks([merit(metric, fmean(each)) if each else None for each in scores])
            for model, own, rank in zip(self.models, scores, places, strict=True):
                cells, measured = self.groups[model, data], dict[str, Any]()
                if own:
                    measured = {
                        "test_mean": fmean(own),
                        "test_std": pstdev(own) if len(own) > 1 else None,
                        "val_mean": fmean(_values(cells, "val")),
                        "epoch_seconds": median(_values(cells, "epoch_seconds")),
                        "peak_memory": median(_values(cells, "peak_memory")),
                    }
                failed = sum(cell.error is not None for cell in cells)
                about = model, data, metric, len(cells), failed, rank
                summary[model, data] = Summary(
                    *about,
                    **measured,
                    approximate=any(_values(cells, "approximate")),
                    space=cells[0].space,
                )
        return summary

    @cached_property
    def further(self) -> dict[str, "Comparison"]:
        """By each further metric, the same cells with its scores."""

        def scored(cell: Cell, metric: str) -> Cell:
            val, test = map(cell.further.get(metric, {}).get, ("val", "test"))
            error = cell.error or (f"It has no {metric}." if None in (val, test) else None)
            return replace(cell, metric=metric, val=val, test=test, error=error, further={})

        return {
            metric: replace(self, cells=tuple(scored(cell, metric) for cell in self.cells))
            for metric in dict.fromkeys(name for cell in self.cells for name in cell.further)
        }

    @cached_property
    def all_summaries(self) -> list[Summary]:
        """By the metric that selects, then by each further one."""
        return [row for each in (self, *self.further.values()) for row in each.summary.values()]

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        return {m: fmean(self.summary[m, d].rank for d in self.datasets) for m in self.models}

    @cached_property
    def differences(self) -> tuple[Difference, ...]:
        """Adjusted for all those of the same data set."""
        return tuple(each for data in self.datasets for each in self._differences_on(data))

    def _differences_on(self, data: str) -> list[Difference]:
        scores = {m: each for m in self.models if (each := self.scores(m, data))}
        if self.baseline is None:
            best_last = sorted(scores, key=lambda model: -self.summary[model, data].rank)
            pairs = list(combinations(best_last, 2))
        else:
            others = [model for model in scores if model != self.baseline]
            pairs = [(model, self.baseline) for model in others if self.baseline in scores]
        cells = self.groups[self.models[0], data]
        over, splits = self.over(data), len({cell.split for cell in cells})
        # Splits overlap, but seeds are independent.
        overlap = fmean(c.test_nodes / c.train_nodes for c in cells) if over == "splits" else 0
        found = []
        for model, other in pairs:
            paired = zip(scores[model], scores[other], strict=True)
            gaps = [0.0 if isclose(a, b, rel_tol=1e-12) else a - b for a, b in paired]
            test = corrected_t(gaps, overlap, len(pairs))._asdict() if len(gaps) > 1 else {}
            marked = self.summary[model, data].approximate or self.summary[other, data].approximate
            about = data, model, other, splits, len(pairs), fmean(gaps)
            found.append(Difference(*about, **test, over=over, approximate=marked))
        return found

    def as_dict(self) -> dict[str, Any]:
        """What ``hogzoo compare --json`` prints."""
        return {
            "models": list(self.models),
            "datasets": list(self.datasets),
            "notes": list(self.notes),
            "summary": [asdict(each) for each in self.all_summaries],
            "mean_ranks": self.mean_ranks,
            "differences": [asdict(each) for each in self.differences],
            "cells": [asdict(cell) for cell in self.cells],
        }

    def __repr__(self) -> str:
        return f"Comparison({list(self.models)} on {list(self.datasets)}, {len(self.cells)} cells)"
