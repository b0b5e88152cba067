"""The largest or least of each row's neighbours, in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.kernels.portable.pairs import VALUES_AT_ONCE
from hogzoo.kernels.portable.sparse import rows_of


def extreme(
    indptr: Tensor, indices: Tensor, source: Tensor, sign: int, finite: bool, last: bool
) -> tuple[Tensor, Tensor]:
    rows, parts = rows_of(indptr, len(indices)), []
    for table in source.detach().split(max(1, VALUES_AT_ONCE // max(1, len(indices))), 1):
        terms = (sign * table).where(~table.isnan(), -torch.inf).index_select(0, indices)
        targets = rows[:, None].expand_as(terms)
        best = terms.new_full((len(indptr) - 1, terms.shape[1]), -torch.inf)
        best = best.scatter_reduce(0, targets, terms, "amax")
        found = indices[:, None].where(terms == best[rows], -1)
        part = indices.new_full(best.shape, -1).scatter_reduce(0, targets, found, "amax")
        parts.append(part.where(best.isfinite() if finite else best > -torch.inf, -1))
    chosen = torch.cat(parts, 1)
    padded = functional.pad(source, (0, 0, 1, 0), value=0 if finite else -sign * torch.inf)
    return padded.gather(0, chosen.long() + 1), chosen


def extreme_backward(chosen: Tensor, grad: Tensor, columns: int) -> Tensor:
    out = grad.new_zeros(columns + 1, grad.shape[1])
    return out.scatter_add(0, chosen.long() + 1, grad)[1:]
