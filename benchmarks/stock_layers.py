"""GCN, GraphSAGE and GAT from DGL's and PyG's own layers, with the weights of hogzoo's."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dgl
from torch import Tensor, nn

from benchmarks import pyg
from benchmarks.peers import dropout, ends_of
from hogzoo.core import Relation


class Form(NamedTuple):
    """One way to write a model: a library's layer for each of ours, and how to call one."""

    make: Callable[[Any], nn.Module]
    call: Callable[[nn.Module, Tensor], Tensor]


def _holding(layer: nn.Module, weights: dict[str, Tensor]) -> nn.Module:
    shapes = {name: value.shape for name, value in layer.state_dict().items()}
    layer.load_state_dict({name: value.reshape(shapes[name]) for name, value in weights.items()})
    return layer


def _dgl_forms(model: str, edges: Relation) -> Iterator[Form]:
    graph = edges.graph.clone()
    graph.create_formats_()

    def sage(conv: Any) -> nn.Module:
        weights = {"fc_neigh.weight": conv.weight.T, "fc_self.weight": conv.root_weight.T}
        layer = dgl.nn.SAGEConv(*conv.weight.shape, "mean")
        return _holding(layer, weights | {"fc_self.bias": conv.bias})

    def gcn(conv: Any, norm: str = "both") -> nn.Module:
        layer = dgl.nn.GraphConv(*conv.weight.shape, norm, allow_zero_in_degree=True)
        return _holding(layer, {"weight": conv.weight, "bias": conv.bias})

    def gat(conv: Any) -> nn.Module:
        (heads, width, _), (left, right) = conv.scorers.shape, conv.scorers.unbind(2)
        options = {"attn_drop": conv.dropout, "allow_zero_in_degree": True}
        weights = {"fc.weight": conv.weight.T, "attn_l": left, "attn_r": right, "bias": conv.bias}
        return _holding(dgl.nn.GATConv(len(conv.weight), width, heads, **options), weights)

    make = {"gcn": gcn, "sage": sage, "gat": gat}[model]
    yield Form(make, lambda layer, x: layer(graph, x).flatten(1))
    if model == "gcn":
        cached = edges.weight
        yield Form(lambda conv: gcn(conv, "none"), lambda layer, x: layer(graph, x, None, cached))


def _pyg_forms(model: str, edges: Relation) -> Iterator[Form]:
    index = ends_of(edges.graph, edges.weight.device)

    def sage(conv: Any) -> nn.Module:
        weights = {"lin_l.weight": conv.weight.T, "lin_r.weight": conv.root_weight.T}
        return _holding(pyg.nn.SAGEConv(*conv.weight.shape), weights | {"lin_l.bias": conv.bias})

    def gcn(conv: Any) -> nn.Module:
        layer = pyg.nn.GCNConv(*conv.weight.shape, normalize=False)
        return _holding(layer, {"lin.weight": conv.weight.T, "bias": conv.bias})

    def gat(conv: Any) -> nn.Module:
        (heads, width, _), (left, right) = conv.scorers.shape, conv.scorers.unbind(2)
        options = {"dropout": conv.dropout, "add_self_loops": False}
        weights = {"att_src": left, "att_dst": right, "bias": conv.bias}
        layer = pyg.nn.GATConv(len(conv.weight), width, heads, **options)
        return _holding(layer, weights | {"lin.weight": conv.weight.T})

    make = {"gcn": gcn, "sage": sage, "gat": gat}[model]
    cached = [edges.weight] if model == "gcn" else []
    yield Form(make, lambda layer, x: layer(x, index, *cached))
    # GATConv turns a sparse adjacency back into a list of edges.
    if model != "gat":
        matrix = pyg.utils.to_torch_csr_tensor(index.flip(0), *cached, size=edges.graph.num_nodes())
        yield Form(make, lambda layer, x: layer(x, matrix))


FORMS = {"DGL": _dgl_forms, "PyG": _pyg_forms}


class StockStack(nn.Module):
    def __init__(self, model: Any, form: Form) -> None:
        super().__init__()
        self.config, self.call = model.config, form.call
        self.layers = nn.ModuleList(map(form.make, model.convs))

    def forward(self, x: Tensor, known: Tensor | None = None) -> list[Tensor]:
        first, *rest = self.layers
        x = self.call(first, dropout(x, self.config.input_dropout * self.training))
        for layer in rest:
            x = self.call(layer, dropout(x.relu_(), self.config.dropout * self.training))
        return [x]
