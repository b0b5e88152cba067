"""Sparse features that a user's module cannot tell from a dense tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from hogzoo import kernels
from hogzoo.accelerating.operands import fits, is_autocast
from hogzoo.accelerating.second_order import step
from hogzoo.kernels import SparseRows

_PROPERTIES = "shape", "dtype", "device", "layout", "ndim", "is_cpu", "is_cuda", "requires_grad"
_DESCRIBE = {Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__} | {
    getattr(Tensor, name).__get__ for name in _PROPERTIES
}
_PRODUCTS = {torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__}


class SparseFeatures(Tensor):
    """Stays sparse through dropout, slices of rows and linear maps.

    Any other operation writes it out, and from then on it stands for that dense tensor.
    """

    _rows: SparseRows
    _written: Tensor | None
    _slice_of: "tuple[SparseFeatures, slice] | None"

    @staticmethod
    def of(rows: SparseRows, slice_of: Any = None) -> "SparseFeatures":
        features: Any = Tensor._make_wrapper_subclass(
            SparseFeatures, rows.shape, dtype=rows.values.dtype, device=rows.device
        )
        features._rows, features._written, features._slice_of = rows, None, slice_of
        return features

    def _is_sparse(self) -> bool:
        return self._written is None if self._slice_of is None else self._slice_of[0]._is_sparse()

    def _dense(self) -> Tensor:
        if self._written is None:
            whole = self._slice_of
            self._written = self._rows.to_dense() if whole is None else whole[0]._dense()[whole[1]]
        return self._written

    def _sparsely(self, func: Any, *given: Any, **named: Any) -> Any:
        """``func(self, ...)``, or None if that takes a dense tensor."""
        if func in _DESCRIBE:
            with torch._C.DisableTorchFunctionSubclass():
                return func(self, *given, **named)
        if (
            func is functional.dropout
            and not given
            and not named["inplace"]
            and 0 <= named["p"] < 1
        ):
            rows = kernels.dropout(self._rows, named["p"], named["training"])
            return self if rows is self._rows else SparseFeatures.of(rows)
        if func is Tensor.__getitem__ and isinstance(given[0], slice) and given[0].step is None:
            first, end, _ = given[0].indices(self._rows.shape[0])
            return (
                SparseFeatures.of(self._rows[first:end], (self, given[0])) if first < end else None
            )
        if (func is functional.linear or func in _PRODUCTS) and given and not named:
            weight, bias = given[0], (*given, None)[1]
            like = self._rows.values
            if (
                fits(like, weight, bias)
                and weight is not None
                and weight.dim() == 2
                and not is_autocast()
            ):
                weight = weight.t() if func is functional.linear else weight
                if len(weight) == self._rows.shape[1]:
                    return step(kernels.linear, self._rows, weight, bias)
        return None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and isinstance(first := args[0], cls) and first._is_sparse():
            out = first._sparsely(func, *args[1:], **kwargs or {})
            if out is not None:
                return out
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, cls._dense, (args, kwargs or {}))
        return func(*args, **kwargs)


def written_out(tensor: Any) -> Any:
    return tensor._dense() if isinstance(tensor, SparseFeatures) else tensor


def for_a_product(tensor: Any) -> Any:
    """The form in which the kernels multiply it fastest."""
    is_sparse = isinstance(tensor, SparseFeatures) and tensor._is_sparse()
    return tensor._rows if is_sparse else written_out(tensor)
