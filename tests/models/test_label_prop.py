import dgl
import pytest
import torch

import hogzoo
from tests.graphs import GRAPHS, assert_close, dense_adjacency, for_task, labelled, sym


@pytest.mark.parametrize("shape", ["random", "hub", "isolated nodes"])
@pytest.mark.parametrize("batch_size", [0, 5])
def test_probabilities_are_smoothed_shares_of_dgls_scores(shape, batch_size):
    graph = labelled(GRAPHS[shape]())
    undirected = dgl.graph(tuple(dense_adjacency(graph).nonzero().T), num_nodes=24)
    spread = dgl.nn.LabelPropagation(4, 0.8)
    scores = spread(undirected, graph.ndata["label"], graph.ndata["train_mask"])
    totals = scores.sum(1, keepdim=True)
    expected = torch.where(totals > 0, 0.95 * scores / totals + 0.05 / 3, 1 / 3)

    run = hogzoo.train("label-prop", graph, hops=4, alpha=0.8, batch_size=batch_size)
    others = ~graph.ndata["train_mask"]
    assert_close(run.predict()[others], expected[others])
    assert run.epochs == 1


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_labels_and_numbers_are_means_of_the_known_targets_that_arrive(task):
    graph = labelled(GRAPHS["isolated nodes"]())
    data, train = for_task(hogzoo.load(graph), task), graph.ndata["train_mask"]
    targets, step = data.labels.double().reshape(24, -1), 0.8 * sym(dense_adjacency(graph))
    reach = step @ step + 0.2 * step
    known = (train[:, None] & ~targets.isnan()).double()
    means = reach @ (targets.nan_to_num() * known) / (reach @ known)
    usual = 0.5 if task == "multilabel" else float(targets[train].mean())
    expected = 0.95 * means.nan_to_num(0 if task == "multilabel" else usual) + 0.05 * usual
    predicted = hogzoo.train("label-prop", data, hops=2, alpha=0.8).predict()
    assert_close(predicted[~train], expected[~train])
