"""Walking decision trees that are held as arrays."""

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array

_ROWS_IN_CACHE = 64


@numba.njit(cache=True, nogil=True)
def leaf_sums(table: Array, roots: Array, forks: Array, values: Array) -> Array:
    """For each row and output, the sum of the leaves that it reaches from ``roots[:, output]``.

    ``forks[i]`` is a column and two children, or starts with -1 at a leaf. ``values[i]`` is the
    largest value that goes to the first child, or the leaf's value.
    """
    sums = np.zeros((len(table), roots.shape[1]), np.float32)
    for first in range(0, len(table), _ROWS_IN_CACHE):
        for tree in range(len(roots)):
            for output in range(roots.shape[1]):
                for row in range(first, min(first + _ROWS_IN_CACHE, len(table))):
                    at = np.uint32(roots[tree, output])
                    while forks[at, 0] >= 0:
                        is_above = table[row, np.uint32(forks[at, 0])] > values[at]
                        at = np.uint32(forks[at, 1 + np.uint32(is_above)])
                    sums[row, output] += values[at]
    return sums
