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

_ROWS_AT_ONCE = 128


@built_once
def _walk_kernel() -> Kernel:
    def walk(
        table: Array, roots: Array, forks: Array, values: Array, sums: Array, chunks: int
    ) -> None:
        for chunk in prange(chunks):
            low, high = share(len(table), chunk, chunks)
            block = np.zeros((table.shape[1], _ROWS_AT_ONCE), np.float32)
            places = np.empty(_ROWS_AT_ONCE, np.int32)
            for first in range(low, high, _ROWS_AT_ONCE):
                count = min(_ROWS_AT_ONCE, high - first)
                totals = np.zeros((roots.shape[1], _ROWS_AT_ONCE), np.float32)
                for row in range(count):
                    for column in range(table.shape[1]):
                        block[column, row] = table[first + row, column]
                for tree in range(len(roots)):
                    for output in range(roots.shape[1]):
                        at = roots[tree, output]
                        for row in range(count):
                            places[row] = at
                        # Every row meets every fork, in vector registers and without a branch.
                        while forks[at, 0] >= 0:
                            tested, cut = np.uint32(forks[at, 0]), values[at]
                            here = np.int32(at)
                            below, above = np.int32(forks[at, 1] - at), np.int32(forks[at, 2] - at)
                            for lane in range(np.uint64(count)):
                                move = above if block[tested, lane] > cut else below
                                places[lane] += move * (places[lane] == here)
                            at += 1
                        for lane in range(np.uint64(count)):
                            totals[output, lane] += values[np.uint32(places[lane])]
                for row in range(count):
                    for output in range(roots.shape[1]):
                        sums[first + row, output] = totals[output, row]

    return compile_parallel(walk, "void(f4[:, ::1], i4[:, :], i4[:, ::1], f4[::1], f4[:, ::1], i8)")


def leaf_sums(table: Array, roots: Array, forks: Array, values: Array) -> Array:
    """For each row and output, the sum of the leaves that it reaches from ``roots[:, output]``.

    ``forks[i]`` is a column and two children, or starts with -1 at a leaf. ``values[i]`` is the
    largest value that goes to the first child, or the leaf's value. A tree's forks lie together,
    each before its children.
    """
    sums = np.zeros((len(table), roots.shape[1]), np.float32)
    arrays = np.ascontiguousarray(table), roots, np.ascontiguousarray(forks), values
    _walk_kernel()(*arrays, sums, chunks_for(8 * len(table) * roots.size))
    return sums
