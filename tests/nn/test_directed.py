import copy

import dgl
import pytest
import torch

from hogzoo.errors import SettingError
from hogzoo.nn import DirGNNConv, HOGConv, WeightedConv
from tests.graphs import GRAPHS, NODES, assert_close, dense_weights, rw

LAYERS = {
    "SAGEConv": lambda: dgl.nn.SAGEConv(5, 4, "mean"),
    "GraphConv": lambda: dgl.nn.GraphConv(5, 4),
    "GATConv": lambda: dgl.nn.GATConv(5, 4, 2),
    "GINConv": lambda: dgl.nn.GINConv(torch.nn.Linear(5, 4)),
    "TAGConv": lambda: dgl.nn.TAGConv(5, 4),
    "HOGConv": lambda: HOGConv(5, 4),
}


@pytest.fixture
def feat():
    torch.manual_seed(0)
    return torch.randn(NODES, 5)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("graph", ["isolated nodes", "int32", "no edges"])
def test_any_layer_gets_fresh_weights_and_the_reversed_edges(feat, name, graph):
    graph, layer = GRAPHS[graph](), DirGNNConv(LAYERS[name](), alpha=0.3)
    for mine, theirs in zip(layer.conv_in.parameters(), layer.conv_out.parameters(), strict=True):
        assert mine.dim() == 1 or not torch.equal(mine, theirs)
    turned = dgl.graph(graph.edges()[::-1], num_nodes=NODES)
    expected = 0.3 * layer.conv_in(graph, feat) + 0.7 * layer.conv_out(turned, feat)
    assert_close(layer(graph, feat), expected)


def test_matches_pyg(feat):
    pyg = pytest.importorskip("benchmarks.pyg").nn
    graph, theirs = GRAPHS["random"](), pyg.DirGNNConv(pyg.SAGEConv(5, 4, bias=False), alpha=0.8)
    ours = DirGNNConv(dgl.nn.GraphConv(5, 4, "right", bias=False), alpha=0.2, root_weight=True)
    weights = {
        "conv_in.weight": theirs.conv_in.lin_l.weight.T,
        "conv_out.weight": theirs.conv_out.lin_l.weight.T,
        "root.weight": theirs.lin.weight,
        "root.bias": theirs.lin.bias,
    }
    ours.load_state_dict(weights, strict=False)
    assert_close(ours(graph, feat), theirs(feat, torch.stack(graph.edges())))


@pytest.mark.parametrize("as_edata", [True, False])
def test_edge_values_follow_their_edges_and_get_gradients(feat, as_edata):
    graph, layer = GRAPHS["random"](), DirGNNConv(HOGConv(5, 4), alpha=0.25)
    for _ in range(2):  # the second call must not see the first one's values
        walks, homophily = torch.rand(50) + 1, torch.rand(50).requires_grad_()
        graph.edata["A"] = walks
        if as_edata:
            graph.edata["H"] = homophily
        out = layer(graph, feat) if as_edata else layer(graph, feat, edge_weight=homophily)
        matrix = dense_weights(graph, walks * homophily)
        sides = (0.25, layer.conv_in, matrix), (0.75, layer.conv_out, matrix.T)
        expected = sum(
            share * (feat @ conv.ego_weight + rw(edges) @ feat @ conv.neighbour_weight)
            for share, conv, edges in sides
        )
        assert_close(out, expected)
        assert_close(*(torch.autograd.grad(y.sum(), homophily)[0] for y in (out, expected)), 1e-3)


def test_the_graph_is_reversed_once_until_its_edges_change(feat, monkeypatch):
    calls, reverse = [], dgl.reverse
    monkeypatch.setattr(dgl, "reverse", lambda *a, **k: calls.append(a) or reverse(*a, **k))
    graph, layer = GRAPHS["random"](), DirGNNConv(LAYERS["SAGEConv"](), alpha=0)
    before = layer(graph, feat)
    assert torch.equal(layer(graph, feat), before)
    assert len(calls) == 1
    graph.add_edges(3, 9)
    assert (layer(graph, feat) != before).any(1).nonzero().tolist() == [[3]]


@pytest.mark.parametrize(("start", "best"), [(0, 1), (1, 0), (0, 0.6), (0.5, 3), (0.5, -3)])
def test_alpha_learns_from_either_end_and_stays_in_range(start, best):
    layer = DirGNNConv(WeightedConv(1, 1), alpha=start)
    assert layer.alpha == start
    optimiser = torch.optim.SGD(layer.mix.parameters(), 0.02, weight_decay=1e-4)
    for _ in range(150):
        optimiser.zero_grad()
        (layer.mix(torch.ones(()), torch.zeros(())) - best).abs().backward()
        optimiser.step()
        assert 0 <= layer.alpha <= 1
    assert layer.alpha.item() == pytest.approx(min(max(best, 0), 1), abs=0.03)


def test_a_fixed_alpha_is_no_parameter():
    layer = DirGNNConv(WeightedConv(1, 1), learn_alpha=False)
    assert all(name.startswith("conv_") for name, _ in layer.named_parameters())


def test_the_root_weight_fits_any_output_and_is_trained_copied_and_saved(feat):
    graph = GRAPHS["random"]()
    layer, fresh = (DirGNNConv(LAYERS["GATConv"](), root_weight=True) for _ in range(2))
    optimiser = torch.optim.Adam(layer.parameters())
    layer(graph, feat).sum().backward()
    before = layer.root.weight.clone()
    optimiser.step()
    assert (layer.root.weight != before).all()
    fresh.load_state_dict(layer.state_dict())
    for other in (fresh, copy.deepcopy(layer)):
        assert_close(other(graph, feat), layer(graph, feat))


def test_a_pair_of_blocks_gives_the_whole_graphs_rows(feat):
    graph, weight, seeds = GRAPHS["random"](), torch.rand(50), torch.tensor([7, 2, 11])
    layer = DirGNNConv(LAYERS["SAGEConv"](), alpha=0.3, root_weight=True)
    edges = {("n", "in", "n"): graph.edges(), ("n", "out", "n"): graph.edges()[::-1]}
    both, sampler = dgl.heterograph(edges, {"n": NODES}), dgl.dataloading.NeighborSampler([-1])
    sources, _, (block,) = sampler.sample(both, seeds)
    blocks = block["in"], block["out"]
    weights = [weight[part.edata[dgl.EID]] for part in blocks]
    expected = layer(graph, feat, edge_weight=weight)[seeds]
    assert_close(layer(blocks, feat[sources], edge_weight=weights), expected)

    with pytest.raises(SettingError, match="pair of blocks"):
        layer(blocks[0], feat[sources])
    with pytest.raises(SettingError, match="as a pair too"):
        layer(blocks, feat[sources], edge_weight=weights[0])
    with pytest.raises(SettingError, match="same nodes"):
        layer((blocks[0], sampler.sample(both, seeds.flip(0))[2][0]["out"]), feat[sources])


def test_mistakes_are_named(feat):
    for alpha in (-0.1, 1.5, float("nan")):
        with pytest.raises(SettingError, match="from 0 to 1"):
            DirGNNConv(HOGConv(5, 4), alpha)
    with pytest.raises(SettingError, match="wraps a layer"):
        DirGNNConv(HOGConv)
    with pytest.raises(SettingError, match="returns one tensor"):
        DirGNNConv(LAYERS["GATConv"]())(GRAPHS["random"](), feat, get_attention=True)
    with pytest.raises(SettingError, match="one node type"):
        DirGNNConv(HOGConv(5, 4))(dgl.heterograph({("a", "to", "b"): ([0], [0])}), feat)
