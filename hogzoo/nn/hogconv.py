"""HOG-GCN's graph layer."""

from collections.abc import Callable
from contextlib import nullcontext

import dgl
import torch
from dgl.utils import expand_as_pair
from torch import Tensor, nn

from hogzoo.errors import SettingError
from hogzoo.graph.bridge import csr_of, edge_field
from hogzoo.kernels import Features, choose_backend, use_backend
from hogzoo.kernels.autograd import is_compiling
from hogzoo.nn.dense import redraw, uniform_parameter
from hogzoo.nn.functional import both_ends, normalise_rows, propagate_linear


class HOGConv(nn.Module):
    """``mu Z W_ego + xi rw(A * H) Z W_nbr``, on a graph or a block.

    A is ``edata["A"]``, the walk counts of :func:`hogzoo.graph.k_hop_graph`. H is the homophily
    degree: ``edge_weight`` if it is given, else ``edata["H"]``. Where the graph has no A or no H,
    that factor is one. ``rw`` divides by the sum over a node's in-edges; a node with no weight
    there keeps only its ego term. As in the paper there is no bias unless one is asked for.

    ``backend="dgl"`` takes the sum with ``update_all``, which defines the layer. The other back
    ends compute the same values and gradients, faster.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        *,
        mu: float = 1.0,
        xi: float = 1.0,
        bias: bool = False,
        activation: Callable[[Tensor], Tensor] | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self.mu, self.xi, self.activation, self.backend = mu, xi, activation, backend
        theirs, own = expand_as_pair(in_feats)
        self.ego_weight = uniform_parameter(own, own, out_feats)
        self.neighbour_weight = uniform_parameter(theirs, theirs, out_feats)
        self.bias = uniform_parameter(own, out_feats) if bias else None

    def reset_parameters(self) -> None:
        redraw(self, len(self.ego_weight))

    def forward(
        self,
        graph: dgl.DGLGraph,
        feat: Features | tuple[Features, Features],
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """``feat`` has a row for each source node, or is a pair for sources and destinations."""
        src_feat, dst_feat = both_ends(feat)
        if len(src_feat.shape) != 2:
            raise SettingError(f"HOGConv takes nodes x features, not {tuple(src_feat.shape)}.")
        device = src_feat.device
        edges, backend = csr_of(graph, device).entries, choose_backend(self.backend, device)
        homophily = edge_field(graph, "H") if edge_weight is None else edge_weight
        if homophily is None:
            homophily = self.ego_weight.new_ones(edges)
        homophily = homophily.to(
            device, torch.promote_types(homophily.dtype, self.ego_weight.dtype)
        )
        walks = edge_field(graph, "A")
        shares = normalise_rows(
            graph, homophily, None if walks is None else walks.to(device), backend
        )
        # This reaches the dense products too. torch.compile cannot follow it, and has its own.
        with nullcontext() if is_compiling() else use_backend(backend):
            out = self.combine(graph, src_feat, shares, dst_feat)
        return out if self.activation is None else self.activation(out)

    def combine(
        self, graph: dgl.DGLGraph, feat: Features, shares: Tensor, dst_feat: Features | None = None
    ) -> Tensor:
        """The layer before its activation, given ``shares`` = rw(A * H), which layers can share."""
        ego = self.ego_weight if self.mu == 1 else self.mu * self.ego_weight
        neighbour = self.neighbour_weight if self.xi == 1 else self.xi * self.neighbour_weight
        return propagate_linear(
            graph, feat, shares, neighbour, ego, self.bias, dst_feat, self.backend
        )

    def extra_repr(self) -> str:
        inputs, outputs = self.ego_weight.shape
        return f"{inputs}, {outputs}, mu={self.mu}, xi={self.xi}, backend={self.backend!r}"
