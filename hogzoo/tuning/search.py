"""Searching a model's settings, on data whose test labels are erased."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from hogzoo.core import Range, SearchSpace
from hogzoo.core.metrics import merit, score_text
from hogzoo.data import Dataset
from hogzoo.errors import TrainingError
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.saving.records import key_of
from hogzoo.training import Preparer, Trainer
from hogzoo.tuning.blinding import blind_preparer
from hogzoo.tuning.folder import claim, open_storage, write_outcome, writing_to
from hogzoo.tuning.identity import identity_of
from hogzoo.tuning.interruption import interruptible
from hogzoo.tuning.space import contains, distribution_of, draw, first_trials, space_text
from hogzoo.tuning.trials import Trials, quiet_optuna

# A trial can be pruned after these epochs, and at the end of each split but the last.
_PRUNING_EPOCHS = tuple(2**power for power in range(6, 16))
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


@dataclass(frozen=True)
class Search:
    request: Request
    code: str
    """From :func:`code_of`."""
    space: SearchSpace
    data: str
    """The :func:`blind_fingerprint`."""
    splits: Sequence[int]
    seed: int
    prune: bool

    def identity(self, preparer: Preparer) -> dict[str, Any]:
        """Without the number of trials, so that a study can be extended."""
        space = {
            name: values._asdict() if isinstance(values, Range) else values
            for name, values in self.space.items()
        }
        choices = {"splits": list(self.splits), "seed": self.seed, "prune": self.prune}
        shared = identity_of(Runner(self.request, preparer), self.code)
        return shared | {"data": self.data, "space": space} | choices

    def run(
        self,
        preparer: Preparer,
        count: int,
        folder: Path | None,
        url: str | None = None,
        progress: bool = False,
    ) -> Tuning:
        """Bring the study to ``count`` trials."""
        identity, data, report = self.identity(preparer), preparer.data, Progress(progress)
        blind = [blind_preparer(preparer, split) for split in self.splits]
        if folder is not None:
            claim(folder, identity)
        with interruptible(), quiet_optuna(), ExitStack() as held:
            home = folder or Path(held.enter_context(TemporaryDirectory()))
            held.enter_context(writing_to(home))
            name = f"hogzoo-{key_of(identity)}"
            trials = Trials(open_storage(folder, url), name, count, self.seed)
            for each in trials.run(partial(self._score, trials, blind), home / "running"):
                ended = _record(each, data.metric)
                val = f"val {score_text(data.metric, ended.val)}"
                outcome = ended.state if ended.val is None else val
                report.say(f"Trial {ended.number}: {outcome}. {ended.error or ''}".strip())
            tuning = self._best_of(tuple(_record(t, data.metric) for t in trials.started()), data)
            if folder is not None:
                write_outcome(folder, tuning.as_dict() | {"trials": count}, self._table(tuning))
        return tuning

    def _table(self, tuning: Tuning) -> dict[str, list[Any]]:
        def fields(*names: str) -> dict[str, list[Any]]:
            return {name: [getattr(trial, name) for trial in tuning.trials] for name in names}

        drawn = {
            name: [str(trial.settings.get(name, "default")) for trial in tuning.trials]
            for name in self.space
        }
        return fields("number", "state", "val") | drawn | fields("error", "approximate")

    def _best_of(self, trials: tuple[Trial, ...], data: Dataset) -> Tuning:
        complete = [trial for trial in trials if trial.val is not None]
        if not complete:
            raise TrainingError(f"Every trial failed. The first: {trials[0].error}")
        best = max(complete, key=lambda trial: merit(data.metric, trial.val or 0.0))
        settings = dict(self.request.with_settings(best.settings).settings)
        about = self.request.model.name, data.name, str(data.metric), tuple(self.splits), self.seed
        return Tuning(*about, settings, best, trials, space_text(self.space))

    def _score(self, trials: Trials, blind: list[Preparer], trial: optuna.Trial) -> float:
        """Optuna sees merits, of which more is better for every metric."""
        if trial.number < len(points := first_trials(self.request, self.space)):
            trial.set_user_attr("point", drawn := points[trial.number])
            config = Runner(self.request.with_settings(drawn), blind[0]).config_for(0)
            self._show(trials, trial.number, config.as_dict())
        else:
            drawn = {name: draw(trial, name, values) for name, values in self.space.items()}
        request, scores = self.request.with_settings(drawn), list[float]()
        metric = blind[0].data.metric

        # Sums, because Optuna judges a trial by the highest value that it has reported.
        def check(stage: int, score: float) -> None:
            if self.prune:
                step = len(scores) * (len(_PRUNING_EPOCHS) + 1) + stage
                trial.report(merit(metric, sum(scores) + score), step)
                if trial.should_prune():
                    raise optuna.TrialPruned

        def after_epoch(trainer: Trainer) -> None:
            if trainer.best and len(trainer.history) in _PRUNING_EPOCHS and not trainer.is_done:
                check(_PRUNING_EPOCHS.index(len(trainer.history)), trainer.best.val_score)

        for preparer in blind:
            runner = Runner(request, preparer)
            if runner.plan.approximate:
                trial.set_user_attr("approximate", True)
            score = runner.finish(
                runner.trainer(0, self.seed), 0, Progress(False), after_epoch
            ).val_score
            if preparer is not blind[-1]:
                check(len(_PRUNING_EPOCHS), score)
            scores.append(score)
        return merit(metric, fmean(scores))

    def _show(self, trials: Trials, number: int, settings: Mapping[str, Any]) -> None:
        """Tell the sampler where in the space a trial lies that it did not draw."""
        for name, values in self.space.items():
            if contains(values, settings[name]):
                distribution = distribution_of(values)
                position = distribution.to_internal_repr(settings[name])
                trials.storage.set_trial_param(trials.id_of(number), name, position, distribution)


def _record(trial: FrozenTrial, metric: str) -> Trial:
    drawn: Mapping[str, Any] = trial.user_attrs.get("point", trial.params)
    val = merit(metric, trial.values[0]) if trial.state == TrialState.COMPLETE else None
    error, approximate = trial.user_attrs.get("error"), "approximate" in trial.user_attrs
    return Trial(trial.number, _STATES[trial.state], val, dict(drawn), error, approximate)
