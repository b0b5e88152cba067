"""torch's dropout, with the same result for the same seed. On the CPU it outlasts DGL's layers."""

from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor

from hogzoo.accelerating.operands import WIDE, fits, is_compiling, is_followed
from hogzoo.kernels.backends import asked_for

_WORTHWHILE = 1 << 12


def _is_covered(values: Tensor) -> bool:
    if not (isinstance(values, Tensor) and fits(values, values) and values.dtype in WIDE):
        return False
    is_plain = values.is_cpu and not values.is_nested and values.is_contiguous()
    if not is_plain or values.numel() < _WORTHWHILE or asked_for("auto") not in ("auto", "numba"):
        return False
    from hogzoo.kernels.cpu.twister import draws_as_torch_does

    return draws_as_torch_does()


def _breaks_scripting() -> bool:
    """In an old torch, ``torch.jit.script`` could not find its way back to the original."""
    if not hasattr(torch.jit, "script"):
        return False
    return "__prepare_scriptable__" not in torch.jit._recursive.try_compile_fn.__code__.co_names


def dropout(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    if _breaks_scripting():
        return original

    @wraps(original)
    def call(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        is_ours = not is_compiling() and training is True and type(p) is float and 0 < p < 1
        if not is_ours or is_followed() or not _is_covered(input):
            return original(input, p, training, inplace)
        from hogzoo.kernels.cpu.twister import dropout_factors

        factors = dropout_factors(input.numel(), p, input.dtype, torch.default_generator)
        return input.mul_(factors.view_as(input)) if inplace else input * factors.view_as(input)

    call.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    return call
