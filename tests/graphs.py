"""Awkward graphs, and dense float64 forms of them for oracles."""

from dataclasses import replace

import dgl
import torch

import hogzoo
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer

NODES = 24


def _random_ends(count, below, seed):
    return tuple(torch.randint(below, (2, count), generator=torch.Generator().manual_seed(seed)))


def _hub():
    spokes, (src, dst) = torch.arange(1, NODES), _random_ends(10, NODES, 1)
    return torch.cat([spokes, src]), torch.cat([torch.zeros_like(spokes), dst])


GRAPHS = {
    "random": lambda: dgl.graph(_random_ends(50, NODES, 0), num_nodes=NODES),
    "isolated nodes": lambda: dgl.graph(_random_ends(20, NODES // 2, 2), num_nodes=NODES),
    "hub": lambda: dgl.graph(_hub(), num_nodes=NODES),
    "no edges": lambda: dgl.graph(([], []), num_nodes=NODES),
    "int32": lambda: dgl.graph(_random_ends(50, NODES, 3), num_nodes=NODES).int(),
    "loops and repeats": lambda: dgl.graph(_random_ends(120, 8, 4), num_nodes=NODES),
}


def labelled(graph, features=6, classes=3, sparse=False, seed=0):
    """``graph`` with random features, and classes and masks that take turns."""
    rng, nodes = torch.Generator().manual_seed(seed), torch.arange(graph.num_nodes())
    feat = torch.randn(len(nodes), 120 if sparse else features, generator=rng)
    if sparse:
        feat = feat.abs() * (torch.rand(feat.shape, generator=rng) < 0.08)
    part = nodes // classes % 4
    graph.ndata.update(
        feat=feat,
        label=nodes % classes,
        train_mask=part < 2,
        val_mask=part == 2,
        test_mask=part == 3,
    )
    return graph


def with_edge_data(graph, weight=None, types=None, node_types=None):
    """The data set of a ``labelled`` graph, with its very edges and these values."""
    bare, names = dgl.graph(graph.edges(), num_nodes=graph.num_nodes()), {}
    if weight is not None:
        bare.edata["weight"] = weight.float()
    for frame, key, name, values in (
        (bare.edata, dgl.ETYPE, "edge_types", types),
        (bare.ndata, dgl.NTYPE, "node_types", node_types),
    ):
        if values is not None:
            frame[key], names[name] = values, tuple(map(str, range(int(values.max()) + 1)))
    return replace(hogzoo.load(graph), graph=bare, **names)


def random_weights(graph):
    """In the thousands, with some zeros."""
    drawn = torch.rand(graph.num_edges(), generator=torch.Generator().manual_seed(0))
    return 5000 * drawn * (drawn > 0.15)


def for_task(data, task):
    """With targets of that task made from the classes, which are at least three."""
    labels = data.labels
    if task == "multilabel":
        rows = torch.stack([labels == 0, labels < 2, labels == 1], 1).float()
        rows[::7, 2] = torch.nan
        return replace(data, labels=rows, num_classes=3, class_names=None, metric="roc-auc")
    if task == "regression":
        numbers = 1000 + 50 * labels.double()
        return replace(data, labels=numbers, num_classes=1, class_names=None, metric="r2")
    return data


def dense_weighted(graph, weight, directed=False):
    """At (v, u), the largest weight of an edge u -> v; no self-loops."""
    matrix = torch.zeros(graph.num_nodes(), graph.num_nodes(), dtype=torch.float64)
    for u, v, value in zip(*graph.edges(), weight.tolist(), strict=True):
        matrix[v, u] = max(matrix[v, u], value)
    return (matrix if directed else torch.maximum(matrix, matrix.T)).fill_diagonal_(0)


def row_means(matrix):
    return (matrix.sum(1) / (matrix > 0).sum(1)).nan_to_num(1)


def dense_adjacency(graph, directed=False):
    """A one at (v, u) for an edge u -> v; no self-loops."""
    src, dst = (ends.long() for ends in graph.edges())
    matrix = torch.zeros(graph.num_nodes(), graph.num_nodes(), dtype=torch.float64)
    matrix[dst, src] = 1
    return (matrix if directed else torch.maximum(matrix, matrix.T)).fill_diagonal_(0)


def dense_weights(graph, weight):
    """Destinations x sources, with repeated edges summed."""
    src, dst = (ends.long() for ends in graph.edges())
    empty = weight.new_zeros(graph.num_dst_nodes(), graph.num_src_nodes())
    return empty.index_put((dst, src), weight, accumulate=True)


def rw(matrix):
    sums = matrix.sum(1, keepdim=True)
    return matrix / torch.where(sums == 0, 1, sums)


def sym(matrix):
    sums = matrix.sum(1)
    scale = torch.where(sums == 0, 1, sums) ** -0.5
    return scale[:, None] * matrix * scale


def trainer_for(model, data, *, backend="auto", batch_size=0, fanout=None, **settings):
    """An untrained model with its problem: ``trainer.model(trainer.problem.whole())``."""
    options = {"backend": backend, "batch_size": batch_size, "fanout": fanout}
    runner = Runner(
        Request.of(model, {"device": "cpu", **settings, **options}), Preparer(hogzoo.load(data))
    )
    return runner.trainer()


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(
        actual.detach().double(), expected.detach().double(), rtol=tolerance, atol=tolerance / 10
    )
