"""The trees against LightGBM and dense formulas, alone and as a part of hog-plus."""

from dataclasses import replace

import dgl
import lightgbm
import pytest
import torch

import hogzoo
from hogzoo.core import Classification, Examples, MultiLabel, Regression
from hogzoo.errors import RunError
from hogzoo.nn.blend import best_blend
from hogzoo.nn.forest import Forest
from hogzoo.runs.request import default_model
from hogzoo.training import Predictor, Preparer
from hogzoo.training.afterwards import after_training
from tests.graphs import (
    GRAPHS,
    assert_close,
    dense_adjacency,
    for_task,
    labelled,
    random_weights,
    rw,
    trainer_for,
    with_edge_data,
)

OPTIONS = {"num_leaves": 7, "min_data_in_leaf": 5, "learning_rate": 0.3}
BOTH = {"boosted-trees": {}, "hog-plus": {"trees": True, "links": True, "epochs": 3}}
both = pytest.mark.parametrize("name", BOTH)


def small(task="classification", **shape):
    return for_task(hogzoo.generate(160, 3, num_features=6, num_splits=1, **shape), task)


@pytest.fixture(autouse=True)
def _every_part_counts(monkeypatch):
    monkeypatch.setattr("hogzoo.models.hog_plus.best_blend", lambda *_: torch.tensor([0.5, 0.5, 1]))


def train(name, data, **settings):
    return hogzoo.train(name, data, tree_rounds=8, **BOTH[name] | settings)


@pytest.mark.parametrize("task", [Regression(1), Classification(2), MultiLabel(2)], ids=str)
def test_a_forest_predicts_as_lightgbm_does_with_its_own_objective(task):
    table = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    signal = table[:, :2] + table[:, 2:].square() - 1
    targets = {"regression": signal[:, 0], "classification": (signal[:, 0] > 0).long()}
    targets = targets.get(task.name, (signal > 0).float())
    (forest := Forest(task)).fit(table, targets, OPTIONS, 6)
    objective = {"objective": "l2" if task.name == "regression" else "binary", "verbose": -1}
    start, last = float(forest.start[-1] - task.has_classes * forest.start[0]), task.rows(targets)
    data = lightgbm.Dataset(table.numpy(), last[:, -1].numpy().copy(), init_score=[start] * 300)
    expected = lightgbm.train(OPTIONS | objective, data, 6).predict(table.numpy(), raw_score=True)
    assert_close((forest(table) - forest.start)[:, -1], torch.from_numpy(expected), 1e-3)


def test_several_classes_take_newton_steps_on_the_softmax():
    table = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    labels = table[:, :3].argmax(1)
    (forest := Forest(Classification(3))).fit(table, labels, OPTIONS, 6)

    def derivatives(sums, _):
        shares = (torch.from_numpy(sums) + forest.start).softmax(1)
        return (shares - torch.eye(3)[labels]).numpy(), (shares * (1 - shares)).numpy()

    options = OPTIONS | {"objective": derivatives, "num_class": 3, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(table.numpy(), labels.numpy()), 6)
    expected = torch.from_numpy(booster.predict(table.numpy(), raw_score=True))
    assert_close(forest(table) - forest.start, expected, 1e-3)


def test_validation_chooses_the_rounds_and_constant_columns_give_the_prior():
    table, labels = torch.arange(100.0)[:, None], (torch.arange(100) >= 80).long()
    forest = Forest(Classification(2))
    for held, rounds in ((labels, 5), (1 - labels, 0)):
        forest.fit(table, labels, OPTIONS, 5, validation=(table, held))
        assert forest.rounds == rounds
    forest.fit(0 * table, labels, OPTIONS, 5)
    assert_close(forest(table).softmax(1)[0], torch.tensor([80.5, 20.5]) / 101)


def test_a_member_never_learns_its_own_fold():
    table, folds, found = torch.randn(200, 3), torch.arange(200) % 2, []
    for noise in (table[:, 0], -table[:, 0]):
        noise = noise - noise[::2].mean()
        targets = torch.where(folds == 0, noise, table[:, 1])
        (forest := Forest(Regression(1))).fit(table, targets, OPTIONS, 4, folds=folds)
        found.append(forest(table, folds))
    assert_close(found[0][::2], found[1][::2])
    assert not torch.allclose(found[0][1::2], found[1][1::2])


@pytest.mark.parametrize(("column", "value"), [(0, 10**6), (1, 0), (2, 10**6)])
def test_damaged_trees_are_refused(column, value):
    table = torch.randn(100, 2)
    (forest := Forest(Regression(1))).fit(table, table[:, 0], OPTIONS, 2)
    forest.forks[0, column] = value
    with pytest.raises(RunError, match="damaged"):
        forest(table)


