import dgl
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from hogzoo.nn import use_backend
from hogzoo.nn.pairs import DynamicAttentionConv
from tests.graphs import GRAPHS, assert_close, dense_weights, labelled, trainer_for


def dense_form(conv, counts, feat):
    theirs, own = (
        (feat @ w).unflatten(1, (conv.heads, -1)) for w in (conv.weight, conv.dst_weight)
    )
    scores = (functional.leaky_relu(own[:, None] + theirs, 0.2) * conv.scorer).sum(3)
    masses = counts[:, :, None] * scores.exp()
    shares = masses / masses.sum(1, keepdim=True).clamp(min=1e-30)
    return torch.einsum("vuh,uhc->vhc", shares, theirs).flatten(1) + conv.bias


@pytest.mark.parametrize("backend", ["numba", "torch", "dgl"])
@pytest.mark.parametrize("graph", ["isolated nodes", "hub", "loops and repeats"])
@pytest.mark.parametrize(("heads", "width"), [(3, 12), (2, 140)])
def test_the_layer_is_the_papers_formula(backend, graph, heads, width):
    graph, conv = GRAPHS[graph](), DynamicAttentionConv(5, width, heads).double()
    feat = torch.randn(graph.num_nodes(), 5, dtype=torch.float64, requires_grad=True)
    with use_backend(backend):
        out = conv(graph, feat)
    expected = dense_form(conv, dense_weights(graph, torch.ones(graph.num_edges())), feat)
    assert_close(out, expected, 1e-9)
    grads = (
        torch.autograd.grad(y.sin().sum(), [feat, *conv.parameters()]) for y in (out, expected)
    )
    torch.testing.assert_close(*grads)


def test_training_holds_nothing_of_size_edges_by_width():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            out = func(*args, **(kwargs or {}))
            self.size = max(
                [self.size, *(t.numel() for t in tree_flatten(out)[0] if torch.is_tensor(t))]
            )
            return out

    graph = labelled(dgl.rand_graph(60, 2000))
    trainer = trainer_for("gatv2", graph, hidden=64, heads=4)
    batch = trainer.problem.whole()
    with Largest() as largest:
        trainer.model(batch).logits.sum().backward()
    assert largest.size == 4 * batch.steps[0]["edges"].graph.num_edges()
