"""What the fused forms of DGL's layers share: checking a call, and its dense steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dgl
from torch import Tensor, nn
from torch.nn.modules import module as modules

from hogzoo import kernels
from hogzoo.accelerating.hosted import HostedIndex
from hogzoo.accelerating.operands import (
    WIDE,
    backend_for,
    bare_graph,
    fits,
    is_autocast,
    structure,
)
from hogzoo.accelerating.second_order import step
from hogzoo.accelerating.sparse_features import SparseFeatures, for_a_product
from hogzoo.graph.bridge import cached_on, csr_of, in_any_format, to_dgl
from hogzoo.kernels.features import runs_fused

SORTED_FROM = 1 << 18
"""With fewer edges, their values stay in the cache in any order."""

Affine = tuple[Tensor, Tensor | None]
"""A weight of inputs x outputs, and a bias."""


def is_plain(module: Any, kind: type[nn.Module]) -> bool:
    """Whether calling ``module`` would do just what ``kind`` does, and so can be skipped."""
    return (
        type(module) is kind
        and "forward" not in vars(module)
        and not (module._forward_hooks or module._forward_pre_hooks)
        and not (module._backward_hooks or module._backward_pre_hooks)
        and not (modules._global_forward_hooks or modules._global_forward_pre_hooks)
        and not (modules._global_backward_hooks or modules._global_backward_pre_hooks)
    )


def affine(module: Any, like: Tensor, width: int) -> Affine | None:
    """The parameters of a plain ``nn.Linear`` that takes ``width`` features of this kind."""
    if not is_plain(module, nn.Linear):
        return None
    weight, bias = module.weight, module.bias
    return (weight.t(), bias) if fits(like, weight, bias) and weight.shape[1] == width else None


def call_dense(module: Any, feat: Tensor) -> Tensor:
    """``module(feat)``, with linear layers on our matrix product."""
    if is_plain(module, nn.Sequential):
        for layer in module:
            feat = call_dense(layer, feat)
        return feat
    is_matrix = type(feat) is Tensor and feat.dim() == 2 and fits(feat, feat) and runs_fused(feat)
    if is_matrix and (parameters := affine(module, feat, feat.shape[1])):
        return step(kernels.linear, feat, *parameters)
    return module(feat)


def does_nothing(dropout: Any) -> bool:
    """Otherwise it must see edges in the caller's order, to drop the ones that DGL would."""
    return is_plain(dropout, nn.Dropout) and not (dropout.training and dropout.p)


def _in_slot_order(graph: dgl.DGLGraph) -> dgl.DGLGraph:
    """A graph with the same edges, numbered so that the kernels read their values in sequence."""
    csr = csr_of(graph, graph.device)
    if csr.order is None or not csr.order.is_cpu:
        return graph
    is_bipartite = len(graph.ntypes) > 1
    return cached_on(graph, "sorted", lambda: to_dgl(replace(csr, order=None), block=is_bipartite))


@dataclass
class Call:
    """A layer's arguments, in a form that is known to be right."""

    graph: dgl.DGLGraph
    """It has the caller's edge ids only with an ``edge_weight``, or ``keep_ids``."""
    src: Tensor
    dst: Tensor | None
    """None if the destinations are the first sources."""
    edge_weight: Tensor | None
    backend: str
    csr: kernels.CSR

    @classmethod
    def of(
        cls, conv: Any, graph: Any, feat: Any, edge_weight: Any = None, keep_ids: bool = False
    ) -> "Call | None":
        """None if the call is not covered, or is one for which DGL has an error."""
        if not isinstance(graph, dgl.DGLGraph) or len(graph.etypes) != 1 or is_autocast():
            return None
        is_pair = isinstance(feat, tuple)
        if len(ends := feat if is_pair else (feat,)) != 1 + is_pair:
            return None
        for end in ends:
            is_ordinary = isinstance(end, Tensor) and fits(end, end)
            if not (is_ordinary or type(end) is SparseFeatures) or end.dim() != 2:
                return None
        src, dst, index = ends[0], ends[-1], graph._graph
        device, types = src.device, len(graph.ntypes)
        if src.dtype not in WIDE or (dst.dtype, dst.device) != (src.dtype, device):
            return None
        if types > 1 and not (len(graph.srctypes) == 1 == len(graph.dsttypes) and types == 2):
            return None
        if types == 2 and not is_pair and not graph.is_block:
            return None
        if not (backend := backend_for(index, device)) or not (
            csr := structure(index, device, graph)
        ):
            return None
        if src.shape[0] != csr.columns or not src.shape[1] or not dst.shape[1]:
            return None
        if dst.shape[0] != csr.rows if is_pair else csr.rows > csr.columns:
            return None
        if edge_weight is not None and not (
            fits(src, edge_weight) and edge_weight.shape == (csr.entries,)
        ):
            return None
        if not getattr(conv, "_allow_zero_in_degree", True) and cached_on(
            graph, "has an empty row", lambda: not csr.indptr.diff().all()
        ):
            return None
        if isinstance(index, HostedIndex):
            graph = bare_graph(index)
        if edge_weight is None and not keep_ids and csr.entries >= SORTED_FROM:
            graph = _in_slot_order(graph)
        dst = dst if is_pair else None
        return cls(graph, src, dst, edge_weight, backend, csr_of(graph, device))

    @property
    def ends_collide(self) -> bool:
        """A pair on one node type. A layer that stores both under one name loses the first."""
        return self.dst is not None and self.dst is not self.src and len(self.graph.ntypes) == 1

    def own(self, sources: Tensor) -> Tensor:
        """The destinations' rows."""
        return sources if self.csr.rows == self.csr.columns else sources[: self.csr.rows]

    def both_ends(self, function: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """``function`` of the sources' features, and of the destinations'."""
        src = function(self.src)
        return src, self.own(src) if self.dst is None else function(self.dst)

    def degrees(self, end: str) -> Tensor:
        """A column with the ``in`` degree of each destination or the ``out`` of each source."""
        csr = self.csr
        counts = csr.indptr.diff() if end == "in" else csr.indices.bincount(minlength=csr.columns)
        return counts.to(self.src.dtype)[:, None]

    def weights(self, source: tuple[str, float], power: float) -> Tensor | None:
        """Each edge's weight, times a power of a degree of its source, and of its row's length."""
        if not source[1] and not power:
            return self.edge_weight

        def build() -> Tensor:
            ends: Any = self.csr.indices, None
            if self.csr.order is not None:
                ends = [end.to(self.src.device) for end in in_any_format(self.graph).edges()]
            own = self.degrees("in")[:, 0].clamp_(min=1).pow_(power)
            if ends[1] is None:
                own = own.repeat_interleave(self.csr.indptr.diff(), output_size=self.csr.entries)
            else:
                own = own.index_select(0, ends[1])
            if not source[1]:
                return own
            theirs = self.degrees(source[0])[:, 0].clamp_(min=1).pow_(source[1])
            return own.mul_(theirs.index_select(0, ends[0]))

        key = "weights", source, power, self.src.dtype, self.src.device
        scale = cached_on(self.graph, key, build)
        return scale if self.edge_weight is None else scale * self.edge_weight


def product(feat: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return step(kernels.linear, for_a_product(feat), weight, bias)
