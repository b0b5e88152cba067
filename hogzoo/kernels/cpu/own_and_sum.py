"""A block's own rows beside their neighbours' weighted sums, with ReLU and dropout; float32."""

from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import (
    LANES,
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    drop_threshold,
    first_row,
    scramble,
    view,
)
from hogzoo.kernels.cpu.simd import drop, fma, load, prefetch, store, zero_unless_positive, zeros
from hogzoo.kernels.csr import CSR

_MATRIX = "f4[:, :]"
_AHEAD = 16


@numba.njit(inline="always")
def _masked(tile: Any, gate: Any, row: int, column: int, seed: int, threshold: int) -> Any:
    """Under the mask that ``activation.mask`` draws."""
    passed = zero_unless_positive(gate, tile)
    return drop(passed, scramble(seed, row) + column, threshold) if threshold else passed


@numba.njit(inline="always")
def _row(picked: Array, node: int) -> Any:
    return picked[np.uint64(node)] if len(picked) else np.int64(node)


@numba.njit(inline="always")
def _fetch(source: Array, picked: Array, node: int, column: int) -> None:
    row = _row(picked, node)
    for line in range(0, LANES, 16):
        prefetch(source, row, column + line)


@built_once
def _forward_kernel(rectified: bool) -> Kernel:
    def own_and_sum(
        indptr: Array,
        indices: Array,
        weights: Array,
        source: Array,
        picked: Array,
        out: Array,
        seed: int,
        threshold: int,
        scale: float,
        chunks: int,
    ) -> None:
        width, last = source.shape[1], len(indices) - 1
        for chunk in prange(chunks):
            zero, low = zeros(source, LANES), first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                for column in range(0, width, LANES):
                    count, summed = width - column, zero
                    for slot in range(indptr[row], indptr[row + 1]):
                        _fetch(source, picked, indices[min(slot + _AHEAD, last)], column)
                        tile = load(source, _row(picked, indices[slot]), column, count, zero)
                        if rectified:
                            tile = _masked(tile, tile, indices[slot], column, seed, threshold)
                        summed = fma(weights[slot], tile, summed)
                    _fetch(source, picked, min(row + _AHEAD // 4, len(out) - 1), column)
                    own = load(source, _row(picked, row), column, count, zero)
                    if rectified:
                        own = _masked(own, own, row, column, seed, threshold)
                    store(out, row, column, count, own * scale)
                    store(out, row, width + column, count, summed * scale)

    signature = f"void(i8[::1], i4[::1], f4[::1], {_MATRIX}, i8[::1], {_MATRIX}, i8, i8, f4, i8)"
    return compile_parallel(own_and_sum, signature, rectified)


@built_once
def _backward_kernel() -> Kernel:
    def own_and_sum_backward(
        indptr: Array,
        indices: Array,
        order: Array,
        weights: Array,
        grad: Array,
        gate: Array,
        out: Array,
        seed: int,
        threshold: int,
        scale: float,
        chunks: int,
    ) -> None:
        width = out.shape[1]
        for chunk in prange(chunks):
            zero, low = zeros(grad, LANES), first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                for column in range(0, width, LANES):
                    count = width - column
                    summed = load(grad, row, column, count, zero) if row < len(grad) else zero
                    for slot in range(indptr[row], indptr[row + 1]):
                        tile = load(grad, indices[slot], width + column, count, zero)
                        summed = fma(weights[order[slot]], tile, summed)
                    if len(gate):
                        hidden = load(gate, row, column, count, zero)
                        summed = _masked(summed, hidden, row, column, seed, threshold)
                    store(out, row, column, count, summed * scale)

    arrays = f"i8[::1], i4[::1], i4[::1], f4[::1], {_MATRIX}, {_MATRIX}, {_MATRIX}"
    return compile_parallel(own_and_sum_backward, f"void({arrays}, i8, i8, f4, i8)")


def _options(csr: CSR, width: int, rate: float, seed: int) -> tuple[int, int, float, int]:
    return seed, drop_threshold(rate), 1 / (1 - rate), chunks_for(csr.entries * width)


def forward(
    csr: CSR,
    weights: Tensor,
    source: Tensor,
    relu: bool,
    rate: float,
    seed: int,
    picked: Tensor | None = None,
) -> Tensor:
    """Of ``source[picked]``, if that is given."""
    rows = np.empty(0, np.int64) if picked is None else view(picked)
    width = source.shape[1]
    out = empty(csr.rows, 2 * width, dtype=torch.float32)
    arrays = csr.indptr.numpy(), csr.indices.numpy(), view(weights), view(source), rows, out.numpy()
    _forward_kernel(relu)(*arrays, *_options(csr, width, rate, seed))
    return out


def backward(
    csr: CSR, weights: Tensor, grad: Tensor, gate: Tensor | None, rate: float, seed: int
) -> Tensor:
    """The gradient of the source. ``gate`` is the source, if it was rectified."""
    width, array = grad.shape[1] // 2, view(grad)
    out = empty(csr.columns, width, dtype=torch.float32)
    turned = [tensor.numpy() for tensor in csr.transposed.tensors if tensor is not None]
    arrays = view(weights), array, array[:0] if gate is None else view(gate), out.numpy()
    _backward_kernel()(*turned, *arrays, *_options(csr, width, rate, seed))
    return out
