"""From what ``compare`` is asked for to one checked entry for each model and data set."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hogzoo.core import SearchSpace
from hogzoo.data import Dataset, load
from hogzoo.errors import DataError, SettingError
from hogzoo.models import find_model
from hogzoo.runs.checks import choose_splits, require_known, whole_number
from hogzoo.runs.request import Request
from hogzoo.saving.files import Location
from hogzoo.saving.graphs import fingerprint
from hogzoo.saving.records import read_settings
from hogzoo.tuning.blinding import blind_fingerprint
from hogzoo.tuning.identity import code_of
from hogzoo.tuning.space import free_space


@dataclass(frozen=True, eq=False)
class ComparedData:
    """A data set, and the budget that every model gets on it."""

    label: str
    data: Dataset
    splits: list[int]
    tune_splits: list[int]
    trials: int

    @cached_property
    def checksum(self) -> str:
        return fingerprint(self.data)

    @cached_property
    def blind_checksum(self) -> str:
        return blind_fingerprint(self.data, self.tune_splits)


@dataclass(frozen=True, eq=False)
class Entry:
    request: Request
    code: str
    dataset: ComparedData
    source: str
    """Where its settings came from."""
    space: SearchSpace
    """What is searched; empty if it is not tuned."""
    error: str | None = None
    """Why its tuning failed."""

    @property
    def title(self) -> str:
        return f"{self.request.label} on {self.dataset.label}"


def _by_label(kind: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    labelled: dict[str, Any] = {}
    for label, value in pairs:
        if not isinstance(label, str) or not label.strip():
            raise SettingError(f"A {kind}'s label is some text, not {label!r}.")
        if label in labelled:
            raise SettingError(
                f"The name {label!r} stands for more than one {kind}. Name each once, or in Python "
                "pass a dict with a label for each."
            )
        labelled[label] = value
    if not labelled:
        raise SettingError(f"Name at least one {kind}.")
    return labelled


def _pairs(given: Any) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(None, each) for each in (given if isinstance(given, list | tuple) else [given])]


def read_models(models: Any, common: Mapping[str, Any]) -> dict[str, Request]:
    requests = []
    for label, entry in _pairs(models):
        model, own = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, {})
        found = find_model(model)
        with _naming(found.name if label is None else label):
            request = Request.of(found, common, label).with_settings(own)
        if request.refit:
            raise SettingError("refit changes no score. Pass it to train, for the chosen model.")
        requests.append((request.label, request))
    return _by_label("model", requests)


def label_data(loaded: Sequence[tuple[Any, Dataset]]) -> dict[str, Dataset]:
    """From (source, data set) pairs: by name, or by the path as typed where two share a name."""
    counts = Counter(data.name for _, data in loaded)

    def label(source: Any, data: Dataset) -> str:
        is_path = isinstance(source, str | os.PathLike)
        return str(source) if is_path and counts[data.name] > 1 else data.name

    return _by_label("data set", ((label(source, data), data) for source, data in loaded))


def read_datasets(data: Any, splits: Any, tune_splits: Any, trials: Any) -> dict[str, ComparedData]:
    if isinstance(data, Mapping):
        datasets = _by_label("data set", ((label, load(each)) for label, each in data.items()))
    else:
        datasets = label_data([(source, load(source)) for _, source in _pairs(data)])

    def for_each(choice: Any, default: Any) -> dict[str, Any]:
        if not isinstance(choice, Mapping):
            return dict.fromkeys(datasets, choice)
        require_known("data set", choice, datasets)
        return dict.fromkeys(datasets, default) | dict(choice)

    splits, tune_splits = for_each(splits, "all"), for_each(tune_splits, [0])
    compared = {}
    for label, count in for_each(trials, 0).items():
        dataset = datasets[label]
        chosen = [choose_splits(dataset, each[label]) for each in (splits, tune_splits)]
        if empty := [split for split in chosen[0] if not len(dataset.split(split).test)]:
            raise DataError(f"Split {empty[0]} of {label} has no test nodes to compare models on.")
        count = whole_number("trials", count, 0)
        compared[label] = ComparedData(label, dataset, chosen[0], chosen[1], count)
    return compared


def make_entries(
    requests: Mapping[str, Request],
    datasets: Mapping[str, ComparedData],
    presets: bool,
    files: Sequence[Location] | Location,
    pair_settings: Mapping[tuple[str, str], Mapping[str, Any]],
    spaces: Mapping[str, SearchSpace],
) -> list[Entry]:
    require_known("model", (model for model, _ in pair_settings), requests)
    require_known("data set", (data for _, data in pair_settings), datasets)
    if presets and any(dataset.trials for dataset in datasets.values()):
        raise SettingError("Tuning starts from each model's defaults: use presets or trials.")
    filed = _read_files([files] if isinstance(files, str | os.PathLike) else files)
    entries, unused = [], dict(filed)
    for dataset in datasets.values():
        for label, request in requests.items():
            names, source = (request.model.name, dataset.data.name), "defaults"
            with _naming(label):
                request = request.with_settings(pair_settings.get((label, dataset.label), {}))
                given = ", ".join(request.settings)
                if names in filed:
                    request = request.starting_from(filed[names]["settings"])
                    source = f"a file ({filed[names]['source']})"
                    unused.pop(names, None)
                elif presets and (request := request.with_preset(dataset.data)).preset:
                    source = f"a preset ({request.preset.source})"
                source += f", with {given} given" * bool(given)
                space = free_space(request, spaces.get(label)) if dataset.trials else {}
            code = code_of(request, dataset.data.metric)
            entries.append(Entry(request, code, dataset, source, space))
    for (model, data), record in unused.items():
        raise SettingError(f"{record['path']} is for {model} on {data}, which is not compared.")
    return entries


def _read_files(paths: Iterable[Location]) -> dict[tuple[str, str], dict[str, Any]]:
    filed: dict[tuple[str, str], dict[str, Any]] = {}
    for path in paths:
        record: dict[str, Any] = read_settings(path) | {"path": path}
        if (names := (record["model"], record["data"])) in filed:
            raise SettingError(
                f"{filed[names]['path']} and {path} are both for {' on '.join(names)}."
            )
        filed[names] = record
    return filed


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{label}: {error}") from None
