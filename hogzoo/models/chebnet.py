from typing import ClassVar

from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Needs,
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
from hogzoo.nn import Linear, dropout, layer_widths, relu_dropout, weighted_sum


@register("chebnet")
class ChebNet(Model):
    """Convolutions by Chebyshev polynomials of the Laplacian, with weights for each order.

    Defferrard, Bresson and Vandergheynst, "Convolutional Neural Networks on Graphs with Fast
    Localized Spectral Filtering", NeurIPS 2016.

    A layer is the sum of Tk(L) X Wk for k from 0 to ``hops``. The Laplacian's largest eigenvalue is
    taken as 2, so that L = -sym(A). The authors' code classifies whole graphs, and so also pools.
    """

    class Config(Settings):
        hops: Depth = 2
        layers: Depth = 2
        hidden: Count = 64
        dropout: Rate = 0.5
        input_dropout: Rate | None = None

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "hops": [1, 2, 3],
        "hidden": [32, 64, 256],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        steps = config.layers * config.hops
        floats = 3 * config.hidden * (steps + config.layers)
        return Needs(steps, {"edges": Neighbours("sym")}, node_floats=floats, class_floats=2)

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        widths = layer_widths(sizes.features, config.hidden, sizes.classes, config.layers)
        self.layers = nn.ModuleList(
            nn.ModuleList(Linear(*pair, bias=order == 0) for order in range(config.hops + 1))
            for pair in widths
        )

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        last_layer = (self.config.layers - 1) * self.config.hops
        return state["x"].relu() if 0 < steps_done == last_layer else None

    def encode(self, inputs: State) -> State:
        return {"x": dropout(inputs["x"], self.config.input_dropout, self.training)}

    def step(self, index: int, step: Step, state: State) -> State:
        # Clenshaw's recurrence, b(k) = X Wk + 2 L b(k+1) - b(k+2), sums at the output's width.
        layer, done = divmod(index, self.config.hops)
        order, x = self.config.hops - 1 - done, state["x"]
        orders: nn.ModuleList = self.layers[layer]  # type: ignore[assignment]
        if layer and not done:
            x = relu_dropout(x, self.config.dropout, self.training).to_dense()
        latest = state["latest"] if done else orders[-1](x)
        x = step.dst(x)
        term = orders[order](x)
        if done:
            term = term - step.dst(state["previous"])
        edges, scale = step["edges"], -2 if order else -1
        weight = step.shared(f"{scale} sym(A)", lambda: scale * edges.weight)
        total = weighted_sum(edges.graph, latest, weight, start=term)
        return {"x": x, "latest": total, "previous": step.dst(latest)} if order else {"x": total}
