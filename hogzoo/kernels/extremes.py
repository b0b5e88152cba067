"""The largest or least of each row's neighbours, and its gradient. The notation is that of ``ops``.

- ``extreme``: ``out[i, c]`` is the largest ``sign * source[j, c]``, times ``sign``, and
  ``chosen[i, c]`` is that ``j``. As in DGL, NaN is passed over. Where nothing is chosen, ``chosen``
  is -1 and ``out`` is infinite. With ``finite``, an infinite result is zero and chooses nothing.
  Of equal values, the ``numba`` back end chooses the first, or with ``last`` the last.
- ``extreme_backward``: ``out[chosen[i, c], c] += grad[i, c]``.
"""

from typing import Any

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.ops import per_row, register
from hogzoo.kernels.sparse import needs_grad

_extreme = register(
    "extreme",
    "Tensor indptr, Tensor indices, Tensor source, int sign, bool finite, bool last",
    "(Tensor, Tensor)",
    lambda indptr, indices, source, *_: (per_row(indptr, source), per_row(indptr, source).int()),
    "extremes",
    examples=lambda s: [
        (*s.structure[:2], s.sources(40), 1, True, False),
        (s.indptr, s.structure[2], s.edges(3), -1, False, True),
    ],
)
_extreme_backward = register(
    "extreme_backward",
    "Tensor chosen, Tensor grad, int columns",
    "Tensor",
    lambda chosen, grad, columns: grad.new_empty(columns, grad.shape[1]),
    "extremes",
    examples=lambda s: [((3 * s.rows(40)).clamp(-1, 4).int(), s.rows(40), 5)],
)


class _Extreme(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, backend: str, csr: CSR, source: Tensor, sign: int, finite: bool, last: bool
    ) -> Tensor:
        out, chosen = _extreme(backend, csr.indptr, csr.indices, source, sign, finite, last)
        ctx.backend, ctx.columns = backend, len(source)
        ctx.save_for_backward(chosen)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        arguments = *ctx.saved_tensors, grad, ctx.columns
        if torch.is_grad_enabled():  # create_graph=True, which torch's operations can follow
            out = ops.implementation("torch", "extreme_backward")(*arguments)
        else:
            out = _extreme_backward(ctx.backend, *arguments)
        return None, None, out, None, None, None


def extreme(
    backend: str, csr: CSR, source: Tensor, sign: int, finite: bool, last: bool = False
) -> Tensor:
    """Each row's largest (``sign`` 1) or least (-1) value of ``source``, in each column."""
    if needs_grad(source):
        return _Extreme.apply(backend, csr, source, sign, finite, last)
    return _extreme(backend, csr.indptr, csr.indices, source, sign, finite, last)[0]
