import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

import hogzoo
from hogzoo.core import Batch, Source
from hogzoo.graph import Neighbours
from hogzoo.models import MODELS
from hogzoo.models.cpgnn import estimate_compatibility
from tests.graphs import GRAPHS, assert_close, dense_adjacency, labelled, rw, trainer_for
from tests.models.dense_forms import assert_matches_formula

NAMES = ["cpgnn-mlp", "cpgnn-cheby"]


def estimate_on(graph, probabilities, labels):
    edges = Neighbours("sym")(Source(graph, probabilities))
    return estimate_compatibility(probabilities, labels, edges)


@pytest.mark.parametrize("name", NAMES)
def test_beliefs_pass_over_the_unnormalised_edges(name):
    def formula(model, graph, x):
        steps = trainer_for(name, graph).problem.whole().steps[: model.prior_steps]
        logits = model.prior(Batch({"x": x.float()}, steps)).logits.double()
        beliefs = prior = logits.softmax(1) - 1 / 3
        for _ in range(2):
            beliefs = prior + dense_adjacency(graph) @ beliefs @ model.compatibility.double()
        return beliefs

    assert_matches_formula(name, formula, rounds=2, hidden=8)


def test_the_estimate_balances_what_training_nodes_see():
    graph = labelled(GRAPHS["random"]())
    known, classes = graph.ndata["train_mask"], one_hot(graph.ndata["label"]).double()
    probabilities = graph.ndata["feat"][:, :3].softmax(1)
    seen = rw(dense_adjacency(graph)) @ torch.where(known[:, None], classes, probabilities)
    matrix = rw(classes[known].T) @ seen[known]
    for _ in range(100):
        matrix = rw(rw(matrix.T).T)
    labels = graph.ndata["label"].masked_fill(~known, -1)
    assert_close(estimate_on(graph, probabilities, labels), (matrix + matrix.T) / 2)
    problem = trainer_for("cpgnn-mlp", graph).problem
    nodes, step = problem.step_into(known.nonzero()[:, 0], -1, np.random.default_rng(0))
    on_a_block = estimate_compatibility(probabilities[nodes], labels[nodes], step["edges"])
    assert_close(on_a_block, (matrix + matrix.T) / 2)


@pytest.mark.parametrize("shape", ["random", "no edges"])
def test_classes_without_training_nodes_still_get_a_balanced_row(shape):
    labels = torch.tensor([0, 1, -1]).repeat(8)
    estimate = estimate_on(GRAPHS[shape](), torch.full((24, 4), 0.25), labels)
    assert_close(estimate.sum(1), torch.ones(4))
    assert (estimate > 0).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("batch_size", [0, 64])
def test_the_warm_up_trains_the_prior_and_finds_heterophily(name, batch_size):
    data, seen = hogzoo.generate(200, 3, 0.0, 6, 8, num_splits=1), {}

    class Watched(MODELS[name]):
        def after_warm_up(self, probabilities, labels, step):
            super().after_warm_up(probabilities, labels, step)
            seen.update(probabilities=probabilities, labels=labels)
            seen.update(start=self.compatibility.detach().clone())

    hogzoo.train(Watched, data, epochs=8, lr=0.03, batch_size=batch_size)
    train = data.split(0).train
    assert seen["labels"][seen["labels"] >= 0].equal(data.labels[train])
    guesses = seen["probabilities"][: len(train)].argmax(1)
    assert (guesses == data.labels[train]).float().mean() > 0.55
    assert (seen["start"].diagonal() < -0.1).all()
    assert seen["start"].sum(1).abs().max() < 1e-4
