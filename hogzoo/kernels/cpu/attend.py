"""GAT's scores, softmax, dropout and sum in one pass, with no tensor on the edges; float32.

The backward pass recomputes each edge's share. A destination's score shifts all its edges alike,
except across the leaky ReLU's bend. So its gradient needs only the row's ``tilt``: the sum, over
the edges with positive scores, of ``share * (values[j] - mean)``.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.attention import head_lanes, structure_arrays
from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import (
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    drop_threshold,
    first_row,
    share,
    view,
)
from hogzoo.kernels.cpu.simd import drop, fma, load, store, zeros
from hogzoo.kernels.cpu.simd_heads import exp_of_negative, fold, reciprocal, spread, where_greater
from hogzoo.kernels.csr import CSR

# A destination's notes: one value for each head of its score, its highest score, one over the sum
# of its masses, and the mean gradient of its shares.
_OWN, _PEAK, _INVERSE, _LEVEL = range(4)


class Options(NamedTuple):
    slope: float
    rate: float
    seed: int


def _signature(matrices: int) -> str:
    return f"void(i8[::1], i4[::1], i4[::1], {'f4[:, :], ' * matrices}f4, f4, i8, i8, i8)"


def _numbers(options: Options, work: int) -> tuple[Any, ...]:
    slope, rate, seed = options
    return slope, 1 / (1 - rate), seed, drop_threshold(rate), chunks_for(work)


@built_once
def _forward_kernel(lanes: int, group: int, trains: bool) -> Kernel:
    def attend(
        indptr: Array,
        indices: Array,
        order: Array,
        values: Array,
        theirs: Array,
        own: Array,
        bias: Array,
        out: Array,
        means: Array,
        tilts: Array,
        notes: Array,
        slope: float,
        scale: float,
        seed: int,
        threshold: int,
        chunks: int,
    ) -> None:
        heads = own.shape[1]
        width = values.shape[1] // heads
        for chunk in prange(chunks):
            zero, none = zeros(values, lanes), zeros(values, group)
            top = first_row(indptr, np.int64(chunk), chunks)
            for row in range(top, first_row(indptr, np.int64(chunk) + 1, chunks)):
                slots = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
                for head in range(0, heads, group):
                    taken = min(group, heads - head)
                    mine, peak = load(own, row, head, taken, none), none - np.inf
                    for slot in slots:
                        score = load(theirs, indices[slot], head, taken, none) + mine
                        score = where_greater(score, none, score, score * slope)
                        peak = where_greater(score, peak, score, peak)
                    for offset in range(0, width, lanes):
                        column, count = head * width + offset, taken * width - offset
                        summed, rising, masses, rising_masses = zero, zero, none, none
                        for slot in slots:
                            raw = load(theirs, indices[slot], head, taken, none) + mine
                            mass = exp_of_negative(
                                where_greater(raw, none, raw, raw * slope) - peak
                            )
                            kept, masses = mass, masses + mass
                            if threshold:
                                edge = np.int64(order[slot]) if len(order) else np.int64(slot)
                                kept = drop(mass, seed + edge * heads + head, threshold) * scale
                            value = load(values, indices[slot], column, count, zero)
                            summed = fma(spread(kept, zero), value, summed)
                            if trains:
                                rising_masses = rising_masses + where_greater(raw, none, mass, none)
                                kept = where_greater(raw, none, kept, none)
                                rising = fma(spread(kept, zero), value, rising)
                        inverse = reciprocal(masses) if len(slots) else none
                        mean = summed * spread(inverse, zero)
                        start = load(bias, 0, column, count, zero) if len(bias) else zero
                        store(out, row, column, count, mean + start)
                        if trains:
                            tilt = rising - mean * spread(rising_masses, zero)
                            store(means, row, column, count, mean)
                            store(tilts, row, column, count, tilt * spread(inverse, zero))
                            store(notes, row, _OWN * heads + head, taken, mine)
                            store(notes, row, _PEAK * heads + head, taken, peak)
                            store(notes, row, _INVERSE * heads + head, taken, inverse)

    return compile_parallel(attend, _signature(8), lanes, group, trains)


@built_once
def _backward_kernel(lanes: int, group: int) -> Kernel:
    def attend_backward(
        indptr: Array,
        indices: Array,
        order: Array,
        values: Array,
        theirs: Array,
        means: Array,
        tilts: Array,
        notes: Array,
        grad: Array,
        values_grad: Array,
        theirs_grad: Array,
        own_grad: Array,
        slope: float,
        scale: float,
        seed: int,
        threshold: int,
        chunks: int,
    ) -> None:
        heads = theirs.shape[1]
        width = values.shape[1] // heads
        for chunk in prange(chunks):
            zero, none = zeros(values, lanes), zeros(values, group)
            low, high = share(len(grad), chunk, chunks)
            for row in range(low, high):
                for head in range(0, heads, group):
                    taken, level, tilt = min(group, heads - head), zero, zero
                    for offset in range(0, width, lanes):
                        column, count = head * width + offset, taken * width - offset
                        given = load(grad, row, column, count, zero)
                        level = fma(given, load(means, row, column, count, zero), level)
                        tilt = fma(given, load(tilts, row, column, count, zero), tilt)
                    store(notes, row, _LEVEL * heads + head, taken, fold(level, none))
                    store(own_grad, row, head, taken, fold(tilt, none) * (1 - slope))
        for chunk in prange(chunks):
            zero, none = zeros(values, lanes), zeros(values, group)
            top = first_row(indptr, np.int64(chunk), chunks)
            for source in range(top, first_row(indptr, np.int64(chunk) + 1, chunks)):
                for head in range(0, heads, group):
                    taken, bent, levels = min(group, heads - head), zero, none
                    mine = load(theirs, source, head, taken, none)
                    for offset in range(0, width, lanes):
                        column, count = head * width + offset, taken * width - offset
                        summed, sloped, levels = zero, zero, none
                        for slot in range(np.uint64(indptr[source]), np.uint64(indptr[source + 1])):
                            target = indices[slot]
                            raw = load(notes, target, _OWN * heads + head, taken, none) + mine
                            peak = load(notes, target, _PEAK * heads + head, taken, none)
                            mass = exp_of_negative(
                                where_greater(raw, none, raw, raw * slope) - peak
                            )
                            part = mass * load(notes, target, _INVERSE * heads + head, taken, none)
                            level = load(notes, target, _LEVEL * heads + head, taken, none)
                            levels = fma(
                                where_greater(raw, none, part, part * slope), level, levels
                            )
                            if threshold:
                                key = seed + np.int64(order[slot]) * heads + head
                                part = drop(part, key, threshold) * scale
                            given = load(grad, target, column, count, zero)
                            summed = fma(spread(part, zero), given, summed)
                            part = where_greater(raw, none, part, part * slope)
                            sloped = fma(spread(part, zero), given, sloped)
                        store(values_grad, source, column, count, summed)
                        bent = fma(sloped, load(values, source, column, count, zero), bent)
                    store(theirs_grad, source, head, taken, fold(bent, none) - levels)

    return compile_parallel(attend_backward, _signature(9), lanes, group)


def forward(
    csr: CSR,
    values: Tensor,
    theirs: Tensor,
    own: Tensor,
    bias: Tensor | None,
    options: Options,
    trains: bool,
) -> list[Tensor]:
    """The result; then, if it ``trains``, the means, tilts and notes that ``backward`` takes."""
    columns, heads, array = values.shape[1], own.shape[1], view(values)
    widths = (columns, columns, columns, 4 * heads) if trains else (columns,)
    results = [empty(csr.rows, width, dtype=torch.float32) for width in widths]
    _forward_kernel(*head_lanes(heads, columns), trains)(
        *structure_arrays(*csr.tensors),
        array,
        view(theirs),
        view(own),
        array[:0] if bias is None else view(bias).reshape(1, columns),
        *(result.numpy() for result in results),
        *[array] * (4 - len(results)),
        *_numbers(options, csr.entries * max(columns, 32)),
    )
    return results


def backward(csr: CSR, saved: tuple[Tensor, ...], grad: Tensor, options: Options) -> list[Tensor]:
    """The gradients of ``values``, ``theirs`` and ``own``. ``saved`` starts with the first two."""
    columns, heads = grad.shape[1], saved[1].shape[1]
    shapes = (csr.columns, columns), (csr.columns, heads), (csr.rows, heads)
    grads = [empty(*shape, dtype=torch.float32) for shape in shapes]
    _backward_kernel(*head_lanes(heads, columns))(
        *structure_arrays(*csr.transposed.tensors),
        *map(view, (*saved, grad, *grads)),
        *_numbers(options, csr.entries * max(columns, 32)),
    )
    return grads
