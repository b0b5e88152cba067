"""Node features that are cheaper when they are not written out as a dense matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.errors import SettingError
from hogzoo.kernels.autograd import first_order_only, is_compiling, is_transformed
from hogzoo.kernels.backends import choose_backend
from hogzoo.kernels.cpu.buffers import empty
from hogzoo.kernels.csr import CSR

_PANEL_ROWS = 2048
_PANEL_ENTRIES_PER_COLUMN = 32


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A sparse matrix, such as bags of words. ``values`` are in slot order."""

    csr: CSR
    values: Tensor

    @classmethod
    def from_tensor(cls, matrix: Tensor) -> "SparseRows":
        """From a dense or sparse two-dimensional tensor."""
        entries = matrix.to_sparse_coo().coalesce()
        rows, columns = entries.indices()
        indptr = torch.searchsorted(rows, torch.arange(matrix.shape[0] + 1, device=rows.device))
        return cls(CSR(indptr, columns.int(), matrix.shape[1]), entries.values())

    @classmethod
    def stack(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        """One below another."""
        counts = torch.cat([part.csr.indptr.diff() for part in parts])
        indices = torch.cat([part.csr.indices for part in parts])
        csr = CSR(functional.pad(counts.cumsum(0), (1, 0)), indices, parts[0].csr.columns)
        return cls(csr, torch.cat([part.values for part in parts]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.csr.rows, self.csr.columns

    @property
    def device(self) -> torch.device:
        return self.values.device

    def to(self, device: torch.device) -> "SparseRows":
        if device == self.device:
            return self
        return SparseRows(self.csr.to(device), self.values.to(device))

    def to_dense(self) -> Tensor:
        dense = self.values.new_zeros(self.shape)
        return dense.index_put_((self.csr.slot_rows, self.csr.indices.long()), self.values)

    @cached_property
    def transposed_panels(self) -> list[tuple[slice, "SparseRows"]]:
        """Ranges of rows, each transposed. A product with one reads only what fits in the cache."""
        csr = self.csr
        is_full = csr.entries * _PANEL_ROWS >= _PANEL_ENTRIES_PER_COLUMN * csr.rows * csr.columns
        if not (self.values.is_cpu and is_full and csr.rows > _PANEL_ROWS):
            return [(slice(None), self._transposed(csr, self.values))]
        panels = []
        for first in range(0, csr.rows, _PANEL_ROWS):
            indptr = csr.indptr[first : first + _PANEL_ROWS + 1]
            slots = slice(int(indptr[0]), int(indptr[-1]))
            part = CSR(indptr - slots.start, csr.indices[slots], csr.columns)
            rows = slice(first, first + _PANEL_ROWS)
            panels.append((rows, self._transposed(part, self.values[slots])))
        return panels

    @staticmethod
    def _transposed(csr: CSR, values: Tensor) -> "SparseRows":
        turned = csr.transposed
        assert turned.order is not None
        in_order = CSR(turned.indptr, turned.indices, turned.columns)
        return SparseRows(in_order, values.index_select(0, turned.order))

    def __getitem__(self, rows: Tensor | slice) -> "SparseRows":
        if isinstance(rows, slice):
            rows = torch.arange(*rows.indices(self.csr.rows), device=self.device)
        starts = self.csr.indptr[rows]
        counts = self.csr.indptr[rows + 1] - starts
        indptr = functional.pad(counts.cumsum(0), (1, 0))
        slots = torch.repeat_interleave(starts - indptr[:-1], counts)
        slots += torch.arange(len(slots), device=self.device)
        indices, values = (t.index_select(0, slots) for t in (self.csr.indices, self.values))
        return SparseRows(CSR(indptr, indices, self.csr.columns), values)


@dataclass(frozen=True, eq=False)
class Rectified:
    """``dropout(relu(hidden))``, put off so that a narrow linear layer can fuse with it."""

    hidden: Tensor
    rate: float
    seed: int

    @property
    def shape(self) -> torch.Size:
        return self.hidden.shape

    @property
    def device(self) -> torch.device:
        return self.hidden.device

    @cached_property
    def _dense(self) -> Tensor:
        return _Mask.apply(self.hidden, True, self.rate, self.seed)

    def to_dense(self) -> Tensor:
        return self._dense

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self._dense[rows]


@dataclass(frozen=True, eq=False)
class Picked:
    """``table[rows]``, put off so that a sum over neighbours can read the table itself."""

    table: Tensor
    rows: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.table.shape[1:]

    @property
    def device(self) -> torch.device:
        return self.table.device

    @cached_property
    def _dense(self) -> Tensor:
        return take_rows(self.table, self.rows)

    def to_dense(self) -> Tensor:
        return self._dense

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return take_rows(self.table, self.rows[rows])


Features = Tensor | SparseRows | Rectified
F = TypeVar("F", bound=Features)


def as_features(features: F) -> F | SparseRows:
    """``Picked`` rows or a torch sparse tensor in a form that all kernels read; else as it is."""
    if isinstance(features, Picked):
        return cast(F, features.to_dense())
    if not isinstance(features, Tensor) or features.layout == torch.strided:
        return features
    is_matrix = features.dim() == features.sparse_dim() == 2
    return SparseRows.from_tensor(features) if is_matrix else cast(F, features.to_dense())


class _Mask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, relu: bool, rate: float, seed: int) -> Tensor:
        from hogzoo.kernels.cpu.activation import mask

        out = mask(values, values if relu else None, rate, seed)
        ctx.rate, ctx.seed = rate, seed
        ctx.save_for_backward(out if relu else None)
        return out

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from hogzoo.kernels.cpu.activation import mask

        return mask(grad, ctx.saved_tensors[0], ctx.rate, ctx.seed), None, None, None


def runs_fused(tensor: Tensor) -> bool:
    """Whether the Numba kernels for dense work take this tensor."""
    if is_compiling() or is_transformed():
        return False
    fits = tensor.is_cpu and tensor.dtype == torch.float32
    return fits and choose_backend("auto", tensor.device) == "numba"


def check_rate(rate: float) -> None:
    if not 0 <= rate < 1:
        raise SettingError(f"The dropout rate is at least 0 and below 1, not {rate}.")


def draw_seed(rate: float) -> int:
    return int(torch.randint(2**62, ())) if rate else 0


def relu_dropout(hidden: Tensor, rate: float, training: bool) -> Tensor | Rectified:
    """``dropout(relu(hidden))``. Pass the result to a hogzoo layer, or call ``to_dense()``."""
    rate = rate if training else 0.0
    check_rate(rate)
    if hidden.dim() == 2 and runs_fused(hidden):
        return Rectified(hidden, rate, draw_seed(rate))
    return functional.dropout(hidden.relu(), rate, training)


def dropout(features: Features, rate: float, training: bool) -> Any:
    """Dropout that keeps sparse features sparse, and gives a tensor for anything else."""
    if isinstance(features, Rectified):
        features = features.to_dense()
    if not training or not rate:
        return features
    check_rate(rate)
    features = as_features(features)
    if isinstance(features, SparseRows):
        return _sparse_dropout(features, rate)
    if features.dim() == 2 and runs_fused(features):
        return _Mask.apply(features, False, rate, draw_seed(rate))
    return functional.dropout(features, rate)


def _sparse_dropout(features: SparseRows, rate: float) -> SparseRows:
    csr, values = features.csr, features.values
    if values.requires_grad or not runs_fused(values):
        return SparseRows(csr, functional.dropout(values, rate))
    from hogzoo.kernels.cpu.runtime import drop_threshold
    from hogzoo.kernels.cpu.structure import drop_entries

    arrays = csr.indptr.numpy(), csr.indices.numpy(), values.numpy()
    kept = drop_entries(*arrays, draw_seed(rate), drop_threshold(rate), 1 / (1 - rate))
    indptr, indices, values = map(torch.from_numpy, kept)
    return SparseRows(CSR(indptr, indices, csr.columns), values)


def take_rows(features: Features, rows: Tensor) -> Any:
    """``features[rows]`` for int64 row numbers, without autograd."""
    if not isinstance(features, Tensor):
        return features[rows]
    if features.is_cpu and features.dtype == torch.float32:
        out = empty(len(rows), *features.shape[1:], dtype=features.dtype)
        return torch.index_select(features, 0, rows, out=out)
    return features.index_select(0, rows)
