"""Values on edges from values at their ends, and the gradients. The notation is that of ``ops``.

- ``combine``: ``out[e] = left[left_rows[e]] op right[right_rows[e]]``, for ``add``, ``sub`` or
  ``mul``. Without rows, an operand has one for each edge. Without ``right``, it copies ``left``.
- ``pair_scores``: for each head, the sum over its columns of ``own[i] * source[j]``, or given a
  ``scorer``, of ``scorer * leaky_relu(own[i] + source[j], slope)``.
- ``gated_sum``: ``out[i] = sum of weights[e] * leaky_relu'(own[i] + source[j])``, with each head's
  columns under its own weights.
"""

from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.attention import spmm_heads
from hogzoo.kernels.autograd import first_order_only
from hogzoo.kernels.csr import CSR
from hogzoo.kernels.ops import STRUCTURE, register
from hogzoo.kernels.sparse import needs_grad

Target = Literal["u", "v", "e"]
"""As in DGL, what an operand has a row for: each source, destination or edge."""

_combine = register(
    "combine",
    "str op, Tensor left, Tensor? left_rows, Tensor? right, Tensor? right_rows",
    "Tensor",
    lambda op, left, rows, *_: left.new_empty(len(left if rows is None else rows), left.shape[1]),
    "pairs",
    examples=lambda s: [
        ("sub", s.sources(40), s.structure[1], s.edges(40), s.structure[2]),
        ("mul", s.edges(1), None, s.sources(1), s.structure[1]),
        ("add", s.sources(3), s.structure[1], None, None),
    ],
)
_pair_scores = register(
    "pair_scores",
    f"{STRUCTURE}, Tensor own, Tensor source, Tensor? scorer, int heads, float slope",
    "Tensor",
    lambda indptr, indices, order, own, source, scorer, heads, slope: source.new_empty(
        len(indices), heads
    ),
    "pairs",
    examples=lambda s: [
        (*s.structure, s.rows(12), s.sources(12), s.sources(12)[0], 3, 0.2),
        (*s.in_order, s.rows(300), s.sources(300), None, 2, 1.0),
    ],
)
_gated_sum = register(
    "gated_sum",
    f"{STRUCTURE}, Tensor weights, Tensor own, Tensor source, float slope",
    "Tensor",
    lambda indptr, indices, order, weights, own, source, slope: own.new_empty(own.shape),
    "pairs",
    examples=lambda s: [(*s.structure, s.edges(3), s.rows(12), s.sources(12), 0.2)],
)

_ends: WeakKeyDictionary[CSR, dict[str, Tensor]] = WeakKeyDictionary()


def _rows_for(csr: CSR, target: Target) -> Tensor | None:
    """Each edge's row of an operand."""
    if target == "e":
        return None
    known = _ends.setdefault(csr, {})
    if target not in known:
        rows = csr.indices
        if target == "v":
            rows = torch.repeat_interleave(csr.indptr.diff().int(), output_size=csr.entries)
        if csr.order is not None:
            rows = torch.empty_like(rows).index_copy_(0, csr.order.long(), rows)
        known[target] = rows
    return known[target]


def over_edges(csr: CSR) -> CSR:
    """The same rows, with a column for each edge."""
    edges = csr.order
    if edges is None:
        edges = torch.arange(csr.entries, dtype=torch.int32, device=csr.indices.device)
    return CSR(csr.indptr, edges, csr.entries)


def sum_at(backend: str, csr: CSR, target: Target, values: Tensor) -> Tensor:
    """The sums of edges' values at each of their sources or destinations, without autograd."""
    if target == "e":
        return values
    grouped = over_edges(csr.transposed if target == "u" else csr)
    return ops.spmm(backend, *grouped.tensors, None, values, None)


