from copy import deepcopy
from dataclasses import replace

import dgl
import pytest
import torch

import hogzoo
from hogzoo.core import Batch, Edges, Step
from hogzoo.explaining import influence
from hogzoo.explaining.influence import influence_on
from hogzoo.models import MODELS
from tests.graphs import GRAPHS, NODES, assert_close, dense_adjacency, labelled, sym

QUICK = {"epochs": 2, "device": "cpu"}
NODE, CLASS = 9, 1
STEPS = 1e-6, -1e-6
EACH_NODE = torch.eye(NODES, dtype=torch.float64)


def log_odds(logits):
    probability = logits[NODE].softmax(0)[CLASS]
    return (probability / (1 - probability)).log()


@torch.no_grad()
def differences(logits_of, directions):
    """Central differences along each row of ``directions``, which scale the nodes' inputs."""
    ends = [[log_odds(logits_of(1 + step * row[:, None])) for row in directions] for step in STEPS]
    return (torch.tensor(ends[0]) - torch.tensor(ends[1])) / (STEPS[0] - STEPS[1])


@pytest.mark.parametrize("name", sorted(MODELS))
def test_every_model_is_explained_and_its_slopes_are_finite_differences(name):
    run = hogzoo.train(name, labelled(GRAPHS["random"](), sparse=True), **QUICK)
    found = hogzoo.explain(run, node=NODE, points=0)
    assert found.confusion.trace() / found.confusion.sum() == pytest.approx(run.test_score)
    assert found.learned == run.model.report()
    assert (found.node.influences is None) == (not run.problem.needs.steps)
    if found.node.influences is None or found.node.influences.of != influence.FEATURES:
        return
    model, problem = deepcopy(run.model).double(), run.problem
    edges = {
        k: Edges(r.graph, r.weight.double(), None, r.types) for k, r in problem.relations.items()
    }
    dense = {key: rows.to_dense() for key, rows in problem.inputs.items()}
    inputs = {k: rows.double() if rows.is_floating_point() else rows for k, rows in dense.items()}

    def logits_of(factors):
        steps = [Step(edges, NODES)] * problem.needs.steps
        return model(Batch(inputs | {"x": inputs["x"] * factors}, steps)).logits

    directions = torch.randn(3, NODES, generator=torch.Generator().manual_seed(0)).double()
    slopes = influence_on(run, NODE, CLASS).values.double()
    assert_close(directions @ slopes, differences(logits_of, directions), 1e-3)


def test_label_propagation_against_its_dense_formula():
    graph = labelled(GRAPHS["random"]())
    known = torch.eye(3).double()[graph.ndata["label"]] * graph.ndata["train_mask"][:, None]

    def logits_of(factors):
        spread = start = known * factors
        for _ in range(3):
            spread = (0.9 * sym(dense_adjacency(graph)) @ spread + 0.1 * start).clamp(max=1)
        return (0.95 * spread / spread.sum(1, keepdim=True) + 0.05 / 3).log()

    run = hogzoo.train("label-prop", graph, hops=3, alpha=0.9, device="cpu")
    slopes = influence_on(run, NODE, CLASS)
    assert slopes.of == influence.LABEL
    assert slopes.values.abs().max() > 0.01
    assert_close(slopes.values, differences(logits_of, EACH_NODE), 1e-3)


class TwoSums(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.linear = torch.nn.Linear(features, classes)
        self.sum = dgl.nn.GraphConv(classes, classes, "none", weight=False, bias=False)

    def forward(self, graph, x):
        return self.sum(graph, self.sum(graph, self.linear(x)).tanh())


def test_the_listed_neighbours_of_a_users_module_against_its_dense_formula():
    graph = labelled(GRAPHS["random"]())
    run = hogzoo.train(hogzoo.adapt(TwoSums), graph, **QUICK)
    node = hogzoo.explain(run, node=NODE, points=0).node
    links, linear = dense_adjacency(graph) + EACH_NODE, deepcopy(run.model.module.linear).double()
    # Rolled so that the predicted class is the one that the oracle follows.
    shift, x = CLASS - int(node.prediction), graph.ndata["feat"]
    expected = differences(
        lambda factors: (links @ (links @ linear(x * factors)).tanh()).roll(shift, 1), EACH_NODE
    )
    assert node.influences.own == pytest.approx(float(expected[NODE]), abs=1e-4)
    expected[NODE] = 0
    assert node.influences.others == pytest.approx(float(expected.sum()), abs=1e-4)
    strongest = expected.abs().argsort(descending=True)[: expected.count_nonzero()]
    listed = node.influences.neighbours
    assert [int(neighbour.id) for neighbour in listed] == strongest.tolist()
    assert_close(torch.tensor([n.influence for n in listed]), expected[strongest], 1e-3)
    assert [n.hops for n in listed] == (2 - links[NODE, strongest]).tolist()


@pytest.mark.parametrize("name", ["hog-gcn", "dir-sage", "label-prop"])
def test_a_sampled_run_is_exact_until_it_would_not_fit(name, monkeypatch):
    run = hogzoo.train(name, labelled(GRAPHS["random"]()), batch_size=8, fanout=2, **QUICK)
    whole = influence_on(replace(run, plan=replace(run.plan, batch_size=0)), NODE, CLASS)
    blocks = influence_on(run, NODE, CLASS)
    assert blocks.exact
    assert_close(blocks.values, whole.values, 1e-3)
    monkeypatch.setattr(influence, "MOST_FLOATS", 0)
    thinned = influence_on(run, NODE, CLASS)
    assert not thinned.exact
    assert thinned.values.count_nonzero() < whole.values.count_nonzero()
