"""The weighted sum, the per-edge dot product and row normalisation, on the CPU."""

from math import gcd
from typing import Any

import numpy as np
import torch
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
    share,
    view,
)
from hogzoo.kernels.cpu.simd import fma, load, prefetch, store, total, zeros
from hogzoo.kernels.csr import NO_WEIGHT

# Copying a tile of columns pays once each source row is read this often.
_PACK_FROM_READS = 8
_LARGEST_PACKED = 1 << 22
_AHEAD = 96
# Half of the registers.
_WHOLE_ROWS = 256 if LANES == 64 else 64


@built_once
def _gather_kernel(real: str, lanes: int, sums: bool, weighted: bool, dots: bool) -> Kernel:
    two_chains = lanes <= 32  # a narrow sum would wait on its own last addition

    def gather(
        indptr: Array,
        indices: Array,
        source: Array,
        weights: Array,
        start: Array,
        own: Array,
        out: Array,
        products: Array,
        packed: Array,
        row_groups: int,
    ) -> None:
        width, tile_groups = source.shape[1], len(packed) // row_groups
        ends = indptr[1:]
        for chunk in prange(len(packed)):
            zero = zeros(source, lanes)
            tile_group, row_group = divmod(np.int64(chunk), row_groups)
            low = first_row(indptr, row_group, row_groups)
            high = first_row(indptr, row_group + 1, row_groups)
            for column in range(tile_group * lanes, width, tile_groups * lanes):
                count = width - column
                # Strided tiles fall into few cache sets; a packed one uses the whole cache.
                tile = packed[chunk]
                for row in range(len(tile)):
                    store(tile, row, 0, lanes, load(source, row, column, count, zero))
                rows = tile if len(tile) else source
                offset, span = (0, lanes) if len(tile) else (column, count)
                for row in range(np.uint64(low), np.uint64(high)):
                    summed = load(start, row, column, count, zero) if len(start) else zero
                    spare = zero
                    mine = load(own, row, column, count, zero) if dots else zero
                    for slot in range(np.uint64(indptr[row]), np.uint64(ends[row])):
                        theirs = load(rows, indices[slot], offset, span, zero)
                        if sums:
                            summed = (
                                fma(weights[slot], theirs, summed) if weighted else summed + theirs
                            )
                            if two_chains:
                                summed, spare = spare, summed
                        if dots:
                            product = total(mine * theirs)
                            products[slot] = products[slot] + product if column else product
                    if sums:
                        store(out, row, column, count, summed + spare if two_chains else summed)

    matrix, vector = f"{real}[:, :]", f"{real}[::1]"
    signature = (
        f"void(i8[::1], i4[::1], {matrix}, {vector}, {matrix}, {matrix}, {matrix},"
        f" {vector}, {real}[:, :, ::1], i8)"
    )
    return compile_parallel(gather, signature, real, lanes, sums, weighted, dots)


@built_once
def _reorder_kernel(real: str) -> Kernel:
    def reorder(order: Array, values: Array, out: Array, to_slots: bool, chunks: int) -> None:
        for chunk in prange(chunks):
            low, high = share(len(order), chunk, chunks)
            last = np.uint64(len(order) - 1)
            for slot in range(np.uint64(low), np.uint64(high)):
                edge, soon = np.uint32(order[slot]), order[min(slot + np.uint64(_AHEAD), last)]
                if to_slots:
                    prefetch(values, soon, 0)
                    out[slot] = values[edge]
                else:
                    prefetch(out, soon, 0)
                    out[edge] = values[slot]

    return compile_parallel(reorder, f"void(i4[::1], {real}[:], {real}[::1], b1, i8)", real)


def _reorder(order: Tensor | None, values: Tensor, to_slots: bool) -> Tensor:
    """A pass of its own, because scattered edge values would push rows out of the cache."""
    if order is None:
        return values
    out = empty(order.shape[0], dtype=values.dtype)
    arrays = order.numpy(), values.numpy(force=True), out.numpy()
    _reorder_kernel(NUMBA_TYPE[values.dtype])(*arrays, to_slots, chunks_for(4 * order.shape[0]))
    return out


def lanes_for(width: int) -> int:
    """A power of two: each length is compiled apart, and LLVM splits the others badly."""
    return max(1 << (width - 1).bit_length(), 4)


