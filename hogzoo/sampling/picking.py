"""Choosing in-edges and numbering their sources. Serial, so safe in forked loader workers."""

from typing import Any

import numba
import numpy as np

from hogzoo.kernels.cpu.runtime import Array, scramble


@numba.njit(cache=True, nogil=True)
def pick_slots(
    indptr: Array, near_counts: Array, rows: Array, fanout: int, seed: int
) -> tuple[Array, Array, Array]:
    """Up to ``fanout`` slots of each row: the new ``indptr``, the slots, and 1 / their chance.

    A row's first ``near_counts`` slots and its others are drawn from separately, half the fan-out
    each; what one part cannot use goes to the other.
    """
    bounds = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        bounds[at + 1] = bounds[at] + min(indptr[row + 1] - indptr[row], fanout)
    slots, scale = np.empty(bounds[-1], np.int64), np.empty(bounds[-1], np.float32)
    place = 0
    for row in rows:
        first, degree = indptr[row], indptr[row + 1] - indptr[row]
        wanted = min(degree, fanout)
        if wanted == degree:
            for offset in range(degree):
                slots[place + offset], scale[place + offset] = first + offset, 1
            place += degree
            continue
        # One draw cannot speak for two parts.
        near = near_counts[row] if wanted > 1 else degree
        from_near = min(near, max((wanted + 1) // 2, wanted - (degree - near)))
        for part in range(2):
            size, draws = (degree - near, wanted - from_near) if part else (near, from_near)
            base = first + near * part
            # One slot from each of `draws` ranges of a randomly turned row: all equally likely.
            turn = scramble(~seed, place) * size >> 32 if draws < size else 0
            low = 0
            for draw in range(draws):
                high = (draw + 1) * size // draws
                offset = turn + low + (scramble(seed, place) * (high - low) >> 32)
                slots[place] = base + (offset if offset < size else offset - size)
                scale[place] = size / draws
                place, low = place + 1, high
    return bounds, slots, scale


@numba.njit(cache=True, nogil=True)
def renumber(nodes: Array, ends: Array, positions: Array, grow: bool) -> tuple[Array, Array]:
    """Where each of ``ends`` is in ``nodes``. New ones are appended if ``grow``, else get -1.

    ``positions`` is scratch space with an entry for each node of the graph, in any state.
    """
    known = len(nodes)
    listed = np.empty(known + (len(ends) if grow else 1), np.int64)
    for at, node in enumerate(nodes):
        listed[at], positions[node] = node, at
    local = np.empty(len(ends), np.int32)
    # Without branches, which would be guessed wrong half of the time.
    for at, node in enumerate(ends):
        listed[known] = node
        position: Any = min(np.int64(positions[np.uint64(node)]), known)
        position = position if listed[np.uint64(position)] == node else known
        if grow:
            local[at], positions[np.uint64(node)] = position, position
            known += position == known
        else:
            local[at] = position if position < known else -1
    return listed[:known], local


@numba.njit(cache=True, nogil=True)
def near_first(indptr: Array, is_near: Array) -> tuple[Array, Array]:
    """The slots with each row's near ones first, and how many those are."""
    slots, counts = np.empty(len(is_near), np.int32), np.zeros(len(indptr) - 1, np.int64)
    for row in range(len(counts)):
        counts[row] = is_near[indptr[row] : indptr[row + 1]].sum()
        near, far = indptr[row], indptr[row] + counts[row]
        for slot in range(indptr[row], indptr[row + 1]):
            slots[near if is_near[slot] else far] = slot
            near, far = near + is_near[slot], far + 1 - is_near[slot]
    return slots, counts


@numba.njit(cache=True, nogil=True)
def mark_sources(indptr: Array, sources: Array, rows: Array, marks: Array) -> None:
    for row in rows:
        for slot in range(indptr[row], indptr[row + 1]):
            marks[sources[slot]] = True
