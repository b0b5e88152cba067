"""What a search found, from Optuna's trials or from a study's folder of any version."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hogzoo.core.metrics import ACCURACY, merit
from hogzoo.errors import RunError, TrainingError
from hogzoo.saving.files import Location
from hogzoo.saving.records import SETTINGS, STUDY, key_of, read_settings
from hogzoo.tuning.folder import JOURNAL, open_storage, searched_in
from hogzoo.tuning.space import space_from, space_text

ABOUT = "about"
"""The study's attribute with what only ``settings.json`` says otherwise, once it is written."""
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


@dataclass(frozen=True)
class Trial:
    number: int
    """From 0, which is the model's defaults."""
    state: str
    """``complete``, ``pruned`` or ``failed``."""
    val: float | None
    """The mean over the tuning splits, if it is complete."""
    settings: dict[str, Any]
    """What was drawn."""
    error: str | None
    approximate: bool = False
    """Whether it was trained or scored on subgraphs."""


@dataclass(frozen=True)
class Tuning:
    model: str
    data: str
    metric: str
    splits: tuple[int, ...]
    seed: int
    settings: dict[str, Any]
    """The fixed settings and the best trial's. They apply to the defaults, not to a preset."""
    best: Trial
    trials: tuple[Trial, ...]
    space: str
    """What was searched, as ``--space`` takes it."""

    @property
    def source(self) -> str:
        which = f"split{'s' * (len(self.splits) > 1)} {', '.join(map(str, self.splits))}"
        return f"the best of {len(self.trials)} trials on the validation nodes of {which}"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"source": self.source}


def study_name(identity: Mapping[str, Any]) -> str:
    return f"hogzoo-{key_of(identity)}"


def trial_of(trial: FrozenTrial, metric: str) -> Trial:
    drawn = trial.user_attrs.get("point", trial.params) if trial.number else {}
    val = merit(metric, trial.values[0]) if trial.state == TrialState.COMPLETE else None
    error, approximate = trial.user_attrs.get("error"), "approximate" in trial.user_attrs
    return Trial(trial.number, _STATES[trial.state], val, dict(drawn), error, approximate)


def tuning_of(
    identity: Mapping[str, Any], about: Mapping[str, Any], found: Iterable[FrozenTrial]
) -> Tuning:
    """``about`` has the names of the data and the metric, and the fixed settings."""
    metric = about["metric"]
    trials = tuple(trial_of(each, metric) for each in found if each.state.is_finished())
    if not (complete := [trial for trial in trials if trial.val is not None]):
        first = f"Every trial failed. The first: {trials[0].error}" if trials else None
        raise TrainingError(first or "No trial has ended.")
    best = max(complete, key=lambda trial: merit(metric, trial.val or 0.0))
    names = identity["model"], about["data"], metric, tuple(identity["splits"]), identity["seed"]
    space = space_text(space_from(identity["space"]))
    return Tuning(*names, about["settings"] | best.settings, best, trials, space)


def _about(folder: Path, identity: Mapping[str, Any]) -> dict[str, Any]:
    """For a study of the first release, in all of whose metrics more is better."""
    about = {"data": "", "metric": ACCURACY, "settings": identity["settings"]}
    if (file := SETTINGS.marker(folder)).exists():
        about = read_settings(file) | replace(SETTINGS, fields=("metric",)).read(file)
    fixed = {key: value for key, value in about["settings"].items() if key not in identity["space"]}
    return about | {"settings": fixed}


def load_tuning(path: Location, *, storage: str | None = None) -> Tuning:
    """The trials that have ended in a study's folder, which is only read.

    ``storage`` is the database URL, for a study that was given one.
    """
    folder = Path(path).expanduser()
    identity = searched_in(folder, STUDY.read(STUDY.marker(folder)))
    try:
        with TemporaryDirectory() as spare:  # opening a journal locks it, and may mend it
            if storage is None:
                shutil.copyfile(folder / JOURNAL, Path(spare, JOURNAL))
            opened = open_storage(Path(spare), storage)
            study = optuna.load_study(study_name=study_name(identity), storage=opened)
            about, trials = study.user_attrs.get(ABOUT), study.get_trials()
        return tuning_of(identity, about or _about(folder, identity), trials)
    except (OSError, KeyError, TypeError) as error:
        raise RunError(f"Cannot read the trials of the study in {folder}: {error!r}.") from error
