"""``torch.func`` and forward-mode autograd, against the hand-written gradients."""

import pytest
import torch
from torch.autograd import forward_ad

from hogzoo.nn import (
    MLP,
    AttentionConv,
    HOGConv,
    edge_dot,
    edge_softmax,
    normalise_rows,
    weighted_sum,
)
from tests.graphs import GRAPHS, assert_close

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit")


@pytest.fixture(
    params=["sum", "weights", "dot", "normalise", "softmax", "hog", "attention", "mlp", "sparse"]
)
def function(request):
    """Of a 24 x 5 matrix, on a graph that has not been used yet."""
    torch.manual_seed(0)
    graph, words = GRAPHS["random"](), torch.randn(7, 24).relu().to_sparse()
    hog, attention, mlp = HOGConv(5, 3), AttentionConv(5, 4, 2), MLP(5, 8, 2)
    first = MLP(24, 0, 5, layers=1).layers[0]
    return {
        "sum": lambda x: weighted_sum(graph, x, None),
        "weights": lambda x: weighted_sum(graph, x, x[:10].flatten()),
        "dot": lambda x: edge_dot(graph, x, x),
        "normalise": lambda x: normalise_rows(graph, x[:10].flatten().exp()),
        "softmax": lambda x: edge_softmax(graph, x[:20].reshape(50, 2)),
        "hog": lambda x: hog(graph, x, x[:10].flatten().exp()),
        "attention": lambda x: attention(graph, x),
        "mlp": mlp,
        "sparse": lambda x: torch.func.functional_call(first, {"weight": x}, (words,)),
    }[request.param]


def test_every_way_gives_the_same_derivatives(function):
    x, direction = torch.randn(2, 24, 5)
    _, along = torch.func.jvp(function, (x,), (direction,))
    jacobian = torch.autograd.functional.jacobian(function, x)
    assert_close(along, (jacobian * direction).sum((-2, -1)))
    with forward_ad.dual_level():
        dual = function(forward_ad.make_dual(x, direction))
        assert_close(forward_ad.unpack_dual(dual).tangent, along)
    assert_close(torch.func.jacrev(function)(x), jacobian)
    assert_close(torch.func.jacfwd(function)(x), jacobian)


def test_vmap(function):
    batch = torch.randn(3, 24, 5)
    assert_close(torch.vmap(function)(batch), torch.stack([*map(function, batch)]))


def test_second_derivatives():
    graph, x = GRAPHS["random"](), torch.randn(24, 2)

    def energy(x, backend="auto"):
        return weighted_sum(graph, x, None, backend).pow(3).sum()

    wanted = torch.autograd.functional.hessian(lambda x: energy(x, "dgl"), x)
    assert_close(torch.func.hessian(energy)(x), wanted)
