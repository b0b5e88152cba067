"""Where files are kept, and how they arrive there whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hogzoo.cache import cache_folder as cache_folder
from hogzoo.errors import DataError

TIMEOUT_SECONDS = 30


def data_folder() -> Path | None:
    """The folder that ``HOGZOO_DATA`` names, which is read first and never written to."""
    folder = os.environ.get("HOGZOO_DATA")
    return Path(folder).expanduser() if folder else None


def is_offline() -> bool:
    return os.environ.get("HOGZOO_OFFLINE", "").lower() not in ("", "0", "false", "no")


def supplied(relative: str) -> Path | None:
    """The user's own copy under ``HOGZOO_DATA``, if there is one."""
    folder = data_folder()
    return folder / relative if folder and (folder / relative).exists() else None


def places(relative: str) -> str:
    """Where a file is looked for, in words for an error message."""
    folder = data_folder() or Path("$HOGZOO_DATA")
    return f"{folder / relative} or {cache_folder() / relative}"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, from which ``publish`` can move things atomically."""
    cache = cache_folder()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache, prefix="partial-") as folder:
            yield Path(folder)
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache folder {cache} ({error}). Set HOGZOO_CACHE to another."
        ) from error


def publish(finished: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    finished.replace(destination)


def download(url: str, path: Path, advice: str, progress: bool = False) -> None:
    """Fetch ``url`` to ``path``. A failure's message ends with ``advice``."""
    import pooch

    try:
        pooch.HTTPDownloader(progressbar=progress, timeout=TIMEOUT_SECONDS)(url, str(path), None)
    except OSError as error:
        raise DataError(f"The download failed ({error}). {advice}") from error
