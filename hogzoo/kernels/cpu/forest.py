"""Walking decision trees that are held as arrays."""

import numpy as np
from numba import prange

from hogzoo.kernels.cpu.runtime import (
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    share,
)

_ROWS_IN_CACHE = 64


@built_once
def _walk_kernel() -> Kernel:
    def walk(
        table: Array, roots: Array, forks: Array, values: Array, sums: Array, chunks: int
    ) -> None:
        for chunk in prange(chunks):
            low, high = share(len(table), chunk, chunks)
            places, walking = (
                np.empty(_ROWS_IN_CACHE, np.uint32),
                np.empty(_ROWS_IN_CACHE, np.uint32),
            )
            for first in range(low, high, _ROWS_IN_CACHE):
                rows, count = table[first:], min(_ROWS_IN_CACHE, high - first)
                for tree in range(len(roots)):
                    for output in range(roots.shape[1]):
                        root = roots[tree, output]
                        for row in range(count):
                            places[row], walking[row] = root, row
                        # The rows take a step each, so that no branch depends on a comparison.
                        left = count if forks[root, 0] >= 0 else 0
                        while left:
                            kept = np.uint64(0)
                            for turn in range(np.uint64(left)):
                                own = walking[turn]
                                at = places[own]
                                is_above = rows[own, np.uint32(forks[at, 0])] > values[at]
                                places[own] = at = np.uint32(forks[at, 1 + np.uint32(is_above)])
                                walking[kept] = own
                                kept += np.uint64(forks[at, 0] >= 0)
                            left = np.int64(kept)  # type: ignore[assignment]
                        for row in range(count):
                            sums[first + row, output] += values[places[row]]

    return compile_parallel(walk, "void(f4[:, ::1], i4[:, :], i4[:, ::1], f4[::1], f4[:, ::1], i8)")


def leaf_sums(table: Array, roots: Array, forks: Array, values: Array) -> Array:
    """For each row and output, the sum of the leaves that it reaches from ``roots[:, output]``.

    ``forks[i]`` is a column and two children, or starts with -1 at a leaf. ``values[i]`` is the
    largest value that goes to the first child, or the leaf's value.
    """
    sums = np.zeros((len(table), roots.shape[1]), np.float32)
    arrays = np.ascontiguousarray(table), roots, np.ascontiguousarray(forks), values
    _walk_kernel()(*arrays, sums, chunks_for(8 * len(table) * roots.size))
    return sums
