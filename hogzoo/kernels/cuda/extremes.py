"""The largest or least of each row's neighbours, on a GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogzoo.kernels.cuda.schedule import OPTIONS, SIZES, Schedule, piece, tail_windows
from hogzoo.kernels.portable.extremes import extreme_backward

# The gradient is a scatter, for which torch's kernel is as good as any.
__all__ = ["extreme", "extreme_backward"]

_TILE = 512
_MOST_LANES = 128
_MOST_SLOTS = 32


@triton.jit
def _better(
    best: tl.tensor, whose: tl.tensor, values: tl.tensor, owners: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Take in a tile. Of equal values, that of the last owner wins, whatever the order."""
    top = tl.maximum(best, tl.max(values, 0))
    owner = tl.max(tl.where(values == top[None, :], owners, -1), 0)
    return top, tl.maximum(owner, tl.where(best == top, whose, -1))


@triton.jit(do_not_specialize=SIZES)
def _extreme(
    indptr: tl.tensor,
    indices: tl.tensor,
    source: tl.tensor,
    partials: tl.tensor,
    partial_owners: tl.tensor,
    out: tl.tensor,
    chosen: tl.tensor,
    rows: tl.tensor,
    segment: tl.tensor,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    SLOTS: tl.constexpr,
    SIGN: tl.constexpr,
    FINITE: tl.constexpr,
    TAILS: tl.constexpr,
) -> None:
    number = tl.program_id(0).to(tl.int64)
    row, low, high = piece(indptr, rows, segment, number, TAILS)
    steps = tl.arange(0, SLOTS)
    columns = tl.program_id(1) * LANES + tl.arange(0, LANES)
    inside = columns < WIDTH
    best = tl.full((LANES,), 0, out.dtype.element_ty) - float("inf")
    whose = tl.full((LANES,), -1, tl.int32)
    for at in range(low, high, SLOTS):
        live = at + steps < high
        neighbours = tl.load(indices + at + steps, live, 0)[:, None]
        present = live[:, None] & inside[None, :]
        places = neighbours.to(tl.int64) * WIDTH + columns[None, :]
        theirs = tl.load(source + places, present, 0.0) * SIGN
        theirs = tl.where(present & (theirs == theirs), theirs, -float("inf"))
        best, whose = _better(best, whose, theirs, neighbours)
    if TAILS:
        tl.store(partials + number * WIDTH + columns, best, inside)
        tl.store(partial_owners + number * WIDTH + columns, whose, inside)
    else:
        end = tl.load(indptr + row + 1)
        if end > high:
            first, last = tail_windows(low, end, segment)
            for window in range(first, last, SLOTS):
                windows = (window + steps)[:, None]
                filled = (windows < last) & inside[None, :]
                parts = windows * WIDTH + columns[None, :]
                values = tl.load(partials + parts, filled, -float("inf"))
                owners = tl.load(partial_owners + parts, filled, -1)
                best, whose = _better(best, whose, values, owners)
        found, result = best > -float("inf"), best * SIGN
        if FINITE:
            found = found & (best < float("inf"))
            result = tl.where(found, result, 0.0)
        tl.store(out + row * WIDTH + columns, result, inside)
        tl.store(chosen + row * WIDTH + columns, tl.where(found, whose, -1), inside)


def extreme(
    indptr: Tensor, indices: Tensor, source: Tensor, sign: int, finite: bool, last: bool
) -> tuple[Tensor, Tensor]:
    schedule, width = Schedule.of(indptr, len(indices)), source.shape[1]
    partials, out = (source.new_empty(size, width) for size in (schedule.windows, schedule.rows))
    owners, chosen = (indices.new_empty(size, width) for size in (schedule.windows, schedule.rows))
    given = (tensor.contiguous() for tensor in (indptr, indices, source))
    arguments = *given, partials, owners, out, chosen, schedule.rows, schedule.segment
    lanes = min(1 << (width - 1).bit_length(), _MOST_LANES)
    constants = width, lanes, min(_TILE // lanes, _MOST_SLOTS), sign, finite
    with torch.cuda.device_of(source):
        for tails, programs in schedule.passes():
            grid = programs, triton.cdiv(width, lanes)
            _extreme[grid](*arguments, *constants, tails, **OPTIONS)
    return out, chosen
