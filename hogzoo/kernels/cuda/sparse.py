"""The weighted sum, the per-edge dot product and row normalisation, on a GPU."""

from torch import Tensor

from hogzoo.kernels.cuda.gather import gather
from hogzoo.kernels.cuda.shares import rescale_rows


def spmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor | None,
    source: Tensor,
    start: Tensor | None,
) -> Tensor:
    return gather(indptr, indices, order, source, weights, start)[0]


def sddmm(
    indptr: Tensor, indices: Tensor, order: Tensor | None, own: Tensor, source: Tensor
) -> Tensor:
    return gather(indptr, indices, order, source, own=own)[1]


def spmm_sddmm(
    indptr: Tensor,
    indices: Tensor,
    order: Tensor | None,
    weights: Tensor,
    own: Tensor,
    source: Tensor,
) -> tuple[Tensor, Tensor]:
    return gather(indptr, indices, order, source, weights, own=own)


def normalise(indptr: Tensor, values: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    inverse = values.new_empty(indptr.shape[0] - 1)
    return rescale_rows(indptr, values, scale, inverse), inverse


def normalise_backward(
    indptr: Tensor, grad: Tensor, shares: Tensor, scale: Tensor, inverse: Tensor
) -> Tensor:
    return rescale_rows(indptr, grad, scale, inverse.contiguous(), shares)