class _Combine(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: str,
        csr: CSR,
        op: str,
        targets: tuple[Target, Target],
        left: Tensor,
        right: Tensor | None,
    ) -> Tensor:
        ctx.backend, ctx.csr, ctx.op, ctx.targets = backend, csr, op, targets
        if op == "mul":
            for_left, for_right = ctx.needs_input_grad[-2:]
            ctx.save_for_backward(left if for_right else None, right if for_left else None)
        return combine(backend, csr, op, targets, left, right)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        def gradient(side: int) -> Tensor:
            on_edges = grad
            if ctx.op == "mul":
                targets, other = ("e", ctx.targets[1 - side]), ctx.saved_tensors[1 - side]
                on_edges = combine(ctx.backend, ctx.csr, "mul", targets, grad, other)  # type: ignore[arg-type]
            summed = sum_at(ctx.backend, ctx.csr, ctx.targets[side], on_edges)
            return -summed if side and ctx.op == "sub" else summed

        wanted = enumerate(ctx.needs_input_grad[-2:])
        return None, None, None, None, *(gradient(side) if yes else None for side, yes in wanted)


class _SumEdges(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: str, csr: CSR, values: Tensor) -> Tensor:
        ctx.backend, ctx.csr = backend, csr
        return sum_at(backend, csr, "v", values)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, combine(ctx.backend, ctx.csr, "add", ("v", "e"), grad, None)


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: str,
        csr: CSR,
        own: Tensor,
        source: Tensor,
        scorer: Tensor | None,
        heads: int,
        slope: float,
    ) -> Tensor:
        ctx.backend, ctx.csr, ctx.slope = backend, csr, slope
        ctx.save_for_backward(own, source, scorer)
        return _pair_scores(backend, *csr.tensors, own, source, scorer, heads, slope)

    @staticmethod
    @first_order_only
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        backend, csr, (own, source, scorer) = ctx.backend, ctx.csr, ctx.saved_tensors
        if scorer is None:
            for_own, for_source = ctx.needs_input_grad[2:4]
            own_grad = spmm_heads(backend, csr, grad, source) if for_own else None
            source_grad = spmm_heads(backend, csr.transposed, grad, own) if for_source else None
            return None, None, own_grad, source_grad, None, None, None
        at_own = _gated_sum(backend, *csr.tensors, grad, own, source, ctx.slope)
        at_source = _gated_sum(backend, *csr.transposed.tensors, grad, source, own, ctx.slope)
        # leaky_relu(x) is x times its own derivative, so this needs no third pass over the edges.
        scorer_grad = (at_own * own).sum(0) + (at_source * source).sum(0)
        return None, None, at_own.mul_(scorer), at_source.mul_(scorer), scorer_grad, None, None


def combine(
    backend: str,
    csr: CSR,
    op: str,
    targets: tuple[Target, Target],
    left: Tensor,
    right: Tensor | None,
) -> Tensor:
    """For each edge, ``left op right`` of two matrices of one width, or a copy of ``left``."""
    if needs_grad(left, right):
        return _Combine.apply(backend, csr, op, targets, left, right)
    left_rows, right_rows = (_rows_for(csr, target) for target in targets)
    return _combine(backend, op, left, left_rows, right, right_rows)


def sum_edges(backend: str, csr: CSR, values: Tensor) -> Tensor:
    """Each row's sum of its edges' values."""
    if needs_grad(values):
        return _SumEdges.apply(backend, csr, values)
    return sum_at(backend, csr, "v", values)


def pair_scores(
    backend: str,
    csr: CSR,
    own: Tensor,
    source: Tensor,
    heads: int,
    scorer: Tensor | None = None,
    slope: float = 1.0,
) -> Tensor:
    """Edges x heads: the ends' dot products, or with a ``scorer``, GATv2's scores."""
    if needs_grad(own, source, scorer):
        return _PairScores.apply(backend, csr, own, source, scorer, heads, slope)
    return _pair_scores(backend, *csr.tensors, own, source, scorer, heads, slope)
