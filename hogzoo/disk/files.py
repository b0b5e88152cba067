"""Memory maps: of a user's arrays, of cached ones, and of scratch space."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from hogzoo.cache import cache_folder
from hogzoo.core.bars import Bar
from hogzoo.errors import DataError

LARGEST_IN_MEMORY = 1 << 26
"""Bytes. Larger scratch arrays are files, which the system may page out."""
_VERSION = 1
_CONTENTS = "contents.json"

Arrays = dict[str, np.ndarray]
Append = Callable[[str, np.ndarray], None]


def stamp(path: Path) -> list[int]:
    """What any edit of a file changes."""
    found = path.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def bar(title: str, total: int, unit: str) -> Bar:
    """Shown only for work that takes a while."""
    pause = 0.1 if sys.stderr.isatty() else 10
    return Bar(desc=title, total=total, unit=unit, unit_scale=True, delay=1, mininterval=pause)


@contextmanager
def writing() -> Iterator[Path]:
    """The folder for all derived files, with a user's error if writing there fails."""
    folder = cache_folder() / "disk"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise DataError(
            f"Cannot write to {folder} ({error}). Set HOGZOO_CACHE to a folder with more room."
        ) from error


def scratch_file() -> IO[bytes]:
    """It has no name, so it goes when the process does. /tmp may itself be in memory."""
    with writing() as folder:
        return tempfile.TemporaryFile(dir=folder)


def scratch(*shape: int, dtype: Any) -> np.ndarray:
    """Zeros."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size <= LARGEST_IN_MEMORY:
        return np.zeros(shape, dtype)
    with writing(), scratch_file() as file:
        if hasattr(os, "posix_fallocate"):  # else a full disk would end the process with a signal
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


class Cache:
    """Arrays that were derived from one file, kept until that file changes."""

    def __init__(self, source: Path) -> None:
        self._parent = _digest(str(source.resolve()))
        self._name = _digest([_VERSION, stamp(source)])

    def arrays(self, key: str, build: Callable[[Append], object]) -> Arrays:
        """Flat and read-only. The first time, ``build`` appends to each, a part at a time."""
        folder = cache_folder() / "disk" / self._parent / self._name / key
        if (found := _opened(folder)) is not None:
            return found
        import filelock

        with writing():
            folder.parent.mkdir(parents=True, exist_ok=True)
            for other in folder.parent.parent.iterdir():
                if other != folder.parent:
                    shutil.rmtree(other, ignore_errors=True)
            with filelock.FileLock(folder.with_suffix(".lock")):
                while (found := _opened(folder)) is None:
                    _write(folder, build)
        return found


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _opened(folder: Path) -> Arrays | None:
    """None unless the build finished, and its files are whole."""
    with suppress(FileNotFoundError, ValueError):
        return {
            name: np.asarray(np.memmap(folder / name, dtype, "r", shape=size))
            if size
            else np.empty(0, dtype)
            for name, (dtype, size) in json.loads((folder / _CONTENTS).read_text()).items()
        }
    return None


def _write(folder: Path, build: Callable[[Append], object]) -> None:
    contents: dict[str, list[Any]] = defaultdict(lambda: ["", 0])

    def append(name: str, values: np.ndarray) -> None:
        with (folder / name).open("ab") as file:
            file.write(np.ascontiguousarray(values).reshape(-1).data)
        contents[name] = [values.dtype.str, contents[name][1] + values.size]

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        build(append)
        for name in contents:
            with (folder / name).open("rb+") as file:
                os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _CONTENTS).write_text(json.dumps(contents))
