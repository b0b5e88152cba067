"""What holds for every registered model. Exemptions come from its ``Needs``, never its name."""

import inspect
from dataclasses import replace
from functools import cache

import dgl
import numpy as np
import pytest
import torch

import hogzoo
from hogzoo.core import Range
from hogzoo.core.task import TASKS
from hogzoo.models import MODELS
from hogzoo.models.presets import presets_for
from hogzoo.sampling import ALL
from hogzoo.training import Predictor, inference
from hogzoo.training.afterwards import after_training
from hogzoo.training.plan import BatchPlan
from tests.graphs import (
    GRAPHS,
    assert_close,
    for_task,
    labelled,
    random_weights,
    trainer_for,
    with_edge_data,
)

CPU = torch.device("cpu")
MODES = {"full-batch": {"batch_size": 0}, "mini-batch": {"batch_size": 5, "fanout": 2}}
# Accuracy, ROC-AUC and R2. The weak features of `planted` alone give an MLP 0.65, 0.85 and 0.32.
FLOORS = {"classification": 0.8, "multilabel": 0.9, "regression": 0.6}

pytestmark = pytest.mark.parametrize("name", sorted(MODELS))


def train(name, graph, **options):
    return hogzoo.train(name, graph, device="cpu", epochs=2, patience=0, **options)


def tasks_of(name):
    return [task for task, kind in TASKS.items() if MODELS[name].suits(kind(3))]


@cache
def planted(signal):
    return hogzoo.generate(300, 3, homophily=0.9, num_features=8, signal=signal, num_splits=1)


def untrained_outputs(name, data):
    model, problem = shaken(trainer_for(name, data))
    # Trees need not split on every column, so the table that they read answers for them.
    return getattr(model, "table", model)(problem.whole()).logits


def shaken(trainer):
    """Weights that start at zero or one would hide mistakes."""
    torch.manual_seed(0)
    if trainer.problem.needs.after_training:
        after_training(trainer)
    with torch.no_grad():
        for parameter in trainer.model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return trainer.model.eval(), trainer.problem


def gradients(model, logits):
    parameters = list(model.parameters())
    if not logits.requires_grad:
        return []
    probe = torch.randn(logits.shape, generator=torch.Generator().manual_seed(1))
    found = torch.autograd.grad(logits, parameters, probe, allow_unused=True)
    return [
        torch.zeros_like(parameter) if grad is None else grad.to_dense()
        for parameter, grad in zip(parameters, found, strict=True)
    ]


@pytest.mark.parametrize("mode", MODES)
def test_awkward_graphs_give_finite_probabilities_and_weights(name, mode):
    for index, make in enumerate(GRAPHS.values()):
        run = train(name, labelled(make(), sparse=index % 2 == 1), **MODES[mode])
        probabilities = run.predict()
        assert probabilities.shape == (24, 3)
        assert_close(probabilities.sum(1), torch.ones(24))
        assert all(parameter.isfinite().all() for parameter in run.model.parameters())


@pytest.mark.parametrize("sparse", [False, True])
def test_full_fan_out_gives_the_whole_graphs_outputs_and_gradients(name, sparse):
    model, problem = shaken(trainer_for(name, labelled(GRAPHS["random"](), sparse=sparse)))
    # A subgraph is exact only when it has every node.
    nodes = torch.randperm(24)[: 24 if problem.needs.whole_graph else 5]
    batch = problem.around(nodes, [ALL] * problem.needs.steps, np.random.default_rng(0))
    whole, sampled = model(problem.whole()).logits[nodes], model(batch).logits
    assert_close(sampled, whole, 1e-3)
    for actual, expected in zip(gradients(model, sampled), gradients(model, whole), strict=True):
        assert_close(actual, expected, 3e-3)


@pytest.mark.parametrize("sparse", [False, True])
def test_inference_in_small_chunks_gives_the_whole_graphs_outputs(name, sparse, monkeypatch):
    monkeypatch.setattr(inference, "CHUNK_EDGES", 32)
    monkeypatch.setattr(inference, "CHUNK_NODES", 4)
    model, problem = shaken(trainer_for(name, labelled(GRAPHS["random"](), sparse=sparse)))
    nodes = torch.randperm(24)[: 24 if problem.needs.whole_graph else 9]
    plan = BatchPlan(CPU, "numba", 24, (ALL, ALL), approximate=problem.needs.whole_graph)
    expected = Predictor(model, problem, replace(plan, batch_size=0)).logits(nodes)
    assert_close(Predictor(model, problem, plan).logits(nodes), expected, 1e-3)


def test_dgl_back_end_gives_the_same_outputs_and_gradients(name):
    model, problem = shaken(trainer_for(name, labelled(GRAPHS["hub"](), sparse=True)))
    fused = model(problem.whole()).logits
    with hogzoo.nn.use_backend("dgl"):
        plain = model(problem.whole()).logits
    assert_close(fused, plain, 1e-3)
    for actual, expected in zip(gradients(model, fused), gradients(model, plain), strict=True):
        assert_close(actual, expected, 3e-3)


