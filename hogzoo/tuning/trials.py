"""An Optuna study with a fixed number of trials, shared by processes that may be killed.

A trial keeps its number for good, and one whose process died runs again under it. Optuna's
heartbeat cannot do that: it needs a database, waits out a grace period, and gives the retry a new
number. So a running trial holds a lock, which the system frees however its process ends.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import numpy as np
import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hogzoo.errors import HogzooError, RunError
from hogzoo.tuning.failure import describe_failure

RANDOM_TRIALS = 5
MOST_DEATHS = 3

Objective = Callable[[optuna.Trial], float]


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

    def run(self, objective: Objective, folder: Path) -> Iterator[FrozenTrial]:
        """Until all have ended. Yields those that this process worked on.

        ``folder`` has a file for each unfinished trial, with a byte for each unfinished attempt.
        """
        while True:
            begun_here = (n for n in self._unfinished() if (folder / str(n)).exists())
            number = next((n for n in begun_here if self._take(n, objective, folder)), None)
            if number is None:
                number = self._next()
                if number is None:
                    return
                if not self._take(number, objective, folder):
                    self._attempt(number, objective, deaths=0)
            yield self.started()[number]

    def _next(self) -> int | None:
        if len(self.started()) < self.count and (number := self.study.ask().number) < self.count:
            return number
        # Another machine may have died unseen. Rather than wait to find out, race it.
        return min(self._unfinished(), default=None)

    def _unfinished(self) -> list[int]:
        return [trial.number for trial in self.started() if not trial.state.is_finished()]

    def _take(self, number: int, objective: Objective, folder: Path) -> bool:
        """Run a trial, unless a living process that shares the folder has it."""
        folder.mkdir(exist_ok=True)
        try:
            held = filelock.FileLock(lock := folder / f"{number}.lock").acquire(timeout=0)
        except filelock.Timeout:
            return False
        with held:
            with (attempts := folder / str(number)).open("ab") as file:
                file.truncate((deaths := file.tell()) + 1)
            try:
                self._attempt(number, objective, deaths)
            except (KeyboardInterrupt, RunError):
                os.truncate(attempts, deaths)  # which works on a full disk too
                raise
            attempts.unlink(missing_ok=True)
        with suppress(OSError):  # the trial has ended, so its lock guards nothing
            lock.unlink()
        return True

    def _attempt(self, number: int, objective: Objective, deaths: int) -> None:
        if number not in self._unfinished():
            return
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        with suppress(UpdateFinishedTrialError):  # another process ended it first
            trial, value, state = (
                optuna.Trial(self.study, self.id_of(number)),
                None,
                TrialState.FAIL,
            )
            try:
                if deaths >= MOST_DEATHS:
                    raise HogzooError(f"Its process died {deaths} times, perhaps out of memory.")
                value, state = objective(trial), TrialState.COMPLETE
            except optuna.TrialPruned:
                state = TrialState.PRUNED
            except RunError:  # the storage's fault, not the trial's
                raise
            except Exception as error:
                trial.set_user_attr("error", describe_failure(error))
            self.study.tell(number, value, state, skip_if_finished=True)