def _gather(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    source: Tensor,
    weights: Tensor | None = None,
    start: Tensor | None = None,
    own: Tensor | None = None,
) -> tuple[Any, Any]:
    """One pass over each row's neighbours: their sum by ``weights``, their dots with ``own``."""
    (source_rows, width), dtype, entries = source.shape, source.dtype, indices.shape[0]
    weighted, dots = weights is not None, own is not None
    sums = weighted or not dots
    out = empty(indptr.shape[0] - 1, width, dtype=dtype) if sums else None
    products = empty(entries, dtype=dtype) if dots else None
    if width == 0 and products is not None:
        products.zero_()

    chunks, source_array = chunks_for(entries * max(width, 16)), view(source)
    no_rows, no_edges = source_array[:0], np.empty(0, source_array.dtype)
    # A narrower tile stays in cache; a wider one makes fewer scattered passes over the edges.
    lanes = min(lanes_for(width), 2 * LANES if dots else LANES)
    # Threads take different tiles of columns where they can. A dot product spans them all.
    row_groups = chunks if dots else chunks // gcd(chunks, -(-width // lanes))
    if (
        (width != lanes or not source_array.flags.c_contiguous)
        and entries >= _PACK_FROM_READS * source_rows * row_groups
        and source_rows * lanes <= _LARGEST_PACKED
    ):
        packed = empty(chunks, source_rows, lanes, dtype=dtype).numpy()
    else:
        packed, row_groups = np.empty((chunks, 0, 0), source_array.dtype), chunks
        lanes = lanes if dots else min(lanes_for(width), _WHOLE_ROWS)
    _gather_kernel(NUMBA_TYPE[dtype], lanes, sums, weighted, dots)(
        indptr.numpy(),
        indices.numpy(),
        source_array,
        no_edges if weights is None else view(_reorder(order, weights, to_slots=True)),
        no_rows if start is None else view(start),
        no_rows if own is None else view(own),
        no_rows if out is None else out.numpy(),
        no_edges if products is None else products.numpy(),
        packed,
        row_groups,
    )
    return out, None if products is None else _reorder(order, products, to_slots=False)


def spmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor | None,
    source: Tensor,
    start: Tensor | None,
) -> Tensor:
    return _gather(indptr, indices, order, source, weights, start)[0]


def sddmm(
    indptr: Tensor, indices: Tensor, order: Tensor | None, own: Tensor, source: Tensor
) -> Tensor:
    return _gather(indptr, indices, order, source, own=own)[1]


def spmm_sddmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
) -> tuple[Tensor, Tensor]:
    return _gather(indptr, indices, order, source, weights, own=own)


@built_once
def _normalise_kernel(real: str) -> Kernel:
    def normalise(
        indptr: Array, values: Array, scale: Array, out: Array, inverse: Array, chunks: int
    ) -> None:
        for chunk in prange(chunks):
            zero = zeros(out, 16)
            low = first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                begin, end = indptr[row], indptr[row + 1]
                summed = zero
                for at in range(begin, end, 16):
                    value = load(values, 0, at, end - at, zero)
                    summed = fma(load(scale, 0, at, end - at, zero), value, summed)
                row_sum = total(summed)
                inverse[row] = 0 if abs(row_sum) < NO_WEIGHT else 1 / row_sum
                for at in range(begin, end, 16):
                    value = load(values, 0, at, end - at, zero) * load(scale, 0, at, end - at, zero)
                    store(out, 0, at, end - at, value * inverse[row])

    edges = f"{real}[:, :]"
    signature = f"void(i8[::1], {edges}, {edges}, {edges}, {real}[::1], i8)"
    return compile_parallel(normalise, signature, real)


@built_once
def _normalise_backward_kernel(real: str) -> Kernel:
    def normalise_backward(
        indptr: Array,
        grad: Array,
        shares: Array,
        scale: Array,
        inverse: Array,
        out: Array,
        chunks: int,
    ) -> None:
        for chunk in prange(chunks):
            zero = zeros(out, 16)
            low = first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                begin, end = indptr[row], indptr[row + 1]
                summed = zero
                for at in range(begin, end, 16):
                    value = load(grad, 0, at, end - at, zero)
                    summed = fma(load(shares, 0, at, end - at, zero), value, summed)
                mean = total(summed)
                for at in range(begin, end, 16):
                    centred = (load(grad, 0, at, end - at, zero) - mean) * inverse[row]
                    store(out, 0, at, end - at, centred * load(scale, 0, at, end - at, zero))

    edges = f"{real}[:, :]"
    signature = f"void(i8[::1], {edges}, {edges}, {edges}, {real}[::1], {edges}, i8)"
    return compile_parallel(normalise_backward, signature, real)


def normalise(indptr: Tensor, values: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    out = empty(values.shape[0], dtype=values.dtype)
    inverse = torch.empty(indptr.shape[0] - 1, dtype=values.dtype)
    _normalise_kernel(NUMBA_TYPE[values.dtype])(
        indptr.numpy(),
        view(values)[None],
        view(scale)[None],
        out.numpy()[None],
        inverse.numpy(),
        chunks_for(4 * values.shape[0]),
    )
    return out, inverse


def normalise_backward(
    indptr: Tensor, grad: Tensor, shares: Tensor, scale: Tensor, inverse: Tensor
) -> Tensor:
    out = empty(grad.shape[0], dtype=grad.dtype)
    _normalise_backward_kernel(NUMBA_TYPE[grad.dtype])(
        indptr.numpy(),
        view(grad)[None],
        view(shares)[None],
        view(scale)[None],
        view(inverse),
        out.numpy()[None],
        chunks_for(4 * grad.shape[0]),
    )
    return out
