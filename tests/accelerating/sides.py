"""Graphs of each kind, and running one function with DGL alone and under accelerate()."""

import dgl
import torch
from torch.utils._pytree import tree_flatten

import hogzoo
from hogzoo.accelerating.switch import noting_routes


def ends(sources, destinations, count, seed=0):
    rng = torch.Generator().manual_seed(seed)
    return tuple(torch.randint(size, (count,), generator=rng) for size in (sources, destinations))


def _covering(sources, destinations):
    src, dst = ends(sources, destinations, 60)
    return torch.cat([src, torch.arange(destinations)]), torch.cat(
        [dst, torch.arange(destinations)]
    )


GRAPHS = {
    "graph": lambda: dgl.graph(_covering(14, 14)),
    "isolated nodes": lambda: dgl.graph(ends(9, 9, 30), num_nodes=14).int(),
    "block": lambda: dgl.create_block(_covering(17, 8), 17, 8),
    "bipartite": lambda: dgl.heterograph({("a", "to", "b"): ends(6, 10, 40)}, {"a": 7, "b": 12}),
}


def heterograph(few=3):
    relations = {
        ("a", "one", "b"): ends(7, 5, 30, 1),
        ("b", "two", "b"): ends(6, 5, 20, 2),
        ("c", "three", "a"): ends(4, 7, 25, 3),
        ("c", "few", "b"): ends(4, 5, few, 4),
    }
    return dgl.heterograph(relations, {"a": 7, "b": 6, "c": 4})


def random(*shape, dtype=torch.float32):
    rng = torch.Generator().manual_seed(hash(shape) % 1000)
    return torch.randn(shape, generator=rng, dtype=dtype).requires_grad_()


def with_gradients(compute, inputs, order=1):
    """``compute()``, the gradients of a loss on it, and for order 2, those of a loss on these."""
    torch.manual_seed(0)
    results = last = [leaf for leaf in tree_flatten(compute())[0] if leaf.numel()]
    for more in reversed(range(order)):
        finite = [value.masked_fill(value.isinf(), 0) for value in last if value.requires_grad]
        if finite:
            loss = sum(
                (value * random(*value.shape).detach().to(value)).sin().sum() for value in finite
            )
            found = torch.autograd.grad(loss, inputs, create_graph=more > 0, allow_unused=True)
            last = [
                torch.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)
            ]
            results = results + last
    return results


def compare(compute, inputs, order=1, tolerance=2e-4):
    """Check values and gradients against DGL's, and name the routes that did not give way to it."""
    expected, routes = with_gradients(compute, inputs, order), set()
    with hogzoo.accelerate(), noting_routes(routes):
        found = with_gradients(compute, inputs, order)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
    return {route.__name__ for route in routes}
