"""HOG-GCN against the paper's equations, written densely in float64."""

import dgl
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy, one_hot

import hogzoo
from hogzoo.graph import k_hop_graph
from hogzoo.models import hog_gcn
from hogzoo.models.hog_gcn import LABEL_FLOOR
from hogzoo.nn import MLP, HOGConv, use_backend
from hogzoo.sampling import Scored
from hogzoo.training.objective import Objective
from tests.graphs import (
    GRAPHS,
    assert_close,
    dense_adjacency,
    dense_weights,
    labelled,
    rw,
    trainer_for,
)

SETTINGS = {"alpha": 0.8, "beta": 0.3, "mu": 0.9, "xi": 1.2, "lambda": 0.6, "gamma": 0.4}
SMALL = {"hidden": 10, "mlp_hidden": 12, "dropout": 0, "input_dropout": 0}


def equations(graph, pairs, weights, config):
    x, labels, train = (graph.ndata[key] for key in ("feat", "label", "train_mask"))
    x, adjacency = x.double(), dense_adjacency(graph)
    walks = sum(adjacency.matrix_power(hop + 1) for hop in range(config.k))
    hidden = (x @ weights["mlp.layers.0.weight"] + weights["mlp.layers.0.bias"]).relu()
    attribute_logits = hidden @ weights["mlp.layers.1.weight"] + weights["mlp.layers.1.bias"]
    beliefs, topology = attribute_logits.softmax(1), dense_weights(pairs, weights["log_t"].exp())
    homophily = config.alpha * beliefs @ beliefs.T + config.beta * topology
    y = one_hot(labels).double() * train[:, None]
    for _ in range(config.lp_steps):
        y = rw(walks * topology) @ y
    z = x
    for layer in range(config.layers):
        z = z.relu() if layer else z
        neighbours = rw(walks * homophily) @ z @ weights[f"convs.{layer}.neighbour_weight"]
        z = config.mu * z @ weights[f"convs.{layer}.ego_weight"] + config.xi * neighbours
    terms = (1, z), (config.lambda_, attribute_logits), (config.gamma, (y + LABEL_FLOOR).log())
    loss = sum(weight * cross_entropy(logits[train], labels[train]) for weight, logits in terms)
    return z, loss, homophily


def check_against_equations(graph, backend, **settings):
    trainer = trainer_for("hog-gcn", graph, **SETTINGS, **SMALL, **settings)
    model, problem, targets = trainer.model, trainer.problem, trainer.targets
    model.log_t.data.normal_(generator=torch.Generator().manual_seed(0))
    weights = {name: p.detach().double().requires_grad_() for name, p in model.named_parameters()}
    logits, loss, _ = equations(graph, problem.relations["pairs"].graph, weights, model.config)
    loss.backward()
    scored = Scored(problem.whole(), targets.train, targets.train)
    with use_backend(backend):
        actual_loss = Objective(model.train(), targets.task)(scored, targets.train_labels)
        assert_close(model.eval()(problem.whole()).logits, logits)
    actual_loss.backward()
    assert_close(actual_loss, loss)
    for name, parameter in model.named_parameters():
        assert_close(parameter.grad, weights[name].grad)


@pytest.mark.parametrize("backend", ["dgl", "numba"])
@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("sparse", [False, True])
def test_logits_loss_and_all_gradients(backend, name, sparse):
    check_against_equations(labelled(GRAPHS[name](), sparse=sparse), backend)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs Triton's interpreter")
@pytest.mark.parametrize("name", ["isolated nodes", "hub", "no edges", "int32"])
def test_the_same_in_triton(name):
    pytest.importorskip("triton")
    check_against_equations(labelled(GRAPHS[name]()), "triton")


@pytest.mark.parametrize(("k", "layers", "lp_steps"), [(1, 1, 1), (3, 3, 1), (2, 2, 4)])
def test_other_depths(k, layers, lp_steps):
    graph = labelled(GRAPHS["random"]())
    check_against_equations(graph, "numba", k=k, layers=layers, lp_steps=lp_steps)


@pytest.mark.parametrize("batch_size", [0, 4])
def test_a_trained_model_hands_back_t_and_h(batch_size):
    graph = labelled(GRAPHS["random"]())
    run = hogzoo.train("hog-gcn", graph, device="cpu", epochs=5, batch_size=batch_size, **SMALL)
    pairs = run.graph()
    weights = {name: weight.double() for name, weight in run.model.state_dict().items()}
    logits, _, homophily = equations(graph, pairs, weights, run.config)
    src, dst = pairs.edges()
    assert_close(pairs.edata["H"], homophily[dst, src])
    assert_close(pairs.edata["T"], weights["log_t"].exp())
    assert pairs.edata["T"].std() > 0
    assert_close(run.predict(), logits.softmax(1))


