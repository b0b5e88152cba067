import dgl
import numpy as np
import pytest
import torch

import hogzoo
from hogzoo.sampling import ALL
from tests.graphs import (
    GRAPHS,
    assert_close,
    dense_weighted,
    labelled,
    random_weights,
    rw,
    trainer_for,
    with_edge_data,
)
from tests.models.dense_forms import assert_matches_formula


def typed(types, shape="loops and repeats", sparse=False):
    graph = labelled(GRAPHS[shape](), sparse=sparse)
    edge_types = torch.arange(graph.num_edges()) % types
    return with_edge_data(graph, random_weights(graph), edge_types, torch.arange(24) % 2)


def matrices(graph, inverse):
    """For each type, its own mean and that over its one-way edges backwards."""
    for kind in range(int(graph.edata[dgl.ETYPE].max()) + 1):
        weight = graph.edata["weight"] * (graph.edata[dgl.ETYPE] == kind)
        forward = dense_weighted(graph, weight, directed=True)
        yield from (rw(forward), rw(forward.T * (forward == 0)) * inverse)


def equations(model, graph, x):
    for conv in model.convs:
        weights = conv.bases.double()
        if conv.mixtures is not None:
            weights = torch.einsum("rb,bio->rio", conv.mixtures.double(), weights)
        out = x @ conv.root_weight.double() + conv.bias[graph.ndata[dgl.NTYPE]]
        for matrix, weight in zip(matrices(graph, model.config.inverse), weights, strict=True):
            out = out + matrix @ x @ weight
        x = out.relu()
    return out


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("types", "settings"),
    [(1, {}), (3, {}), (3, {"bases": 2}), (3, {"bases": 4, "inverse": False}), (40, {})],
)
def test_it_matches_the_equations_whole_and_on_blocks(types, settings, sparse):
    data = typed(types, sparse=sparse)
    assert_matches_formula("rgcn", equations, data, **settings)
    trainer, nodes = trainer_for("rgcn", data, **settings), torch.tensor([5, 20, 2])
    model, problem = trainer.model.eval(), trainer.problem
    batch = problem.around(nodes, [ALL, ALL], np.random.default_rng(0))
    assert_close(model(batch).logits, model(problem.whole()).logits[nodes], 1e-3)


def test_a_layer_matches_dgls_rel_graph_conv():
    graph = labelled(dgl.to_simple(dgl.remove_self_loop(GRAPHS["random"]())))
    types = torch.arange(graph.num_edges()) % 5
    data = with_edge_data(graph, types=types)
    trainer = trainer_for("rgcn", data, layers=1, bases=3, inverse=False)
    conv = trainer.model.convs[0]
    theirs = dgl.nn.RelGraphConv(6, 3, 5, "basis", 3)
    theirs.linear_r.W.data, theirs.linear_r.coeff.data = conv.bases.data, conv.mixtures.data[::2]
    theirs.loop_weight.data, theirs.h_bias.data = conv.root_weight.data, conv.bias.data[0]
    groups = graph.edges()[1] * 5 + types
    expected = theirs(graph, graph.ndata["feat"], types, 1 / groups.bincount()[groups, None])
    assert_close(trainer.logits(torch.arange(24)), expected)


def test_a_sample_keeps_a_hubs_rare_type():
    graph = labelled(dgl.graph((range(1, 24), [0] * 23)))
    problem = trainer_for("rgcn", with_edge_data(graph, types=torch.arange(23) // 22)).problem
    for seed in range(5):
        edges = problem.step_into(torch.tensor([0]), 2, np.random.default_rng(seed))[1]["edges"]
        assert sorted(edges.types.tolist()) == [0, 2]
        assert_close(edges.weight, torch.ones(2))


@pytest.mark.parametrize("batches", [{"batch_size": 0}, {"batch_size": 64, "fanout": 5}])
def test_it_learns_what_only_the_types_tell(batches):
    rng = torch.Generator().manual_seed(0)
    graph = labelled(dgl.graph(tuple(torch.randint(300, (2, 1500), generator=rng)), num_nodes=300))
    data = with_edge_data(graph, types=graph.ndata["label"][graph.edges()[1]])
    assert hogzoo.train("rgcn", data, epochs=30, **batches).test_score > 0.9


def test_a_saved_run_keeps_its_types(tmp_path):
    data = typed(3)
    expected = hogzoo.train("rgcn", data, epochs=2, out=tmp_path).predict()
    assert_close(hogzoo.load_run(tmp_path).predict(), expected)
