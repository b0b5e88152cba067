"""The weighted sum, the per-edge dot product and row normalisation, in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.kernels.autograd import is_transformed
from hogzoo.kernels.csr import NO_WEIGHT

# Dots are taken this many values at a time, so that nothing is of size edges x width.
_VALUES_AT_ONCE = 1 << 22


def rows_of(indptr: Tensor, entries: int) -> Tensor:
    """The row of each slot."""
    return torch.repeat_interleave(indptr.diff(), output_size=entries)


def by_slot(order: Tensor | None, values: Tensor) -> Tensor:
    return values if order is None else values.index_select(0, order)


def by_edge(order: Tensor | None, values: Tensor) -> Tensor:
    if order is None:
        return values
    slots = torch.arange(len(order), device=order.device)
    return values.index_select(0, torch.empty_like(slots).index_copy(0, order.long(), slots))


def reduce_rows(
    indptr: Tensor,
    columns: Tensor | None,
    table: Tensor,
    weights: Tensor | None = None,
    mode: str = "sum",
) -> Tensor:
    """Each row's ``sum`` or ``max`` of ``weights[slot] * table[columns[slot]]``; zero if empty.

    Without ``columns``, the table has a row for each slot.
    """
    if columns is None:
        columns = torch.arange(table.shape[0], device=table.device)
    rows = indptr.shape[0] - 1
    if not is_transformed() and rows and table.numel():
        # Unlike a CSR tensor, a bag takes repeated columns in any order.
        return functional.embedding_bag(
            columns.long(), table, indptr[:-1], mode=mode, per_sample_weights=weights
        )
    terms = table.index_select(0, columns)
    terms = terms if weights is None else weights[:, None] * terms
    out, targets = terms.new_zeros(rows, terms.shape[1]), rows_of(indptr, len(columns))
    if mode == "sum":
        return out.index_add(0, targets, terms)
    return out.scatter_reduce(
        0, targets[:, None].expand_as(terms), terms, "amax", include_self=False
    )


def widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def dots(indptr: Tensor, indices: Tensor, own: Tensor, source: Tensor) -> Tensor:
    """For each slot, the dot products along the last axis of its two ends."""
    step = max(1, _VALUES_AT_ONCE // max(1, source.shape[1:].numel()))
    own, source = widened(own), widened(source)
    ends = zip(rows_of(indptr, len(indices)).split(step), indices.split(step), strict=True)
    return torch.cat(
        [(own.index_select(0, i) * source.index_select(0, j)).sum(-1) for i, j in ends]
    )


def spmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor | None,
    source: Tensor,
    start: Tensor | None,
) -> Tensor:
    weights = None if weights is None else by_slot(order, weights)
    out = reduce_rows(indptr, indices, widened(source).contiguous(), weights)
    return (out if start is None else out + start).to(source.dtype)


def sddmm(
    indptr: Tensor, indices: Tensor, order: Tensor | None, own: Tensor, source: Tensor
) -> Tensor:
    return by_edge(order, dots(indptr, indices, own, source))


def spmm_sddmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
) -> tuple[Tensor, Tensor]:
    structure = indptr, indices, order
    return spmm(*structure, weights, source, None), sddmm(*structure, own, source)


def _row_sums(indptr: Tensor, values: Tensor) -> Tensor:
    return reduce_rows(indptr, None, values[:, None])[:, 0]


def normalise(indptr: Tensor, values: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    values = scale * values
    sums = _row_sums(indptr, values)
    has_weight = ~(sums.abs() < NO_WEIGHT)
    inverse = has_weight / torch.where(has_weight, sums, 1)
    return values * inverse[rows_of(indptr, len(values))], inverse


def normalise_backward(
    indptr: Tensor, grad: Tensor, shares: Tensor, scale: Tensor, inverse: Tensor
) -> Tensor:
    rows = rows_of(indptr, len(grad))
    return (grad - _row_sums(indptr, grad * shares)[rows]) * scale * inverse[rows]
