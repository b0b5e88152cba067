"""Adam's updates, in place."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hogzoo.kernels import ops
from hogzoo.kernels.backends import choose_backend

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class Tables(NamedTuple):
    value: Tensor
    grad: Tensor
    mean: Tensor
    square: Tensor


@dataclass(frozen=True)
class AdamStep:
    """What ``torch.optim.Adam`` does at its ``number``-th step, or ``AdamW`` if ``decoupled``."""

    number: int
    lr: float
    weight_decay: float
    decoupled: bool

    def apply(self, parameters: Sequence[Tables]) -> None:
        """They have one type and device. Of a sparse gradient, only the listed entries move."""
        together = []
        for tables in parameters:
            if tables.grad.is_sparse:
                self._sparse(tables)
            elif tables.value.is_cuda and all(table.is_contiguous() for table in tables):
                together.append(tables)
            else:
                self._alone(tables)
        if together:
            self._in_one_launch(together)

    def _rates(self) -> tuple[float, ...]:
        # Both bias corrections fold into the step size and epsilon.
        root = sqrt(1 - BETAS[1] ** self.number)
        size, decay = self.lr * root / (1 - BETAS[0] ** self.number), self.weight_decay
        decays = (0.0, 1 - self.lr * decay) if self.decoupled else (decay, 1.0)
        return size, *BETAS, EPSILON * root, *decays

    def _in_one_launch(self, parameters: list[Tables]) -> None:
        # The operations behind torch's ``fused=True``, whose wrapper imports its compiler.
        fused: Any = torch._fused_adamw_ if self.decoupled else torch._fused_adam_
        number = parameters[0].value.new_full((), self.number, dtype=torch.float32)
        fused(
            *map(list, zip(*parameters, strict=True)),
            [],
            [number] * len(parameters),
            lr=self.lr,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=self.weight_decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _alone(self, tables: Tables) -> None:
        value, grad, mean, square = tables
        if _suits_numba(value):
            from hogzoo.kernels.cpu.adam import adam_kernel
            from hogzoo.kernels.cpu.runtime import chunks_for

            arrays = [table.numpy(force=True).ravel() for table in tables]
            adam_kernel()(*arrays, np.array(self._rates(), np.float32), chunks_for(value.numel()))
            return
        size, beta1, beta2, epsilon, decay, shrink = self._rates()
        grad = grad.add(value, alpha=decay) if decay else grad
        mean.lerp_(grad, 1 - beta1)
        square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        value.mul_(shrink).addcdiv_(mean, square.sqrt().add_(epsilon), value=-size)

    def _sparse(self, tables: Tables) -> None:
        value, grad, *moments = tables
        ids, grads = grad._indices()[0], grad._values()
        if _suits_numba(value):
            from hogzoo.kernels.cpu.adam import sparse_adam_kernel
            from hogzoo.kernels.cpu.runtime import chunks_for

            listed = [part.contiguous().numpy() for part in (ids, grads)]
            arrays = [table.numpy(force=True) for table in (value, *moments)]
            rates = np.array(self._rates(), np.float32)
            sparse_adam_kernel()(*listed, *arrays, rates, chunks_for(16 * len(ids)))
        elif len(ids):
            ids, sums = _summed(ids, grads)
            touched = [table.index_select(0, ids) for table in (value, *moments)]
            self.apply([Tables(touched[0], sums, *touched[1:])])
            for table, entries in zip((value, *moments), touched, strict=True):
                table.index_copy_(0, ids, entries)


def _suits_numba(value: Tensor) -> bool:
    return value.is_cpu and value.dtype == torch.float32 and value.is_contiguous()


def _summed(ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Sorted ids, each with the sum of that id's values.

    Repeats stay, and get equal updates. ``coalesce`` would wait for a GPU to count them.
    """
    ids, order = ids.sort(stable=True)
    firsts = torch.searchsorted(ids, ids)
    indptr = torch.searchsorted(firsts, torch.arange(len(ids) + 1, device=ids.device))
    backend = choose_backend("auto", ids.device) if ids.is_cuda else "torch"
    sums = ops.spmm(backend, indptr, order.int(), None, None, values[:, None], None)
    return ids, sums[:, 0].index_select(0, firsts)
