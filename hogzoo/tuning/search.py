"""Searching a model's settings, on data whose test labels are erased."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import optuna

from hogzoo.core import Range, SearchSpace
from hogzoo.core.metrics import merit, score_text
from hogzoo.core.remembering import remembering
from hogzoo.errors import TrainingError
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, Trainer
from hogzoo.tuning.blinding import blind_preparer
from hogzoo.tuning.folder import claim, open_storage, write_outcome, writing_to
from hogzoo.tuning.identity import identity_of
from hogzoo.tuning.interruption import interruptible
from hogzoo.tuning.outcome import ABOUT, load_tuning, study_name, trial_of, tuning_of
from hogzoo.tuning.outcome import Tuning as Tuning
from hogzoo.tuning.resuming import differences, is_other_version, refusal
from hogzoo.tuning.space import (
    contains,
    distribution_of,
    draw,
    first_trials,
    space_from,
    space_text,
)
from hogzoo.tuning.trials import Trials, quiet_optuna

# A trial can be pruned after these epochs, and at the end of each split but the last.
_PRUNING_EPOCHS = tuple(2**power for power in range(6, 16))
_FITS_FOR_A_SPLIT = 4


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
        if folder is None or (before := claim(folder, identity)) == identity:
            return self._extend(identity, preparer, count, folder, url, report)
        if not (differing := differences(before, identity, self.request)):
            stored, now = before["settings"], identity["settings"]
            kept = {name: value for name, value in stored.items() if now[name] != value}
            request, space = self.request.with_settings(kept), space_from(before["space"])
            fixed = "".join(f" {name}={value}" for name, value in kept.items())
            report.say(
                "The earlier trials were scored by another version of hogzoo, torch or DGL. "
                f"The study keeps {space_text(space)}{fixed}"
            )
            search = replace(self, request=request, space=space)
            return search._extend(before, preparer, count, folder, url, report)
        if is_other_version(before, identity) and {*differing} <= {"code", "data"}:
            with suppress(TrainingError):
                found = load_tuning(folder, storage=url)
                if len(found.trials) >= count and found.data == data.name:
                    report.say(
                        "Another version of hogzoo finished this study, and this one cannot check "
                        f"that the {' and '.join(differing)} stayed the same. Nothing was run."
                    )
                    return found
        raise refusal(folder, differing, before, identity)

    def _extend(
        self,
        identity: Mapping[str, Any],
        preparer: Preparer,
        count: int,
        folder: Path | None,
        url: str | None,
        report: Progress,
    ) -> Tuning:
        data, blind = preparer.data, [blind_preparer(preparer, split) for split in self.splits]
        about = {
            "data": data.name,
            "metric": str(data.metric),
            "settings": {**self.request.settings},
        }
        with interruptible(), quiet_optuna(), ExitStack() as held:
            home = folder or Path(held.enter_context(TemporaryDirectory()))
            held.enter_context(writing_to(home))
            held.enter_context(remembering(_FITS_FOR_A_SPLIT * len(blind)))
            trials = Trials(open_storage(folder, url), study_name(identity), count, self.seed)
            if ABOUT not in trials.study.user_attrs:
                trials.study.set_user_attr(ABOUT, about)
            for each in trials.run(partial(self._score, trials, blind), home / "running"):
                ended = trial_of(each, data.metric)
                val = f"val {score_text(data.metric, ended.val)}"
                outcome = ended.state if ended.val is None else val
                report.say(f"Trial {ended.number}: {outcome}. {ended.error or ''}".strip())
            tuning = tuning_of(identity, about, trials.started())
            checked = self.request.with_settings(tuning.settings).settings
            tuning = replace(tuning, settings=dict(checked))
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
