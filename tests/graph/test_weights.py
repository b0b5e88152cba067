"""Edge weights in each kind of relation, against dense float64 formulas."""

import dgl
import numpy as np
import pytest
import torch

from hogzoo.core import Source
from hogzoo.errors import SettingError
from hogzoo.graph import KHop, Neighbours, adjacency, k_hop_graph
from hogzoo.graph.channels import Channels
from tests.graphs import (
    GRAPHS,
    assert_close,
    dense_adjacency,
    dense_weighted,
    dense_weights,
    labelled,
    random_weights,
    row_means,
    rw,
    sym,
    trainer_for,
    with_edge_data,
)
from tests.models.dense_forms import assert_matches_formula


def weighted(shape="random"):
    graph = GRAPHS[shape]()
    graph.edata["weight"] = random_weights(graph)
    return graph


def matrix_of(graph, directed=False):
    return dense_weighted(graph, graph.edata["weight"], directed)


def with_loops(matrix):
    return matrix + row_means(matrix).diag()


def walks(graph, k, directed=False):
    matrix = matrix_of(graph, directed)
    return sum((matrix / row_means(matrix)[:, None]).matrix_power(hop + 1) for hop in range(k))


@pytest.mark.parametrize("shape", GRAPHS)
def test_normalised_neighbours(shape):
    graph = weighted(shape)
    both, inward = matrix_of(graph), matrix_of(graph, directed=True)
    degrees = inward.sum(1, keepdim=True) * inward.sum(0)
    for neighbours, expected in {
        Neighbours("sym", self_loops=True): sym(with_loops(both)),
        Neighbours("row", self_loops=True): rw(with_loops(both)),
        Neighbours("sym", direction="in"): (inward / degrees.sqrt()).nan_to_num(),
        Neighbours("row", direction="out"): rw(inward.T),
        Neighbours(): dense_adjacency(graph),
    }.items():
        relation = neighbours(Source(graph, None))
        assert_close(dense_weights(relation.graph, relation.weight), expected)


@pytest.mark.parametrize("reciprocal", [False, True])
def test_channels_keep_each_directions_weights(reciprocal):
    graph = dgl.add_reverse_edges(GRAPHS["random"]()) if reciprocal else GRAPHS["random"]()
    graph.edata["weight"] = random_weights(graph) + reciprocal
    relation, inward = Channels()(Source(graph, None)), matrix_of(graph, directed=True)
    expected = sym(with_loops(matrix_of(graph))), rw(inward), rw(inward.T)
    for weight, matrix in zip(relation.weight, expected, strict=True):
        assert_close(dense_weights(relation.graph, weight), matrix)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_k_hop_weights_are_exact_or_unbiased(k, directed):
    graph = weighted()

    def built(**options):
        result = k_hop_graph(graph, k, directed=directed, weighted=True, **options)
        return dense_weights(result, result.edata["A"].double())

    expected = walks(graph, k, directed)
    assert_close(built(), expected)
    samples = torch.stack([built(max_pairs=0, pairs_per_node=8, seed=s) for s in range(100)])
    assert_close(samples[0].sum(1), expected.sum(1))
    assert (samples.mean(0) - expected).abs().sum() < 0.1 * expected.sum()
    assert not samples[:, expected == 0].any()


def test_weights_of_one_draw_the_same_pairs():
    graph, hops = GRAPHS["random"](), KHop(2, 0, 4, edge_share=0.5, uses_weights=True)
    plain = hops(Source(graph, None))
    graph.edata["weight"] = torch.ones(50)
    assert torch.equal(plain.weight, hops(Source(graph, None)).weight)


def test_a_wild_weight_changes_no_distant_node():
    graph, wild = (dgl.add_edges(weighted("isolated nodes"), [20], [21]) for _ in range(2))
    wild.edata["weight"][-1] = 1e30
    for transform in (Neighbours("sym", self_loops=True), KHop(uses_weights=True)):
        relations = (transform(Source(each, None)) for each in (graph, wild))
        assert_close(*(dense_weights(r.graph, r.weight)[:20] for r in relations))


def test_weights_are_read_only_when_asked_for_and_never_negative():
    graph = weighted()
    graph.edata["weight"][0] = -1
    assert np.array_equal(adjacency(graph).toarray(), dense_adjacency(graph).numpy())
    with pytest.raises(SettingError, match="edge type"):
        adjacency(graph, weighted=True)


@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_weighted_models_match_their_equations(name):
    def equations(model, graph, x):
        matrix = sym(with_loops(matrix_of(graph))) if name == "gcn" else rw(matrix_of(graph))
        for conv in model.convs:
            own = 0 if conv.root_weight is None else x @ conv.root_weight.double()
            out = matrix @ x @ conv.weight.double() + own + conv.bias
            x = out.relu()
        return out

    graph = labelled(GRAPHS["random"]())
    assert_matches_formula(name, equations, with_edge_data(graph, random_weights(graph)))


def test_weighted_hog_gcn_matches_its_equations():
    graph = labelled(GRAPHS["random"]())
    data = with_edge_data(graph, random_weights(graph))
    trainer, x = trainer_for("hog-gcn", data), data.features.double()
    beliefs = trainer.model.eval().mlp(data.features).double().softmax(1)
    shares = rw(walks(data.graph, 2) * (beliefs @ beliefs.T + 0.1))
    for conv in trainer.model.convs:
        out = x @ conv.ego_weight.double() + shares @ x @ conv.neighbour_weight.double()
        x = out.relu()
    assert_close(trainer.logits(torch.arange(24)), out, 1e-3)


def test_sums_over_sampled_weighted_edges_are_unbiased():
    graph = labelled(GRAPHS["hub"]())
    data, rng = with_edge_data(graph, random_weights(graph)), np.random.default_rng(0)
    problem, total = trainer_for("sage", data).problem, torch.zeros(24)
    for _ in range(400):
        sources, step = problem.step_into(torch.tensor([0]), 5, rng)
        total[sources] += dense_weights(step["edges"].graph, step["edges"].weight)[0] / 400
    assert (total - rw(matrix_of(data.graph))[0]).abs().sum() < 0.15
