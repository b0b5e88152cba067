"""The two plain convolutions, on edge weights that were normalised on the whole graph."""

import dgl
from dgl.utils import expand_as_pair
from torch import Tensor, nn

from hogzoo.kernels import Features
from hogzoo.nn.dense import redraw, uniform_parameter
from hogzoo.nn.functional import both_ends, propagate_linear


class WeightedConv(nn.Module):
    """``P Z W + b``, with P the edge weights; with ``root``, plus ``Z W_root``.

    That is GCN's layer for P = sym(A + I), and with ``root`` GraphSAGE's for P = rw(A). As in DGL,
    ``in_feats`` and ``feat`` may be pairs, for sources and destinations.
    """

    def __init__(
        self, in_feats: int | tuple[int, int], out_feats: int, root: bool = False, bias: bool = True
    ) -> None:
        super().__init__()
        theirs, own = expand_as_pair(in_feats)
        self.weight = uniform_parameter(theirs, theirs, out_feats)
        self.root_weight = uniform_parameter(own, own, out_feats) if root else None
        self.bias = uniform_parameter(theirs, out_feats) if bias else None

    def reset_parameters(self) -> None:
        redraw(self, len(self.weight))

    def forward(
        self,
        graph: dgl.DGLGraph,
        feat: Features | tuple[Features, Features],
        edge_weight: Tensor | None,
    ) -> Tensor:
        src_feat, dst_feat = both_ends(feat)
        weights = self.weight, self.root_weight, self.bias
        return propagate_linear(graph, src_feat, edge_weight, *weights, dst_feat)
