from math import log

import pytest
import torch

from tests.graphs import dense_adjacency, sym
from tests.models.dense_forms import affine, assert_matches_formula


def equations(model, graph, x):
    config, smooth = model.config, sym(dense_adjacency(graph) + torch.eye(len(x)))
    hidden = first = affine(model.embed, x).relu()
    for number, weight in enumerate(model.weights, 1):
        beta = log(config.lambda_ / number + 1)
        mixed = (1 - config.alpha) * smooth @ hidden + config.alpha * first
        hidden = ((1 - beta) * mixed + beta * mixed @ weight.double()).relu()
    return affine(model.classifier, hidden)


@pytest.mark.parametrize("settings", [{}, {"layers": 3, "alpha": 0.4, "lambda": 1.5}])
def test_it_matches_the_papers_equations(settings):
    assert_matches_formula("gcnii", equations, **settings)
