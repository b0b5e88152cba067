"""``features @ weight + bias`` for each kind of features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.errors import SettingError
from hogzoo.kernels import ops
from hogzoo.kernels.autograd import first_order_only
from hogzoo.kernels.backends import choose_backend
from hogzoo.kernels.features import Features, Rectified, SparseRows, as_features, runs_fused
from hogzoo.kernels.reuse import shared_product
from hogzoo.kernels.sparse import needs_grad, spmm

NARROW = 40
"""Up to this many outputs, a product is quicker fused with ReLU and dropout than apart."""

# Sharing a product copies and compares the weights, which costs as much as this many reads.
_SHARED_FROM_READS = 24


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
        from hogzoo.kernels.cpu.activation import project

        ctx.rate, ctx.seed = rate, seed
        ctx.save_for_backward(hidden, weight)
        return project(hidden, weight, rate, seed)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from hogzoo.kernels.cpu.activation import project_backward

        hidden, weight = ctx.saved_tensors
        return *project_backward(hidden, weight, grad, ctx.rate, ctx.seed), None, None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Callable[[], Tensor], features: Tensor, weight: Tensor, bias: Any
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        return compute()

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        _, for_features, for_weight, for_bias = ctx.needs_input_grad
        return (
            None,
            _matmul(grad, weight.t()) if for_features else None,
            _matmul(features.t(), grad) if for_weight else None,
            grad if for_bias else None,  # autograd sums it to the bias's shape
        )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        compute: Callable[[], Tensor],
        backend: str,
        features: SparseRows,
        weight: Tensor,
        bias: Any,
    ) -> Tensor:
        ctx.backend, ctx.features = backend, features
        return compute()

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *_, for_weight, for_bias = ctx.needs_input_grad
        weight_grad = None
        for rows, part in ctx.features.transposed_panels if for_weight else ():
            values = part.values.to(grad.dtype)
            weight_grad = ops.spmm(ctx.backend, *part.csr.tensors, values, grad[rows], weight_grad)
        return None, None, None, weight_grad, grad if for_bias else None


def _matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    from hogzoo.kernels.cpu.matmul import matmul

    return matmul(left, right, bias)


def linear(features: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``features @ weight + bias``, with ``weight`` of shape inputs x outputs.

    ``bias`` is one row, or a row for each node.
    """
    if features.shape[-1] != weight.shape[0]:
        raise SettingError(
            f"This layer takes {weight.shape[0]} features for each node, not {features.shape[-1]}."
        )
    features = as_features(features)
    if isinstance(features, SparseRows):
        return _sparse_product(features, weight, bias)
    fused = runs_fused(weight) and not torch._C._is_any_autocast_enabled()
    if isinstance(features, Rectified):
        if fused and weight.shape[1] <= NARROW:
            out = _Project.apply(features.hidden, weight, features.rate, features.seed)
            return out if bias is None else out + bias
        features = features.to_dense()
    if features.dim() != 2:
        return functional.linear(features, weight.t(), bias)
    if fused and features.dtype == weight.dtype:
        compute = shared_product(features, weight, bias, partial(_matmul, features, weight, bias))
        if needs_grad(features, weight, bias):
            return _Product.apply(compute, features, weight, bias)
        return compute()
    return features @ weight if bias is None else torch.addmm(bias, features, weight)


def _sparse_product(features: SparseRows, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.dtype in (torch.float16, torch.bfloat16):
        wide_bias = None if bias is None else bias.float()
        return _sparse_product(features, weight.float(), wide_bias).to(weight.dtype)
    csr, values = features.csr, features.values.to(weight.dtype)
    backend = choose_backend("auto", weight.device)
    backend = "torch" if backend == "dgl" else backend  # the features are no graph
    start = None if bias is None else bias.to(weight.dtype).expand(csr.rows, weight.shape[1])
    if values.requires_grad:
        return spmm(backend, csr, values, weight, start)
    product = partial(ops.spmm, backend, *csr.tensors, values, weight, start)
    is_costly = csr.entries >= _SHARED_FROM_READS * csr.columns
    compute = shared_product(features, weight, bias, product) if is_costly else product
    if needs_grad(weight, bias):
        return _SparseProduct.apply(compute, backend, features, weight, bias)
    return compute()
