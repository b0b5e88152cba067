"""Sharing first-layer products between a validation pass and the next training step.

Both multiply the same features by the same weights, unless dropout changes the features.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn


class SharedProducts:
    """Products of the constant ``features``: kept without autograd, and used once with it."""

    def __init__(self, features: object) -> None:
        self._features = features
        self._kept: dict[Tensor, tuple[Tensor, int, list[Tensor]]] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[SharedProducts | None] = ContextVar("hogzoo_products", default=None)


def shared_product(
    features: object, weight: Tensor, bias: Tensor | None, compute: Callable[[], Tensor]
) -> Callable[[], Tensor]:
    """``compute``, or a stand-in for it that keeps or reuses its result."""
    shared, factors = _current.get(), (weight,) if bias is None else (weight, bias)
    if shared is None or features is not shared._features:
        return compute
    if not all(isinstance(factor, nn.Parameter) for factor in factors):
        return compute
    if not torch.is_grad_enabled():
        out = compute()
        shared._kept[weight] = out, out._version, [factor.clone() for factor in factors]
        return lambda: out
    if (kept := shared._kept.pop(weight, None)) is None:
        return compute
    out, version, used = kept
    # By value: an update through ``.data`` or NumPy leaves a tensor's version as it was.
    is_same = len(used) == len(factors) and all(map(torch.equal, used, factors))
    return out.detach if is_same and out._version == version else compute
