"""A float32 matrix product for tall feature matrices.

On AMD processors torch's product reaches under half of the peak, and oneDNN's copies a transposed
operand. This one also adds the bias and writes into huge pages.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.cpu.runtime import (
    CAPABILITY,
    Array,
    Kernel,
    built_once,
    chunks_for,
    compile_parallel,
    share,
    view,
)
from hogzoo.kernels.cpu.simd import fma, load, prefetch, store, zeros

# Six rows of this many lanes fill three quarters of the registers.
_LANES = 64 if CAPABILITY == "AVX512" else 16
_ROWS = 6
_PANEL_BYTES = 1 << 18
_TURNED_DEPTH = 128
# Strided lines fall into few cache sets. Copying them pays once they are read so often.
_PACKED_FROM_TILES = 8
_WORTHWHILE = 1 << 20


@built_once
def _kernel(lanes: int, turned: bool, packs: bool) -> Kernel:
    def multiply(
        left: Array, right: Array, start: Array, out: Array, panels: Array, depth: int
    ) -> None:
        chunks, (height, inner), width = len(panels), left.shape, right.shape[1]
        splits_inner = len(out) > 1
        for chunk in prange(chunks):
            zero, by_step = zeros(right, lanes), left.T
            top, bottom = (0, height) if splits_inner else share(height, chunk, chunks)
            begin, end = share(inner, chunk, chunks) if splits_inner else (0, inner)
            target, panel = out[np.int64(chunk) if splits_inner else 0], panels[chunk]
            spare = len(panel) - depth
            for base in range(begin, end, depth):
                steps = min(depth, end - base)
                for k in range(steps):
                    for column in range(0, width, lanes):
                        tile = load(right, base + k, column, width - column, zero)
                        store(panel, column // lanes * depth + k, 0, lanes, tile)
                for row in range(top, bottom, _ROWS):
                    # Rows past the end repeat the last one, and write the same values again.
                    last = bottom - 1
                    r0, r1, r2 = row, min(row + 1, last), min(row + 2, last)
                    r3, r4, r5 = min(row + 3, last), min(row + 4, last), min(row + 5, last)
                    if packs:  # into the rows after the tiles
                        for k in range(steps):
                            prefetch(by_step, base + k + depth, r5)
                            for at in range(_ROWS):
                                panel[spare + k, at] = left[min(row + at, last), base + k]
                    for column in range(0, width, lanes):
                        count = width - column
                        s0 = s1 = s2 = s3 = s4 = s5 = zero
                        if base > begin or (begin == 0 and len(start)):
                            so_far = target if base > begin else start
                            s0 = load(so_far, r0, column, count, zero)
                            s1 = load(so_far, r1, column, count, zero)
                            s2 = load(so_far, r2, column, count, zero)
                            s3 = load(so_far, r3, column, count, zero)
                            s4 = load(so_far, r4, column, count, zero)
                            s5 = load(so_far, r5, column, count, zero)
                        first = column // lanes * depth
                        for k in range(steps):
                            tile = load(panel, first + k, 0, lanes, zero)
                            if packs:
                                line = np.uint64(spare + k)
                                v0, v1, v2 = panel[line, 0], panel[line, 1], panel[line, 2]
                                v3, v4, v5 = panel[line, 3], panel[line, 4], panel[line, 5]
                            else:
                                if turned:  # the processor does not foresee this order
                                    prefetch(by_step, base + k + depth, r5)
                                step = np.uint64(base + k)
                                v0, v1 = left[np.uint64(r0), step], left[np.uint64(r1), step]
                                v2, v3 = left[np.uint64(r2), step], left[np.uint64(r3), step]
                                v4, v5 = left[np.uint64(r4), step], left[np.uint64(r5), step]
                            s0, s1, s2 = fma(v0, tile, s0), fma(v1, tile, s1), fma(v2, tile, s2)
                            s3, s4, s5 = fma(v3, tile, s3), fma(v4, tile, s4), fma(v5, tile, s5)
                        store(target, r0, column, count, s0)
                        store(target, r1, column, count, s1)
                        store(target, r2, column, count, s2)
                        store(target, r3, column, count, s3)
                        store(target, r4, column, count, s4)
                        store(target, r5, column, count, s5)

    matrix, stack = "f4[:, :]", "f4[:, :, ::1]"
    signature = f"void({matrix}, {matrix}, {matrix}, {stack}, {stack}, i8)"
    return compile_parallel(multiply, signature, lanes, turned, packs)


def is_worthwhile(rows: int, inner: int, width: int) -> bool:
    """Whether the product is large enough to gain, on a processor that this kernel suits."""
    suits = CAPABILITY in ("AVX512", "AVX2") and min(rows, inner) > 0
    return suits and width >= 3 and rows * inner * width >= _WORTHWHILE


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """``left @ right + bias``, without autograd."""
    (height, inner), width = left.shape, right.shape[1]
    if (
        bias is None and width < min(_LANES, height) and height < inner
    ):  # turned, it fills the lanes
        return matmul(right.t(), left.t()).t().clone(memory_format=torch.contiguous_format)
    if not is_worthwhile(height, inner, width):
        return left @ right if bias is None else torch.addmm(bias, left, right)
    chunks = chunks_for(height * inner * width // 64)
    lanes = min(max(1 << (width - 1).bit_length(), 16), _LANES)
    tiles = -(-width // lanes)
    depth = min(inner, max(64, _PANEL_BYTES // (4 * lanes * tiles)))
    turned = left.stride(1) != 1
    if turned:  # each step reads another cache line, which the next rows need again
        depth = min(depth, _TURNED_DEPTH)
    packs = turned and tiles >= _PACKED_FROM_TILES
    # A weight gradient has few rows and a long inner axis, so threads sum parts of that.
    parts = chunks if inner > max(4 * height, chunks) else 1
    out = empty(parts, height, width, dtype=torch.float32) if parts > 1 else None
    result = empty(height, width, dtype=torch.float32)
    right_array = view(right)
    _kernel(lanes, turned, packs)(
        left.numpy(force=True),
        right_array,
        right_array[:0] if bias is None else view(bias.expand(height, width)),
        result.numpy()[None] if out is None else out.numpy(),
        empty(chunks, (tiles + packs) * depth, lanes, dtype=torch.float32).numpy(),
        depth,
    )
    return result if out is None else torch.sum(out, 0, out=result)
