"""hog-plus against its equations in dense float64, and the reasons that it can be trusted."""

from dataclasses import replace

import dgl
import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

import hogzoo
from hogzoo.core import Classification, Source
from hogzoo.graph.folds import Folds
from hogzoo.graph.roles import Roles
from hogzoo.runs.transfer import transfer
from hogzoo.sampling import Scored
from hogzoo.training import Predictor, Preparer, seeded
from hogzoo.training.objective import Objective
from tests.graphs import (
    GRAPHS,
    assert_close,
    dense_adjacency,
    for_task,
    labelled,
    rw,
    sym,
    trainer_for,
)
from tests.models.dense_forms import affine, assert_matches_formula, layer_norm

CLASSES = 3
CALM = {"dropout": 0, "input_dropout": 0, "graph_dropout": 0, "label_dropout": 0}


def folds_of(graph, count):
    return Folds(count)(None, graph.ndata["train_mask"].long() - 1, Classification(CLASSES))


def expert_logits(experts, x):
    """Members x kinds x nodes x classes."""
    first = experts.first.double() * (1 if experts.gates is None else experts.gates)
    hidden = torch.einsum("nf,fmkh->mknh", x, first) + experts.first_bias[:, :, None]
    return hidden.relu() @ experts.second.double() + experts.second_bias[:, :, None]


def votes(smooth, edges, y, fold, config):
    is_known, folds = y.sum(1) > 0, config.folds
    allowed = torch.where(is_known[:, None], (fold[:, None] != fold) * folds / (folds - 1), 1)
    weights = [smooth.matrix_power(hop + 1) for hop in range(config.label_hops)]
    weights += [
        rw((way[:, None] == way).all(2).double()) for way in (edges, edges.T) if config.twins
    ]
    sums = [(weight * allowed) @ y for weight in weights]
    centred = [(s - s.mean(1, keepdim=True)) / s.sum(1, keepdim=True).sqrt() for s in sums]
    return [3 * part.nan_to_num() for part in centred]


def equations(model, graph, x, held_out=None):
    config, source = model.config, Source(graph, x)
    fold, train = folds_of(graph, config.folds), graph.ndata["train_mask"]
    y = one_hot(graph.ndata["label"]).double() * train[:, None]
    smooth = sym(dense_adjacency(graph) + torch.eye(len(x)))
    members, shown = expert_logits(model.experts, x), train.double()
    own, near = members.mean(0)
    if held_out is not None:
        own, near = members[held_out].detach()
        shown = shown * (fold != held_out) * config.folds / (config.folds - 1)
    edges = dense_adjacency(graph, config.directed)
    beliefs, spread = own.softmax(1) - 1 / CLASSES, votes(smooth, edges, y, fold, config)
    logits = model.own_gain * own + sum(
        g * v for g, v in zip(model.vote_gains, spread, strict=True)
    )
    evidence = near, 3 * beliefs, 3 * (y - own.softmax(1)) * shown[:, None]
    for hop, gains in enumerate(model.hop_gains, 1):
        weighed = sum(gain * part for gain, part in zip(gains, evidence, strict=False))
        logits = logits + smooth.matrix_power(hop) @ weighed
    if config.layers:
        given = [beliefs, (y - 1 / CLASSES) * shown[:, None], Roles(config.directed)(source)]
        z = affine(model.embed, torch.cat(given, 1)) + (affine(model.raw, x) if model.raw else 0)
        z = z.relu()
        for layer in model.layers:
            out = z @ layer.ego_weight.double() + layer.bias
            out = out + rw(edges) @ z @ layer.neighbour_weight.double()
            out = out + rw(edges.T) @ z @ layer.against_weight.double()
            if layer is model.layers[-1]:
                out = out + affine(model.read_votes, torch.cat(spread, 1))
            z = z + (layer_norm(out, layer.norm) if config.norm == "layer" else out).relu()
        logits = logits + z @ model.correction.double()
    if held_out is None:
        return logits
    labels, scored = graph.ndata["label"], train & (fold == held_out)
    loss = cross_entropy(logits[scored], labels[scored])
    learns = train & (fold != torch.arange(config.folds)[:, None])
    for outputs in (members[:, 0], smooth.matrix_power(config.hops) @ members[:, 1]):
        loss = loss + cross_entropy(outputs[learns], labels.expand_as(learns)[learns])
    return loss


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"directed": False, "feature_gates": False, "raw_features": False},
        {"layers": 3, "hops": 1, "label_hops": 2, "norm": "none", "folds": 2},
        {"layers": 0, "twins": False, "residuals": False},
    ],
)
def test_predictions_match_the_equations(settings):
    assert_matches_formula("hog-plus", equations, **settings)


