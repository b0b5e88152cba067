"""Weighing the outputs of models that were fitted apart."""

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Examples, Task

# These count in a loss that is summed over the nodes, so they matter where those are few.
_PULL, _WORTHWHILE = 2.0, 2.0


def best_blend(task: Task, parts: Tensor, examples: Examples) -> Tensor:
    """Weights of zero or more for the three on the last axis of ``parts``, by their loss.

    They are drawn towards the mean of the first two. The third has to help clearly, or gets zero.
    """
    from scipy.optimize import minimize

    parts, by_class = parts.double(), examples.class_weight
    by_class = None if by_class is None else by_class.double()
    usual = torch.tensor([0.5, 0.5, 0.0] if parts[:, :, 1].any() else [1.0, 0.0, 0.0]).double()

    @torch.enable_grad()
    def loss_and_slopes(blend: np.ndarray) -> tuple[float, np.ndarray]:
        tried = torch.tensor(blend, requires_grad=True)
        loss = task.loss(parts @ tried, examples.targets, None, by_class)
        loss = loss + _PULL / len(parts) * (tried - usual).square().sum()
        return loss.item(), torch.autograd.grad(loss, tried)[0].numpy()

    without, with_third = (
        minimize(loss_and_slopes, usual.numpy(), jac=True, bounds=[(0, None), (0, None), (0, most)])
        for most in (0, None)
    )
    helps = (without.fun - with_third.fun) * len(parts) > _WORTHWHILE
    return torch.from_numpy(with_third.x if helps else without.x)