@pytest.mark.parametrize("backend", ["dgl", "numba"])
@pytest.mark.parametrize("name", GRAPHS)
def test_theorem_1_propagation_does_not_raise_the_energy(backend, name):
    torch.manual_seed(0)
    pairs, affinity = k_hop_graph(GRAPHS[name]()), torch.rand(24, 24, dtype=torch.float64)
    src, dst = (ends.long() for ends in pairs.edges())
    pairs.edata["H"] = (affinity + affinity.T)[dst, src]
    conv = HOGConv(5, 5, mu=0, backend=backend).double()
    conv.neighbour_weight.data.copy_(torch.eye(5))
    z, energies = torch.randn(24, 5, dtype=torch.float64), []
    for _ in range(10):
        distances = (z[src] - z[dst]).square().sum(1)
        energies.append((pairs.edata["A"] * pairs.edata["H"] * distances).sum())
        z = conv(pairs, z).detach()
    assert (torch.stack(energies).diff() <= 1e-12).all()
    assert energies[-1] <= energies[0] / 2


def test_hidden_labels_are_not_propagated_and_only_they_are_scored():
    trainer = trainer_for("hog-gcn", labelled(GRAPHS["random"]()), hide_labels=0.5, **SMALL)
    torch.manual_seed(0)
    state = trainer.model.train().encode(dict(trainer.problem.inputs))
    hidden = state["hidden"]
    shown = (trainer.problem.inputs["labels"] >= 0) & ~hidden
    assert 0 < shown.sum() < len(trainer.targets.train)
    assert torch.equal(state["Y"].sum(1), shown.float())
    assert trainer.model.decode(state).heads["labels"].mask is hidden


def test_h_is_higher_between_held_out_nodes_of_one_class():
    run = hogzoo.train("hog-gcn", "demo", device="cpu", epochs=60)
    pairs, labels, val = run.graph(), run.data.labels, run.data.splits[0].val
    src, dst = pairs.edges()
    held_out, alike = (
        torch.isin(src, val) & torch.isin(dst, val) & (src != dst),
        labels[src] == labels[dst],
    )
    assert roc_auc_score(alike[held_out], pairs.edata["H"][held_out]) > 0.75


@pytest.mark.parametrize("width", [8, 200])  # the wide features are sparse
@pytest.mark.parametrize("fanout", [3, -1])
def test_the_parts_gradients_average_to_that_of_the_whole_sample(monkeypatch, fanout, width):
    monkeypatch.setattr(hog_gcn, "THINNED_FROM", 1)
    graph = labelled(dgl.rand_graph(200, 600))
    graph.ndata["feat"] = torch.randn(200, width) * (torch.rand(200, width) < 8 / width)
    trainer = trainer_for("hog-gcn", graph, batch_size=8, **SMALL)
    model, nodes = trainer.model.train(), trainer.targets.train[:8]
    batch = trainer.problem.around(nodes, [fanout] * 2, np.random.default_rng(0))

    def loss_and_gradients(parts, drawn):
        model.config = model.config.model_copy(update={"gradient_parts": parts})
        monkeypatch.setattr(torch, "randint", lambda *_: drawn)
        loss = Objective(model, trainer.targets.task)(Scored(batch, nodes), trainer.labels[nodes])
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return torch.cat([loss[None], *(each.to_dense().flatten() for each in gradients)])

    whole = loss_and_gradients(1, 0)
    each = torch.stack([loss_and_gradients(4, drawn) for drawn in range(4)])
    torch.testing.assert_close(each.mean(0), whole, rtol=1e-4, atol=1e-7)
    assert each[0].equal(whole) == (fanout == -1)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_one_mask_is_dropout_of_the_same_units_in_every_row(monkeypatch, layers):
    mlp, x, order = MLP(5, 8, 3, layers, 0.25), torch.randn(20, 5), torch.randperm(8)
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: order)
    expected, mask = x, torch.ones(8).index_fill(0, order[6:], 0) / 0.75
    for layer in mlp.layers:
        out = expected @ layer.weight + layer.bias
        expected = out if layer is mlp.layers[-1] else out.relu() * mask
    assert_close(mlp.with_one_mask(x), expected)
    assert mlp.eval().with_one_mask(x).equal(mlp(x))
