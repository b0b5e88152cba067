"""The edge softmax and the weighted sum with several heads, in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.kernels.portable.sparse import by_edge, by_slot, dots, reduce_rows, rows_of, spmm


def softmax(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    scores: Tensor,
    own: Tensor | None,
    slope: float,
) -> Tensor:
    rows = rows_of(indptr, len(indices))
    if own is None:
        scores = by_slot(order, scores)
    else:
        scores = functional.leaky_relu(scores.index_select(0, indices) + own[rows], slope)
    masses = (scores - reduce_rows(indptr, None, scores.detach(), mode="max")[rows]).exp()
    return by_edge(order, masses / reduce_rows(indptr, None, masses)[rows])


def softmax_backward(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    scores: Tensor | None,
    own: Tensor | None,
    slope: float,
    shares: Tensor,
    grad: Tensor,
) -> Tensor:
    rows, shares, grad = rows_of(indptr, len(indices)), by_slot(order, shares), by_slot(order, grad)
    change = shares * (grad - reduce_rows(indptr, None, shares * grad)[rows])
    if scores is not None and own is not None:
        change = change.where(scores.index_select(0, indices) + own[rows] > 0, change * slope)
    return by_edge(order, change)


def spmm_heads(
    indptr: Tensor, indices: Tensor, order: Tensor | None, weights: Tensor, source: Tensor
) -> Tensor:
    heads = zip(
        by_slot(order, weights).unbind(1), source.tensor_split(weights.shape[1], 1), strict=True
    )
    return torch.cat([spmm(indptr, indices, None, *head, None) for head in heads], 1)


def spmm_sddmm_heads(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
) -> tuple[Tensor, Tensor]:
    by_head = (ends.unflatten(1, (weights.shape[1], -1)) for ends in (own, source))
    products = by_edge(order, dots(indptr, indices, *by_head))
    return spmm_heads(indptr, indices, order, weights, source), products
