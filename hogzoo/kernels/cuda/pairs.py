"""Values on edges from values at their ends, on a GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogzoo.kernels.cuda.schedule import OPTIONS, SIZES, Schedule, any_piece, piece, tail_windows

_TILE = 1024
_MOST_LANES = 128
_MOST_SLOTS = 32


def _packed(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if tensor is None else tensor.contiguous() for tensor in tensors]


def _tile(width: int) -> tuple[int, int]:
    lanes = min(1 << (width - 1).bit_length(), _MOST_LANES)
    return lanes, min(_TILE // lanes, _MOST_SLOTS)


@triton.jit
def _look_up(table: tl.tensor, at: tl.tensor, live: tl.tensor) -> tl.tensor:
    """``table[at]``, or without a table ``at`` itself."""
    found = at
    if table is not None:
        found = tl.load(table + at, live, 0).to(tl.int64)
    return found


@triton.jit(do_not_specialize=("edges",))
def _combine(
    left: tl.tensor,
    left_rows: tl.tensor,
    right: tl.tensor,
    right_rows: tl.tensor,
    out: tl.tensor,
    edges: tl.tensor,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    SLOTS: tl.constexpr,
    MULTIPLY: tl.constexpr,
    SIGN: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * SLOTS + tl.arange(0, SLOTS)[:, None]
    columns = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :]
    live = at < edges
    inside = live & (columns < WIDTH)
    value = tl.load(left + _look_up(left_rows, at, live) * WIDTH + columns, inside, 0.0)
    if right is not None:
        other = tl.load(right + _look_up(right_rows, at, live) * WIDTH + columns, inside, 0.0)
        if MULTIPLY:
            value *= other
        else:
            value += other * SIGN
    tl.store(out + at * WIDTH + columns, value, inside)


def combine(
    op: str, left: Tensor, left_rows: Tensor | None, right: Tensor | None, right_rows: Tensor | None
) -> Tensor:
    edges, width = len(left if left_rows is None else left_rows), left.shape[1]
    out, lanes = left.new_empty(edges, width), _tile(width)[0]
    slots = _TILE // lanes
    if edges:
        constants = width, lanes, slots, op == "mul", -1 if op == "sub" else 1
        with torch.cuda.device_of(left):
            _combine[(triton.cdiv(edges, slots), triton.cdiv(width, lanes))](
                *_packed(left, left_rows, right, right_rows), out, edges, *constants, **OPTIONS
            )
    return out


@triton.jit(do_not_specialize=(*SIZES, "windows"))
def _pair_scores(
    indptr: tl.tensor,
    indices: tl.tensor,
    order: tl.tensor,
    own: tl.tensor,
    source: tl.tensor,
    scorer: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    segment: tl.tensor,
    windows: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    SLOTS: tl.constexpr,
    SLOPE: tl.constexpr,
) -> None:
    row, low, high = any_piece(indptr, rows, segment, windows, tl.program_id(0).to(tl.int64))
    head = tl.program_id(1)
    for at in range(low, high, SLOTS):
        slots = at + tl.arange(0, SLOTS)
        live = slots < high
        neighbours = _look_up(indices, slots, live)[:, None]
        score = tl.full((SLOTS,), 0, out.dtype.element_ty)
        for column in range(0, WIDTH, LANES):
            lanes = column + tl.arange(0, LANES)[None, :]
            columns, inside = head * WIDTH + lanes, lanes < WIDTH
            mine = tl.load(own + row * (HEADS * WIDTH) + columns, inside, 0.0)
            places = neighbours * (HEADS * WIDTH) + columns
            theirs = tl.load(source + places, live[:, None] & inside, 0.0)
            if scorer is None:
                terms = mine * theirs
            else:
                added = mine + theirs
                gate = tl.where(added > 0, 1.0, tl.full(added.shape, SLOPE, added.dtype))
                terms = added * gate * tl.load(scorer + columns, inside, 0.0)
            score += tl.sum(terms, 1)
        tl.store(out + _look_up(order, slots, live) * HEADS + head, score, live)


def pair_scores(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    own: Tensor,
    source: Tensor,
    scorer: Tensor | None,
    heads: int,
    slope: float,
) -> Tensor:
    schedule, width = Schedule.of(indptr, len(indices)), source.shape[1] // heads
    out = source.new_empty(len(indices), heads)
    if len(indices):
        arguments = *_packed(indptr, indices, order, own, source, scorer), out, *schedule
        with torch.cuda.device_of(source):
            _pair_scores[(schedule.windows + schedule.rows, heads)](
                *arguments, heads, width, *_tile(width), slope, **OPTIONS
            )
    return out


@triton.jit(do_not_specialize=SIZES)
def _gated_sum(
    indptr: tl.tensor,
    indices: tl.tensor,
    order: tl.tensor,
    weights: tl.tensor,
    own: tl.tensor,
    source: tl.tensor,
    partials: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    segment: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    SLOTS: tl.constexpr,
    SLOPE: tl.constexpr,
    TAILS: tl.constexpr,
) -> None:
    # Here WIDTH spans all the heads, and a tile may too.
    number = tl.program_id(0).to(tl.int64)
    row, low, high = piece(indptr, rows, segment, number, TAILS)
    steps = tl.arange(0, SLOTS)[:, None]
    columns = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :]
    inside = columns < WIDTH
    mine = tl.load(own + row * WIDTH + columns, inside, 0.0)
    summed = tl.full((1, LANES), 0, out.dtype.element_ty)
    for at in range(low, high, SLOTS):
        live = at + steps < high
        places = _look_up(indices, at + steps, live) * WIDTH + columns
        added = mine + tl.load(source + places, live & inside, 0.0)
        entries = _look_up(order, at + steps, live) * HEADS + columns // (WIDTH // HEADS)
        gate = tl.where(added > 0, 1.0, tl.full(added.shape, SLOPE, added.dtype))
        summed += tl.sum(gate * tl.load(weights + entries, live & inside, 0.0), 0)[None, :]
    if TAILS:
        tl.store(partials + number * WIDTH + columns, summed, inside)
    else:
        end = tl.load(indptr + row + 1)
        if end > high:
            first, last = tail_windows(low, end, segment)
            for window in range(first, last, SLOTS):
                parts = partials + (window + steps) * WIDTH + columns
                summed += tl.sum(tl.load(parts, (window + steps < last) & inside, 0.0), 0)[None, :]
        tl.store(out + row * WIDTH + columns, summed, inside)


def gated_sum(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
    slope: float,
) -> Tensor:
    schedule, width = Schedule.of(indptr, len(indices)), own.shape[1]
    partials, out = (own.new_empty(size, width) for size in (schedule.windows, schedule.rows))
    given = _packed(indptr, indices, order, weights, own, source)
    arguments = *given, partials, out, schedule.rows, schedule.segment
    lanes, slots = _tile(width)
    with torch.cuda.device_of(own):
        for tails, programs in schedule.passes():
            _gated_sum[(programs, triton.cdiv(width, lanes))](
                *arguments, weights.shape[1], width, lanes, slots, slope, tails, **OPTIONS
            )
    return out
