"""The weighted sum's gradients without a transposed graph, on the CPU.

Each row adds its gradient to its neighbours' rows in a table that one thread owns. Edge values are
thus read and written in order, where the transposed graph reaches them at random.
"""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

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
from hogzoo.kernels.cpu.simd import any_nonzero, fma, load, store, total, zeros
from hogzoo.kernels.cpu.sparse import lanes_for
from hogzoo.kernels.csr import CSR

_LARGEST_TABLE = 1 << 21


@built_once
def _kernel(real: str, lanes: int, dots: bool) -> Kernel:
    def scatter(
        indptr: Array,
        indices: Array,
        weights: Array,
        grad: Array,
        source: Array,
        out: Array,
        products: Array,
        tables: Array,
    ) -> None:
        chunks, width = len(tables), out.shape[1]
        for chunk in prange(chunks):
            zero, table = zeros(grad, lanes), tables[chunk]
            for column in range(len(table)):
                store(table, column, 0, lanes, zero)
            low = first_row(indptr, np.int64(chunk), chunks)
            for row in range(low, first_row(indptr, np.int64(chunk) + 1, chunks)):
                mine = load(grad, row, 0, width, zero)
                slots = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
                if any_nonzero(mine):
                    for slot in slots:
                        column = indices[slot]
                        so_far = load(table, column, 0, lanes, zero)
                        store(table, column, 0, lanes, fma(weights[slot], mine, so_far))
                        if dots:
                            products[slot] = total(mine * load(source, column, 0, width, zero))
                elif dots:  # in a last layer, a node that the loss does not score
                    for slot in slots:
                        products[slot] = 0
        for chunk in prange(chunks):
            zero = zeros(grad, lanes)
            low, high = share(len(out), chunk, chunks)
            for row in range(low, high):
                summed = zero
                for part in range(chunks):
                    summed = summed + load(tables[part], row, 0, lanes, zero)
                store(out, row, 0, width, summed)

    matrix, vector = f"{real}[:, :]", f"{real}[::1]"
    arrays = f"{vector}, {matrix}, {matrix}, {matrix}, {vector}, {real}[:, :, ::1]"
    return compile_parallel(scatter, f"void(i8[::1], i4[::1], {arrays})", real, lanes, dots)


def is_faster(csr: CSR, width: int) -> bool:
    """Whether the rows are narrow, and the threads' tables small beside the edges."""
    is_small = width <= 16 and 0 < csr.columns * width <= _LARGEST_TABLE
    return (
        is_small
        and csr.order is None
        and csr.entries >= 2 * csr.columns * chunks_for(16 * csr.entries)
    )


def spmm_backward(
    csr: CSR, weights: Tensor, grad: Tensor, source: Tensor | None
) -> tuple[Tensor, Any]:
    """The gradient of the source rows, and given those, of the weights. Edges are in slot order."""
    width, dtype = grad.shape[1], grad.dtype
    lanes, array, values = lanes_for(width), view(grad), view(weights)
    out = empty(csr.columns, width, dtype=dtype)
    products = None if source is None else empty(csr.entries, dtype=dtype)
    _kernel(NUMBA_TYPE[dtype], lanes, source is not None)(
        csr.indptr.numpy(),
        csr.indices.numpy(),
        values,
        array,
        array if source is None else view(source),
        out.numpy(),
        values if products is None else products.numpy(),
        empty(chunks_for(16 * csr.entries), csr.columns, lanes, dtype=dtype).numpy(),
    )
    return out, products
