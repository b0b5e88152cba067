import dgl
import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import hogzoo
from hogzoo.graph import adjacency
from hogzoo.graph.skipgram import descend, embed_walks, sigmoid_table
from tests.graphs import GRAPHS, labelled, trainer_for


@pytest.mark.parametrize("width", [5, 64, 100])
def test_a_step_is_gradient_descent_on_the_skip_gram_loss(width):
    rng = torch.Generator().manual_seed(0)
    before = (torch.randn(2, 6, width, generator=rng) / width**0.25).requires_grad_()
    nearby, targets = np.array([0, 3, 0, 5]), np.array([2, 4, 4])
    logits = before[0, nearby] @ before[1, targets].T
    truth = torch.tensor([1.0, 0, 0]).expand(4, 3)
    binary_cross_entropy_with_logits(logits, truth, reduction="sum").backward()

    after = before.detach().numpy().copy()
    scratch = np.empty((4, 3), np.float32), np.empty((4, 64), np.float32)
    descend(*after, nearby, targets, np.float32(0.1), sigmoid_table(), *scratch)
    # The sigmoid is read from a table.
    np.testing.assert_allclose((before.detach().numpy() - after) / 0.1, before.grad, atol=0.01)


def test_vectors_depend_on_the_seed_alone_and_isolated_nodes_get_zeros():
    matrix = adjacency(GRAPHS["isolated nodes"]())
    first, again, other = (
        embed_walks(matrix.indptr, matrix.indices, 8, 2, 10, 3, 2, seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(first.any(1), matrix.sum(1) > 0)


def test_communities_are_found_without_features():
    rng = torch.Generator().manual_seed(0)
    sources = torch.randint(150, (600,), generator=rng)
    jumps = torch.randint(50, (600,), generator=rng) * 3 + (torch.arange(600) < 40)
    graph = labelled(dgl.graph((sources, (sources + jumps) % 150), num_nodes=150))
    graph.ndata["feat"].zero_()
    assert hogzoo.train("deepwalk", graph, epochs=30).test_score > 0.9


def test_the_training_seed_does_not_move_the_vectors():
    def vectors(seed):
        torch.manual_seed(seed)
        return trainer_for("deepwalk", labelled(GRAPHS["random"]())).problem.inputs["embedding"]

    assert torch.equal(vectors(0), vectors(1))
