"""The edge softmax and the weighted sum with several heads, on the CPU."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import (
    LANES,
    NUMBA_TYPE,
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    first_row,
    view,
)
from hogzoo.kernels.cpu.simd import fma, load, prefetch, store, zeros
from hogzoo.kernels.cpu.simd_heads import (
    exp_of_negative,
    fold,
    reciprocal,
    spread,
    where_greater,
)

_STRUCTURE = "i8[::1], i4[::1], i4[::1]"
_MOST_HEADS_AT_ONCE = 16
_PREFETCH_AHEAD = 24


def structure_arrays(
    indptr: Tensor, indices: Tensor, order: Tensor | None
) -> tuple[Array, Array, Array]:
    sources = indices.numpy()
    return indptr.numpy(), sources, sources[:0] if order is None else order.numpy()


def lanes_up_to(count: int, most: int) -> int:
    return min(1 << (count - 1).bit_length(), most)


def head_lanes(heads: int, columns: int) -> tuple[int, int]:
    """The length of a vector, and how many whole heads it holds; or one, for some columns of it."""
    each = lanes_up_to(columns // heads, LANES)
    group = lanes_up_to(heads, LANES // each) if each * heads == columns else 1
    return each * group, group


@built_once
def _softmax_kernel(real: str, lanes: int) -> Kernel:
    def softmax(
        indptr: Array,
        indices: Array,
        order: Array,
        scores: Array,
        own: Array,
        slope: float,
        out: Array,
        chunks: int,
    ) -> None:
        heads = out.shape[1]
        for chunk in prange(chunks):
            zero = zeros(out, lanes)
            low = first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                begin, end = indptr[row], indptr[row + 1]
                for head in range(0, heads, lanes):
                    count = heads - head
                    mine = load(own, row, head, count, zero) if len(own) else zero
                    peak, summed = zero - np.inf, zero
                    for slot in range(begin, end):
                        edge = order[np.uint64(slot)] if len(order) else slot
                        if len(own):
                            score = load(scores, indices[np.uint64(slot)], head, count, zero) + mine
                            score = where_greater(score, zero, score, score * slope)
                        else:
                            score = load(scores, edge, head, count, zero)
                        store(out, edge, head, count, score)
                        peak = where_greater(score, peak, score, peak)
                    for slot in range(begin, end):
                        edge = order[np.uint64(slot)] if len(order) else slot
                        mass = exp_of_negative(load(out, edge, head, count, zero) - peak)
                        store(out, edge, head, count, mass)
                        summed = summed + mass
                    inverse = reciprocal(summed)
                    for slot in range(begin, end):
                        edge = order[np.uint64(slot)] if len(order) else slot
                        store(out, edge, head, count, load(out, edge, head, count, zero) * inverse)

    matrix = f"{real}[:, :]"
    signature = f"void({_STRUCTURE}, {matrix}, {matrix}, {real}, {matrix}, i8)"
    return compile_parallel(softmax, signature, real, lanes)


@built_once
def _softmax_backward_kernel(real: str, lanes: int) -> Kernel:
    def softmax_backward(
        indptr: Array,
        indices: Array,
        order: Array,
        scores: Array,
        own: Array,
        slope: float,
        shares: Array,
        grad: Array,
        out: Array,
        chunks: int,
    ) -> None:
        heads = out.shape[1]
        for chunk in prange(chunks):
            zero = zeros(out, lanes)
            first = first_row(indptr, np.int64(chunk), chunks)
            for row in range(first, first_row(indptr, np.int64(chunk) + 1, chunks)):
                slots = range(indptr[row], indptr[row + 1])
                for head in range(0, heads, lanes):
                    count, mean = heads - head, zero
                    for slot in slots:
                        edge = order[np.uint64(slot)] if len(order) else slot
                        share = load(shares, edge, head, count, zero)
                        mean = fma(share, load(grad, edge, head, count, zero), mean)
                    mine = load(own, row, head, count, zero) if len(own) else zero
                    for slot in slots:
                        edge = order[np.uint64(slot)] if len(order) else slot
                        centred = load(grad, edge, head, count, zero) - mean
                        change = centred * load(shares, edge, head, count, zero)
                        if len(own):
                            score = load(scores, indices[np.uint64(slot)], head, count, zero) + mine
                            change = where_greater(score, zero, change, change * slope)
                        store(out, edge, head, count, change)

    matrix = f"{real}[:, :]"
    signature = f"void({_STRUCTURE}, {matrix}, {matrix}, {real}, {matrix}, {matrix}, {matrix}, i8)"
    return compile_parallel(softmax_backward, signature, real, lanes)


def softmax(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    scores: Tensor,
    own: Tensor | None,
    slope: float,
) -> Tensor:
    entries, heads = indices.shape[0], scores.shape[1]
    out, array = empty(entries, heads, dtype=scores.dtype), view(scores)
    _softmax_kernel(NUMBA_TYPE[scores.dtype], lanes_up_to(heads, _MOST_HEADS_AT_ONCE))(
        *structure_arrays(indptr, indices, order),
        array,
        array[:0] if own is None else view(own),
        slope,
        out.numpy(),
        chunks_for(entries * max(heads, 16)),
    )
    return out


def softmax_backward(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    scores: Tensor | None,
    own: Tensor | None,
    slope: float,
    shares: Tensor,
    grad: Tensor,
) -> Tensor:
    entries, heads = shares.shape
    out, array = empty(entries, heads, dtype=shares.dtype), view(shares)
    _softmax_backward_kernel(NUMBA_TYPE[shares.dtype], lanes_up_to(heads, _MOST_HEADS_AT_ONCE))(
        *structure_arrays(indptr, indices, order),
        *(array[:0] if ends is None else view(ends) for ends in (scores, own)),
        slope,
        array,
        view(grad),
        out.numpy(),
        chunks_for(entries * max(heads, 8)),
    )
    return out


@built_once
def _gather_kernel(real: str, lanes: int, group: int, dots: bool) -> Kernel:
    def gather_heads(
        indptr: Array,
        indices: Array,
        order: Array,
        weights: Array,
        source: Array,
        own: Array,
        out: Array,
        products: Array,
        chunks: int,
    ) -> None:
        heads = weights.shape[1]
        width, last = source.shape[1] // heads, len(indices) - 1
        for chunk in prange(chunks):
            zero, no_heads = zeros(source, lanes), zeros(source, group)
            top = first_row(indptr, np.int64(chunk), chunks)
            for row in range(top, first_row(indptr, np.int64(chunk) + 1, chunks)):
                for head in range(0, heads, group):
                    taken = min(group, heads - head)
                    for offset in range(0, width, lanes):
                        column, count, summed = head * width + offset, taken * width - offset, zero
                        mine = load(own, row, column, count, zero) if dots else zero
                        for slot in range(indptr[row], indptr[row + 1]):
                            edge = slot
                            if len(order):
                                edge = order[np.uint64(slot)]
                                soon = order[np.uint64(min(slot + _PREFETCH_AHEAD, last))]
                                prefetch(weights, soon, 0)
                                if dots:
                                    prefetch(products, soon, 0)
                            theirs = load(source, indices[np.uint64(slot)], column, count, zero)
                            weight = load(weights, edge, head, taken, no_heads)
                            summed = fma(spread(weight, zero), theirs, summed)
                            if dots:
                                product = fold(mine * theirs, no_heads)
                                if offset:
                                    product = product + load(products, edge, head, taken, no_heads)
                                store(products, edge, head, taken, product)
                        store(out, row, column, count, summed)

    matrices = ", ".join([f"{real}[:, :]"] * 5)
    signature = f"void({_STRUCTURE}, {matrices}, i8)"
    return compile_parallel(gather_heads, signature, real, lanes, group, dots)


def spmm_sddmm_heads(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor | None,
    source: Tensor,
) -> tuple[Tensor, Any]:
    (entries, heads), columns, dtype = weights.shape, source.shape[1], source.dtype
    out = empty(indptr.shape[0] - 1, columns, dtype=dtype)
    products = None if own is None else empty(entries, heads, dtype=dtype)
    array = view(source)
    _gather_kernel(NUMBA_TYPE[dtype], *head_lanes(heads, columns), own is not None)(
        *structure_arrays(indptr, indices, order),
        view(weights),
        array,
        array[:0] if own is None else view(own),
        out.numpy(),
        array[:0] if products is None else products.numpy(),
        chunks_for(entries * columns),
    )
    return out, products


def spmm_heads(
    indptr: Tensor, indices: Tensor, order: Tensor | None, weights: Tensor, source: Tensor
) -> Tensor:
    return spmm_sddmm_heads(indptr, indices, order, weights, None, source)[0]
