"""Scores from an edge's two ends, GATv2's layer on them, and the maximum over neighbours."""

import dgl
import torch
from dgl.utils import expand_as_pair
from torch import Tensor, nn
from torch.nn import functional

from hogzoo import kernels
from hogzoo.graph import csr_of
from hogzoo.graph.bridge import dgl_takes_last
from hogzoo.kernels import Features, choose_backend, extremes, pairs
from hogzoo.nn.attention import HeadedConv, softmax_of_ends, sum_heads
from hogzoo.nn.functional import both_ends, cast, check_destinations_lead, check_rows, value_types
from hogzoo.nn.reference import _local


def neighbour_max(graph: dgl.DGLGraph, feat: Tensor) -> Tensor:
    """``update_all(copy_u, max)`` for a matrix: zero where there is no finite maximum."""
    backend, csr = choose_backend("auto", feat.device), csr_of(graph, feat.device)
    check_rows("feat", feat, csr.columns, "source nodes")
    wide = cast(feat, value_types(backend, feat)[1])
    if backend == "dgl":
        out = dgl.ops.copy_u_max(_local(graph, feat.device), wide)
        return cast(out.masked_fill(out.isinf(), 0), feat.dtype)
    out = extremes.extreme(backend, csr, wide, 1, finite=True, last=dgl_takes_last(wide.dtype))
    return cast(out, feat.dtype)


def pair_scores(
    graph: dgl.DGLGraph,
    theirs: Tensor,
    own: Tensor,
    heads: int,
    scorer: Tensor | None = None,
    slope: float = 1.0,
) -> Tensor:
    """Edges x heads: ``theirs[u] . own[v]``, or ``scorer . leaky_relu(theirs[u] + own[v])``.

    The heads divide the columns among them. Only DGL's back end holds edges x width values.
    """
    backend, csr = choose_backend("auto", theirs.device), csr_of(graph, theirs.device)
    _, wide = value_types(backend, theirs, own, scorer)
    theirs, own = cast(theirs, wide), cast(own, wide)
    scorer = None if scorer is None else cast(scorer, wide).flatten()
    if backend != "dgl":
        return pairs.pair_scores(backend, csr, own, theirs, heads, scorer, slope)
    ends = _local(graph, own.device), *(end.unflatten(1, (heads, -1)) for end in (theirs, own))
    if scorer is None:
        return dgl.ops.u_dot_v(*ends).squeeze(2)
    return (functional.leaky_relu(dgl.ops.u_add_v(*ends), slope) * scorer.view(heads, -1)).sum(2)


class DynamicAttentionConv(HeadedConv):
    """GATv2's layer. Its ``heads`` divide the ``out_feats`` columns among them.

    A head scores the edge u -> v as ``a . leaky_relu(feat_u W + feat_v W_dst)``, and sums the
    ``feat_u W`` by the softmax of those scores, after ``dropout`` on it. It adds no self-loops, and
    a node without in-edges gets the bias alone. As in DGL, ``in_feats`` and ``feat`` may be pairs.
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
        self.dst_weight = nn.Parameter(torch.empty(own, out_feats))
        self.scorer = nn.Parameter(torch.empty(heads, out_feats // heads))
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for matrix in (self.weight, self.dst_weight, self.scorer):
            nn.init.xavier_uniform_(matrix)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, graph: dgl.DGLGraph, feat: Features | tuple[Features, Features]) -> Tensor:
        src_feat, dst_feat = both_ends(feat)
        csr, src_feat = csr_of(graph, src_feat.device), kernels.as_features(src_feat)
        check_rows("feat", src_feat, csr.columns, "source nodes")
        if dst_feat is None:
            check_destinations_lead(graph, csr)
            dst_feat = src_feat if csr.rows == csr.columns else src_feat[: csr.rows]
        check_rows("The destinations' feat", dst_feat, csr.rows, "destination nodes")
        theirs = kernels.linear(src_feat, self.weight)
        own = kernels.linear(dst_feat, self.dst_weight)
        scores = pair_scores(graph, theirs, own, self.heads, self.scorer, self.negative_slope)
        shares = softmax_of_ends(graph, scores, None, 1)
        if self.training and self.dropout:
            long_rows = shares.view(shares.shape[::-1])  # these fill the kernel's vectors
            shares = kernels.dropout(long_rows, self.dropout, True).view(shares.shape)
        return sum_heads(graph, theirs, shares, self.bias)
