"""What the tests need to compare a model with a dense float64 formula on the same weights."""

import torch

from tests.graphs import GRAPHS, assert_close, labelled, trainer_for


def affine(layer, x):
    out = x @ layer.weight.double()
    return out if layer.bias is None else out + layer.bias.double()


def layer_norm(x, layer=None):
    centred = x - x.mean(1, keepdim=True)
    out = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
    return out if layer is None else out * layer.weight + layer.bias


def assert_matches_formula(name, formula, data=None, **settings):
    """``formula(model, graph, features)`` gives the model's logits and their gradients."""
    graph = labelled(GRAPHS["random"]()) if data is None else data.to_dgl()
    trainer = trainer_for(name, data or graph, **settings)
    model, rng = trainer.model.eval(), torch.Generator().manual_seed(0)
    parameters = list(model.parameters())
    with torch.no_grad():
        for tensor in parameters:
            tensor.add_(0.2 * torch.randn(tensor.shape, generator=rng))
    actual = model(trainer.problem.whole()).logits
    expected = formula(model, graph, graph.ndata["feat"].double())
    assert_close(actual, expected, 1e-3)
    probe = torch.randn(actual.shape, generator=rng)
    gradients = (torch.autograd.grad((out * probe).sum(), parameters) for out in (actual, expected))
    for pair in zip(*gradients, strict=True):
        assert_close(*pair, 3e-3)
