"""A study's folder: what is searched, Optuna's journal, and the best settings so far."""

from collections.abc import Mapping, Sequence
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


def claim(folder: Path, identity: Mapping[str, Any]) -> None:
    """Start a study here, or check that the one here is the same search."""
    with STUDY.holding(folder, {"identity": identity}, wait=True) as record:
        before = record["identity"]
    if differing := [key for key, value in identity.items() if before.get(key) != value]:
        raise RunError(
            f"The study in {folder} was started with other choices: {', '.join(differing)}. "
            f"Repeat those in {STUDY.marker(folder).name}, or name another folder."
        )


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
    # Optuna's own lock outlives a killed process; the system's does not.
    journal, lock = folder / JOURNAL, filelock.FileLock(folder / LOCK)
    with lock, journal.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)  # a line cut short by a crash or a full disk
    try:
        return JournalStorage(JournalFileBackend(str(journal), lock))  # type: ignore[arg-type]
    except (ValueError, LookupError) as error:
        raise RunError(f"{journal} is damaged ({error}).") from error


def write_outcome(
    folder: Path, settings: Mapping[str, Any], trials: Mapping[str, Sequence[Any]]
) -> None:
    with filelock.FileLock(folder / LOCK):
        write_table(folder / "trials.csv", trials, overwrite=True)
        SETTINGS.write(SETTINGS.marker(folder), settings)
