from collections.abc import Callable
from math import ceil
from typing import ClassVar, Literal

import torch
from pydantic import model_validator
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Edges,
    Model,
    Needs,
    Output,
    Positive,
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
from hogzoo.nn import Linear, dropout, edge_dot, edge_softmax, weighted_sum

_MOST_STEPS = 1000
_POINTWISE_REACTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "fisher": lambda x, initial: x * (1 - x),
    "allen-cahn": lambda x, initial: x * (1 - x * x),
    "zeldovich": lambda x, initial: x * x * (1 - x),
    "source": lambda x, initial: initial,
}


def _three_eighths_rule(slope: Callable[[Tensor], Tensor], x: Tensor, span: float) -> Tensor:
    first = slope(x)
    second = slope(x.add(first, alpha=span / 3))
    third = slope(x.add(second.sub(first, alpha=1 / 3), alpha=span))
    fourth = slope(x.add(first - second + third, alpha=span))
    return x.add((first + fourth).add(second + third, alpha=3), alpha=span / 8)


class SoftAdjacency(nn.Module):
    """The mean over heads of scaled dot-product attention, which starts out even."""

    def __init__(self, in_feats: int, heads: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.query = Linear(in_feats, heads * width)
        # A bias would add the same to all of a node's scores.
        self.key = Linear(in_feats, heads * width, bias=False)
        nn.init.constant_(self.query.weight, 1e-5)
        nn.init.constant_(self.key.weight, 1e-5)

    def forward(self, edges: Edges, x: Tensor) -> Tensor:
        keys, queries = (layer(x).split(self.width, 1) for layer in (self.key, self.query))
        scores = [
            edge_dot(edges.graph, *head).flatten() for head in zip(keys, queries, strict=True)
        ]
        return edge_softmax(edges.graph, torch.stack(scores, 1) * self.width**-0.5).mean(1)


@register("gread")
class GREAD(Model):
    """A reaction-diffusion equation on the graph, integrated in fixed steps.

    Choi, Hong, Park and Cho, "GREAD: Graph Neural Reaction-Diffusion Networks", ICML 2023.

    The reaction has a weight for each channel, as in all the authors' released settings. Their
    filter-bank reactions and adaptive solvers are left out. They cut Cora, and two splits of
    Citeseer, down to the largest component; hogzoo keeps the whole graph. Their code asks for
    unit-sum features but trains on the raw ones, and so do the shipped settings.
    """

    class Config(Settings):
        hidden: Count = 64
        reaction: Literal["blur-sharpen", "fisher", "allen-cahn", "zeldovich", "source"] = (
            "blur-sharpen"
        )
        solver: Literal["euler", "rk4"] = "euler"
        time: Positive = 2.0
        step_size: Positive = 0.5
        """The last step is shortened to end at ``time``."""
        adjacency: Literal["attention", "sym", "row"] = "attention"
        self_loops: bool = True
        heads: Count = 4
        head_width: Count = 16
        channel_alpha: bool = True
        """A rate of diffusion for each channel, in place of one for all."""
        deep_encoder: bool = False
        deep_decoder: bool = False
        final_relu: bool = True
        dropout: Rate = 0.4
        input_dropout: Rate | None = None

        @property
        def spans(self) -> list[float]:
            whole = ceil(self.time / self.step_size) - 1
            return [*[self.step_size] * whole, self.time - whole * self.step_size]

        @property
        def order(self) -> int:
            return 4 if self.solver == "rk4" else 1

        @model_validator(mode="after")
        def _ends_in_good_time(self) -> "GREAD.Config":
            if self.time > _MOST_STEPS * self.step_size:
                raise ValueError(f"time can be at most {_MOST_STEPS} times step_size.")
            return self

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "hidden": [64, 128],
        "time": Range(0.1, 4, log=True),
        "adjacency": ["attention", "sym"],
        "self_loops": [False, True],
        "deep_encoder": [False, True],
        "final_relu": [False, True],
        "dropout": Range(0, 0.7),
        "input_dropout": Range(0, 0.7),
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        edges = Neighbours(
            "none" if config.adjacency == "attention" else config.adjacency, config.self_loops
        )
        states = 12 + 4 * config.order * len(config.spans)
        return Needs(
            1,
            {"edges": edges},
            whole_graph=True,
            node_floats=states * config.hidden + 4 * config.heads * config.head_width,
            edge_floats=4 + 4 * config.heads,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        hidden, attends = config.hidden, config.adjacency == "attention"
        self.encoder = Linear(sizes.features, hidden)
        self.residuals = nn.ModuleList(
            Linear(hidden, hidden) for _ in range(2 * config.deep_encoder)
        )
        self.attention = SoftAdjacency(hidden, config.heads, config.head_width) if attends else None
        self.alpha_logit = nn.Parameter(torch.zeros(hidden if config.channel_alpha else 1))
        self.beta = nn.Parameter(torch.empty(hidden).uniform_(-1, 1))
        self.decoder = Linear(hidden, hidden) if config.deep_decoder else None
        self.classifier = Linear(hidden, sizes.classes)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout, self.training)

    def encode(self, inputs: State) -> State:
        x = self.encoder(dropout(inputs["x"], self.config.input_dropout, self.training))
        if self.residuals:
            x = self._drop(x)
        for layer in self.residuals:
            x = self._drop(x + layer(x.relu()))
        return {"x": x}

    def step(self, index: int, step: Step, state: State) -> State:
        config, edges, initial = self.config, step["edges"], state["x"]
        # Negated, so that a sum that starts from x is the Laplacian's product with x.
        weight = -(self.attention(edges, initial) if self.attention else edges.weight)
        alpha, x = self.alpha_logit.sigmoid(), initial

        def laplacian(x: Tensor) -> Tensor:
            return weighted_sum(edges.graph, x, weight, start=x)

        def slope(x: Tensor) -> Tensor:
            reaction = _POINTWISE_REACTIONS[config.reaction](x, initial)
            return torch.addcmul(self.beta * reaction, -alpha, laplacian(x))

        def linear_step(start: Tensor, span: float) -> Tensor:
            """On a linear equation a Runge-Kutta step is a Taylor polynomial: Horner's rule."""
            x = start
            for degree in range(config.order, 0, -1):
                rough, share = laplacian(x), -span / degree
                blurred = torch.addcmul(start, share * alpha, rough)
                x = weighted_sum(edges.graph, share * self.beta * rough, weight, start=blurred)
            return x

        for span in config.spans:
            if config.reaction == "blur-sharpen":
                x = linear_step(x, span)
            elif config.solver == "rk4":
                x = _three_eighths_rule(slope, x, span)
            else:
                x = x.add(slope(x), alpha=span)
        return {"x": x}

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state["x"] if steps_done == 1 else None

    def decode(self, state: State) -> Output:
        x = self._drop(state["x"].relu() if self.config.final_relu else state["x"])
        if self.decoder is None:
            return Output(self.classifier(x))
        x = self._drop(x)
        x = self._drop(x + self.decoder(x.tanh()))
        return Output(self._drop(self.classifier(x.tanh())))
