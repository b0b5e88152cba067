"""A study's folder: what is searched, Optuna's journal, and the best settings so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage

from hogzoo.errors import RunError, SettingError
from hogzoo.saving.files import LOCK
from hogzoo.saving.records import SETTINGS, STUDY
from hogzoo.saving.tables import write_table

JOURNAL = "journal.jsonl"


def searched_in(folder: Path, record: Mapping[str, Any]) -> dict[str, Any]:
    identity = record["identity"]
    if not (
        isinstance(identity, dict)
        and "code" in identity
        and all(isinstance(identity.get(key), dict) for key in ("settings", "space"))
    ):
        raise RunError(f"{STUDY.marker(folder)} is damaged: it does not say what was searched.")
    return identity


def claim(folder: Path, identity: Mapping[str, Any]) -> dict[str, Any]:
    """The identity of the study here, which is this one if there was none."""
    with STUDY.holding(folder, {"identity": identity}, wait=True) as record:
        return searched_in(folder, record)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write to {folder}: {error.strerror or error}.") from error


class _Journal(JournalFileBackend):
    def __init__(self, folder: Path) -> None:
        # Optuna's own lock outlives a killed process; the system's does not.
        self.path, self.system_lock = folder / JOURNAL, filelock.FileLock(folder / LOCK)
        with self._mended():
            super().__init__(str(self.path), self.system_lock)  # type: ignore[arg-type]

    @contextmanager
    def _mended(self) -> Iterator[None]:
        """Without a last line that a crash or a full disk cut short."""
        with writing_to(self.path.parent), self.system_lock:
            with self.path.open("ab+") as file:
                file.seek(max(0, file.tell() - 1))
                if file.read() != b"\n":
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
            yield

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._mended():
            super().append_logs(logs)


def open_storage(folder: Path | None, url: str | None) -> BaseStorage:
    if url is not None:
        from sqlalchemy.exc import SQLAlchemyError

        try:
            return optuna.storages.RDBStorage(url)
        except (SQLAlchemyError, ImportError, RuntimeError) as error:
            # Without the URL, which may hold a password.
            raise SettingError(f"Cannot open the storage: {str(error).splitlines()[0]}") from error
    if folder is None:
        return optuna.storages.InMemoryStorage()
    journal = _Journal(folder)
    try:
        storage = JournalStorage(journal)
        for study in storage.get_all_studies():
            for trial in storage.get_all_trials(study._study_id, deepcopy=False):
                if trial.state == optuna.trial.TrialState.COMPLETE:
                    float(trial.value)  # type: ignore[arg-type]
    except Exception as error:  # Optuna replays whatever the lines hold
        raise RunError(f"{journal.path} is damaged ({error!r}).") from error
    return storage


def write_outcome(
    folder: Path, settings: Mapping[str, Any], trials: Mapping[str, Sequence[Any]]
) -> None:
    with filelock.FileLock(folder / LOCK):
        write_table(folder / "trials.csv", trials, overwrite=True)
        SETTINGS.write(SETTINGS.marker(folder), settings)
