"""DGL's three primitives on one relation: ``gspmm``, ``gsddmm`` and ``edge_softmax``.

Each returns None where DGL does as well or must give the error. For a graph that DGL cannot reach,
the uncommon forms are put together from the common ones.
"""

from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import dgl.backend as dgl_backend
import torch
from dgl.base import ALL, is_all
from torch import Tensor

from hogzoo import kernels
from hogzoo.accelerating.hosted import HostedIndex, host_of
from hogzoo.accelerating.operands import WIDE, backend_for, fits, structure
from hogzoo.accelerating.second_order import is_linear, with_second_order
from hogzoo.accelerating.sparse_features import written_out
from hogzoo.graph.bridge import dgl_takes_last
from hogzoo.kernels import CSR, extremes, pairs
from hogzoo.kernels.pairs import Target
from hogzoo.nn.functional import cast

_HALF = (torch.float16, torch.bfloat16)
_COPIES = ("copy_lhs", "copy_rhs")
_ARITHMETIC = ("add", "sub", "mul", "div")
SIGNS = {"max": 1, "min": -1}


def _flat(values: Tensor) -> Tensor:
    return values if values.dim() == 2 else values.reshape(len(values), -1)


def _shaped(matrix: Tensor, tail: tuple[int, ...]) -> Tensor:
    return matrix if matrix.shape[1:] == tail else matrix.view(len(matrix), *tail)


@dataclass
class _Call:
    backend: str
    csr: CSR
    operands: list[Tensor]
    """In float32 or float64, and with shapes that broadcast."""
    dtype: torch.dtype
    """That of the result."""
    is_hosted: bool

    @classmethod
    def of(cls, index: Any, *given: tuple[Any, Target], scalars: bool = False) -> "_Call | None":
        operands = [written_out(operand) for operand, _ in given]
        if not all(isinstance(operand, Tensor) and operand.dim() for operand in operands):
            return None
        first, is_hosted = operands[0], isinstance(index, HostedIndex)
        if is_hosted and torch.is_autocast_enabled():
            half = torch.get_autocast_gpu_dtype()
            operands = [x.to(half) if x.dtype in (*_HALF, torch.float32) else x for x in operands]
            first = operands[0]
        is_taken = first.dtype in WIDE or (is_hosted and first.dtype in _HALF)
        if not is_taken or not fits(first, *operands) or index.number_of_etypes() != 1:
            return None
        if first.is_cuda and not is_hosted and torch.is_autocast_enabled():
            return None
        if not (backend := backend_for(index, first.device)):
            return None
        # With one value for each node or edge, only the softmax beats DGL's loops.
        if backend == "numba" and not scalars and all(x.numel() == len(x) for x in operands):
            return None
        if (csr := structure(index, first.device)) is None:
            return None
        rows = {"u": csr.columns, "v": csr.rows, "e": csr.entries}
        for operand, (_, target) in zip(operands, given, strict=True):
            if operand.shape[0] != rows.get(target) or not operand.numel():
                return None
        tails = first.shape[1:], operands[-1].shape[1:]
        if len(tails[0]) != len(tails[1]) or any(
            1 != one != other != 1 for one, other in zip(*tails, strict=True)
        ):
            return None
        wide = [x.float() if x.dtype in _HALF else x for x in operands]
        return cls(backend, csr, wide, first.dtype, is_hosted)

    def spread(self, values: Tensor, target: Target) -> Tensor:
        """A row of ``values`` for each edge."""
        if target == "e":
            return values
        copied = pairs.combine(self.backend, self.csr, "add", (target, "e"), _flat(values), None)
        return _shaped(copied, values.shape[1:])

    def combine(self, op: str, targets: tuple[Target, Target]) -> Tensor | None:
        left, right = self.operands
        if op == "div":
            op, right = "mul", 1.0 / right
        tail = left.shape[1:]
        if tail == right.shape[1:]:
            if op != "dot":
                out = pairs.combine(self.backend, self.csr, op, targets, _flat(left), _flat(right))
                return _shaped(out, tail)
            if set(targets) == {"u", "v"} and tail:
                source, own = map(_flat, (left, right) if targets[0] == "u" else (right, left))
                out = pairs.pair_scores(self.backend, self.csr, own, source, tail[:-1].numel())
                return _shaped(out, (*tail[:-1], 1))
        if not self.is_hosted or (op == "dot" and tail[-1:] != right.shape[1:][-1:]):
            return None
        left, right = self.spread(left, targets[0]), self.spread(right, targets[1])
        out = getattr(torch, "mul" if op == "dot" else op)(left, right)
        return out.sum(-1, keepdim=True) if op == "dot" and tail else out

    def reduce(self, reducer: str, values: Tensor, target: Target) -> Tensor:
        backend, csr, matrix = self.backend, self.csr, _flat(values)
        if reducer in SIGNS:
            rows = csr if target == "u" else pairs.over_edges(csr)
            last = dgl_takes_last(matrix.dtype)
            out = extremes.extreme(backend, rows, matrix, SIGNS[reducer], finite=False, last=last)
        elif target == "u":
            out = kernels.spmm(backend, csr, None, matrix)
        else:
            out = pairs.sum_edges(backend, csr, matrix)
        return _shaped(out, values.shape[1:])

    def sum_messages(self, op: str) -> Tensor | None:
        """Without a message on each edge, or not at all."""
        source, edges = self.operands
        if op in ("add", "sub"):
            sums = self.reduce("sum", source, "u"), self.reduce("sum", edges, "e")
            return getattr(torch, op)(*sums)
        tail, heads = source.shape[1:], edges.shape[1:].numel()
        leading = takewhile(
            lambda pair: pair[0] == pair[1], zip(tail, edges.shape[1:], strict=True)
        )
        if heads != torch.Size(size for size, _ in leading).numel():
            return None
        weights = _flat(1.0 / edges if op == "div" else edges)
        if heads == 1:
            out = kernels.spmm(self.backend, self.csr, weights.squeeze(1), _flat(source))
        elif heads < tail.numel() or self.backend == "numba":
            out = kernels.spmm_heads(self.backend, self.csr, weights, _flat(source))
        else:
            return None
        return _shaped(out, tail)


