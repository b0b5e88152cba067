from math import log1p
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Needs,
    Output,
    Positive,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Share,
    Sizes,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.graph import Neighbours
from hogzoo.kernels import Features, linear
from hogzoo.nn import Linear, dropout, relu_dropout, weighted_sum
from hogzoo.nn.dense import uniform_parameter


@register("gcnii")
class GCNII(Model):
    """A deep GCN whose layers return to the first embedding and stay near the identity.

    Chen, Wei, Huang, Ding and Li, "Simple and Deep Graph Convolutional Networks", ICML 2020.

    Layer l is relu(((1 - alpha) S H + alpha H0) ((1 - b) I + b W)), with S = sym(A + I) and
    b = log(lambda / l + 1). The authors' code picks the epoch by validation loss, and has one rate
    for both dropouts. On the public splits it has ``feature_norm=l1``, ``weight_decay=5e-4``, 1500
    epochs, and as (layers, hidden, lambda, dropout, conv_decay): Cora (64, 64, 0.5, 0.6, 0.01),
    Citeseer (32, 256, 0.6, 0.7, 0.01) and Pubmed (16, 256, 0.4, 0.5, 5e-4). Presets are smaller.
    """

    class Config(Settings):
        layers: Depth = 8
        hidden: Count = 64
        alpha: Share = 0.1
        """The first embedding's share in each layer."""
        lambda_: Positive = 0.5
        """How far the layers' weights may move from the identity."""
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        conv_decay: Weight | None = None
        """The weight decay of the graph layers; by default, ``weight_decay``."""

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "layers": [4, 8, 16, 32],
        "hidden": [64, 256],
        "alpha": Range(0.1, 0.9),
        "lambda": Range(0.4, 1.5),
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "conv_decay": Range(1e-6, 5e-2, log=True),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        edges = {"edges": Neighbours("sym", self_loops=True)}
        return Needs(config.layers, edges, node_floats=config.hidden * (8 + 3 * config.layers))

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        hidden = config.hidden
        self.embed, self.classifier = Linear(sizes.features, hidden), Linear(hidden, sizes.classes)
        self.weights = nn.ParameterList(
            uniform_parameter(hidden, hidden, hidden) for _ in range(config.layers)
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        decay = self.config.conv_decay
        return [] if decay is None else [{"params": [*self.weights], "weight_decay": decay}]

    def _activate(self, hidden: Tensor) -> Features:
        return relu_dropout(hidden, self.config.dropout, self.training)

    def encode(self, inputs: State) -> State:
        x = self.embed(dropout(inputs["x"], self.config.input_dropout, self.training))
        return {"x": x, "restart": self.config.alpha * x.relu()}

    def step(self, index: int, step: Step, state: State) -> State:
        config, edges, restart = self.config, step["edges"], step.dst(state["restart"])
        shares = step.shared("(1 - alpha) S", lambda: (1 - config.alpha) * edges.weight)
        x = self._activate(state["x"]).to_dense()
        mixed = weighted_sum(edges.graph, x, shares, start=restart)
        weight = self.weights[index]
        identity = torch.eye(len(weight), dtype=weight.dtype, device=weight.device)
        weight = identity.lerp(weight, log1p(config.lambda_ / (index + 1)))
        return {"x": linear(mixed, weight), "restart": restart}

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state["x"].relu() if steps_done == self.config.layers else None

    def decode(self, state: State) -> Output:
        return Output(self.classifier(self._activate(state["x"])))
