"""Second derivatives, which the kernels lack. For those, DGL does a step again."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hogzoo.accelerating.hosted import dgl_runs_on
from hogzoo.kernels import SparseRows, use_backend
from hogzoo.kernels.memory import CPU


class _OrAgain(torch.autograd.Function):
    """Passes the gradient on to ``out``, or with ``create_graph=True``, straight to its inputs."""

    @staticmethod
    def forward(ctx: Any, again: Any, linear: bool, out: Tensor, *inputs: Any) -> Tensor:
        # A linear step has one gradient at every input, so zeros can stand in for them.
        kept = [
            given if isinstance(given, Tensor) and not (linear and given.requires_grad) else None
            for given in inputs
        ]
        ctx.again, ctx.device = again, out.device
        ctx.others = [(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in inputs]
        ctx.save_for_backward(*kept)
        return out.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[3:]
        if not torch.is_grad_enabled():
            return None, None, grad, *[None] * len(wanted)
        device = ctx.device if dgl_runs_on(ctx.device) else CPU
        inputs = []
        for kept, other, needed in zip(ctx.saved_tensors, ctx.others, wanted, strict=True):
            if kept is not None:
                # A view, so that an input which was made from another counts only once.
                inputs.append(kept.to(device).view_as(kept))
            elif needed:
                inputs.append(torch.zeros(other[0], dtype=other[1], device=device).requires_grad_())
            else:
                inputs.append(other.to(device).to_dense() if type(other) is SparseRows else other)
        with use_backend("dgl"):
            out = ctx.again(*inputs)
        sources = [given for given, needed in zip(inputs, wanted, strict=True) if needed]
        grads = iter(torch.autograd.grad(out, sources, grad.to(device), create_graph=True))
        return None, None, None, *(next(grads).to(ctx.device) if yes else None for yes in wanted)


def with_second_order(
    out: Tensor, again: Callable[..., Tensor], *inputs: Any, linear: bool = False
) -> Tensor:
    """``out``, which ``again(*inputs)`` also gives on DGL's back end.

    ``inputs`` has every tensor that it depends on. ``linear`` says that it is linear in those that
    need a gradient, which then need not be kept.
    """
    return _OrAgain.apply(again, linear, out, *inputs) if out.requires_grad else out


def step(function: Callable[..., Tensor], *inputs: Any, linear: bool = False) -> Tensor:
    """``function(*inputs)``, for one that draws no random numbers and runs on any back end."""
    return with_second_order(function(*inputs), function, *inputs, linear=linear)


def is_linear(*factors: Tensor | None) -> bool:
    """Whether at most one factor of a product needs a gradient."""
    return sum(factor is not None and factor.requires_grad for factor in factors) <= 1
