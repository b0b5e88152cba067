"""Layers on graphs as other DGL code leaves them."""

import dgl
import pytest
import torch

from hogzoo import HogzooError
from hogzoo.graph import k_hop_graph
from hogzoo.nn import AttentionConv, DirGNNConv, HOGConv, WeightedConv, use_backend
from tests.graphs import GRAPHS, assert_close, dense_weights

LAYERS = {
    "hog": lambda graph, x, w: HOGConv(4, 6)(graph, x, w),
    "weighted": lambda graph, x, w: WeightedConv(4, 6, root=True)(graph, x, w),
    "attention": lambda graph, x, w: AttentionConv(4, 6, 2)(graph, x),
    "directed": lambda graph, x, w: DirGNNConv(HOGConv(4, 6))(graph, x, w),
    "k-hop": lambda graph, x, w: HOGConv(4, 6)(k_hop_graph(graph), x),
}


def seeded(name, *arguments):
    torch.manual_seed(0)
    return LAYERS[name](*arguments)


@pytest.mark.parametrize("backend", ["numba", "dgl"])
@pytest.mark.parametrize("only", ["csc", "csr", "coo"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_graph_limited_to_one_format(name, only, backend):
    graph, feat = GRAPHS["random"](), torch.randn(24, 4, requires_grad=True)
    limited, weight = graph.formats(only), torch.rand(50)
    with use_backend(backend):
        found, wanted = (seeded(name, each, feat, weight) for each in (limited, graph))
    assert_close(found, wanted)
    assert_close(*(torch.autograd.grad(out.square().sum(), feat)[0] for out in (found, wanted)))
    assert limited.formats() == {"created": [only], "not created": []}


@pytest.mark.parametrize("in_place", [False, True])
def test_an_edge_added_to_a_k_hop_graph_counts_as_one_walk(in_place):
    pairs, feat = k_hop_graph(dgl.graph(([0], [1]), num_nodes=3)), torch.randn(3, 4)
    conv = HOGConv(4, 2, mu=0)
    conv(pairs, feat)
    pairs = (pairs.add_edges(2, 1) or pairs) if in_place else dgl.add_edges(pairs, [2], [1])
    assert_close(conv(pairs, feat)[1], feat.mean(0) @ conv.neighbour_weight)


def buys():
    return dgl.heterograph({("user", "buys", "item"): ([0, 2, 1, 2], [1, 0, 1, 4])})


@pytest.mark.parametrize("in_feats", [4, (4, 7)])
def test_weighted_conv_on_a_pair(in_feats):
    graph, conv, weight = buys(), WeightedConv(in_feats, 2, root=True), torch.rand(4)
    users, items = torch.randn(3, 4), torch.randn(5, len(conv.root_weight))
    wanted = dense_weights(graph, weight) @ users @ conv.weight + items @ conv.root_weight
    assert_close(conv(graph, (users, items), weight), wanted + conv.bias)
    with pytest.raises(HogzooError, match="5 destination nodes"):
        conv(graph, (users, items[:4]), weight)


@pytest.mark.parametrize("in_feats", [4, (4, 7)])
def test_attention_conv_on_a_pair_is_dgls(in_feats):
    ours = AttentionConv(in_feats, 6, 2)
    theirs = dgl.nn.GATConv(in_feats, 3, 2, allow_zero_in_degree=True)
    maps = (
        {"fc": ours.weight} if in_feats == 4 else {"fc_src": ours.weight, "fc_dst": ours.dst_weight}
    )
    state = {f"{name}.weight": weight.T for name, weight in maps.items()}
    left, right = ours.scorers[None].unbind(3)
    theirs.load_state_dict(state | {"attn_l": left, "attn_r": right, "bias": ours.bias})
    feats = torch.randn(3, 4), torch.randn(5, 4 if in_feats == 4 else 7)
    assert_close(ours(buys(), feats), theirs(buys(), feats).flatten(1))
    inside = dgl.nn.HeteroGraphConv({"buys": ours})
    assert_close(inside(buys(), {"user": feats[0], "item": feats[1]})["item"], ours(buys(), feats))
