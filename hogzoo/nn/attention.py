"""Attention over a node's in-edges, on DGL graphs and blocks, on any back end."""

import dgl
import torch
from dgl.utils import expand_as_pair
from torch import Tensor, nn

from hogzoo import kernels
from hogzoo.errors import SettingError
from hogzoo.graph import csr_of
from hogzoo.kernels import Features, choose_backend
from hogzoo.kernels.attention import attend_fused
from hogzoo.kernels.autograd import is_transformed
from hogzoo.kernels.features import check_rate, runs_fused
from hogzoo.nn import reference
from hogzoo.nn.functional import (
    both_ends,
    cast,
    check_destinations_lead,
    check_rows,
    value_types,
    weighted_sum,
)


def softmax_of_ends(
    graph: dgl.DGLGraph, scores: Tensor, own: Tensor | None, slope: float, backend: str = "auto"
) -> Tensor:
    """The softmax of ``leaky_relu(scores[u] + own[v])``, or without ``own`` of edge scores."""
    backend, csr = choose_backend(backend, scores.device), csr_of(graph, scores.device)
    _, edge_type = value_types(backend, scores, own)
    scores, own = cast(scores, edge_type), None if own is None else cast(own, edge_type)
    if backend == "dgl":
        return reference.edge_softmax(graph, scores, own, slope)
    return kernels.softmax(backend, csr, scores, own, slope)


def edge_softmax(graph: dgl.DGLGraph, logits: Tensor, backend: str = "auto") -> Tensor:
    """The softmax of ``logits`` over each node's in-edges, as ``dgl.ops.edge_softmax`` gives it.

    ``logits`` has a row for each edge, and any further axes are heads. The result has the same
    shape, in float32 or wider. A logit of minus infinity leaves its edge out.
    """
    check_rows("logits", logits, csr_of(graph, logits.device).entries, "edges")
    heads = logits.shape[1:].numel()
    if not heads:
        raise SettingError(f"logits of shape {tuple(logits.shape)} have no value for an edge.")
    return softmax_of_ends(graph, logits.reshape(len(logits), heads), None, 1, backend).view(
        logits.shape
    )


def sum_heads(graph: dgl.DGLGraph, feat: Tensor, shares: Tensor, bias: Tensor | None) -> Tensor:
    """``weighted_sum`` where each column of ``shares`` weighs its own run of columns."""
    heads, backend = shares.shape[1], choose_backend("auto", feat.device)
    if heads == 1:
        return weighted_sum(graph, feat, shares, start=bias)
    if backend == "dgl":
        out = weighted_sum(graph, feat.unflatten(1, (heads, -1)), shares[:, :, None]).flatten(1)
    else:
        node_type, edge_type = value_types(backend, feat, shares)
        values = cast(shares, edge_type), cast(feat, node_type)
        out = cast(kernels.spmm_heads(backend, csr_of(graph, feat.device), *values), feat.dtype)
    return out if bias is None else out + bias if is_transformed() else out.add_(bias)


def attend(
    graph: dgl.DGLGraph,
    values: Tensor,
    theirs: Tensor,
    own: Tensor,
    slope: float,
    rate: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """The sum of the sources' ``values`` by the softmax of ``leaky_relu(theirs[u] + own[v])``.

    The scores are nodes x heads, and the heads divide the columns of ``values`` among them.
    ``rate`` is that of dropout on the softmax.
    """
    given = [values, theirs, own] if bias is None else [values, theirs, own, bias]
    if all(map(runs_fused, given)) and values.shape[1] and (bias is None or bias.dim() == 1):
        check_rate(rate)
        return attend_fused(csr_of(graph), values, theirs, own, bias, slope, rate)
    shares = softmax_of_ends(graph, theirs, own, slope)
    if rate:
        long_rows = shares.view(shares.shape[::-1])  # these fill the kernel's vectors
        shares = kernels.dropout(long_rows, rate, True).view(shares.shape)
    return sum_heads(graph, values, shares, bias)


class HeadedConv(nn.Module):
    """What GAT's and GATv2's layers share: heads that divide the output's columns."""

    weight: nn.Parameter

    def __init__(self, out_feats: int, heads: int, dropout: float, negative_slope: float) -> None:
        super().__init__()
        if not 0 < heads <= out_feats or out_feats % heads:
            raise SettingError(f"A width of {out_feats} cannot be divided among {heads} heads.")
        check_rate(dropout)
        self.heads, self.dropout, self.negative_slope = heads, dropout, negative_slope

    def extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, heads={self.heads}"


class AttentionConv(HeadedConv):
    """GAT's layer. Its ``heads`` divide the ``out_feats`` columns among them.

    With ``z = feat W``, a head scores the edge u -> v as ``leaky_relu(a . z_u + b . z_v)``, and
    sums the ``z_u`` by the softmax of those scores, after ``dropout`` on it. It adds no self-loops,
    and a node without in-edges gets the bias alone.

    As in DGL, ``feat`` may be a pair for sources and destinations, and a pair of ``in_feats`` gives
    each its own W.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        heads: int = 1,
        *,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
    ) -> None:
        super().__init__(out_feats, heads, dropout, negative_slope)
        theirs, own = expand_as_pair(in_feats)
        self.weight = nn.Parameter(torch.empty(theirs, out_feats))
        is_pair = isinstance(in_feats, tuple)
        self.dst_weight = nn.Parameter(torch.empty(own, out_feats)) if is_pair else None
        self.scorers = nn.Parameter(torch.empty(heads, out_feats // heads, 2))
        """``a`` and ``b`` for each head."""
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.dst_weight is not None:
            nn.init.xavier_uniform_(self.dst_weight)
        bound = (6 / sum(self.scorers.shape[:2])) ** 0.5
        nn.init.uniform_(self.scorers, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, graph: dgl.DGLGraph, feat: Features | tuple[Features, Features]) -> Tensor:
        src_feat, dst_feat = both_ends(feat)
        csr = csr_of(graph, src_feat.device)
        check_rows("feat", src_feat, csr.columns, "source nodes")
        if dst_feat is None:
            check_destinations_lead(graph, csr)
            dst_feat = None if self.dst_weight is None else src_feat[: csr.rows]
        projected = kernels.linear(src_feat, self.weight)
        # One product with a block-diagonal matrix scores both ends for every head.
        blocks = self.scorers.permute(1, 2, 0).diag_embed(dim1=0, dim2=3).flatten(0, 1).flatten(1)
        theirs, own = kernels.linear(projected, blocks).split(self.heads, 1)
        if dst_feat is not None:
            check_rows("The destinations' feat", dst_feat, csr.rows, "destination nodes")
            weight = self.weight if self.dst_weight is None else self.dst_weight
            own = kernels.linear(dst_feat, weight @ blocks[:, self.heads :])
        rate = self.dropout if self.training else 0.0
        return attend(
            graph, projected, theirs, own[: csr.rows], self.negative_slope, rate, self.bias
        )
