"""Loops over a graph on disk. A slot is an int64 throughout, since edges may pass 2^31."""

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array, scramble

IN, OUT = 1, 2
"""The bits of a slot's ``ways``: an edge into its row's node, and one out of it."""
BOTH = IN | OUT
NODE_BITS = 31

_loop = numba.njit(cache=True, nogil=True)


@_loop
def count_ends(sources: Array, targets: Array, shift: int, counts: Array) -> None:
    for at in range(len(sources)):
        if sources[at] != targets[at]:
            counts[sources[at] >> shift] += 1
            counts[targets[at] >> shift] += 1


@_loop
def keys_by_bucket(
    sources: Array, targets: Array, shift: int, bucket_of: Array, buckets: int
) -> tuple[Array, Array]:
    """Each edge as a key for both its ends, grouped by bucket; and the buckets' bounds."""
    bounds = np.zeros(buckets + 1, np.int64)
    for at in range(len(sources)):
        if sources[at] != targets[at]:
            bounds[bucket_of[sources[at] >> shift] + 1] += 1
            bounds[bucket_of[targets[at] >> shift] + 1] += 1
    bounds = np.cumsum(bounds)
    keys, places = np.empty(bounds[-1], np.int64), bounds.copy()
    for at in range(len(sources)):
        if sources[at] != targets[at]:
            for is_out in range(2):
                row, end = (sources[at], targets[at]) if is_out else (targets[at], sources[at])
                bucket = bucket_of[row >> shift]
                keys[places[bucket]] = (row << NODE_BITS | end) << 1 | is_out
                places[bucket] += 1
    return keys, bounds


@_loop
def merge_keys(keys: Array, first: int, rows: int, every_way: int) -> tuple[Array, Array, Array]:
    """From sorted keys: ends and ways without repeats, and each row's slots by ways."""
    ends, ways, size = np.empty(len(keys), np.int32), np.zeros(len(keys), np.uint8), 0
    degrees = np.zeros((BOTH, rows), np.int32)
    for at, key in enumerate(keys):
        row = (key >> NODE_BITS + 1) - first
        if at == 0 or key >> 1 != keys[at - 1] >> 1:
            ends[size] = key >> 1 & (1 << NODE_BITS) - 1
            degrees[BOTH - 1, row] += 1
            size += 1
        added = (1 << (key & 1) | every_way) & ~np.int64(ways[size - 1])
        ways[size - 1] |= added
        degrees[IN - 1, row] += added & IN
        degrees[OUT - 1, row] += added >> 1
    return ends[:size], ways[:size], degrees


@_loop
def arrange(
    indptr: Array, ends: Array, ways: Array, first: int, kept: int, loops: bool, near: int
) -> tuple[Array, Array]:
    """The rows from ``first`` with only the ``kept`` ways, ``near`` ones first, else by id."""
    room = indptr[-1] - indptr[0] + len(indptr)
    new_ends, new_ways, size = np.empty(room, np.int32), np.empty(room, np.uint8), 0
    for at in range(len(indptr) - 1):
        for is_far in range(0 if near else 1, 2):
            owes_loop = loops and is_far == 1
            for slot in range(indptr[at], indptr[at + 1]):
                if owes_loop and ends[slot] > first + at:
                    new_ends[size], new_ways[size], owes_loop = first + at, 0, False
                    size += 1
                new_ends[size], new_ways[size] = ends[slot], ways[slot]
                size += (ways[slot] & kept != 0) & ((ways[slot] & near == 0) == is_far)
            if owes_loop:
                new_ends[size], new_ways[size] = first + at, 0
                size += 1
    return new_ends[:size], new_ways[:size]


@_loop
def mark_ends(starts: Array, counts: Array, ends: Array, marks: Array) -> None:
    for at, start in enumerate(starts):
        for slot in range(start, start + counts[at]):
            marks[ends[slot]] = True


@_loop
def row_statistics(indptr: Array, ends: Array, values: Array) -> Array:
    """The sum, sum of squares, least and greatest of each row's ``values``; zeros if empty."""
    found = np.zeros((4, len(indptr) - 1))
    for row in range(len(indptr) - 1):
        total, squares, low, high = 0.0, 0.0, np.inf, -np.inf
        for slot in range(indptr[row], indptr[row + 1]):
            value = np.float64(values[ends[slot]])
            total, squares = total + value, squares + value * value
            low, high = min(low, value), max(high, value)
        if low <= high:
            found[0, row], found[1, row], found[2, row], found[3, row] = total, squares, low, high
    return found


@_loop
def row_hashes(indptr: Array, ends: Array, ways: Array, kept: int) -> Array:
    """A number that only equal rows share, but for about one pair in 2^64."""
    hashes = np.zeros(len(indptr) - 1, np.int64)
    for row in range(len(hashes)):
        for slot in range(indptr[row], indptr[row + 1]):
            if ways[slot] & kept:
                hashes[row] += scramble(1, ends[slot]) << 32 | scramble(2, ends[slot])
    return hashes


@_loop
def spread(
    indptr: Array, ends: Array, rows: Array, places: Array, values: Array, sums: Array
) -> None:
    """Add ``values[places[u]]`` over each row's node and neighbours u; place -1 is zero."""
    for at, row in enumerate(rows):
        total = sums[at]
        for slot in range(indptr[row] - 1, indptr[row + 1]):
            place = places[ends[slot] if slot >= indptr[row] else row]
            if place >= 0:
                for column in range(len(total)):
                    total[column] += values[place, column]


@_loop
def sample_walks(
    indptr: Array, ends: Array, onward: Array, rows: Array, per_node: int, seed: int
) -> tuple[Array, Array, Array]:
    """``graph.walks.sample_walks`` for some rows, with nothing held for each edge.

    ``onward[h, v]`` counts the walks of 1 to h + 1 steps from v.
    """
    bounds, last = np.zeros(len(rows) + 1, np.int64), len(onward) - 1
    found = np.empty(len(rows) * per_node, np.int32)
    counts = np.empty(len(found), np.float32)
    for at, start in enumerate(rows):
        total = 0.0
        for slot in range(indptr[start], indptr[start + 1]):
            total += onward[last, ends[slot]]
        draws = np.int64(min(total, per_node))
        bounds[at + 1] = bounds[at] + draws
        first, passed = indptr[start], 0.0
        for draw in range(draws):
            number = (draw + scramble(seed, start * per_node + draw) / 2**32) * (total / draws)
            while first + 1 < indptr[start + 1] and passed + onward[last, ends[first]] <= number:
                first, passed = first + 1, passed + onward[last, ends[first]]
            node, number = ends[first], number - passed
            for more in range(last, -1, -1):
                slot, end = indptr[node], indptr[node + 1] - 1
                if not more:
                    slot = min(slot + np.int64(number), end)
                while more and slot < end and onward[more - 1, ends[slot]] + 1 <= number:
                    slot, number = slot + 1, number - (onward[more - 1, ends[slot]] + 1)
                node = ends[slot]
                if number < 1:
                    break
                number -= 1
            found[bounds[at] + draw], counts[bounds[at] + draw] = node, total / draws
    return bounds, found[: bounds[-1]], counts[: bounds[-1]]
