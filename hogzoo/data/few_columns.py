"""Whether a table with few columns should have the features of a graph that has none, too.

Where the edges say nothing more about the target, they are 72 columns of noise, and tie the model
to one graph. So a linear model on the training nodes decides.
"""

from typing import Literal

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core.task import task_of
from hogzoo.data.encoding import Embedded, Encoding, Terms, Vector, column_names
from hogzoo.data.structure import STRUCTURE_PARTS
from hogzoo.graph.matrices import adjacency

FEW_COLUMNS = 16
_MOST_NODES = 4000
_LEAST_NODES = 20
_MOST_FEATURES = 32
_MOST_TARGETS = 50
_STANDARD_ERRORS = 3
_LEAST_GAIN = 0.02


def has_few_columns(encoding: Encoding, training: np.ndarray) -> bool:
    """And enough training nodes to judge by. Text counts as many columns."""
    names = {name for item in encoding.features for name in column_names(item)}
    lists = [item for item in encoding.features if isinstance(item, Terms | Embedded | Vector)]
    count = len(names) + sum(item.size - 1 for item in lists)
    return 0 < count <= FEW_COLUMNS and len(training) >= _LEAST_NODES


def useful_structure(
    features: np.ndarray | sp.spmatrix,
    graph: dgl.DGLGraph,
    structure: np.ndarray,
    labels: Tensor,
    training: np.ndarray,
) -> Literal["roles", "positions"] | None:
    """What adds to a node's columns and its neighbours' means, which any graph model has."""
    training = training[:: len(training) // _MOST_NODES + 1]
    wanted = _target_rows(labels[torch.from_numpy(training)])
    commonest = np.argsort(-np.ravel((features != 0).sum(0)), kind="stable")[:_MOST_FEATURES]
    own = _dense(features, commonest)
    neighbours = adjacency(graph)
    degrees = np.maximum(np.diff(neighbours.indptr), 1)[:, None]
    near = neighbours @ own / degrees
    far = neighbours[training] @ near / degrees[training]
    known = np.hstack([own[training], np.abs(own[training]), near[training], far])
    best, errors = None, _held_out_errors(known, wanted)
    for choice, width in STRUCTURE_PARTS.items():
        tried = _held_out_errors(np.hstack([known, structure[training, :width]]), wanted)
        gains = errors - tried
        doubt = _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
        if gains.mean() > max(doubt, _LEAST_GAIN * errors.mean()):
            best, errors = choice, tried
    return best  # type: ignore[return-value]


def _dense(features: np.ndarray | sp.spmatrix, columns: np.ndarray) -> np.ndarray:
    if isinstance(features, np.ndarray):
        return features[:, columns]
    return sp.csc_array(features)[:, columns].toarray()


def _target_rows(labels: Tensor) -> np.ndarray:
    if not labels.is_floating_point():
        classes, sizes = labels.unique(return_counts=True)
        labels = (labels[:, None] == classes[sizes.argsort()[-_MOST_TARGETS:]]).float()
    elif labels.dim() == 1:  # as ranks, so that no outlier decides
        labels = labels.unique(return_inverse=True)[1].double()
    return task_of(labels).rows(labels).double().numpy()


def _held_out_errors(inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each node's squared error under ridge regression on all the others, at the best penalty."""
    inputs, wanted = inputs - inputs.mean(0, dtype=np.float64), wanted - wanted.mean(0)
    left, sizes, _ = np.linalg.svd(inputs, full_matrices=False)
    found = []
    for penalty in (0.1, 1, 10, 100, 1000):
        kept = left * (sizes**2 / (sizes**2 + penalty))
        leverage = (kept * left).sum(1, keepdims=True) + 1 / len(inputs)
        found.append((((wanted - kept @ (left.T @ wanted)) / (1 - leverage)) ** 2).sum(1))
    return min(found, key=np.sum)
