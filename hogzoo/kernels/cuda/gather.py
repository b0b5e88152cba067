"""One pass over each row's neighbours: their weighted sum, their dot products, or both."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hogzoo.kernels.cuda.schedule import OPTIONS, SIZES, Schedule, piece, tail_windows

# A tile is some neighbours by some columns. At 32 values for each thread, it stays in registers.
_TILE = 1024
_MOST_LANES = 256
_MOST_SLOTS = 32


@triton.jit(do_not_specialize=SIZES)
def _gather(
    indptr: tl.tensor,
    indices: tl.tensor,
    order: tl.tensor,
    source: tl.tensor,
    weights: tl.tensor,
    start: tl.tensor,
    own: tl.tensor,
    partials: tl.tensor,
    out: tl.tensor,
    products: tl.tensor,
    rows: tl.tensor,
    segment: tl.tensor,
    # Constant widths and strides let the compiler load 16 bytes at once, also at a width like 40.
    SOURCE_STRIDE: tl.constexpr,
    START_STRIDE: tl.constexpr,
    OWN_STRIDE: tl.constexpr,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    SLOTS: tl.constexpr,
    REAL: tl.constexpr,
    SUMS: tl.constexpr,
    TAILS: tl.constexpr,
) -> None:
    number = tl.program_id(0).to(tl.int64)
    row, low, high = piece(indptr, rows, segment, number, TAILS)
    if TAILS:  # noqa: SIM102 (decided when compiling)
        if low >= high:
            return
    steps = tl.arange(0, SLOTS)
    # An attention head has WIDTH adjacent columns, and its own value on each edge.
    attention_head = tl.program_id(1) if HEADS > 1 else 0
    for column in range(0, WIDTH, LANES):
        inside = column + tl.arange(0, LANES) < WIDTH
        columns = attention_head * WIDTH + column + tl.arange(0, LANES)
        summed = tl.full((LANES,), 0, REAL)
        if own is not None:
            mine = tl.load(own + row * OWN_STRIDE + columns, inside, 0.0).to(REAL)
        for at in range(low, high, SLOTS):
            slots = at + steps
            live = slots < high
            edges = slots
            if order is not None:
                edges = tl.load(order + slots, live, 0).to(tl.int64)
            edges = edges * HEADS + attention_head
            neighbours = tl.load(indices + slots, live, 0).to(tl.int64)
            tile = source + neighbours[:, None] * SOURCE_STRIDE + columns[None, :]
            theirs = tl.load(tile, live[:, None] & inside[None, :], 0.0).to(REAL)
            if weights is not None:
                summed += tl.sum(tl.load(weights + edges, live, 0.0)[:, None] * theirs, 0)
            elif SUMS:
                # Older Tritons abort on a loop that sums a bare load.
                summed += tl.sum(live.to(REAL)[:, None] * theirs, 0)
            if own is not None:
                dots = tl.sum(mine[None, :] * theirs, 1)
                if WIDTH > LANES:
                    dots += tl.load(products + edges, live & (column > 0), 0.0)
                tl.store(products + edges, dots, live)

        if SUMS:
            if TAILS:
                tl.store(partials + number * (HEADS * WIDTH) + columns, summed, inside)
            else:
                end = tl.load(indptr + row + 1)
                if end > high:
                    first, last = tail_windows(low, end, segment)
                    for window in range(first, last, SLOTS):
                        windows = (window + steps)[:, None]
                        filled = (windows < last) & inside[None, :]
                        parts = partials + windows * (HEADS * WIDTH) + columns[None, :]
                        summed += tl.sum(tl.load(parts, filled, 0.0), 0)
                if start is not None:
                    summed += tl.load(start + row * START_STRIDE + columns, inside, 0.0).to(REAL)
                rounded = summed.to(out.dtype.element_ty)
                tl.store(out + row * (HEADS * WIDTH) + columns, rounded, inside)
        if WIDTH > LANES:
            tl.debug_barrier()  # the next columns read products that other threads stored


def _rows_of(matrix: Tensor | None) -> tuple[Tensor | None, int]:
    """The matrix with each row's values side by side, and the distance between rows."""
    if matrix is None:
        return None, 0
    if matrix.stride(1) != 1 and matrix.shape[1] > 1:
        matrix = matrix.contiguous()
    return matrix, matrix.stride(0)


def gather(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    source: Tensor,
    weights: Tensor | None = None,
    start: Tensor | None = None,
    own: Tensor | None = None,
    heads: int = 1,
) -> tuple[Tensor, Tensor]:
    """The neighbours' sums by ``weights`` and their dots with ``own``; empty if not asked for."""
    entries, width = indices.shape[0], source.shape[1]
    schedule = Schedule.of(indptr, entries)
    sums = weights is not None or own is None
    is_double = source.dtype == torch.float64
    real = torch.float64 if is_double else torch.float32
    out = source.new_empty(schedule.rows if sums else 0, width)
    products = source.new_empty(0 if own is None else entries * heads, dtype=real)
    if width == 0:
        return out, products.zero_()
    partials = source.new_empty(schedule.windows if sums else 0, width, dtype=real)
    lanes = min(1 << (width // heads - 1).bit_length(), _MOST_LANES)
    (source_rows, start_rows, own_rows), strides = zip(
        *map(_rows_of, (source, start, own)), strict=True
    )
    arguments = (
        indptr.contiguous(),
        indices.contiguous(),
        None if order is None else order.contiguous(),
        source_rows,
        None if weights is None else weights.contiguous(),
        start_rows,
        own_rows,
        partials,
        out,
        products,
        schedule.rows,
        schedule.segment,
        *strides,
    )
    with torch.cuda.device_of(source):
        for tails, programs in schedule.passes():
            _gather[(programs, heads)](
                *arguments,
                HEADS=heads,
                WIDTH=width // heads,
                LANES=lanes,
                SLOTS=min(_TILE // lanes, _MOST_SLOTS),
                REAL=tl.float64 if is_double else tl.float32,
                SUMS=sums,
                TAILS=tails,
                **OPTIONS,
            )
    return out, products
