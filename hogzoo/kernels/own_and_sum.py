"""``[X[:rows] | P X]`` on a block, so that one product applies both of a layer's weights.

Apart, the slice, the sum, ReLU and dropout each make passes over all the sources' rows.
"""

from typing import Any

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.autograd import first_order_only
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.features import Features, Picked, Rectified, runs_fused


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


def own_and_sum(csr: CSR, weights: Tensor | None, features: Features | Picked) -> Tensor | None:
    """None unless this is a block, with dense float32 values on the CPU and edge weights."""
    if weights is None or csr.rows >= csr.columns or not runs_fused(weights):
        return None
    source: Any = features
    activation = False, 0.0, 0
    if isinstance(features, Rectified):
        source, activation = features.hidden, (True, features.rate, features.seed)
    elif isinstance(features, Picked):
        source = features.table
    is_dense = isinstance(source, Tensor) and source.layout == torch.strided and source.dim() == 2
    if not (
        is_dense and runs_fused(source) and csr.order is None and weights.shape == (csr.entries,)
    ):
        return None
    if weights.requires_grad and not source.requires_grad:
        return None  # the product would find a gradient for the own rows, which nothing needs
    if isinstance(features, Picked):
        from hogzoo.kernels.cpu.own_and_sum import forward

        return forward(csr, weights.contiguous(), source, *activation, features.rows)
    return _OwnAndSum.apply(weights.contiguous(), source, csr, *activation)
