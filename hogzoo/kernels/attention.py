"""Attention's primitives, and their gradients for every back end. The notation is that of ``ops``.

Edge tensors are edges x heads. A node tensor has each head's columns side by side.

- ``softmax``: for each head, the softmax of ``scores[e]`` over a row's edges. Given ``own``, it is
  instead that of ``leaky_relu(scores[j] + own[i], slope)``, which is never stored.
- ``softmax_backward``: the gradient of ``scores[e]``, or of ``scores[j] + own[i]`` on each edge.
- ``spmm_heads`` and ``spmm_sddmm_heads``: ``spmm`` and ``spmm_sddmm`` for all heads in one pass.
"""

from typing import Any

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.autograd import first_order_only
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.features import draw_seed
from hogzoo.kernels.ops import STRUCTURE, per_row, register
from hogzoo.kernels.sparse import needs_grad

_softmax = register(
    "softmax",
    f"{STRUCTURE}, Tensor scores, Tensor? own, float slope",
    "Tensor",
    lambda indptr, indices, order, scores, *_: scores.new_empty(len(indices), scores.shape[1]),
    "attention",
    examples=lambda s: [
        (*s.structure, 5 * s.edges(3), None, 1.0),
        (*s.in_order, s.sources(8), s.rows(8), 0.2),
    ],
)
_softmax_backward = register(
    "softmax_backward",
    f"{STRUCTURE}, Tensor? scores, Tensor? own, float slope, Tensor shares, Tensor grad",
    "Tensor",
    lambda *arguments: arguments[-1].new_empty(arguments[-1].shape),
    "attention",
    examples=lambda s: [
        (*s.structure, None, None, 1.0, s.edges(3), s.edges(3)),
        (*s.in_order, s.sources(8), s.rows(8), 0.2, s.edges(8), s.edges(8)),
    ],
)
_spmm_heads = register(
    "spmm_heads",
    f"{STRUCTURE}, Tensor weights, Tensor source",
    "Tensor",
    lambda indptr, indices, order, weights, source: per_row(indptr, source),
    "attention",
    examples=lambda s: [(*s.in_order, s.edges(2), s.sources(16))],
)
_spmm_sddmm_heads = register(
    "spmm_sddmm_heads",
    f"{STRUCTURE}, Tensor weights, Tensor own, Tensor source",
    "(Tensor, Tensor)",
    lambda indptr, indices, order, weights, own, source: (
        per_row(indptr, source),
        weights.new_empty(weights.shape),
    ),
    "attention",
    examples=lambda s: [(*s.structure, s.edges(3), s.rows(15), s.sources(15))],
)


def _sum_edges(backend: str, csr: CSR, values: Tensor) -> Tensor:
    """Each row's sum of its edges' values: a product whose columns are the edges."""
    edges = csr.order
    if edges is None:
        edges = torch.arange(csr.entries, dtype=torch.int32, device=values.device)
    return ops.spmm(backend, csr.indptr, edges, None, None, values, None)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, backend: str, csr: CSR, scores: Tensor, own: Tensor | None, slope: float
    ) -> Tensor:
        shares = _softmax(backend, *csr.tensors, scores, own, slope)
        ctx.backend, ctx.csr, ctx.slope = backend, csr, slope
        ctx.save_for_backward(None if own is None else scores, own, shares)
        return shares

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        backend, csr, (scores, own, shares) = ctx.backend, ctx.csr, ctx.saved_tensors
        on_edges = _softmax_backward(backend, *csr.tensors, scores, own, ctx.slope, shares, grad)
        if own is None:
            return None, None, on_edges, None, None
        scores_grad = _sum_edges(backend, csr.transposed, on_edges)
        return None, None, scores_grad, _sum_edges(backend, csr, on_edges), None


class _SpMMHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: str, csr: CSR, weights: Tensor, source: Tensor) -> Tensor:
        ctx.backend, ctx.csr = backend, csr
        ctx.save_for_backward(weights, source)
        return _spmm_heads(backend, *csr.tensors, weights, source)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        back = ctx.csr.transposed.tensors
        source_grad, weights_grad = _spmm_sddmm_heads(ctx.backend, *back, *ctx.saved_tensors, grad)
        return None, None, weights_grad, source_grad


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, csr: CSR, options: Any, *inputs: Any) -> Tensor:
        from hogzoo.kernels.cpu import attend

        values, theirs, own, bias = inputs
        ctx.csr, ctx.options = csr, options
        out, *kept = attend.forward(csr, values, theirs, own, bias, options, trains=True)
        ctx.save_for_backward(values, theirs, *kept)
        return out

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from hogzoo.kernels.cpu import attend

        grads = attend.backward(ctx.csr, ctx.saved_tensors, grad, ctx.options)
        return None, None, *grads, grad if ctx.needs_input_grad[5] else None


def attend_fused(
    csr: CSR,
    values: Tensor,
    theirs: Tensor,
    own: Tensor,
    bias: Tensor | None,
    slope: float,
    rate: float,
) -> Tensor:
    """``softmax``, dropout and ``spmm_heads`` in one pass, where ``runs_fused`` allows."""
    from hogzoo.kernels.cpu import attend

    inputs, options = (values, theirs, own, bias), attend.Options(slope, rate, draw_seed(rate))
    if needs_grad(*inputs):
        return _Attend.apply(csr, options, *inputs)
    return attend.forward(csr, *inputs, options, trains=False)[0]


def softmax(
    backend: str, csr: CSR, scores: Tensor, own: Tensor | None = None, slope: float = 1.0
) -> Tensor:
    """Each edge's share of its row, for each head."""
    if needs_grad(scores, own):
        return _Softmax.apply(backend, csr, scores, own, slope)
    return _softmax(backend, *csr.tensors, scores, own, slope)


def spmm_heads(backend: str, csr: CSR, weights: Tensor, source: Tensor) -> Tensor:
    """Each row's sum of rows of ``source``, with each head's columns under its own weights."""
    if needs_grad(weights, source):
        return _SpMMHeads.apply(backend, csr, weights, source)
    return _spmm_heads(backend, *csr.tensors, weights, source)
