"""The transforms in memory are the oracle for their forms on disk."""

import numpy as np
import pytest
import torch

import hogzoo
from hogzoo.core import Model, Needs, Settings
from hogzoo.disk import edges, files, inputs, pairs, structure
from hogzoo.errors import SettingError
from hogzoo.graph import KHop, Neighbours, csr_of
from hogzoo.graph.channels import Channels
from hogzoo.graph.folds import Folds, SpreadLabels
from hogzoo.graph.nearest import SimilarNodes
from hogzoo.graph.roles import Roles
from hogzoo.graph.rows import AdjacencyRows
from hogzoo.graph.typed import TypedNeighbours
from hogzoo.models import MODELS
from hogzoo.models.filtered import FilteredFeatures
from hogzoo.models.h2gcn import SecondNeighbours
from hogzoo.training import Preparer
from tests.disk import folders


@pytest.fixture(autouse=True)
def many_small_parts(monkeypatch):
    monkeypatch.setattr(edges, "EDGES_AT_ONCE", 500)
    monkeypatch.setattr(structure, "SLOTS_AT_ONCE", 700)
    monkeypatch.setattr(pairs, "_PAIRS_AT_ONCE", 900)
    monkeypatch.setattr(inputs, "_FLOATS_AT_ONCE", 500)
    monkeypatch.setattr(files, "LARGEST_IN_MEMORY", 4000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return folders.write_dgl(tmp_path_factory.mktemp("made"), folders.graph())


def both(folder, **options):
    return [hogzoo.load(folder, on_disk=on_disk, **options) for on_disk in (False, True)]


def problems(folder, needs, **options):
    model = type("Asking", (Model,), {"needs": classmethod(lambda cls, config: needs)})
    loaded = both(folder, **options)
    return [Preparer(data).problem(model, Settings(), data.split(0).train) for data in loaded]


RELATIONS = [
    *(
        Neighbours(norm, loops, direction)
        for norm in ("none", "row", "sym")
        for loops in (False, True)
        for direction in ("both", "in", "out")
    ),
    *(SecondNeighbours(KHop(2, most, 6)) for most in (100, 10**6)),
    TypedNeighbours(True),
    TypedNeighbours(False),
    SimilarNodes(4, exact_up_to=10),
    Channels(True),
    Channels(False),
    *(KHop(k, directed=directed) for k in (1, 2, 3) for directed in (False, True)),
    *(KHop(k, 100, 6, 3, d, share) for k in (2, 3, 4) for d, share in ((False, 0.5), (True, 0))),
]


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("relation", RELATIONS, ids=str)
def test_a_relation_draws_the_same_edges_and_weights(folder, relation, directed):
    pair = problems(folder, Needs(1, {"edges": relation}), directed=directed)
    nodes = torch.from_numpy(np.random.default_rng(0).permutation(300))
    for fanout in (3, -1):
        (sources, step), (found, ours) = (
            problem.step_into(nodes, fanout, np.random.default_rng(1)) for problem in pair
        )
        assert sources.equal(found)
        expected, csr = csr_of(step["edges"].graph), csr_of(ours["edges"].graph)
        assert csr.indptr.equal(expected.indptr)
        assert csr.indices.equal(expected.indices)
        torch.testing.assert_close(ours["edges"].weight, step["edges"].weight)
        torch.testing.assert_close(ours["edges"].types, step["edges"].types)
    assert pair[0].with_sources(nodes[:9]).equal(pair[1].with_sources(nodes[:9]))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("hops", [1, 3])
def test_roles_and_votes_are_the_same(folder, hops, directed):
    votes = {"votes": SpreadLabels(Folds(3), hops, True, directed, 2.0)}
    needs = Needs(1, node_inputs={"roles": Roles(directed)}, labels=True, label_inputs=votes)
    memory, disk = problems(folder, needs)
    training = (memory.inputs["labels"] >= 0).nonzero()[:, 0]
    torch.testing.assert_close(disk.rows(training), memory.rows(training))
    for nodes in (torch.tensor([7, 299, 285, 100]), torch.arange(300)):
        torch.testing.assert_close(disk.covering(nodes).rows(nodes), memory.rows(nodes))


@pytest.mark.parametrize("coefficients", [(0.5, -2.0), (0.0, 0.0, 1.0), (1.0, 0.0, -0.5, 3.0)])
@pytest.mark.parametrize("operator", [Neighbours("sym", True), Neighbours("row", direction="in")])
def test_filtered_features_are_the_same(folder, operator, coefficients):
    needs = Needs(0, node_inputs={"x": FilteredFeatures(operator, coefficients)})
    memory, disk = problems(folder, needs)
    training = both(folder)[0].split(0).train
    torch.testing.assert_close(disk.rows(training), memory.rows(training))
    for nodes in (torch.tensor([7, 299, 285, 100]), torch.arange(300)):
        torch.testing.assert_close(disk.covering(nodes).rows(nodes), memory.rows(nodes))


@pytest.mark.parametrize("direction", ["both", "in", "out"])
def test_rows_of_the_adjacency_are_the_same(folder, direction):
    needs = Needs(0, node_inputs={"links": AdjacencyRows(Neighbours(direction=direction))})
    nodes = torch.from_numpy(np.random.default_rng(0).permutation(300))
    expected, found = (each.rows(nodes)["links"].to_dense() for each in problems(folder, needs))
    assert found.equal(expected)


NEED_MEMORY = {"boosted-trees", "glognn", "gread", "sheaf"}


@pytest.mark.parametrize("name", sorted(MODELS))
def test_a_model_learns_the_same_or_refuses(folder, name, tmp_path):
    memory, disk = both(folder)
    settings = {"epochs": 2, "batch_size": 32, "fanout": 3, "device": "cpu"}
    if name in NEED_MEMORY:
        with pytest.raises(SettingError, match=f"{name} cannot run from disk.*--in-memory"):
            hogzoo.train(name, disk, **settings)
        return
    settings |= MODELS[name].Config.from_disk
    expected, run = (hogzoo.train(name, data, **settings) for data in (memory, disk))
    assert [e.loss for e in run.history] == pytest.approx([e.loss for e in expected.history], 1e-3)
    assert (run.val_score, run.test_score) == (expected.val_score, expected.test_score)
    torch.testing.assert_close(run.predict(), expected.predict(), atol=1e-3, rtol=0)
    run.save(tmp_path / "run")
    torch.testing.assert_close(hogzoo.load_run(tmp_path / "run").predict(), run.predict())


def test_sampled_pairs_learn_the_same_with_weights_only_where_training_reaches(tmp_path):
    made = folders.graph(3000, 4000)
    made.sets[0] = made.sets[0][:12]
    settings = {"epochs": 3, "batch_size": 4, "max_pairs": 0, "pairs_per_node": 4, "hidden": 8}
    loaded = both(folders.write_dgl(tmp_path, made))
    expected, run = (hogzoo.train("hog-gcn", data, **settings) for data in loaded)
    torch.testing.assert_close(run.predict(), expected.predict(), atol=1e-4, rtol=0)
    assert run.model.log_t.count_nonzero() > 50
    assert run.model.log_t[0] == 0
    assert len(run.model.log_t) < len(expected.model.log_t) / 4