def test_the_table_has_each_types_weighted_means_and_votes():
    pairs = dense_adjacency(GRAPHS["random"]()).triu(1).nonzero()
    graph = labelled(dgl.graph(tuple(pairs.T), num_nodes=24))
    weight, types = random_weights(graph), torch.arange(len(pairs)) % 2
    after_training(trainer := trainer_for("boosted-trees", with_edge_data(graph, weight, types)))
    part, inputs = trainer.model.table, trainer.problem.inputs
    table = part(trainer.problem.whole()).logits.double()
    columns, fold = (inputs["x"] @ part.projection).double(), inputs["voting fold"]
    y = (trainer.targets.task.rows(inputs["labels"]) - part.prior).double()
    for kept in (types >= 0, types == 0, types == 1):
        edges = torch.zeros(24, 24).double()
        edges[tuple(pairs[kept].T)] = weight[kept].double()
        mean = rw(edges + edges.T)
        most = torch.where(mean[:, :, None] > 0, columns, -torch.inf).amax(1).nan_to_num(neginf=0)
        near, far = mean * (fold >= 0), mean @ mean * (fold >= 0) * (fold[:, None] != fold)
        wanted = mean @ columns, mean @ mean @ columns, most, rw(near) @ y, rw(far) @ y
        gaps = (torch.cat(wanted, 1)[:, :, None] - table[:, None]).abs().amax(0)
        assert gaps.amin(1).max() < 1e-3


@both
@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_no_input_takes_a_nodes_target_to_its_own_prediction(name, task):
    run = train(name, data := small(task))
    labels, (node, *others) = run.problem.inputs["labels"].clone(), data.split(0).train
    labels[node] = next(labels[n] for n in others if (labels[n] != labels[node]).any())
    changed = Preparer(data).problem_with(type(run.model), run.config, labels)
    before, after = (
        Predictor(run.model, problem, run.plan).logits(torch.arange(160))
        for problem in (run.problem, changed)
    )
    assert torch.equal(before[node], after[node])
    assert not torch.equal(before, after)


@both
@pytest.mark.parametrize("options", [{}, {"refit": True}, {"batch_size": 32}])
def test_a_saved_run_predicts_the_same(name, options, tmp_path):
    data = small(directed=True)
    run = train(name, data, out=tmp_path / "run", **options)
    assert_close(hogzoo.load_run(tmp_path / "run").predict(), run.predict())
    if "refit" not in options:
        assert data.score(run.predict(), data.split(0).val) == pytest.approx(run.val_score)
    whole = Predictor(run.model, run.problem, replace(run.plan, batch_size=0))
    assert_close(run.task.values(whole.logits(torch.arange(160))), run.predict(), 1e-3)


@both
def test_new_nodes_sharing_inductive_training_and_explaining(name, tmp_path):
    import pandas as pd

    data = small()
    nodes = pd.DataFrame(data.features.numpy()).add_prefix("x").assign(id=range(160))
    nodes["label"] = data.labels.numpy()
    edges = pd.DataFrame(torch.stack(data.graph.edges(), 1).numpy(), columns=["source", "target"])
    edges["type"] = ["ab"[(u + v) % 2] for u, v in edges.to_numpy()]
    is_new = (edges[["source", "target"]] == 159).any(axis=1)
    run = train(name, hogzoo.load(nodes=nodes[:159], edges=edges[~is_new]))
    grown = hogzoo.predict(run, nodes=nodes[::-1], edges=edges).table().to_frame()
    new = hogzoo.predict_new(run, nodes=nodes[159:], edges=edges[is_new]).table().to_frame()
    pd.testing.assert_frame_equal(
        new, grown[grown["id"] == "159"].reset_index(drop=True), atol=1e-4
    )

    run.save(tmp_path / "shared", data=False)
    shared = hogzoo.load_run(tmp_path / "shared")
    assert not any(shared.model.get_buffer(key).any() for key in shared.model.node_buffers())
    given = hogzoo.predict(shared, nodes=nodes, edges=edges, use_labels=True).table().to_frame()
    assert len(given) == 160
    assert hogzoo.explain(run).columns.effects[0].change > 0
    assert train(name, hogzoo.load(nodes=nodes, edges=edges, inductive=True)).test_score > 0.4


def test_links_are_a_ridge_regression_on_rows_of_the_adjacency():
    graph = labelled(GRAPHS["random"]())
    after_training(trainer := trainer_for("hog-plus", graph, links=True, directed=False))
    rows, fold = rw(dense_adjacency(graph)).sqrt(), trainer.problem.inputs["fold"]
    y = trainer.targets.task.rows(trainer.problem.inputs["labels"]).double()
    y, taught = y - y[fold >= 0].mean(0), fold > 0
    gram = rows[taught].T @ rows[taught] + torch.eye(24)
    expected = torch.linalg.solve(gram, rows[taught].T @ y[taught])
    assert_close(trainer.model.links.weight[:, 0, 0], expected, 1e-3)


@pytest.mark.parametrize("wanted", [[0.9, 0.0, 0.0], [0.2, 0.7, 2.0]])
def test_the_blend_finds_planted_weights(wanted):
    parts = torch.randn(2000, 1, 3, generator=torch.Generator().manual_seed(0))
    examples = Examples(None, parts[:, 0] @ torch.tensor(wanted), None, {}, {}, None)
    found = best_blend(Regression(1), parts, examples)
    assert found.tolist() == pytest.approx(wanted, abs=0.01)
    assert (found[2] == 0) == (wanted[2] == 0)


def test_own_data_gets_hog_plus_and_named_data_hog_gcn():
    assert hogzoo.train(data=labelled(GRAPHS["random"]()), epochs=1).model.name == "hog-plus"
    assert default_model(hogzoo.load("demo")) == "hog-gcn"
