"""Values on edges from values at their ends, in torch."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.kernels.portable.sparse import by_edge, by_slot, dots, rows_of

VALUES_AT_ONCE = 1 << 22


def combine(
    op: str, left: Tensor, left_rows: Tensor | None, right: Tensor | None, right_rows: Tensor | None
) -> Tensor:
    if right is None:
        return left.clone() if left_rows is None else by_slot(left_rows, left)
    return getattr(torch, op)(by_slot(left_rows, left), by_slot(right_rows, right))


def _added(
    indptr: Tensor, indices: Tensor, own: Tensor, source: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Ranges of slots, with their rows and ``own[i] + source[j]``."""
    rows, step = rows_of(indptr, len(indices)), max(1, VALUES_AT_ONCE // source.shape[1])
    for first in range(0, max(1, len(indices)), step):
        slots = slice(first, first + step)
        yield slots, rows[slots], own[rows[slots]] + source.index_select(0, indices[slots])


def pair_scores(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    own: Tensor,
    source: Tensor,
    scorer: Tensor | None,
    heads: int,
    slope: float,
) -> Tensor:
    if scorer is None:
        by_head = (ends.unflatten(1, (heads, -1)) for ends in (own, source))
        return by_edge(order, dots(indptr, indices, *by_head))
    parts = [
        (functional.leaky_relu(added, slope) * scorer).unflatten(1, (heads, -1)).sum(2)
        for _, _, added in _added(indptr, indices, own, source)
    ]
    return by_edge(order, torch.cat(parts))


def gated_sum(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
    slope: float,
) -> Tensor:
    out, weights = own.new_zeros(own.shape), by_slot(order, weights)
    for slots, rows, added in _added(indptr, indices, own, source):
        terms = weights[slots].repeat_interleave(own.shape[1] // weights.shape[1], 1)
        out = out.index_add(0, rows, terms.where(added > 0, slope * terms))
    return out
