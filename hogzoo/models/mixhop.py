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
    Range,
    Rate,
    SearchSpace,
    Settings,
    Sizes,
    State,
    Step,
    register,
)
from hogzoo.graph import Neighbours
from hogzoo.nn import Linear, dropout, relu_dropout, weighted_sum

_MIXTURE_PENALTY = 1e-3


@register("mixhop")
class MixHop(Model):
    """Layers that set a node's own features beside those from one and from two hops away.

    Abu-El-Haija and others, "MixHop: Higher-Order Graph Convolutional Architectures via Sparsified
    Neighborhood Mixing", ICML 2019.

    A layer is [X W0, S X W1, ..., S^hops X Whops], and the logits are a learned mixture of the last
    layer's parts. The authors' code uses plain SGD, has batch norm in place of biases, scales rows
    to unit length after the input's dropout, and can search for uneven widths.
    """

    class Config(Settings):
        hops: Depth = 2
        layers: Depth = 2
        hidden: Count = 32
        """For each power of S."""
        dropout: Rate = 0.5
        input_dropout: Rate | None = None

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "layers": [2, 3],
        "hidden": [16, 32, 128],
        "dropout": Range(0, 0.9),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        floats = config.hidden * (config.hops + 1) * (config.hops + 3) * config.layers
        edges = Neighbours("sym", self_loops=True)
        return Needs(
            config.layers * config.hops, {"edges": edges}, node_floats=floats, class_floats=14
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        powers = config.hops + 1
        inputs = [sizes.features] + [powers * config.hidden] * (config.layers - 1)
        self.widths = [config.hidden] * (config.layers - 1) + [sizes.classes]
        self.layers = nn.ModuleList(
            Linear(count, powers * width) for count, width in zip(inputs, self.widths, strict=True)
        )
        self.mixture = nn.Parameter(torch.zeros(powers))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.mixture], "weight_decay": 0.0}]

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        last_layer = (len(self.layers) - 1) * self.config.hops
        return state["x"].relu() if 0 < steps_done == last_layer else None

    def encode(self, inputs: State) -> State:
        return {"x": dropout(inputs["x"], self.config.input_dropout, self.training)}

    def step(self, index: int, step: Step, state: State) -> State:
        layer, done = divmod(index, self.config.hops)
        x, width = state["x"], self.widths[layer]
        if not done:
            x = relu_dropout(x, self.config.dropout, self.training) if layer else x
            x = self.layers[layer](x)
        # At each hop, one more power's columns have arrived and stay where they are.
        arrived, moving = x.split([(done + 1) * width, (self.config.hops - done) * width], 1)
        moved = weighted_sum(step["edges"].graph, moving, step["edges"].weight)
        return {"x": torch.cat([step.dst(arrived), moved], 1)}

    def decode(self, state: State) -> Output:
        parts = state["x"].unflatten(1, (len(self.mixture), -1))
        logits = (parts * self.mixture.softmax(0)[:, None]).sum(1)
        penalty = _MIXTURE_PENALTY * self.mixture.square().mean()
        return Output(logits, penalties={"mixture": penalty})
