"""Weighing the outputs of models that were fitted apart."""

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Examples, Task

# As a loss summed over the nodes, so that it matters only where they are few.
_PULL = 2.0


def best_blend(task: Task, parts: Tensor, examples: Examples, usual: Tensor | None = None) -> Tensor:
    """Weights of zero or more for the last axis of ``parts``, drawn a little towards ``usual``."""
    from scipy.optimize import minimize

    usual = torch.tensor([0.5, 0.5, 0.0]) if usual is None else usual
    parts, weights = parts.double(), examples.class_weight

    @torch.enable_grad()
    def loss_and_slopes(blend: np.ndarray) -> tuple[float, np.ndarray]:
        tried = torch.tensor(blend, requires_grad=True)
        loss = task.loss(parts @ tried, examples.targets, None, None if weights is None else weights.double())
        loss = loss + _PULL / len(parts) * (tried - usual).square().sum()
        return loss.item(), torch.autograd.grad(loss, tried)[0].numpy()

    found = minimize(loss_and_slopes, usual.numpy(), jac=True, bounds=[(0, None)] * len(usual))
    return torch.from_numpy(found.x)
