"""Message passing along and against the edges, with separate weights for each direction."""

from copy import deepcopy
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from hogzoo.errors import SettingError
from hogzoo.graph.bridge import cached_on, in_any_format

_SAMPLING = (
    "Sample from a heterograph with the edges as type 'in' and the reversed edges as type 'out', "
    "and pass (block['in'], block['out'])."
)


class DirectionMix(nn.Module):
    """``alpha * from_in + (1 - alpha) * from_out``, with alpha always in [0, 1].

    A learned alpha is reflected at 0 and 1. A sigmoid could not start at either, and a clamp would
    stick there. The parameter is its change, so weight decay favours neither direction.
    """

    start: Tensor

    def __init__(self, alpha: float, learn: bool) -> None:
        super().__init__()
        if not 0 <= alpha <= 1:
            raise SettingError(f"alpha is the share of the in-edges, from 0 to 1; not {alpha}.")
        self.register_buffer("start", torch.tensor(float(alpha)))
        self.change = nn.Parameter(torch.zeros(())) if learn else None

    @property
    def alpha(self) -> Tensor:
        if self.change is None:
            return self.start
        position = (self.start + self.change).remainder(2)
        return torch.where(position <= 1, position, 2 - position)

    def forward(self, from_in: Tensor, from_out: Tensor) -> Tensor:
        return torch.lerp(from_out, from_in, self.alpha.to(from_in.dtype))


def _reversed(graph: dgl.DGLGraph) -> dgl.DGLGraph:
    """The graph with each edge turned round under its own id, and with its present data."""
    if graph.is_block:
        raise SettingError(
            f"DirGNNConv needs a pair of blocks, one for each direction. {_SAMPLING}"
        )
    if not graph.is_homogeneous:
        raise SettingError("DirGNNConv takes a graph with one node type and one edge type.")
    turned = cached_on(
        graph, "reversed", lambda: dgl.reverse(in_any_format(graph), copy_ndata=False)
    )
    turned = turned.local_var()
    turned.ndata.update(graph.ndata)
    turned.edata.update(graph.edata)
    turned.set_batch_num_nodes(graph.batch_num_nodes())
    turned.set_batch_num_edges(graph.batch_num_edges())
    return turned


def _require_same_nodes(first: dgl.DGLGraph, second: dgl.DGLGraph) -> None:
    same = all(
        count(first) == count(second)
        for count in (dgl.DGLGraph.num_src_nodes, dgl.DGLGraph.num_dst_nodes)
    )
    if same and dgl.NID in first.srcdata and dgl.NID in second.srcdata:
        same = torch.equal(first.srcdata[dgl.NID], second.srcdata[dgl.NID])
    if not same:
        raise SettingError(f"The two blocks must have the same nodes in one order. {_SAMPLING}")


def _for_block(side: int, argument: Any) -> Any:
    if isinstance(argument, Tensor):
        raise SettingError("Beside a pair of blocks, pass edge values as a pair too.")
    return argument[side] if isinstance(argument, tuple | list) else argument


class DirGNNConv(nn.Module):
    """``alpha * conv(in-edges) + (1 - alpha) * copy(out-edges)``, for any DGL layer ``conv``.

    The copy is drawn afresh by the ``reset_parameters`` of its modules, and reads the reversed
    graph. Edges keep their ids there, so ``edata`` and arguments such as ``edge_weight`` follow
    them. Both layers are told to allow nodes without in-edges, which most directed graphs have.

    ``root_weight`` adds one linear map of a node's own features, for a layer that has none, such as
    ``GraphConv``. It takes its shape at the first call, as ``torch.nn.LazyLinear`` does.

    A block has no out-edges, so mini-batches take a pair of blocks over the same nodes. Edge values
    are then pairs too::

        u, v = graph.edges()
        edges = {("n", "in", "n"): (u, v), ("n", "out", "n"): (v, u)}
        both = dgl.heterograph(edges, {"n": graph.num_nodes()})
        inputs, _, (block,) = dgl.dataloading.NeighborSampler([10]).sample(both, seeds)
        out = layer((block["in"], block["out"]), feat[inputs])

    Rossi et al., "Edge Directionality Improves Learning on Heterophilic Graphs", LoG 2023. Their
    code's alpha, and PyG's, is the share of the out-edges: one minus this one.
    """

    def __init__(
        self,
        conv: nn.Module,
        alpha: float = 0.5,
        learn_alpha: bool = True,
        root_weight: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(conv, nn.Module):
            raise SettingError(f"DirGNNConv wraps a layer, such as SAGEConv(...); not {conv!r}.")
        self.mix = DirectionMix(alpha, learn_alpha)
        self.conv_in, self.conv_out = conv, deepcopy(conv)
        # Children first, so that a layer's own scheme overrides theirs, as when it was built.
        for module in reversed(list(self.conv_out.modules())):
            getattr(module, "reset_parameters", lambda: None)()
        for module in self.modules():
            getattr(module, "set_allow_zero_in_degree", lambda _: None)(True)
        self.root = nn.LazyLinear(0) if root_weight else None

    @property
    def alpha(self) -> Tensor:
        """The present share of the in-edges."""
        return self.mix.alpha.detach()

    def forward(
        self,
        graph: dgl.DGLGraph | tuple[dgl.DGLGraph, dgl.DGLGraph],
        feat: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        """Further arguments go to both layers."""
        convs = self.conv_in, self.conv_out
        if isinstance(graph, dgl.DGLGraph):
            sides = zip(convs, (graph, _reversed(graph)), strict=True)
            outputs = [conv(edges, feat, *args, **kwargs) for conv, edges in sides]
        else:
            _require_same_nodes(*graph)
            outputs = [
                conv(
                    graph[side],
                    feat,
                    *(_for_block(side, value) for value in args),
                    **{name: _for_block(side, value) for name, value in kwargs.items()},
                )
                for side, conv in enumerate(convs)
            ]
        if not isinstance(outputs[0], Tensor):
            kind = type(outputs[0]).__name__
            raise SettingError(f"DirGNNConv needs a layer that returns one tensor, not a {kind}.")
        out = self.mix(*outputs)
        if self.root is None:
            return out
        own = feat[1] if isinstance(feat, tuple) else feat[: len(out)]
        self.root.out_features = out.shape[1:].numel()
        return out + self.root(own.to_dense().flatten(1)).view(out.shape)
