"""DGL's three primitives on all the relations of a heterograph at once, one after another.

DGL passes a tuple with an operand for each node type or edge type, then another.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import dgl.backend as dgl_backend
import torch
from dgl.base import is_all
from dgl.ops.spmm import reshape_lhs_rhs
from torch import Tensor

from hogzoo.accelerating import operations
from hogzoo.accelerating.hosted import HostedIndex
from hogzoo.kernels.pairs import Target

Results = tuple[Tensor, ...] | None


class _Together(torch.autograd.Function):
    """As in DGL, a gradient for any result gives every operand one, if only of zeros."""

    @staticmethod
    def forward(ctx: Any, *results: Tensor) -> tuple[Tensor, ...]:
        return tuple(result.detach() for result in results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        return grads


def _relations(
    index: Any, op: str, split: int, operands: Sequence[Any], targets: tuple[Target, Target]
) -> Iterator[tuple[Any, int, Any, Any]]:
    """Each relation's index, destination type and two operands."""
    for etype in range(index.number_of_etypes()):
        source, destination = index.metagraph.find_edge(etype)
        places = {"u": source, "v": destination, "e": etype}
        lhs = None if op == "copy_rhs" else operands[places[targets[0]]]
        rhs = None if op == "copy_lhs" else operands[split + places[targets[1]]]
        if isinstance(lhs, Tensor) and isinstance(rhs, Tensor):
            lhs, rhs = reshape_lhs_rhs(lhs, rhs)
        yield index.get_relation_graph(etype), destination, lhs, rhs


def _is_covered(index: Any, operands: Sequence[Any]) -> bool:
    # DGL computes nothing if the first relation is empty, and accelerate() changes no result.
    has_edges = index.num_edges(0) > 0 or isinstance(index, HostedIndex)
    return has_edges and all(x is None or isinstance(x, Tensor) for x in operands)


def aggregate(index: Any, op: str, reducer: str, split: int, *operands: Any) -> Results:
    if not _is_covered(index, operands):
        return None
    sign, outs, like = operations.SIGNS.get(reducer), dict[int, Tensor](), None
    relations = list(_relations(index, op, split, operands, ("u", "e")))
    for relation, destination, lhs, rhs in relations:
        if not relation.num_edges(0):
            continue
        out = operations.aggregate(relation, op, reducer, lhs, rhs)
        if out is None or (like is not None and like.shape[1:] != out.shape[1:]):
            return None
        if (so_far := outs.get(destination)) is not None:
            out = so_far + out if sign is None else out.where(sign * out > sign * so_far, so_far)
        outs[destination] = like = out
    if like is None:
        return None
    for _, destination, _, _ in relations:
        if destination not in outs:
            shape = index.num_nodes(destination), *like.shape[1:]
            outs[destination] = like.new_full(shape, 0 if sign is None else -sign * torch.inf)
    ntypes = range(index.number_of_ntypes())
    return _Together.apply(*(outs.get(ntype, torch.empty(0)) for ntype in ntypes))


def on_edges(
    index: Any, op: str, split: int, lhs_target: Target, rhs_target: Target, *operands: Any
) -> Results:
    if not _is_covered(index, operands):
        return None
    outs, targets = [], (lhs_target, rhs_target)
    for relation, _, lhs, rhs in _relations(index, op, split, operands, targets):
        if not relation.num_edges(0):
            outs.append(dgl_backend.gsddmm(relation, op, lhs, rhs, *targets))
        elif (out := operations.on_edges(relation, op, lhs, rhs, *targets)) is None:
            return None
        else:
            outs.append(out)
    return _Together.apply(*outs)


def softmax(index: Any, eids: Any, norm_by: str, *scores: Tensor) -> Results:
    """A node's edges of all types share one softmax."""
    if not is_all(eids) or not _is_covered(index, scores):
        return None
    index = index.reverse() if norm_by == "src" else index

    def with_rows(op: str, values: Sequence[Tensor], reducer: str, reduced: Any) -> Results:
        rows = aggregate(index, "copy_rhs", reducer, 0, *reduced)
        return rows and on_edges(index, op, len(values), "e", "v", *values, *rows)

    shifted = with_rows("sub", scores, "max", [score.detach() for score in scores])
    masses = shifted and tuple(score.exp() for score in shifted)
    return masses and with_rows("div", masses, "sum", masses)
