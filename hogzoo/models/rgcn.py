from typing import Annotated, ClassVar

import dgl
import torch
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import Edges, Needs, SearchSpace, Sizes, State, Step, register
from hogzoo.graph.bridge import cached_on
from hogzoo.graph.typed import NodeTypes, TypedNeighbours
from hogzoo.kernels import Features, SparseRows, linear
from hogzoo.models.stack import Stack
from hogzoo.nn import propagate_linear, weighted_sum
from hogzoo.nn.dense import uniform_parameter


def _types_in(edges: Edges) -> Tensor:
    """The types that occur among these edges."""
    types = edges.types
    assert types is not None
    return cached_on(edges.graph, "types", lambda: types.bincount(minlength=1).nonzero()[:, 0])


def _split_by_type(edges: Edges, side: int) -> dgl.DGLGraph:
    """The same edges, with a copy of each source (side 0) or destination for each type in use."""

    def build() -> dgl.DGLGraph:
        graph, used = edges.graph, _types_in(edges)
        ends = [nodes.long() for nodes in graph.edges(order="eid")]
        counts = [graph.num_src_nodes(), graph.num_dst_nodes()]
        assert edges.types is not None
        ends[side] = ends[side] * len(used) + torch.searchsorted(used, edges.types)
        counts[side] *= len(used)
        return dgl.create_block(tuple(ends), *counts)

    return cached_on(edges.graph, ("split by type", side), build)


class RelationalConv(nn.Module):
    """``Z W_root + bias + sum over types r of P_r Z W_r``, with a bias for each type of node.

    With more types than ``bases``, each W_r is a learned mixture of that many matrices. The work
    grows with the smaller of the two numbers, and no tensor has a row for each edge.
    """

    def __init__(
        self, in_feats: int, out_feats: int, types: int, bases: int, node_types: int
    ) -> None:
        super().__init__()
        self.bases = uniform_parameter(in_feats, min(types, bases), in_feats, out_feats)
        self.mixtures = uniform_parameter(bases, types, bases) if types > bases else None
        self.root_weight = uniform_parameter(in_feats, in_feats, out_feats)
        self.bias = uniform_parameter(in_feats, node_types, out_feats)

    def forward(self, step: Step, x: Features, node_types: Tensor) -> Tensor:
        edges, (bases, inputs, outputs) = step["edges"], self.bases.shape
        bias = self.bias[0] if len(self.bias) == 1 else self.bias.index_select(0, node_types)
        x = x if isinstance(x, SparseRows) else x.to_dense()
        out = linear(step.dst(x), self.root_weight, bias)
        used = _types_in(edges).to(out.device)
        if self.mixtures is not None and not 0 < len(used) <= bases:
            assert edges.types is not None
            types = edges.types.to(out.device)
            for basis, shares in zip(self.bases, self.mixtures.T, strict=True):
                weight = edges.weight * shares.index_select(0, types)
                out = propagate_linear(edges.graph, x, weight, basis, bias=out)
            return out
        if not len(used):  # the bases still get a gradient, as several processes need
            return propagate_linear(edges.graph, x, edges.weight, self.bases[0], bias=out)
        if self.mixtures is None:
            weights = self.bases[used]
        else:
            weights = torch.tensordot(self.mixtures[used], self.bases, 1)
        # Whichever order holds fewer numbers between the product and the sum.
        if isinstance(x, SparseRows) or len(x) * outputs <= step.num_dst * inputs:
            messages = linear(x, weights.transpose(0, 1).flatten(1)).reshape(-1, outputs)
            return weighted_sum(_split_by_type(edges, 0), messages, edges.weight, start=out)
        sums = weighted_sum(_split_by_type(edges, 1), x, edges.weight)
        return linear(sums.reshape(step.num_dst, -1), weights.flatten(0, 1), out)


@register("rgcn")
class RGCN(Stack):
    """Separate weights for a node and for the mean of its neighbours along each type of edge.

    Schlichtkrull, Kipf, Bloem, van den Berg, Titov and Welling, "Modeling Relational Data with
    Graph Convolutional Networks", ESWC 2018.

    The paper follows every edge backwards too; here an edge with an opposite of its own type is
    not, so an undirected type is one relation. The paper's graphs have no features, and it learns
    a vector for each node in their place. Here each type of node has its own bias.
    """

    class Config(Stack.Config):
        bases: Annotated[int, Field(ge=1, le=1024)] = 8
        """The most matrices in a layer. Each type of edge counts twice, once for its inverse."""
        inverse: bool = True
        """Whether one-way edges are also followed backwards."""

    search_space: ClassVar[SearchSpace] = {**Stack.search_space, "bases": [2, 4, 8, 16]}

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            config.layers,
            {"edges": TypedNeighbours(config.inverse)},
            {"type": NodeTypes()},
            node_floats=config.node_floats(5 + config.bases),
            edge_floats=14 + config.bases * config.layers,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        self.types = 2 * sizes.edge_types, config.bases, sizes.node_types
        super().__init__(config, sizes)

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> RelationalConv:
        return RelationalConv(in_feats, out_feats, *self.types)

    def encode(self, inputs: State) -> State:
        return super().encode(inputs) | {"type": inputs["type"]}

    def step(self, index: int, step: Step, state: State) -> State:
        types = step.dst(state["type"])
        out = self.convs[index](step, state["x"], types)
        return self.finish(index, step, state, out) | {"type": types}
