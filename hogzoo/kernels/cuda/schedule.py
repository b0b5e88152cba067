"""Dividing a CSR's slots among programs, from shapes alone, so that no program has a whole hub.

A row's first ``segment`` slots are its *head*, and the rest is its *tail*. Each head has a program.
So has each *window* of ``segment`` consecutive slots, for the part of it that is in a tail. A row
that starts inside a window has only its head there, so a window meets at most one tail.

To sum over rows, a first launch leaves each window's partial sum in a table. In a second, each head
adds its row's partial sums, in order. The result thus never depends on how programs are timed.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

SHORTEST_SEGMENT = 256
MOST_WINDOWS = 1 << 16
"""Segments grow on large graphs, which bounds the table of partial sums."""

SIZES = ("rows", "segment")
"""Arguments that change with each sampled block, and so must not select a compiled variant."""

OPTIONS = {"num_warps": 1, "enable_fp_fusion": True}
"""A program is one warp, so no sum crosses warps. Triton's default for fusion varies by version."""


class Schedule(NamedTuple):
    rows: int
    segment: int
    windows: int
    """Zero where no row can have a tail."""

    @classmethod
    def of(cls, indptr: Tensor, entries: int) -> "Schedule":
        segment = max(SHORTEST_SEGMENT, -(-entries // MOST_WINDOWS))
        windows = -(-entries // segment) if entries > segment else 0
        return cls(indptr.shape[0] - 1, segment, windows)

    def passes(self) -> list[tuple[bool, int]]:
        """For each launch of a sum over rows: whether it takes the tails, and its programs."""
        both = (True, self.windows), (False, self.rows)
        return [(tails, programs) for tails, programs in both if programs]


@triton.jit
def piece(
    indptr: tl.tensor, rows: tl.tensor, segment: tl.tensor, number: tl.tensor, TAILS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The row, first slot and end slot of a window's tail or of a head. All are int64."""
    if TAILS:
        first = number * segment
        row = number * 0
        after = row + rows
        while after - row > 1:
            middle = (row + after) >> 1
            started = tl.load(indptr + middle) <= first
            row = tl.where(started, middle, row)
            after = tl.where(started, after, middle)
        low = tl.maximum(first, tl.load(indptr + row) + segment)
    else:
        row = number
        first = tl.load(indptr + row)
        low = first
    return row, low, tl.minimum(first + segment, tl.load(indptr + row + 1))


@triton.jit
def any_piece(
    indptr: tl.tensor, rows: tl.tensor, segment: tl.tensor, windows: tl.tensor, number: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """``piece`` where nothing is summed, so that one launch takes the windows, then the heads."""
    # Before 3.6, Triton cannot compile a run-time `if` around these. A head skips the search.
    in_tail = number < windows
    searched, window = tl.where(in_tail, rows, 1), tl.where(in_tail, number, 0)
    tail_row, tail_low, tail_high = piece(indptr, searched, segment, window, True)
    row, low, high = piece(indptr, rows, segment, tl.where(in_tail, 0, number - windows), False)
    row = tl.where(in_tail, tail_row, row)
    return row, tl.where(in_tail, tail_low, low), tl.where(in_tail, tail_high, high)


@triton.jit
def tail_windows(
    begin: tl.tensor, end: tl.tensor, segment: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The range of windows that meet the tail of the slots ``begin`` to ``end``, which has one."""
    return begin // segment + 1, (end - 1) // segment + 1
