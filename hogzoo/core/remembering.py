"""Reusing the results of slow fits, within a search whose trials often repeat them."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import fields, is_dataclass
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
T = TypeVar("T")

_kept: ContextVar[tuple[OrderedDict[Any, Any], int] | None] = ContextVar("kept", default=None)


@contextmanager
def remembering(most: int) -> Iterator[None]:
    """Within the block, :func:`remembered` keeps the ``most`` results that were last used."""
    token = _kept.set((OrderedDict(), most))
    try:
        yield
    finally:
        _kept.reset(token)


def remembered(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function that depends on nothing but its arguments, or recall what it gave.

    The key is the arguments' whole content, so no result can be out of date.
    """
    if (kept := _kept.get()) is None:
        return function(*args, **kwargs)
    (results, most), key = kept, (function, _content((args, kwargs)))
    if key not in results:
        results[key] = function(*args, **kwargs)
    results.move_to_end(key)
    if len(results) > most:
        results.popitem(last=False)
    return deepcopy(results[key])  # type: ignore[no-any-return]


def _content(value: Any) -> Any:
    if isinstance(value, Tensor):
        flat = value.detach().cpu().contiguous().flatten()
        return value.dtype, value.shape, sha256(flat.view(torch.uint8).numpy().data).digest()
    if isinstance(value, dict):
        return dict, *map(_content, value.items())
    if isinstance(value, tuple | list):
        return type(value), *map(_content, value)
    if is_dataclass(value):
        return type(value), *(_content(getattr(value, each.name)) for each in fields(value))
    if value is None or isinstance(value, str | int | float):
        return type(value), value
    raise TypeError(f"The content of a {type(value).__name__} cannot be compared.")
