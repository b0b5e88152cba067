"""Features that stay in their file, and are read a few rows at a time."""

import mmap
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogzoo.disk.stored import Stored
from hogzoo.errors import DataError
from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.memory import total_memory

SAMPLED_ROWS = 4096
_BYTES_AT_ONCE = 1 << 21  # so that a part is still in the processor's cache when it is checked
_TORCH_TYPES = {"float16": torch.float16, "float32": torch.float32, "float64": torch.float64}


@dataclass(frozen=True)
class DiskFeatures:
    """``features[nodes]`` is a float32 tensor, whatever type the file holds."""

    stored: Stored
    changes: tuple[Callable[[Tensor], Tensor], ...] = ()
    """Applied to the rows that are read."""

    def __post_init__(self) -> None:
        if self.stored.array.ndim not in (1, 2) or not self.stored.array.size:
            shape = self.stored.array.shape
            raise DataError(f"{self.stored} must have a row for each node, not shape {shape}.")

    def __reduce__(self) -> Any:
        return DiskFeatures, (self.stored, self.changes)

    @cached_property
    def _array(self) -> np.ndarray:
        return self.stored.array.reshape(len(self.stored.array), -1)

    @property
    def shape(self) -> tuple[int, int]:
        return self._array.shape  # type: ignore[return-value]

    def __len__(self) -> int:
        return len(self._array)

    def then(self, change: Callable[[Tensor], Tensor]) -> "DiskFeatures":
        return replace(self, changes=(*self.changes, change))

    def sample(self) -> np.ndarray:
        """Evenly spaced rows, as they are stored; all those of a small file."""
        count = min(len(self), SAMPLED_ROWS)
        rows = np.arange(count) * (len(self) - 1) // max(count - 1, 1)
        self._read_ahead(rows)  # else the system would read far around each
        return self._array[rows]

    def __getitem__(self, nodes: Tensor) -> Tensor:
        if self._is_paged:
            self._read_ahead(nodes.numpy())
        found = empty(len(nodes), self.shape[1], dtype=torch.float32)
        count = max(_BYTES_AT_ONCE // (4 * self.shape[1]), 1)
        for ids, part in zip(nodes.split(count), found.split(count), strict=True):
            self._copy(ids, part)
            if not part.sum().isfinite() and len(bad := ids[~part.isfinite().all(1)]):
                raise DataError(
                    f"{self.stored}: the features of node {int(bad[0])} are NaN, infinite or too "
                    "large for float32."
                )
        for change in self.changes:
            found = change(found)
        return found

    def _copy(self, nodes: Tensor, out: Tensor) -> None:
        dtype = _TORCH_TYPES.get(str(self._array.dtype))
        if dtype is None or not self._array.flags.c_contiguous:
            out.copy_(torch.from_numpy(self._array[nodes.numpy()].astype(np.float64)))
        elif dtype == out.dtype:
            torch.index_select(self._bytes, 0, nodes, out=out.view(torch.uint8))
        else:
            out.copy_(self._bytes.index_select(0, nodes).view(dtype))

    @cached_property
    def _bytes(self) -> Tensor:
        """In an ``.npz`` file, numbers are not aligned."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(self._array.view(np.uint8))

    @cached_property
    def _mapped(self) -> tuple[mmap.mmap, int] | None:
        """The map and where the rows start in it, if it takes advice."""
        array, mapping = self._array, self._array.base
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        is_advised = hasattr(mapping, "madvise") and array.flags.c_contiguous
        if not (is_advised and isinstance(mapping, mmap.mmap)):
            return None
        return mapping, array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data

    @cached_property
    def _is_paged(self) -> bool:
        """Whether the rows are too many to stay in memory."""
        if self._mapped is None or self._array.nbytes <= total_memory() / 2:
            return False
        self._mapped[0].madvise(mmap.MADV_RANDOM)  # else each row would bring its neighbours
        return True

    def _read_ahead(self, rows: np.ndarray) -> None:
        """Ask for all the rows at once. A disk answers many requests as fast as it does one."""
        if self._mapped is not None:
            (mapping, start), size = self._mapped, self._array.strides[0]
            for place in (start + np.sort(rows) * size).tolist():
                spare = place % mmap.PAGESIZE
                mapping.madvise(mmap.MADV_WILLNEED, place - spare, spare + size)
