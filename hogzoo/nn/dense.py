"""Layers that treat each node alone. They take sparse features as well as tensors."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from hogzoo.kernels import Features, linear, relu_dropout


def uniform_parameter(fan_in: int, *shape: int) -> nn.Parameter:
    """A parameter drawn as ``torch.nn.Linear`` draws its own."""
    bound = max(fan_in, 1) ** -0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def redraw(module: nn.Module, fan_in: int) -> None:
    """Draw the module's own parameters again, as ``uniform_parameter`` does."""
    for parameter in module.parameters(recurse=False):
        inputs = len(parameter) if parameter.dim() == 2 else fan_in
        parameter.data.copy_(uniform_parameter(inputs, *parameter.shape))


class Linear(nn.Module):
    """Like ``torch.nn.Linear``, but the weight is inputs x outputs, as sparse products need."""

    def __init__(self, in_feats: int, out_feats: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = uniform_parameter(in_feats, in_feats, out_feats)
        self.bias = uniform_parameter(in_feats, out_feats) if bias else None

    def reset_parameters(self) -> None:
        redraw(self, len(self.weight))

    def forward(self, feat: Features) -> Tensor:
        return linear(feat, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, bias={self.bias is not None}"


def layer_widths(inputs: int, hidden: int, outputs: int, layers: int) -> list[tuple[int, int]]:
    """The input and output width of each layer of a stack."""
    return list(pairwise([inputs, *[hidden] * (layers - 1), outputs]))


class MLP(nn.Module):
    """Linear layers with ReLU and dropout between them."""

    def __init__(
        self,
        in_feats: int,
        hidden: int,
        out_feats: int,
        layers: int = 2,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        widths = layer_widths(in_feats, hidden, out_feats, layers)
        self.layers = nn.ModuleList(Linear(*pair, bias) for pair in widths)
        self.dropout = dropout

    def forward(self, feat: Features) -> Tensor:
        first, *rest = self.layers
        out = first(feat)
        for layer in rest:
            out = layer(relu_dropout(out, self.dropout, self.training))
        return out

    def with_one_mask(self, feat: Features) -> Tensor:
        """``forward`` with one dropout mask for all rows, so that dropped units cost nothing."""
        if not (self.training and self.dropout):
            return self(feat)
        kept, scale = None, 1.0
        for layer in cast(list[Linear], self.layers):
            weight: Tensor = layer.weight
            bias: Tensor | None = layer.bias
            if kept is not None:
                weight = scale * weight.index_select(0, kept)
                feat = relu_dropout(cast(Tensor, feat), 0.0, False)
            if layer is not self.layers[-1]:
                units = weight.shape[1]
                count = max(round(units * (1 - self.dropout)), 1)
                kept, scale = torch.randperm(units, device=weight.device)[:count], units / count
                weight, bias = weight[:, kept], None if bias is None else bias[kept]
            feat = linear(feat, weight, bias)
        return cast(Tensor, feat)
