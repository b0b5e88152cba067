"""What the CPU kernels share: compilation, threads and random keys."""

import atexit
import os
import shutil
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np
import torch
from numba.core import event
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
Kernel = Callable[..., Any]

CAPABILITY = torch.backends.cpu.get_cpu_capability()
# float32 lanes that fill four registers.
LANES = 64 if CAPABILITY == "AVX512" else 32
NUMBA_TYPE = {torch.float32: "f4", torch.float64: "f8"}

_WORK_PER_THREAD = 1 << 15
_this_thread = threading.local()
_workqueue = threading.Lock()


def _find_a_cache() -> None:
    """Numba refuses ``cache=True`` with nowhere to write, as for a container's unnamed user."""
    try:
        numba.njit(cache=True)(_find_a_cache)
    except RuntimeError:
        folder = tempfile.mkdtemp(prefix="hogzoo-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.config.CACHE_DIR = folder
        warnings.warn(
            "The compiled kernels cannot be kept, so each run compiles them again. Set "
            "NUMBA_CACHE_DIR to a folder that you can write to.",
            stacklevel=1,
        )


_find_a_cache()


class _Process:
    has_threads = False
    lost_threads = False
    """In a forked child, where the parent's OpenMP threads are gone and waiting for them hangs."""
    builders: ClassVar[list[Any]] = []


def _after_fork() -> None:
    if _Process.has_threads:
        _Process.lost_threads = True
        torch.set_num_threads(1)
        for builder in _Process.builders:
            builder.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def built_once(builder: Callable[..., Kernel]) -> Callable[..., Kernel]:
    """For a function that compiles a kernel: once for each variant, and again after a fork."""
    _Process.builders.append(cached := cache(builder))
    return cached


def _use_threads(threads: int) -> None:
    _Process.has_threads = True
    # Starting Numba's pool resets the OpenMP thread count, which torch shares.
    torch_threads = torch.get_num_threads()
    numba.set_num_threads(threads)
    torch.set_num_threads(torch_threads)
    # It guarded only that start. From Python 3.14, a killed process would leave it behind.
    numba.np.ufunc.parallel._backend_init_process_lock = nullcontext()
    _this_thread.threads = threads


def compile_parallel(kernel: Kernel, signature: str, *variant: object) -> Kernel:
    """Compile one variant of a kernel with a ``prange`` loop, cached on disk."""
    serial = _Process.lost_threads
    # The name keys the cache and the symbol, so it has all that the code depends on.
    name = kernel.__name__, CAPABILITY, "serial" if serial else "parallel", *variant
    kernel.__qualname__ = "_".join(map(str, name)).replace(" ", "")
    chunks_for(0)
    # Only explicit loops become parallel, which also halves the time to compile.
    others = "comprehension reduction inplace_binop setitem numpy stencil fusion"
    parallel = False if serial else dict.fromkeys(others.split(), False)
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    compiled = numba.njit(signature, parallel=parallel, **options)(kernel)
    if serial or numba.threading_layer() != "workqueue":
        return compiled

    # Without OpenMP or TBB, Numba aborts the process if two threads are in parallel loops at once.
    def one_at_a_time(*arguments: Any) -> Any:
        with _workqueue:
            return compiled(*arguments)

    return one_at_a_time


@dataclass
class _Compilation(event.Listener):  # type: ignore[misc]
    announce: Callable[[], object]

    def on_start(self, _: event.Event) -> None:
        self.announce()

    def on_end(self, _: event.Event) -> None:
        pass


def before_compiling(announce: Callable[[], object]) -> AbstractContextManager[None]:
    """Within the block, call ``announce`` for each kernel that is not in the cache."""
    return event.install_listener("numba:compile", _Compilation(announce))


def chunks_for(work: int) -> int:
    """How many threads share ``work`` multiply-adds. Numba follows ``torch.set_num_threads``."""
    if _Process.lost_threads:
        return 1
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    if getattr(_this_thread, "threads", None) != threads:
        _use_threads(threads)
    return max(1, min(threads, work // _WORK_PER_THREAD))


def view(tensor: Tensor) -> Array:
    """The tensor's memory as an array whose last axis is contiguous; rows may be strided."""
    if tensor.stride(-1) != 1:
        tensor = tensor.contiguous()
    return tensor.numpy(force=True)


def drop_threshold(rate: float) -> int:
    """The 32-bit hashes below this are dropped."""
    return min(int(rate * 2**32), 2**32 - 1)


@numba.njit(inline="always")
def scramble(seed: int, counter: int) -> Any:
    """32 random bits for each counter (SplitMix64), so threads need no shared generator."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(32))


@numba.njit(inline="always")
def share(size: int, chunk: int, chunks: int) -> tuple[Any, Any]:
    """The ``chunk``-th of ``chunks`` equal ranges."""
    return size * np.int64(chunk) // chunks, size * (np.int64(chunk) + 1) // chunks


@numba.njit(cache=True)
def first_row(indptr: Array, chunk: int, chunks: int) -> int:
    """Where a chunk of rows starts, when chunks have equal numbers of entries plus rows."""
    low, high = 0, len(indptr) - 1
    target = (indptr[high] + high) * chunk // chunks
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] + middle < target:
            low = middle + 1
        else:
            high = middle
    return low
