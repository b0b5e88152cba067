"""Values on edges from values at their ends, on the CPU."""

import numpy as np
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.attention import head_lanes, lanes_up_to
from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import (
    NUMBA_TYPE,
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    first_row,
    share,
    view,
)
from hogzoo.kernels.cpu.simd import fma, load, prefetch, store, zeros
from hogzoo.kernels.cpu.simd_heads import fold, spread, where_greater

_IN_ORDER = np.empty(0, np.int32)
_PREFETCH_AHEAD = 24
_OPS = ("add", "sub", "mul")
_ADD, _, _MULTIPLY, _COPY = range(4)


def _numbers(rows: Tensor | None) -> Array:
    return _IN_ORDER if rows is None else rows.numpy()


@built_once
def _combine_kernel(real: str, lanes: int) -> Kernel:
    def combine(
        op: int,
        left: Array,
        left_rows: Array,
        right: Array,
        right_rows: Array,
        out: Array,
        chunks: int,
    ) -> None:
        width = out.shape[1]
        for chunk in prange(chunks):
            zero = zeros(out, lanes)
            low, high = share(len(out), chunk, chunks)
            for edge in range(low, high):
                first = left_rows[np.uint64(edge)] if len(left_rows) else edge
                second = right_rows[np.uint64(edge)] if len(right_rows) else edge
                for column in range(0, width, lanes):
                    count = width - column
                    value = load(left, first, column, count, zero)
                    if op != _COPY:
                        other = load(right, second, column, count, zero)
                        if op == _MULTIPLY:
                            value = value * other
                        else:
                            value = value + other if op == _ADD else value - other
                    store(out, edge, column, count, value)

    matrix = f"{real}[:, :]"
    signature = f"void(i8, {matrix}, i4[::1], {matrix}, i4[::1], {matrix}, i8)"
    return compile_parallel(combine, signature, real, lanes)


def combine(
    op: str, left: Tensor, left_rows: Tensor | None, right: Tensor | None, right_rows: Tensor | None
) -> Tensor:
    edges, width = len(left if left_rows is None else left_rows), left.shape[1]
    out, array = empty(edges, width, dtype=left.dtype), view(left)
    _combine_kernel(NUMBA_TYPE[left.dtype], lanes_up_to(width, 16))(
        _COPY if right is None else _OPS.index(op),
        array,
        _numbers(left_rows),
        array if right is None else view(right),
        _numbers(right_rows),
        out.numpy(),
        chunks_for(edges * max(width, 4)),
    )
    return out


@built_once
def _pairs_kernel(real: str, lanes: int, group: int, gated: bool) -> Kernel:
    """A vector of ``lanes`` holds ``group`` whole heads, or some columns of one."""

    def pairs(
        indptr: Array,
        indices: Array,
        order: Array,
        own: Array,
        source: Array,
        scorer: Array,
        slope: float,
        on_edges: Array,
        out: Array,
        chunks: int,
    ) -> None:
        heads = on_edges.shape[1]
        width, last = source.shape[1] // heads, len(indices) - 1
        for chunk in prange(chunks):
            zero, no_heads = zeros(source, lanes), zeros(source, group)
            top = first_row(indptr, np.int64(chunk), chunks)
            for row in range(top, first_row(indptr, np.int64(chunk) + 1, chunks)):
                for head in range(0, heads, group):
                    taken = min(group, heads - head)
                    for offset in range(0, width, lanes):
                        column, count, summed = head * width + offset, taken * width - offset, zero
                        mine = load(own, row, column, count, zero)
                        factors = load(scorer, 0, column, count, zero) if len(scorer) else mine
                        for slot in range(indptr[row], indptr[row + 1]):
                            edge = slot
                            if len(order):
                                edge = order[np.uint64(slot)]
                                soon = order[np.uint64(min(slot + _PREFETCH_AHEAD, last))]
                                prefetch(on_edges, soon, 0)
                            theirs = load(source, indices[np.uint64(slot)], column, count, zero)
                            if gated:
                                weight = spread(load(on_edges, edge, head, taken, no_heads), zero)
                                gate = where_greater(mine + theirs, zero, zero + 1, zero + slope)
                                summed = fma(weight, gate, summed)
                            else:
                                if len(scorer):
                                    theirs = mine + theirs
                                    theirs = where_greater(theirs, zero, theirs, theirs * slope)
                                score = fold(factors * theirs, no_heads)
                                if offset:
                                    score = score + load(on_edges, edge, head, taken, no_heads)
                                store(on_edges, edge, head, taken, score)
                        if gated:
                            store(out, row, column, count, summed)

    matrix = f"{real}[:, :]"
    signature = (
        f"void(i8[::1], i4[::1], i4[::1], {matrix}, {matrix}, {matrix}, {real}, {matrix}, {matrix},"
        " i8)"
    )
    return compile_parallel(pairs, signature, real, lanes, group, gated)


def _over_pairs(
    structure: tuple[Tensor, Tensor, Tensor | None],
    own: Tensor,
    source: Tensor,
    scorer: Tensor | None,
    slope: float,
    on_edges: Tensor,
    out: Tensor | None,
) -> None:
    """Write the scores ``on_edges``, or with those as weights, the gated sums to ``out``."""
    (entries, heads), columns, array = on_edges.shape, source.shape[1], view(source)
    _pairs_kernel(NUMBA_TYPE[source.dtype], *head_lanes(heads, columns), out is not None)(
        *map(_numbers, structure),
        view(own),
        array,
        array[:0] if scorer is None else view(scorer)[None],
        slope,
        view(on_edges),
        array[:0] if out is None else out.numpy(),
        chunks_for(entries * columns),
    )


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
    scores = empty(len(indices), heads, dtype=source.dtype)
    _over_pairs((indptr, indices, order), own, source, scorer, slope, scores, None)
    return scores


def gated_sum(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
    slope: float,
) -> Tensor:
    out = empty(*own.shape, dtype=own.dtype)
    _over_pairs((indptr, indices, order), own, source, None, slope, weights, out)
    return out
