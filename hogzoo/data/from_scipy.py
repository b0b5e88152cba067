"""A SciPy adjacency matrix, with features and labels given beside it."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.from_dgl import to_array, to_features
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.wording import NO_WEIGHTS
from hogzoo.errors import DataError

NAME = "SciPy matrix"


def read_matrix(matrix: sp.spmatrix, features: Any, labels: Any, options: ReadOptions) -> RawData:
    """A non-zero in row i and column j is an edge from i to j."""
    count = matrix.shape[0]
    if matrix.shape != (count, count):
        raise DataError(f"{NAME}: an adjacency matrix is square, not of shape {matrix.shape}.")
    if labels is None and options.needs_labels:
        raise DataError(f"{NAME}: pass labels=, with a class for each node.")
    labels = np.full(count, UNLABELLED) if labels is None else labels
    classes = to_array(labels) if isinstance(labels, Tensor) else np.asarray(labels)
    if classes.shape[:1] != (count,):
        raise DataError(f"{NAME}: there are {count} nodes, and labels of shape {classes.shape}.")
    if isinstance(features, Tensor):
        features = to_features(features)
    elif features is not None and not sp.issparse(features):
        features = np.asarray(features)
    entries = sp.coo_array(matrix)
    present = entries.data != 0
    is_weighted = (entries.data[present] != 1).any()
    return RawData(
        NAME,
        entries.row[present],
        entries.col[present],
        features,
        classes,
        notes=(f"Each non-zero is an edge. {NO_WEIGHTS}",) if is_weighted else (),
    )
