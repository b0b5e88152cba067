"""Counting and sampling the walks of a graph given as CSR arrays."""

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array, scramble


@numba.njit(cache=True, nogil=True)
def count_reached(indptr: Array, indices: Array, k: int, rows: Array, limit: int) -> int:
    """The pairs that walks of 1 to ``k`` steps from ``rows`` join; stops once past ``limit``."""
    seen_from = np.full(len(indptr) - 1, -1, np.int32)
    queue = np.empty(len(indptr) + 1, np.int32)
    pairs = 0
    for row in rows:
        queue[0], head, tail = row, 0, 1
        for _ in range(k):
            level_end = tail
            for node in queue[head:level_end]:
                for slot in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    reached = np.uint32(indices[slot])
                    queue[np.uint64(tail)] = reached
                    tail += seen_from[reached] != row
                    seen_from[reached] = row
            head = level_end
        pairs += tail - 1
        if pairs > limit:
            break
    return pairs


@numba.njit(cache=True, nogil=True)
def sample_walks(
    indptr: Array, indices: Array, weights: Array, k: int, per_node: int, seed: int
) -> tuple[Array, Array, Array]:
    """CSR arrays of an unbiased estimate of A^2 + ... + A^k, with exact row sums.

    Each node's walks are laid end to end, each as long as the product of its ``weights``, and cut
    into up to ``per_node`` equal ranges. One walk is drawn from each range and stands for all of
    it. With weights of one, a node with fewer walks than that gets them all.
    """
    nodes = len(indptr) - 1
    # onward[h, slot]: walks that take this edge or an earlier one of its row, then 0 to h more.
    onward = np.empty((k, len(indices)))
    from_node = np.zeros(nodes)
    for more in range(k):
        previous, from_node = from_node, np.zeros(nodes)
        for node in range(nodes):
            for slot in range(indptr[node], indptr[node + 1]):
                # The first step's own end is an edge of A, which is kept and not sampled.
                from_node[node] += weights[slot] * (previous[indices[slot]] + (more < k - 1))
                onward[more, slot] = from_node[node]

    out_indptr = np.zeros(nodes + 1, np.int64)
    for node in range(nodes):
        out_indptr[node + 1] = out_indptr[node] + np.int64(min(np.ceil(from_node[node]), per_node))
    ends, counts = np.empty(out_indptr[-1], np.int32), np.empty(out_indptr[-1], np.float32)
    for start in range(nodes):
        draws = out_indptr[start + 1] - out_indptr[start]
        for draw in range(draws):
            place, stands_for = out_indptr[start] + draw, from_node[start] / draws
            number = (draw + scramble(seed, start * per_node + draw) / 2**32) * stands_for
            node = start
            for more in range(k - 1, -1, -1):
                row = onward[more, indptr[node] : indptr[node + 1]]
                choice = min(np.searchsorted(row, number, side="right"), len(row) - 1)
                number -= row[choice - 1] if choice else 0.0
                number /= weights[indptr[node] + choice]
                node = indices[indptr[node] + choice]
                if more < k - 1:
                    if number < 1 or indptr[node] == indptr[node + 1]:
                        break
                    number -= 1
            ends[place], counts[place] = node, stands_for
    return out_indptr, ends, counts
