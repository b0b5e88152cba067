"""One Adam step in one pass over float32 memory."""

import numba
import numpy as np
from numba import prange

from hogzoo.kernels.cpu.runtime import Array, Kernel, built_once, compile_parallel, share
from hogzoo.kernels.cpu.simd import prefetch

_VECTOR = "f4[::1]"
_AHEAD = 16


@numba.njit(inline="always")
def _update(
    values: Array, means: Array, squares: Array, at: int, grad: float, rates: tuple[float, ...]
) -> None:
    size, beta1, beta2, epsilon, decay, shrink = rates
    one, zero = np.float32(1), np.float32(0)
    full = grad + decay * values[at]
    # Unused weights decay towards denormal numbers, which are very slow on Intel.
    full = zero if abs(full) < np.float32(1e-17) else full
    mean = beta1 * means[at] + (one - beta1) * full
    square = beta2 * squares[at] + (one - beta2) * full * full
    values[at] = shrink * values[at] - size * mean / (np.sqrt(square) + epsilon)
    means[at] = zero if abs(mean) < np.float32(1e-30) else mean
    squares[at] = zero if square < np.float32(1e-37) else square


@built_once
def adam_kernel() -> Kernel:
    def adam(
        values: Array, grads: Array, means: Array, squares: Array, rates: Array, chunks: int
    ) -> None:
        for chunk in prange(chunks):
            held = rates[0], rates[1], rates[2], rates[3], rates[4], rates[5]
            low, high = share(len(values), chunk, chunks)
            for at in range(np.uint64(low), np.uint64(high)):
                _update(values, means, squares, at, grads[at], held)

    return compile_parallel(adam, f"void({f'{_VECTOR}, ' * 5}i8)")


@numba.njit(cache=True, nogil=True)
def _merged(ids: Array, values: Array) -> tuple[Array, Array]:
    """The distinct ids, and the sum of each one's values. A hash table is quicker than a sort."""
    bits = np.uint64(np.log2(len(ids) + 1) + 2)
    places = np.full(1 << bits, -1, np.int32)
    distinct, sums, count = np.empty_like(ids), np.zeros_like(values), 0
    for at, wanted in enumerate(ids):
        slot = np.int64(np.uint64(wanted) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64) - bits)
        while places[slot] >= 0 and distinct[places[slot]] != wanted:
            slot = (slot + 1) & (len(places) - 1)
        if places[slot] < 0:
            places[slot], distinct[count] = count, wanted
            count += 1
        sums[places[slot]] += values[at]
    return distinct[:count], sums[:count]


@built_once
def sparse_adam_kernel() -> Kernel:
    def sparse_adam(
        listed: Array,
        parts: Array,
        values: Array,
        means: Array,
        squares: Array,
        rates: Array,
        chunks: int,
    ) -> None:
        ids, grads = _merged(listed, parts)
        for chunk in prange(chunks):
            held = rates[0], rates[1], rates[2], rates[3], rates[4], rates[5]
            low, high = share(len(ids), chunk, chunks)
            for at in range(low, high):
                soon = ids[min(at + _AHEAD, high - 1)]
                prefetch(values, soon, 0)
                prefetch(means, soon, 0)
                prefetch(squares, soon, 0)
                _update(values, means, squares, ids[at], grads[at], held)

    return compile_parallel(sparse_adam, f"void(i8[::1], {f'{_VECTOR}, ' * 5}i8)")
