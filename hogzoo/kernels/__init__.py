"""Tensors in, tensors out, with no DGL. Numba and Triton load on first use."""

from hogzoo.kernels.attention import softmax, spmm_heads
from hogzoo.kernels.backends import BACKENDS, choose_backend, use_backend
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.features import (
    Features,
    Picked,
    Rectified,
    SparseRows,
    as_features,
    dropout,
    relu_dropout,
    take_rows,
)
from hogzoo.kernels.linear import NARROW, linear
from hogzoo.kernels.sparse import normalise, sddmm, spmm

__all__ = [
    "BACKENDS",
    "CSR",
    "NARROW",
    "Features",
    "Picked",
    "Rectified",
    "SparseRows",
    "as_features",
    "choose_backend",
    "dropout",
    "linear",
    "normalise",
    "relu_dropout",
    "sddmm",
    "softmax",
    "spmm",
    "spmm_heads",
    "take_rows",
    "use_backend",
]
