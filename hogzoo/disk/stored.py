"""One array in a user's file, found without reading it."""

import os
import struct
import zipfile
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.lib import format as npy

from hogzoo.disk.files import Append, Cache, bar
from hogzoo.errors import DataError

_PART = 1 << 24
_ZIP_HEADER = struct.Struct("<26xHH")


@dataclass(frozen=True)
class Stored:
    """An ``.npy`` file, a ``member`` of an ``.npz`` file, or a tensor that torch saved."""

    path: Path
    member: str | None = None
    is_torch: bool = False

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    def __reduce__(self) -> Any:
        return Stored, (self.path, self.member, self.is_torch)

    @cached_property
    def array(self) -> np.ndarray:
        """A memory map. What is compressed has none, so it is unpacked into the cache, once."""
        try:
            found = self._tensor() if self.is_torch else self._mapped()
        except (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
            raise DataError(f"{self} is missing, truncated or malformed ({error}).") from error
        if found.dtype.kind not in "biuf":
            raise DataError(f"{self} must hold numbers, not {found.dtype}.")
        return found

    def _tensor(self) -> np.ndarray:
        from pickle import UnpicklingError

        if torch.__version__ < "2.6":
            raise DataError(f"{self} is a pickle, and reading one safely needs torch 2.6 or later.")
        try:
            return torch.load(os.fspath(self.path), "cpu", mmap=True, weights_only=True).numpy()
        except (UnpicklingError, AttributeError, TypeError) as error:
            raise DataError(f"{self} must hold one dense tensor of a type NumPy has.") from error

    def _mapped(self) -> np.ndarray:
        with self.path.open("rb") as file:
            if self.member:
                with zipfile.ZipFile(file) as archive:
                    entry = archive.getinfo(f"{self.member}.npy")
                    if entry.compress_type != zipfile.ZIP_STORED:
                        return self._unpacked(archive, entry)
                file.seek(entry.header_offset)
                file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), os.SEEK_CUR)
            shape, order, dtype = _header(file)
            if not prod(shape):
                return np.empty(shape, dtype)
            return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, order))

    def _unpacked(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
        def build(append: Append) -> None:
            with bar(f"Unpacking {self.member}", entry.file_size, "B") as progress:
                append("bytes", np.empty(0, np.uint8))
                while part := _read(file, self):
                    append("bytes", np.frombuffer(part, np.uint8))
                    progress.update(len(part))

        with archive.open(entry) as file:
            shape, order, dtype = _header(file)
            found = Cache(self.path).arrays(f"member-{entry.header_offset}", build)
        return found["bytes"].view(dtype).reshape(shape, order=order)


def _read(file: IO[bytes], stored: Stored) -> bytes:
    import zlib

    try:
        return file.read(_PART)
    except zlib.error as error:
        raise DataError(f"{stored} is damaged ({error}).") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], Any, np.dtype]:
    is_first = npy.read_magic(file) == (1, 0)
    shape, by_column, dtype = (
        npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    )(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    return shape, "F" if by_column else "C", dtype
