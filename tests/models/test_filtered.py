"""MLP(f(A) MLP(X)), and SGC, APPNP and GPR-GNN as its cases."""

import math

import dgl
import pytest
import torch

import hogzoo
from hogzoo.errors import SettingError
from hogzoo.graph import Neighbours
from hogzoo.models.filtered import Filtered
from tests.graphs import GRAPHS, assert_close, dense_adjacency, labelled, rw, sym, trainer_for
from tests.models.dense_forms import affine, assert_matches_formula


def mlp(module, x):
    for index, layer in enumerate(getattr(module, "layers", [])):
        x = affine(layer, x.relu() if index else x)
    return x


def smoother(graph):
    return sym(dense_adjacency(graph) + torch.eye(graph.num_nodes()))


class Heat(Filtered):
    @classmethod
    def coefficients(cls, config):
        return [math.exp(-1) / math.factorial(k) for k in range(config.hops + 1)]

    @classmethod
    def operator(cls, config):
        return Neighbours("row", direction="in")


@pytest.mark.parametrize(("before", "after"), [(2, 0), (1, 2), (0, 2)])
def test_a_users_filter_is_the_matrix_function(before, after):
    def formula(model, graph, x):
        heat = torch.matrix_exp(rw(dense_adjacency(graph, directed=True)) - torch.eye(24))
        return mlp(model.after, heat @ mlp(model.before, x))

    assert_matches_formula(Heat, formula, layers_before=before, layers_after=after)


def test_sgc_is_a_linear_layer_on_precomputed_features():
    def formula(model, graph, x):
        return affine(model.after.layers[0], smoother(graph).matrix_power(3) @ x)

    assert_matches_formula("sgc", formula, hops=3)
    assert not trainer_for("sgc", labelled(GRAPHS["random"]())).problem.needs.steps


def test_appnp_matches_dgl():
    def formula(model, graph, x):
        looped = dgl.graph(tuple(smoother(graph).nonzero().T))
        return dgl.nn.APPNPConv(6, 0.2)(looped, mlp(model.before, x).float())

    assert_matches_formula("appnp", formula, hops=6, alpha=0.2)


@pytest.mark.parametrize(("before", "after"), [(2, 0), (0, 1)])
def test_gpr_gnn_weighs_each_power(before, after):
    def formula(model, graph, x):
        f = sum(weight * smoother(graph).matrix_power(k) for k, weight in enumerate(model.filter))
        return mlp(model.after, f @ mlp(model.before, x))

    assert_matches_formula("gpr-gnn", formula, hops=4, layers_before=before, layers_after=after)


def test_gpr_gnn_starts_at_pagerank_and_its_weights_escape_decay():
    trainer = trainer_for("gpr-gnn", labelled(GRAPHS["random"]()), hops=3, alpha=0.5)
    assert trainer.model.report() == {"own weight": 0.5, "1-hop": 0.25, "further": 0.25}
    trainer.model.filter.grad = torch.zeros(4)
    trainer.updates.optimiser.step()
    assert_close(trainer.model.filter, torch.tensor([0.5, 0.25, 0.125, 0.125]))


def test_a_model_without_layers_is_refused():
    with pytest.raises(SettingError, match="cannot both be 0"):
        hogzoo.train("appnp", labelled(GRAPHS["random"]()), layers_before=0)
