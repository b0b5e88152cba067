"""What explaining means for each task."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Task
from hogzoo.core.task import Classification, MultiLabel, Regression


@dataclass(frozen=True)
class View:
    pictures: tuple[str, ...]
    """The page's sections on the scored nodes."""
    quantity: str
    """What influence is measured on. ``{}`` is the name of the output column."""
    measure: Callable[[Task, Tensor, int], Tensor]
    """That quantity, from one node's outputs and the column."""
    colours: Callable[[Tensor], np.ndarray]
    """One class or number for each node, from their targets."""


def _log_odds(task: Task, outputs: Tensor, column: int) -> Tensor:
    return outputs[column] - torch.cat([outputs[:column], outputs[column + 1 :]]).logsumexp(0)


def _rarest_label(targets: Tensor) -> np.ndarray:
    """-1 for a node without any."""
    has = (targets == 1).numpy()
    return np.where(has.any(1), np.where(has, has.sum(0), np.inf).argmin(1), -1)


VIEWS = {
    Classification.name: View(
        ("confusion", "precision-recall", "calibration"),
        "the log-odds of the predicted class",
        _log_odds,
        Tensor.numpy,
    ),
    MultiLabel.name: View(
        ("labels", "precision-recall", "calibration"),
        "the log-odds of the likeliest label, {}",
        lambda task, outputs, column: outputs[column],
        _rarest_label,
    ),
    Regression.name: View(
        ("residuals",),
        "the prediction",
        lambda task, outputs, column: task.values(outputs[None])[0, column],
        Tensor.numpy,
    ),
}
