"""An Optuna study with a fixed number of trials, shared by processes that may be killed.

A trial keeps its number for good. One whose process died is run again under that number, so none
is lost or counted twice.
"""

import os
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import optuna
import psutil
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hogzoo.errors import HogzooError
from hogzoo.tuning.failure import describe_failure

RANDOM_TRIALS = 5
MOST_DEATHS = 3


@contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The reported value is ignored")  # a trial run again
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _process(pid: int) -> list[Any]:
    return [platform.node(), pid, psutil.Process(pid).create_time()]


def _is_abandoned(trial: FrozenTrial) -> bool:
    owner = trial.user_attrs.get("owner")
    if owner is None or owner == _process(os.getpid()):
        return True
    if owner[0] != platform.node():
        return False
    try:
        return owner != _process(owner[1]) or psutil.Process(owner[1]).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


class Trials:
    def __init__(self, storage: BaseStorage, name: str, count: int, seed: int) -> None:
        self.storage, self.count, self.seed = storage, count, seed
        # Validation sets are small and noisy, so only the lowest quarter is stopped.
        pruner = optuna.pruners.PercentilePruner(75.0, RANDOM_TRIALS, n_min_trials=3)
        self.study = optuna.create_study(
            storage=storage,
            study_name=name,
            direction="maximize",
            pruner=pruner,
            load_if_exists=True,
        )
        self._study_id = storage.get_study_id_from_name(name)

    def started(self) -> list[FrozenTrial]:
        """Those within the budget; the study may have more."""
        return self.study.get_trials(deepcopy=False)[: self.count]

    def id_of(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self._study_id, number)

    def run(self, objective: Callable[[optuna.Trial], float]) -> Iterator[FrozenTrial]:
        """Until all have ended. Yields those that this process worked on."""
        while (number := self._next()) is not None:
            with suppress(UpdateFinishedTrialError):  # another process ended it first
                self._attempt(number, objective)
            yield self.started()[number]

    def _next(self) -> int | None:
        started = self.started()
        running = [trial for trial in started if not trial.state.is_finished()]
        if abandoned := [trial for trial in running if _is_abandoned(trial)]:
            return abandoned[0].number
        if len(started) < self.count and (number := self.study.ask().number) < self.count:
            return number
        # Another machine may have died unseen. Rather than wait to find out, race it.
        running = [trial for trial in self.started() if not trial.state.is_finished()]
        return running[0].number if running else None

    def _attempt(self, number: int, objective: Callable[[optuna.Trial], float]) -> None:
        before = self.started()[number]
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        trial = optuna.Trial(self.study, self.id_of(number))
        deaths = before.user_attrs.get("deaths", 0)
        if before.user_attrs.get("owner") and _is_abandoned(before):
            trial.set_user_attr("deaths", deaths := deaths + 1)
        trial.set_user_attr("owner", _process(os.getpid()))
        value, state = None, TrialState.FAIL
        try:
            if deaths >= MOST_DEATHS:
                raise HogzooError(f"Its process died {deaths} times, perhaps out of memory.")
            value, state = objective(trial), TrialState.COMPLETE
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except KeyboardInterrupt:
            trial.set_user_attr("owner", None)
            raise
        except Exception as error:
            trial.set_user_attr("error", describe_failure(error))
        self.study.tell(number, value, state, skip_if_finished=True)