def shaken_trainer(graph, **settings):
    trainer = trainer_for("hog-plus", graph, folds=3, **CALM, **settings)
    rng = torch.Generator().manual_seed(0)
    for parameter in trainer.model.parameters():
        parameter.data += 0.2 * torch.randn(parameter.shape, generator=rng)
    return trainer


def training_pass(trainer, seed):
    """The output, and the fold that it held out."""
    with seeded(torch.device("cpu"), seed):
        output = trainer.model.train()(trainer.problem.whole())
    return output, int(trainer.problem.inputs["fold"][output.mask][0])


@pytest.mark.parametrize("name", GRAPHS)
def test_the_loss_and_its_gradients_match_the_equations(name):
    graph = labelled(GRAPHS[name]())
    trainer = shaken_trainer(graph)
    model, targets, fold = trainer.model, trainer.targets, training_pass(trainer, 0)[1]
    with seeded(torch.device("cpu"), 0):
        scored = Scored(trainer.problem.whole(), targets.train, targets.train)
        actual = Objective(model, targets.task)(scored, targets.train_labels)
    expected = equations(model, graph, graph.ndata["feat"].double(), fold)
    assert_close(actual, expected, 1e-3)
    gradients = (torch.autograd.grad(loss, [*model.parameters()]) for loss in (actual, expected))
    for pair in zip(*gradients, strict=True):
        assert_close(*pair, 3e-3)


@pytest.mark.parametrize("norm", ["layer", "batch", "none"])
@pytest.mark.parametrize("seed", range(3))
def test_a_scored_nodes_output_does_not_depend_on_its_folds_labels(seed, norm):
    graph, changed = (labelled(GRAPHS["random"]()) for _ in range(2))
    before, _ = training_pass(shaken_trainer(graph, norm=norm), seed)
    changed.ndata["label"][before.mask] = (graph.ndata["label"][before.mask] + 1) % CLASSES
    after, _ = training_pass(shaken_trainer(changed, norm=norm), seed)
    scored = before.mask & graph.ndata["train_mask"]
    assert scored.any()
    assert torch.equal(before.logits[scored], after.logits[scored])
    assert not torch.equal(before.logits, after.logits)


def test_a_folds_experts_never_learn_its_labels():
    graph, changed = (labelled(GRAPHS["random"]()) for _ in range(2))
    in_first = folds_of(graph, 5) == 0
    changed.ndata["label"][in_first] = (graph.ndata["label"][in_first] + 1) % CLASSES
    trainers = [trainer_for("hog-plus", data) for data in (graph, changed)]
    for trainer in trainers:
        for number in range(1, 6):
            trainer.train_pass(number)
    first, second = (trainer.model.experts.first for trainer in trainers)
    assert torch.equal(first[:, 0], second[:, 0])
    assert not torch.equal(first[:, 1], second[:, 1])


def test_noise_that_can_be_learned_by_heart_gets_no_trust():
    data = hogzoo.generate(400, 3, homophily=0.5, num_features=300, signal=0, num_splits=1)

    def trust(**settings):
        trainer = trainer_for("hog-plus", data, **settings)
        for number in range(1, 61):
            trainer.train_pass(number)
        return trainer.model.report()["gain on own features"]

    assert abs(trust()) < 0.2
    assert trust(cross_fit=False) > 0.5


def test_training_nodes_are_predicted_no_better_than_others_on_noise():
    data = hogzoo.generate(400, 3, homophily=0.33, num_features=300, signal=0, num_splits=1)
    run = hogzoo.train("hog-plus", data, epochs=40)
    assert data.score(run.predict(), data.split(0).train) < 0.5


@pytest.mark.parametrize("batch_size", [0, 5])
def test_a_training_node_is_predicted_as_training_scores_it(batch_size):
    trainer = shaken_trainer(labelled(GRAPHS["random"]()), batch_size=batch_size)
    nodes = torch.randperm(24)
    predicted = trainer.logits(nodes)[nodes.argsort()]
    for seed in range(4):
        output, _ = training_pass(trainer, seed)
        assert_close(predicted[output.mask], output.logits[output.mask], 1e-3)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