def _operands(op: str, lhs: Any, rhs: Any, targets: tuple[Any, Any]) -> list[tuple[Any, Target]]:
    both = list(zip((lhs, rhs), targets, strict=True))
    return [both[_COPIES.index(op)]] if op in _COPIES else both


def _finish(call: _Call, out: Tensor | None, op: str, again: Any) -> Tensor | None:
    if out is None:
        return None

    def by_dgl(*operands: Tensor) -> Tensor:
        return again(*(operands if op not in _COPIES else _only(op, *operands)))

    linear = op in ("add", "sub", *_COPIES) or (op != "div" and is_linear(*call.operands))
    return cast(with_second_order(out, by_dgl, *call.operands, linear=linear), call.dtype)


def _only(op: str, operand: Tensor) -> tuple[Tensor | None, Tensor | None]:
    return (operand, None) if op == "copy_lhs" else (None, operand)


def aggregate(index: Any, op: str, reducer: str, lhs: Any, rhs: Any) -> Tensor | None:
    if op not in (*_COPIES, *_ARITHMETIC) or reducer not in ("sum", *SIGNS):
        return None
    is_hosted, given = isinstance(index, HostedIndex), _operands(op, lhs, rhs, ("u", "e"))
    if op not in _COPIES and reducer in SIGNS:
        messages = on_edges(index, op, lhs, rhs, "u", "e") if is_hosted else None
        return aggregate(index, "copy_rhs", reducer, None, messages)
    if (call := _Call.of(index, *given)) is None:
        return None
    out: Tensor | None
    if op in _COPIES:
        out = call.reduce(reducer, call.operands[0], given[0][1])
        if reducer in SIGNS:  # it has second derivatives of its own
            return cast(out, call.dtype)
    elif (out := call.sum_messages(op)) is None and is_hosted:
        messages = call.combine(op, ("u", "e"))
        out = None if messages is None else call.reduce("sum", messages, "e")
    return _finish(call, out, op, partial(dgl_backend.gspmm, host_of(index), op, reducer))


def on_edges(
    index: Any, op: str, lhs: Any, rhs: Any, lhs_target: Target = "u", rhs_target: Target = "v"
) -> Tensor | None:
    targets = lhs_target, rhs_target
    given = _operands(op, lhs, rhs, targets)
    if op not in (*_COPIES, *_ARITHMETIC, "dot") or (call := _Call.of(index, *given)) is None:
        return None
    out: Tensor | None
    if op in _COPIES:
        operand, target = call.operands[0], given[0][1]
        out = operand.clone() if target == "e" else call.spread(operand, target)
    else:
        out = call.combine(op, targets)
    host = host_of(index)
    return _finish(call, out, op, lambda *ends: dgl_backend.gsddmm(host, op, *ends, *targets))


def softmax(index: Any, logits: Any, eids: Any = ALL, norm_by: str = "dst") -> Tensor | None:
    if not is_all(eids):
        if not isinstance(index, HostedIndex):
            return None
        index = index.edge_subgraph([eids], True).graph
    if (call := _Call.of(index, (logits, "e"), scalars=True)) is None:
        return None
    (scores,), csr = call.operands, call.csr.transposed if norm_by == "src" else call.csr
    out = _shaped(kernels.softmax(call.backend, csr, _flat(scores)), scores.shape[1:])
    again = partial(dgl_backend.edge_softmax, host_of(index), norm_by=norm_by)
    return cast(with_second_order(out, again, scores), call.dtype)
