"""The skeleton that the classic models share: one convolution for each step.

Its options follow Luo, Shi and Wu, "Classic GNNs are Strong Baselines", NeurIPS 2024.
"""

from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Output,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Sizes,
    State,
    Step,
)
from hogzoo.kernels import Features
from hogzoo.nn import Linear, dropout, layer_widths, relu_dropout
from hogzoo.nn.norms import NORMS, Norm
from hogzoo.nn.readout import Jump, Readout

_RESIDUAL = {"residual": True, "norm": "batch", "readout": "last"}


class Stack(Model):
    """Layers ``dropout(relu(norm(conv(H) + residual(H))))`` over the relation ``edges``."""

    class Config(Settings):
        layers: Depth = 2
        hidden: Count = 64
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        residual: bool = False
        """Adds a learned linear map of each layer's input to its output."""
        norm: Norm = "none"
        input_layer: bool = False
        """A linear layer and dropout before the first convolution."""
        readout: Literal["none", Jump] = "none"
        """What a final linear layer reads. With ``none`` the last convolution gives the logits."""

        def node_floats(self, per_column: int) -> int:
            """For ``Needs``, given what a plain layer holds for each hidden column."""
            extras = 2 * self.residual + 2 * (self.norm != "none")
            extras += {"none": 0, "cat": self.layers, "lstm": 16}.get(self.readout, 2)
            return self.hidden * ((per_column + extras) * self.layers + 3 * self.input_layer)

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "layers": [2, 3, 5, 8, 12],
        "hidden": [64, 256],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "residual": [False, True],
        "norm": ["none", "batch", "layer"],
        "readout": ["none", "last"],
        "feature_norm": ["none", "l2"],
    }
    # Depth pays only with residuals, a norm and little regularisation, which draws seldom combine.
    starting_points: ClassVar[list[dict[str, Any]]] = [
        {**_RESIDUAL, "layers": 12, "hidden": 64, "dropout": 0.2, "weight_decay": 1e-6},
        {**_RESIDUAL, "layers": 5, "hidden": 256, "dropout": 0.5},
    ]

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        hidden, layers, is_bare = config.hidden, config.layers, config.readout == "none"
        self.input_layer = Linear(sizes.features, hidden) if config.input_layer else None
        inputs = hidden if config.input_layer else sizes.features
        widths = layer_widths(inputs, hidden, sizes.classes if is_bare else hidden, layers)
        self.hidden_layers = layers - is_bare
        self.convs = nn.ModuleList(
            self.make_conv(*pair, gives_logits=index == self.hidden_layers)
            for index, pair in enumerate(widths)
        )
        self.residuals = nn.ModuleList(Linear(*pair) for pair in widths if config.residual)
        self.norms = nn.ModuleList(NORMS[config.norm](hidden) for _ in range(self.hidden_layers))
        self.readout: Readout | None = None
        if config.readout != "none":
            self.readout = Readout(config.readout, hidden, layers, sizes.classes)

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> nn.Module:
        """A layer for ``convolve`` to call."""
        raise NotImplementedError

    def convolve(self, conv: nn.Module, step: Step, x: Features) -> Tensor:
        return conv(step["edges"].graph, x, step["edges"].weight)

    def activate(self, hidden: Tensor) -> Features:
        return relu_dropout(hidden, self.config.dropout, self.training)

    def encode(self, inputs: State) -> State:
        x = dropout(inputs["x"], self.config.input_dropout, self.training)
        if self.input_layer is not None:
            x = dropout(self.input_layer(x), self.config.dropout, self.training)
        return {"x": x}

    def step(self, index: int, step: Step, state: State) -> State:
        return self.finish(index, step, state, self.convolve(self.convs[index], step, state["x"]))

    def finish(self, index: int, step: Step, state: State, out: Tensor) -> State:
        """The rest of a layer, given its convolution's output."""
        if self.config.residual:
            out = out + self.residuals[index](step.dst(state["x"]))
        if index == self.hidden_layers:
            return {"x": out}
        x = self.activate(self.norms[index](out))
        if self.readout is None or self.readout.jump == "last":
            return {"x": x}
        merged = x.to_dense()
        if index:
            merged = self.readout.merge(step.dst(state["merged"]), merged)
        return {"x": x, "merged": merged}

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        is_last_hidden = 0 < steps_done == self.hidden_layers
        return state["merged" if "merged" in state else "x"].to_dense() if is_last_hidden else None

    def decode(self, state: State) -> Output:
        x = state["merged" if "merged" in state else "x"]
        return Output(x if self.readout is None else self.readout(x))
