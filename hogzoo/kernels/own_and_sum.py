"""``[X[:rows] | P X]`` on a block, so that one product applies both of a layer's weights.

Apart, the slice, the sum, ReLU and dropout each make passes over all the sources' rows.
"""

from typing import Any

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.autograd import first_order_only
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.features import Rectified, runs_fused


class _OwnAndSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weights: Tensor, source: Tensor, csr: CSR, relu: bool, rate: float, seed: int
    ) -> Tensor:
        from hogzoo.kernels.cpu.own_and_sum import forward

        ctx.csr, ctx.relu, ctx.dropout = csr, relu, (rate, seed)
        ctx.save_for_backward(weights, source if relu or ctx.needs_input_grad[0] else None)
        return forward(csr, weights, source, relu, rate, seed)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from hogzoo.kernels.cpu.activation import mask
        from hogzoo.kernels.cpu.own_and_sum import backward

        csr, (weights, source) = ctx.csr, ctx.saved_tensors
        weights_grad = source_grad = None
        if ctx.needs_input_grad[0]:
            active = mask(source, source, *ctx.dropout) if ctx.relu else source
            weights_grad = ops.sddmm("numba", *csr.tensors, grad[:, source.shape[1] :], active)
        if ctx.needs_input_grad[1]:
            source_grad = backward(csr, weights, grad, source if ctx.relu else None, *ctx.dropout)
        return weights_grad, source_grad, None, None, None, None


def own_and_sum(csr: CSR, weights: Tensor | None, features: Tensor | Rectified) -> Tensor | None:
    """None unless this is a block, with float32 values on the CPU and a weight for each edge."""
    source, *activation = (
        (features.hidden, True, features.rate, features.seed)
        if isinstance(features, Rectified)
        else (features, False, 0.0, 0)
    )
    if weights is None or not (runs_fused(source) and runs_fused(weights)):
        return None
    is_block = csr.rows < csr.columns and csr.order is None
    if not (is_block and source.dim() == 2 and weights.shape == (csr.entries,)):
        return None
    if weights.requires_grad and not source.requires_grad:
        return None  # the product would find a gradient for the own rows, which nothing needs
    return _OwnAndSum.apply(weights.contiguous(), source, csr, *activation)
