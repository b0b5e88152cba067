"""What the hand-written gradients share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import torch
from torch.autograd import forward_ad

from hogzoo.errors import SettingError

F = TypeVar("F", bound=Callable[..., Any])

# torch.compiler has it from 2.3.
is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_compiling", lambda: False)


def run_when_compiling(function: F) -> F:
    """``torch.compiler.assume_constant_result``, without the second that its import takes."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_transformed() -> bool:
    """Whether this runs under ``torch.func`` or forward-mode autograd, which no kernel follows."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def first_order_only(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse ``create_graph=True``. With torch's ``once_differentiable`` it can give zeros."""

    @wraps(backward)
    def checked(ctx: Any, *grads: Any) -> Any:
        if torch.is_grad_enabled() or is_transformed():
            if not any(grad is not None and (grad.requires_grad or grad.any()) for grad in grads):
                return (None,) * len(ctx.needs_input_grad)  # a constant zero has no derivatives
            raise SettingError(
                "hogzoo's kernels give first derivatives only. In place of create_graph=True, use "
                "torch.func or the dgl back end."
            )
        return backward(ctx, *grads)

    return checked
