"""Inductive training leaks nothing, and a refit uses every label."""

from dataclasses import replace

import dgl
import pytest
import torch

import hogzoo
from hogzoo import HogzooError
from hogzoo.data.merging import TIME

QUICK = {"epochs": 3, "device": "cpu"}


def inductive(data):
    split, arrival = data.splits[0], torch.zeros(data.num_nodes, dtype=torch.int8)
    arrival[split.val], arrival[split.test] = 1, 2
    return replace(data, splits=(replace(split, arrival=arrival),))


def disturbed(data, nodes):
    """With other features on those nodes, and further edges between them and all others."""
    features, others = data.features.clone(), torch.arange(len(nodes))
    features[nodes] *= -3
    graph = dgl.add_edges(data.graph, torch.cat([nodes, others]), torch.cat([others, nodes]))
    return replace(data, features=features, graph=dgl.to_simple(graph, return_counts=None))


@pytest.fixture(scope="module")
def data():
    return inductive(hogzoo.generate(150, 3, degree=4, num_features=8, num_splits=1))


def losses(run):
    return [epoch.loss for epoch in run.history]


@pytest.mark.parametrize("batch_size", [0, 40])
@pytest.mark.parametrize("name", ["gcn", "hog-gcn", "hog-plus"])
def test_held_out_nodes_reach_no_earlier_stage(data, name, batch_size):
    split, options = data.splits[0], QUICK | {"batch_size": batch_size}
    run, by_test, by_val = (
        hogzoo.train(name, each, **options)
        for each in (data, disturbed(data, split.test), disturbed(data, split.val))
    )
    assert losses(run) == losses(by_test) == losses(by_val)
    assert [e.val_loss for e in run.history] == [e.val_loss for e in by_test.history]
    assert [e.val_loss for e in run.history] != [e.val_loss for e in by_val.history]
    for (key, one), other in zip(
        run.model.named_parameters(), by_test.model.parameters(), strict=True
    ):
        assert key == "log_t" or torch.equal(one, other)


def test_a_later_edge_between_training_nodes_is_not_seen(data):
    def timed(time_of_last):
        graph = dgl.add_edges(data.graph, data.splits[0].train[:5], data.splits[0].train[5:10])
        graph.ndata[TIME] = data.splits[0].arrival.double()
        graph.edata[TIME] = torch.zeros(graph.num_edges()).double()
        graph.edata[TIME][-5:] = time_of_last
        return losses(hogzoo.train("gcn", replace(data, graph=graph), **QUICK))

    assert timed(0.5) == losses(hogzoo.train("gcn", data, **QUICK)) != timed(0)


@pytest.mark.parametrize("name", ["hog-gcn", "hog-plus", "cpgnn-mlp"])
def test_an_inductive_run_is_saved_whole_and_gives_its_test_score(data, name, tmp_path):
    run = hogzoo.train(name, data, out=tmp_path, **QUICK)
    assert data.score(hogzoo.load_run(tmp_path).predict(), data.splits[0].test) == run.test_score


def test_a_model_tied_to_its_nodes_refuses(data):
    with pytest.raises(HogzooError, match="inductively"):
        hogzoo.train("deepwalk", data)


@pytest.mark.parametrize("name", ["sage", "label-prop"])
def test_a_refit_keeps_the_scores_and_is_a_run_on_every_label(name, tmp_path):
    data = hogzoo.generate(150, 3, num_features=8, num_splits=1)
    first = hogzoo.train(name, data, **QUICK)
    run = hogzoo.train(name, data, refit=True, out=tmp_path, **QUICK)
    assert (run.val_score, run.test_score) == (first.val_score, first.test_score)
    assert len(run.labelled) == 150
    assert not torch.allclose(run.predict(), first.predict())
    assert torch.equal(hogzoo.load_run(tmp_path).predict(), run.predict())