@pytest.mark.parametrize("mode", MODES)
def test_test_targets_change_no_prediction_in_any_task(name, mode):
    for task in tasks_of(name):
        data = for_task(hogzoo.load(labelled(GRAPHS["random"]())), task)
        test, labels = data.split(0).test, data.labels.clone()
        labels[test] = labels[test.roll(1)] * (3 if task == "regression" else 1)
        scrambled = replace(data, labels=labels)
        first, second = (train(name, d, **MODES[mode]).predict() for d in (data, scrambled))
        assert first.shape == (24, data.num_classes)
        assert torch.equal(first, second), task


def test_it_learns_each_task_on_a_planted_graph(name):
    """A model that reads edges gets features too weak to reach the floor without them."""
    needs = MODELS[name].needs(MODELS[name].Config())
    data = planted(1.2 if needs.relations or needs.node_inputs else 4)
    for task in tasks_of(name):
        run = hogzoo.train(name, for_task(data, task), device="cpu", epochs=40)
        assert run.test_score > FLOORS[task], task


def test_weights_matter_as_declared_and_their_unit_does_not(name):
    graph = labelled(GRAPHS["random"]())
    weight = random_weights(graph)
    plain, ones, weighted, *scaled = (
        untrained_outputs(name, with_edge_data(graph, values))
        for values in (None, torch.ones(50), weight, weight * 1e34, weight * 1e-36)
    )
    assert torch.equal(plain, ones)
    assert torch.equal(plain, weighted) != MODELS[name].needs(MODELS[name].Config()).uses_weights
    for outputs in scaled:
        assert_close(outputs, weighted, 1e-3)


@pytest.mark.parametrize("mode", MODES)
def test_zero_and_wild_weights_give_finite_predictions(name, mode):
    graph = labelled(GRAPHS["random"]())
    for weight in (torch.zeros(50), torch.tensor([0, 1e-44, 1, 3e38, 3e38]).repeat(10)):
        assert train(name, with_edge_data(graph, weight), **MODES[mode]).predict().isfinite().all()


def test_types_matter_as_declared_and_parallel_edges_count_once(name):
    graph = labelled(GRAPHS["random"]())
    doubled = labelled(dgl.add_edges(GRAPHS["random"](), *(ends[:20] for ends in graph.edges())))
    typed = with_edge_data(doubled, types=torch.arange(70) // 50)
    same = torch.equal(*(untrained_outputs(name, d) for d in (with_edge_data(graph), typed)))
    assert same != MODELS[name].needs(MODELS[name].Config()).uses_types


def test_validation_labels_are_never_an_input(name):
    graph, scrambled = (labelled(GRAPHS["random"]()) for _ in range(2))
    val = graph.ndata["val_mask"]
    scrambled.ndata["label"][val] = (graph.ndata["label"][val] + 1) % 3
    first, second = (trainer_for(name, data) for data in (graph, scrambled))
    assert [first.epoch().loss for _ in range(2)] == [second.epoch().loss for _ in range(2)]
    assert torch.equal(first.logits(torch.arange(24)), second.logits(torch.arange(24)))


@pytest.mark.parametrize("mode", MODES)
def test_every_parameter_is_trained(name, mode):
    data = hogzoo.generate(60, 3, num_features=6, degree=6, directed=True, num_splits=1)
    trainer = trainer_for(name, data, weight_decay=0, **MODES[mode])
    reached = set()
    for key, parameter in trainer.model.named_parameters():
        parameter.register_hook(
            lambda grad, key=key: reached.add(key) if grad.to_dense().any() else None
        )
    for number in (1, 2, 3):
        trainer.train_pass(number)
    assert reached == {key for key, _ in trainer.model.named_parameters()}


@pytest.mark.parametrize("sparse", [False, True])
def test_inputs_are_not_changed(name, sparse):
    graph = labelled(GRAPHS["loops and repeats"](), sparse=sparse)
    data = hogzoo.load(graph)

    def snapshot():
        own = [*graph.edges(), *(graph.ndata[key] for key in graph.ndata), *data.graph.edges()]
        return [t.clone() for t in (*own, data.features.to_dense(), data.labels)]

    before = snapshot()
    train(name, data).predict()
    assert all(torch.equal(*pair) for pair in zip(before, snapshot(), strict=True))
    assert not {*graph.edata, *data.graph.edata, *data.graph.ndata}


def test_search_space_and_presets_are_valid_settings(name):
    model = MODELS[name]
    assert model.search_space
    for key, values in model.search_space.items():
        for value in values[:2] if isinstance(values, Range) else values:
            assert model.Config.parse({key: value}).as_dict()[key] == value
    named = {info.name for info in hogzoo.list_datasets()}
    for preset in presets_for(name).values():
        assert preset.data in named
        model.Config.parse(preset.settings)


def test_docstring_starts_with_a_one_line_summary(name):
    assert inspect.cleandoc(MODELS[name].__doc__).split("\n")[0].endswith(".")
