"""ReLU and dropout in one pass, alone or fused with a narrow linear layer; float32.

The mask is a hash of the seed, row and column, so the backward pass recomputes it.
"""

from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.buffers import aligned_array, empty
from hogzoo.kernels.cpu.runtime import (
    LANES,
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    drop_threshold,
    scramble,
    share,
    view,
)
from hogzoo.kernels.cpu.simd import drop, fma, load, prefetch, store, zero_unless_positive, zeros
from hogzoo.kernels.cpu.simd_heads import fold, repeat

_MATRIX = "f4[:, :]"
_REGISTER = LANES // 4
_RUN = 8


@built_once
def _mask_kernel() -> Kernel:
    def mask(
        values: Array, gate: Array, out: Array, seed: int, threshold: int, scale: float, chunks: int
    ) -> None:
        width = values.shape[1]
        for chunk in prange(chunks):
            zero = zeros(values, LANES)
            low, high = share(len(values), chunk, chunks)
            for row in range(low, high):
                key = scramble(seed, row)
                for column in range(0, width, LANES):
                    count = width - column
                    tile = load(values, row, column, count, zero)
                    if len(gate):
                        tile = zero_unless_positive(load(gate, row, column, count, zero), tile)
                    if threshold:
                        tile = drop(tile, key + column, threshold) * scale
                    store(out, row, column, count, tile)

    return compile_parallel(mask, f"void({_MATRIX}, {_MATRIX}, {_MATRIX}, i8, i8, f4, i8)")


@numba.njit(inline="always")
def _fetch_later_row(matrix: Array, row: int, column: int) -> None:
    """The processor does not foresee a walk along two rows at once."""
    for line in range(0, LANES, 16):
        prefetch(matrix, row + _RUN, column + line)


@numba.njit(inline="always")
def _active(hidden: Array, row: int, column: int, seed: int, threshold: int) -> Any:
    """A tile of ``dropout(relu(hidden))``, not yet rescaled."""
    _fetch_later_row(hidden, row, column)
    tile = load(hidden, row, column, hidden.shape[1] - column, zeros(hidden, LANES))
    tile = zero_unless_positive(tile, tile)
    if threshold:
        tile = drop(tile, scramble(seed, row) + column, threshold)
    return tile


