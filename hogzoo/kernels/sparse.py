"""Differentiable sparse operations. Their gradients are written here, once for every back end.

Callers check shapes, and pass the types that ``ops`` lists, on the structure's device.
"""

from typing import Any

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.autograd import first_order_only, is_compiling, is_transformed
from hogzoo.kernels.csr import CSR


def needs_grad(*tensors: Tensor | None) -> bool:
    """Whether a hand-written gradient has work to do. Skipping it matters on small graphs."""
    wanted = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
    return wanted and not is_transformed()


def _apart(tensor: Any, other: Tensor) -> Any:
    """``torch.compile`` refuses one tensor as two inputs of a hand-written gradient."""
    return other.view_as(other) if tensor is other and is_compiling() else tensor


def _scatters(backend: str, csr: CSR, grad: Tensor) -> bool:
    if backend != "numba" or is_compiling():
        return False
    from hogzoo.kernels.cpu.scatter import is_faster

    return is_faster(csr, grad.shape[1])


class _SpMM(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: str,
        csr: CSR,
        weights: Tensor | None,
        source: Tensor,
        start: Tensor | None,
    ) -> Tensor:
        ctx.backend, ctx.csr = backend, csr
        ctx.save_for_backward(weights, source if ctx.needs_input_grad[2] else None)
        return ops.spmm(backend, *csr.tensors, weights, source, start)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        backend, csr, (weights, source) = ctx.backend, ctx.csr, ctx.saved_tensors
        *_, for_weights, for_source, for_start = ctx.needs_input_grad
        weights_grad = source_grad = None
        if for_source and weights is not None and _scatters(backend, csr, grad):
            from hogzoo.kernels.cpu.scatter import spmm_backward

            source_grad, weights_grad = spmm_backward(csr, weights, grad, source)
        elif for_weights and for_source:
            back = csr.transposed.tensors
            source_grad, weights_grad = ops.spmm_sddmm(backend, *back, weights, source, grad)
        elif for_weights:
            weights_grad = ops.sddmm(backend, *csr.tensors, grad, source)
        elif for_source:
            source_grad = ops.spmm(backend, *csr.transposed.tensors, weights, grad, None)
        return None, None, weights_grad, source_grad, grad if for_start else None


class _SDDMM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: str, csr: CSR, own: Tensor, source: Tensor) -> Tensor:
        ctx.backend, ctx.csr = backend, csr
        ctx.save_for_backward(own, source)
        return ops.sddmm(backend, *csr.tensors, own, source)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        backend, csr, (own, source) = ctx.backend, ctx.csr, ctx.saved_tensors
        own_grad = source_grad = None
        if ctx.needs_input_grad[2]:
            own_grad = ops.spmm(backend, *csr.tensors, grad, source, None)
        if ctx.needs_input_grad[3] and _scatters(backend, csr, own):
            from hogzoo.kernels.cpu.scatter import spmm_backward

            source_grad = spmm_backward(csr, grad, own, None)[0]
        elif ctx.needs_input_grad[3]:
            source_grad = ops.spmm(backend, *csr.transposed.tensors, grad, own, None)
        return None, None, own_grad, source_grad


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: str, indptr: Tensor, values: Tensor, scale: Tensor) -> Tensor:
        shares, inverse = ops.normalise(backend, indptr, values, scale)
        ctx.backend = backend
        ctx.save_for_backward(indptr, shares, scale, inverse)
        return shares

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        indptr, *saved = ctx.saved_tensors
        return None, None, ops.normalise_backward(ctx.backend, indptr, grad, *saved), None


def spmm(
    backend: str, csr: CSR, weights: Tensor | None, source: Tensor, start: Tensor | None = None
) -> Tensor:
    """Each row's weighted sum of rows of ``source``, added to ``start``."""
    if needs_grad(weights, source, start):
        return _SpMM.apply(backend, csr, weights, source, _apart(start, source))
    return ops.spmm(backend, *csr.tensors, weights, source, start)


def sddmm(backend: str, csr: CSR, own: Tensor, source: Tensor) -> Tensor:
    """For each edge, its row of ``own`` times its column's row of ``source``."""
    if needs_grad(own, source):
        return _SDDMM.apply(backend, csr, _apart(own, source), source)
    return ops.sddmm(backend, *csr.tensors, own, source)


def normalise(backend: str, csr: CSR, values: Tensor, scale: Tensor) -> Tensor:
    """``scale * values`` divided by its row sums, with the gradient flowing through those sums."""
    if scale.requires_grad:
        values, scale = values * scale, torch.ones_like(scale)
    if csr.order is not None:
        values, scale = values.index_select(0, csr.order), scale.index_select(0, csr.order)
    if needs_grad(values):
        shares = _Normalise.apply(backend, csr.indptr, values, scale)
    else:
        shares = ops.normalise(backend, csr.indptr, values, scale)[0]
    if csr.order is not None:
        return torch.empty_like(shares).index_copy(0, csr.order.long(), shares)
    return shares
