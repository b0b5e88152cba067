"""Normalisation between layers."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional


class BatchNorm(nn.BatchNorm1d):
    """Batch norm that uses its running statistics on a batch of one row, which has no variance."""

    def forward(self, rows: Tensor) -> Tensor:
        if len(rows) > 1:
            return super().forward(rows)
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows, *statistics, self.weight, self.bias, eps=self.eps)


Norm = Literal["none", "batch", "layer"]
NORMS = {"none": nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm}


def unit_rows(rows: Tensor) -> Tensor:
    """``functional.normalize(rows)``, whose own gradient takes several times as long."""
    return rows * rows.square().sum(1, keepdim=True).clamp(min=1e-24).rsqrt()


def softmax_rows(rows: Tensor) -> Tensor:
    """``rows.softmax(1)``. On a CPU, torch takes a row of under 16 values one value at a time."""
    if rows.is_cpu and rows.shape[1] < 16:
        return rows.t().softmax(0).t().contiguous()
    return rows.softmax(1)