@numba.njit(cache=True, nogil=True)
def _tiled(weight: Array, scale: float, lanes: int, run: int) -> Array:
    """``scale * weight``, padded with zeros, as rows of ``lanes`` that start on cache lines.

    A row has ``run`` inputs for each of ``lanes // run`` outputs. Further outputs come next.
    """
    (inputs, outputs), each = weight.shape, lanes // run
    groups = -(-outputs // each)
    size = -(-inputs // run) * groups * lanes
    raw = np.zeros(size + 16, np.float32)
    first = -np.int64(raw.ctypes.data) % 64 // 4
    tiles = raw[first : first + size].reshape(size // lanes, lanes)
    for output in range(outputs):
        for base in range(0, inputs, run):
            row, lane = base // run * groups + output // each, output % each * run
            for step in range(min(run, inputs - base)):
                tiles[row, lane + step] = scale * weight[base + step, output]
    return tiles


@built_once
def _project_kernel() -> Kernel:
    def project(
        hidden: Array, weight: Array, out: Array, scratch: Array, seed: int, threshold: int
    ) -> None:
        width, outputs, chunks = hidden.shape[1], out.shape[1], len(scratch)
        groups = -(-outputs // 4)
        for chunk in prange(chunks):
            zero, short, four = zeros(hidden, LANES), zeros(hidden, _REGISTER), zeros(hidden, 4)
            rows = scratch[chunk]
            low, high = share(len(hidden), chunk, chunks)
            # The weights of four outputs stay in cache for a run of rows.
            for top in range(low, high, _RUN):
                count = min(_RUN, high - top)
                for row in range(count):
                    for column in range(0, width, LANES):
                        tile = _active(hidden, top + row, column, seed, threshold)
                        store(rows, row, column, LANES, tile)
                for group in range(groups):
                    at, left = 4 * group, outputs - 4 * group
                    # Two rows share their loads, and four outputs the additions across lanes.
                    for first in range(0, count, 2):
                        second, upper, lower = min(first + 1, count - 1), zero, zero
                        for step in range(-(-width // _REGISTER)):
                            factors = load(weight, step * groups + group, 0, LANES, zero)
                            above = load(rows, first, step * _REGISTER, _REGISTER, short)
                            below = load(rows, second, step * _REGISTER, _REGISTER, short)
                            upper = fma(repeat(above, zero), factors, upper)
                            lower = fma(repeat(below, zero), factors, lower)
                        store(out, top + first, at, left, fold(upper, four))
                        store(out, top + second, at, left, fold(lower, four))

    signature = f"void({_MATRIX}, f4[:, ::1], {_MATRIX}, f4[:, :, ::1], i8, i8)"
    return compile_parallel(project, signature)


@built_once
def _project_backward_kernel() -> Kernel:
    def project_backward(
        hidden: Array,
        weight: Array,
        grad: Array,
        hidden_grad: Array,
        weight_grads: Array,
        seed: int,
        threshold: int,
    ) -> None:
        width, chunks = hidden.shape[1], len(weight_grads)
        tiles, outputs = -(-width // LANES), grad.shape[1]
        for chunk in prange(chunks):
            zero = zeros(hidden, LANES)
            weight_grad = weight_grads[chunk]
            weight_grad[:] = 0
            low, high = share(len(hidden), chunk, chunks)
            # A tile of the weights and of their gradient stays in cache for a run of rows.
            for run in range(-(-(high - low) // _RUN) * tiles):
                top, column = low + run // tiles * _RUN, run % tiles * LANES
                for first in range(top, min(top + _RUN, high), 2):
                    second = min(first + 1, high - 1)
                    count, upper_sum, lower_sum = width - column, zero, zero
                    upper, lower = _active(hidden, first, column, seed, threshold), zero
                    _fetch_later_row(hidden_grad, first, column)
                    _fetch_later_row(hidden_grad, second, column)
                    if second > first:
                        lower = _active(hidden, second, column, seed, threshold)
                    for output in range(np.uint64(outputs)):
                        above = grad[np.uint64(first), output]
                        below = grad[np.uint64(second), output]
                        at = run % tiles * outputs + np.int64(output)
                        factors = load(weight, at, 0, LANES, zero)
                        upper_sum = fma(above, factors, upper_sum)
                        lower_sum = fma(below, factors, lower_sum)
                        so_far = fma(above, upper, load(weight_grad, at, 0, LANES, zero))
                        store(weight_grad, at, 0, LANES, fma(below, lower, so_far))
                    store(
                        hidden_grad, second, column, count, zero_unless_positive(lower, lower_sum)
                    )
                    store(hidden_grad, first, column, count, zero_unless_positive(upper, upper_sum))

    signature = f"void({_MATRIX}, {_MATRIX}, {_MATRIX}, {_MATRIX}, f4[:, :, ::1], i8, i8)"
    return compile_parallel(project_backward, signature)


def mask(values: Tensor, gate: Tensor | None, rate: float, seed: int) -> Tensor:
    """Dropout of ``values``, with zeros also wherever ``gate`` is not positive."""
    out, array = empty(*values.shape, dtype=torch.float32), view(values)
    gate_array = array[:0] if gate is None else view(gate)
    threshold, chunks = drop_threshold(rate), chunks_for(values.numel())
    _mask_kernel()(array, gate_array, out.numpy(), seed, threshold, 1 / (1 - rate), chunks)
    return out


def project(hidden: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
    """``dropout(relu(hidden)) @ weight``."""
    rows, width = hidden.shape
    out = empty(rows, weight.shape[1], dtype=torch.float32)
    weights = _tiled(weight.numpy(force=True), 1 / (1 - rate), LANES, _REGISTER)
    # Spare rows keep the threads out of each other's cache lines.
    scratch = aligned_array(chunks_for(rows * width), 16, -(-width // LANES) * LANES)
    _project_kernel()(view(hidden), weights, out.numpy(), scratch, seed, drop_threshold(rate))
    return out


def project_backward(
    hidden: Tensor, weight: Tensor, grad: Tensor, rate: float, seed: int
) -> tuple[Tensor, Tensor]:
    """The gradients of ``hidden`` and ``weight``."""
    (rows, width), outputs = hidden.shape, weight.shape[1]
    hidden_grad = empty(rows, width, dtype=torch.float32)
    weights = _tiled(weight.numpy(force=True), 1 / (1 - rate), LANES, LANES)
    parts = aligned_array(chunks_for(rows * width), *weights.shape)
    arrays = view(hidden), weights, grad.numpy(force=True), hidden_grad.numpy(), parts
    _project_backward_kernel()(*arrays, seed, drop_threshold(rate))
    tiles = parts.sum(0).reshape(-(-width // LANES), outputs, LANES) / np.float32(1 - rate)
    weight_grad = tiles.swapaxes(1, 2).reshape(len(tiles) * LANES, outputs)[:width]
    return hidden_grad, torch.from_numpy(weight_grad)
