"""Many small MLPs on the same features, computed as one."""

import torch
from torch import Tensor, nn

from hogzoo.kernels import Features, SparseRows, linear, relu_dropout
from hogzoo.nn.dense import uniform_parameter

ALL = slice(None)
# About that of a short text's word counts.
_LEAST_LENGTH = 3.0


class Enlarge(nn.Module):
    """Multiplies features whose rows are short by a power of two, which the first step chooses.

    Small features need large weights, which the strong weight decay of few labels would forbid.
    """

    factor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.zeros(()))

    def forward(self, feat: Features) -> Features:
        values = feat.values if isinstance(feat, SparseRows) else feat.to_dense()
        if self.training:
            filled = feat.csr.indptr.diff() if isinstance(feat, SparseRows) else values.any(1)
            length = values.detach().norm() / filled.count_nonzero().sqrt()
            wanted = (_LEAST_LENGTH / length).log2().round().nan_to_num(0).clamp(0, 20).exp2()
            self.factor.copy_(self.factor.where(self.factor > 0, wanted))
        values = values * self.factor.clamp(min=1)
        return SparseRows(feat.csr, values) if isinstance(feat, SparseRows) else values


class Ensemble(nn.Module):
    """``members`` x ``kinds`` two-layer MLPs that share no parameter.

    With ``gated``, each also learns a factor for each feature. Weight decay on both the factor and
    the feature's weights acts as a group lasso, which picks out the few features that matter.
    """

    def __init__(
        self, members: int, kinds: int, widths: tuple[int, int, int], dropout: float, gated: bool
    ) -> None:
        super().__init__()
        (inputs, hidden, outputs), self.dropout = widths, dropout
        self.gates = nn.Parameter(torch.ones(inputs, members, kinds, 1)) if gated else None
        self.first = uniform_parameter(inputs, inputs, members, kinds, hidden)
        self.first_bias = uniform_parameter(inputs, members, kinds, hidden)
        self.second = uniform_parameter(hidden, members, kinds, hidden, outputs)
        self.second_bias = uniform_parameter(hidden, members, kinds, outputs)

    def forward(self, feat: Features) -> Tensor:
        """Nodes x members x kinds x outputs."""
        hidden, second, bias = self._parts(feat, ALL, self.training)
        return linear(hidden, second, bias.flatten()).unflatten(1, bias.shape)

    def mean(self, feat: Features, members: slice = ALL) -> Tensor:
        """Nodes x kinds x outputs: the mean over these members, without dropout."""
        hidden, second, bias = self._parts(feat, members, False)
        second, bias = second.unflatten(1, (len(bias), -1)).mean(1), bias.mean(0)
        return linear(hidden, second, bias.flatten()).unflatten(1, bias.shape)

    def _parts(self, feat: Features, members: slice, drop: bool) -> tuple[Features, Tensor, Tensor]:
        def of_members(table: Tensor) -> Tensor:
            return table if members == ALL else table[:, members]

        first = of_members(self.first)
        first = first.contiguous() if self.gates is None else first * of_members(self.gates)
        hidden = linear(feat, first.flatten(1), self.first_bias[members].flatten())
        blocks = torch.block_diag(*self.second[members].flatten(0, 1))
        return relu_dropout(hidden, self.dropout, drop), blocks, self.second_bias[members]