@pytest.mark.parametrize("name", ["hog-plus", "label-prop"])
def test_no_input_takes_a_nodes_target_to_its_own_prediction(name, task):
    data = for_task(hogzoo.load(labelled(GRAPHS["random"]())), task)
    trainer = shaken_trainer(data) if name == "hog-plus" else trainer_for(name, data)
    model, nodes, labels = trainer.model, torch.arange(24), trainer.problem.inputs["labels"].clone()
    labels[1] = labels[2]
    changed = Preparer(data).problem_with(type(model), model.config, labels)
    before, after = trainer.logits(nodes), Predictor(model, changed, trainer.plan).logits(nodes)
    assert torch.equal(before[1], after[1])
    assert not torch.equal(before, after)


def test_a_sample_keeps_a_hubs_few_out_edges():
    trainer = trainer_for("hog-plus", labelled(dgl.graph(([0, *range(2, 24)], [1, *[0] * 22]))))
    for seed in range(5):
        rng = np.random.default_rng(seed)
        _, step = trainer.problem.step_into(torch.tensor([0]), 2, rng)
        assert step["edges"].weight[2].sum() == 1


@pytest.mark.parametrize("share", [0.01, 0.2, 0.6])
def test_any_split_fills_the_folds_evenly(share):
    is_training = torch.from_numpy(np.random.default_rng(0).random(1000) < share)
    folds = Folds(5)(None, is_training.long() - 1, Classification(CLASSES))
    sizes = folds[is_training].bincount(minlength=5)
    assert sizes.max() - sizes.min() <= 1
    assert (folds[~is_training] == -1).all()


def test_one_label_for_each_class_is_enough_on_an_easy_graph():
    data = hogzoo.generate(300, 3, homophily=0.95, signal=3, num_splits=1)
    split = data.split(0)
    firsts = torch.stack([split.train[data.labels[split.train] == label][0] for label in range(3)])
    few = replace(data, splits=(replace(split, train=firsts.sort().values),))
    assert hogzoo.train("hog-plus", few, epochs=60).test_score > 0.9


def test_many_classes_add_their_scores_like_few():
    data = hogzoo.generate(700, 70, num_splits=1)
    model, scores, gains = trainer_for("hog-plus", data).model, torch.randn(4, 140), [2.0, -3.0]
    added = model._add_scores(torch.ones(4, 70), scores, torch.tensor(gains))
    assert_close(added, 1 + 2 * scores[:, :70] - 3 * scores[:, 70:])


def test_training_nodes_keep_their_folds_when_others_leave_the_graph():
    graph = labelled(GRAPHS["random"]())
    ids, rest = [f"n{node}" for node in range(24)], graph.subgraph(torch.arange(2, 24))
    run = hogzoo.train("hog-plus", replace(hogzoo.load(graph), node_ids=ids), epochs=1)
    moved = transfer(run, replace(hogzoo.load(rest), node_ids=ids[2:]))
    assert torch.equal(moved.problem.inputs["fold"][moved.rows], run.problem.inputs["fold"][2:])


@pytest.mark.parametrize("filled", [1, 0.1], ids=["dense", "sparse"])
def test_small_features_are_learned_like_larger_ones(filled, tmp_path):
    data = hogzoo.generate(120, 3, num_features=80, num_splits=1)
    kept = torch.rand(120, 80, generator=torch.Generator().manual_seed(0)) < filled
    x = 3 * torch.nn.functional.normalize(data.features * kept)

    def predicted(factor, **settings):
        scaled, out = replace(data, features=factor * x), tmp_path / "run"
        hogzoo.train("hog-plus", scaled, epochs=3, out=out, overwrite=True, **settings)
        return hogzoo.load_run(out).predict()

    assert_close(predicted(1 / 64), predicted(1, enlarge=False))
    assert_close(predicted(8), predicted(8, enlarge=False))
    assert not torch.allclose(predicted(1 / 64, enlarge=False), predicted(1), atol=1e-3)


def test_the_network_trains_for_less_long_beside_trees():
    data = hogzoo.generate(1100, 2, num_splits=1)

    def lengths(**settings):
        config = trainer_for("hog-plus", data, **settings).config
        return config.epochs, config.patience

    assert [lengths(), lengths(trees=False)] == [(500, 30), (500, 50)]
    assert [lengths(batch_size=8), lengths(batch_size=8, trees=False)] == [(5, 5), (30, 5)]
    assert lengths(batch_size=8, epochs=40, patience=9) == (40, 9)
