"""From a list of edges to rows, on the CPU. Serial, so safe in forked data-loader workers."""

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array


@numba.njit(cache=True, nogil=True)
def sort_edges(sources: Array, destinations: Array, rows: int) -> tuple[Array, Array, Array]:
    """A CSR's ``indptr``, ``indices`` and ``order``, which is empty if the edges were sorted."""
    ends, is_sorted, last = np.zeros(rows + 2, np.int64), True, 0
    for row in destinations:
        ends[np.uint32(row + 2)] += 1
        is_sorted, last = is_sorted & (row >= last), row
    for row in range(rows):
        ends[row + 2] += ends[row + 1]
    if is_sorted:
        return ends[1:], sources.astype(np.int32), np.empty(0, np.int32)
    indices, order = np.empty(len(sources), np.int32), np.empty(len(sources), np.int32)
    for edge in range(np.uint64(len(sources))):
        cursor = np.uint32(destinations[edge] + 1)
        order[np.uint64(ends[cursor])] = edge
        ends[cursor] += 1
    for slot in range(np.uint64(len(sources))):
        indices[slot] = sources[np.uint32(order[slot])]
    return ends[:-1], indices, order
