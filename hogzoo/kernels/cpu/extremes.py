"""The largest or least of each row's neighbours, on the CPU."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import prange, types
from numba.extending import intrinsic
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
from hogzoo.kernels.cpu.simd import load, store, zeros
from hogzoo.kernels.cpu.simd_heads import where_greater

_LINE = 16


@intrinsic
def _holding(_: Any, number: Any, like: Any) -> Any:
    """A float32 vector with the bits of the int32 ``number`` in each lane, to move and store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(
            args[1], builder.bitcast(args[0], ir.FloatType()), ir.IntType(32)(0)
        )
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), like.lanes), None)
        return builder.shuffle_vector(first, first, lane_zero)

    return like(types.int32, like), emit


@built_once
def _extreme_kernel(real: str, lanes: int, backwards: bool) -> Kernel:
    def extreme(
        indptr: Array,
        indices: Array,
        source: Array,
        sign: float,
        finite: bool,
        out: Array,
        chosen: Array,
        chunks: int,
    ) -> None:
        width = source.shape[1]
        for chunk in prange(chunks):
            zero, nobody = zeros(source, lanes), _holding(-1, zeros(chosen, lanes))
            lowest, highest = zero - np.inf, zero + np.inf
            top = first_row(indptr, np.int64(chunk), chunks)
            for row in range(top, first_row(indptr, np.int64(chunk) + 1, chunks)):
                begin, end = indptr[row], indptr[row + 1]
                for column in range(0, width, lanes):
                    count, best, whose = width - column, lowest, nobody
                    for step in range(end - begin):
                        other = indices[np.uint64(end - 1 - step if backwards else begin + step)]
                        theirs = load(source, other, column, count, zero) * sign
                        whose = where_greater(theirs, best, _holding(other, nobody), whose)
                        best = where_greater(theirs, best, theirs, best)
                    if finite:
                        size = where_greater(best, zero, best, zero - best)
                        whose = where_greater(highest, size, whose, nobody)
                        best = where_greater(highest, size, best * sign, zero)
                    else:
                        best = best * sign
                    store(out, row, column, count, best)
                    store(chosen, row, column, count, whose)

    matrix = f"{real}[:, :]"
    signature = f"void(i8[::1], i4[::1], {matrix}, {real}, b1, {matrix}, f4[:, :], i8)"
    return compile_parallel(extreme, signature, real, lanes, backwards)


def extreme(
    indptr: Tensor, indices: Tensor, source: Tensor, sign: int, finite: bool, last: bool
) -> tuple[Tensor, Tensor]:
    shape = len(indptr) - 1, source.shape[1]
    out, chosen = empty(*shape, dtype=source.dtype), empty(*shape, dtype=torch.int32)
    _extreme_kernel(NUMBA_TYPE[source.dtype], _LINE if shape[1] <= _LINE else LANES, last)(
        indptr.numpy(),
        indices.numpy(),
        view(source),
        sign,
        finite,
        out.numpy(),
        chosen.numpy().view(np.float32),
        chunks_for(len(indices) * max(shape[1], _LINE)),
    )
    return out, chosen


@built_once
def _backward_kernel(real: str) -> Kernel:
    def extreme_backward(chosen: Array, grad: Array, out: Array, chunks: int) -> None:
        width = grad.shape[1]
        # Each thread has its own columns, so no two add to one value.
        for chunk in prange(chunks):
            low, high = share(-(-width // _LINE), chunk, chunks)
            first, end = np.uint64(low * _LINE), np.uint64(min(high * _LINE, width))
            for row in range(np.uint64(len(out))):
                for column in range(first, end):
                    out[row, column] = 0
            for row in range(np.uint64(len(grad))):
                for column in range(first, end):
                    other = chosen[row, column]
                    if other >= 0:
                        out[np.uint32(other), column] += grad[row, column]

    matrix = f"{real}[:, ::1]"
    return compile_parallel(extreme_backward, f"void(i4[:, ::1], {matrix}, {matrix}, i8)", real)


def extreme_backward(chosen: Tensor, grad: Tensor, columns: int) -> Tensor:
    out = empty(columns, grad.shape[1], dtype=grad.dtype)
    arrays = view(chosen.contiguous()), view(grad.contiguous()), out.numpy()
    _backward_kernel(NUMBA_TYPE[grad.dtype])(*arrays, chunks_for(4 * grad.numel()))
    return out
