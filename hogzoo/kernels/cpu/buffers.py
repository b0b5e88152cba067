"""Output memory for the CPU kernels.

The first touch of a fresh page takes longer than most kernels take to fill it. So large outputs
come from NumPy, which asks for huge pages, and a training loop recycles them.
"""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

import numpy as np
import torch
from torch import Tensor

_NUMPY_TYPE: dict[torch.dtype, np.dtype] = {
    torch.float32: np.dtype("f4"),
    torch.float64: np.dtype("f8"),
    torch.int32: np.dtype("i4"),
}
_CACHE_LINE = 64
_RECYCLED_FROM = 1 << 17
_HUGE_PAGES_FROM = 1 << 22
_LENT_FROM = 1 << 24


class BufferPool:
    """Keeps the memory of freed outputs for reuse, for as long as the pool itself is kept.

    When its idle buffers would pass ``most_idle`` bytes, it lets them go.
    """

    def __init__(self, most_idle: int | None = None) -> None:
        self._most_idle, self._idle = most_idle, 0
        self._free: defaultdict[int, list[tuple[np.ndarray, int]]] = defaultdict(list)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _pool.set(self)
        try:
            yield
        finally:
            _pool.reset(token)

    def array(self, shape: tuple[int, ...], element: np.dtype, size: int) -> np.ndarray:
        # Four sizes to an octave, so that mini-batches of nearly equal size share buffers.
        step = 1 << (size.bit_length() - 3)
        capacity = -(-size // step) * step
        if size >= _LENT_FROM and not self._free[capacity]:
            # Else a last, smaller batch would hold a second set of buffers beside the idle one.
            larger = (room for room, free in [*self._free.items()] if free and room > capacity)
            capacity = min((room for room in larger if room <= 3 * capacity), default=capacity)
        try:
            buffer = self._free[capacity].pop()
            self._idle -= capacity
        except IndexError:
            buffer = _aligned(capacity)
        array = np.ndarray(shape, element, *buffer)
        weakref.finalize(array, BufferPool._give_back, weakref.ref(self), capacity, buffer)
        return array

    @staticmethod
    def _give_back(
        pool: "weakref.ref[BufferPool]", capacity: int, buffer: tuple[np.ndarray, int]
    ) -> None:
        if (alive := pool()) is None:
            return
        alive._idle += capacity
        if alive._most_idle is not None and alive._idle > alive._most_idle:
            alive._free, alive._idle = defaultdict(list), 0
        else:
            alive._free[capacity].append(buffer)


_pool: ContextVar[BufferPool | None] = ContextVar("hogzoo_buffers", default=None)
_process_pool: BufferPool | None = None


def set_process_pool(pool: BufferPool | None) -> None:
    """The pool for code that is in no pool's ``in_use`` block."""
    global _process_pool
    _process_pool = pool


def _aligned(size: int) -> tuple[np.ndarray, int]:
    """Bytes, and the offset of the first cache line in them."""
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return raw, -raw.ctypes.data % _CACHE_LINE


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """An uninitialised float32, float64 or int32 tensor."""
    element, pool = _NUMPY_TYPE[dtype], _pool.get() or _process_pool
    size = prod(shape) * element.itemsize
    if pool is not None and size >= _RECYCLED_FROM:
        return torch.from_numpy(pool.array(shape, element, size))
    if size >= _HUGE_PAGES_FROM:
        return torch.from_numpy(np.ndarray(shape, element, *_aligned(size)))
    return torch.empty(shape, dtype=dtype, device="cpu")


def aligned_array(*shape: int) -> np.ndarray:
    """Uninitialised float32 scratch space that starts on a cache line."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
