"""From an array of labels to a task's targets."""

import numpy as np
import torch
from torch import Tensor

from hogzoo.data.dataset import UNLABELLED
from hogzoo.errors import DataError

# A label above both this and the node count is an id or a measurement, not a class.
PLAUSIBLE_CLASSES = 1000
NUMERIC_KINDS = "biuf"


def as_targets(name: str, labels: np.ndarray) -> Tensor:
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise DataError(
            f"{name}: labels have shape {labels.shape}, but each node needs one class. "
            "Multi-label data is not supported; for one-hot labels, take the argmax."
        )
    if not len(labels):
        raise DataError(f"{name}: there are no nodes.")
    if labels.dtype.kind not in NUMERIC_KINDS:
        raise DataError(f"{name}: labels must be integers, not {labels.dtype}.")
    values = labels.ravel().astype(np.float64)
    values[~(values >= 0)] = UNLABELLED
    if len(fractions := values[values != np.floor(values)]):
        raise DataError(f"{name}: labels must be integers, and one is {fractions[0]:g}.")
    if values.max() > max(len(values), PLAUSIBLE_CLASSES):
        raise DataError(
            f"{name}: label {values.max():g} is too large for {len(values)} nodes. "
            "Number the classes from 0."
        )
    return torch.from_numpy(values.astype(np.int64))
