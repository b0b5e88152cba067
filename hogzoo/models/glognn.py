from typing import ClassVar

import torch
from pydantic import model_validator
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
    Share,
    Sizes,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.graph import Neighbours
from hogzoo.graph.rows import AdjacencyRows
from hogzoo.nn import Linear, dropout, relu_dropout, weighted_sum

_WALK = Neighbours("row", self_loops=True)


@register("glognn")
class GloGNN(Model):
    """Aggregation from every node, with coefficients that solve a least-squares problem.

    Li, Zhu, Cheng, Shan, Luo, Li and Qian, "Finding Global Homophily in Graph Neural Networks When
    Meeting Heterophily", ICML 2022. ``class_weights`` gives GloGNN++.

    Only the classes x classes system is solved in float64; the authors' code is float64 throughout.
    It has no input dropout, and scores the last epoch where hogzoo scores the best on validation.
    On a subgraph, sums over all nodes are scaled up to the size of the training graph.
    """

    class Config(Settings):
        layers: Depth = 2
        hidden: Count = 64
        hops: Depth = 3
        alpha: Weight = 0.0
        """How strongly the coefficients are pulled to zero."""
        beta: Weight | None = None
        """How strongly they are pulled to the graph's walks; by default, the number of nodes."""
        gamma: Rate = 0.5
        """The share of the first estimate in each layer."""
        delta: Share = 1.0
        """The features' share of the first estimate. The rest is from rows of the adjacency."""
        class_weights: bool = False
        dropout: Rate = 0.5
        input_dropout: Rate | None = None

        @model_validator(mode="after")
        def _has_one_solution(self) -> "GloGNN.Config":
            if self.alpha == self.beta == 0:
                raise ValueError("alpha and beta cannot both be 0.")
            return self

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "layers": [1, 2, 3],
        "hops": [1, 2, 3, 4, 6],
        "alpha": [0.0, 1.0, 10.0],
        "beta": Range(0.1, 1e5, log=True),
        "gamma": Range(0, 0.9),
        "delta": [0.0, 0.5, 0.9, 1.0],
        "class_weights": [False, True],
        "dropout": Range(0, 0.8),
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        rows = {"links": AdjacencyRows(_WALK)} if config.delta < 1 else {}
        return Needs(
            config.layers,
            {"edges": _WALK},
            rows,
            whole_graph=True,
            transductive=bool(rows),
            node_floats=5 * config.hidden + 32 * config.hops * config.layers,
            class_floats=35,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        hidden, classes = config.hidden, sizes.classes
        self.from_features = Linear(sizes.features, hidden) if config.delta > 0 else None
        self.from_links = Linear(sizes.nodes, hidden) if config.delta < 1 else None
        self.classifier = Linear(hidden, classes)
        self.hop_weights = nn.Parameter(torch.full((config.hops,), 1 / config.hops))
        even = torch.full((classes,), 1 / classes)
        self.class_weights = nn.Parameter(even) if config.class_weights else None
        self.nodes: Tensor
        self.register_buffer("nodes", torch.tensor(sizes.nodes, dtype=torch.float64))

    def encode(self, inputs: State) -> State:
        config, parts = self.config, []
        if self.from_links:
            parts.append(self.from_links(inputs["links"]))
        if self.from_features:
            x = dropout(inputs["x"], config.input_dropout, self.training)
            parts.append(self.from_features(x))
        hidden = parts[0] if len(parts) == 1 else parts[0].lerp(parts[1], config.delta)
        first = self.classifier(relu_dropout(hidden, config.dropout, self.training))
        return {"x": first, "first": first}

    def step(self, index: int, step: Step, state: State) -> State:
        config, x, first = self.config, state["x"], state["first"]
        beta, kept = self.nodes if config.beta is None else config.beta, 1 - config.gamma
        # The nodes x nodes inverse of the definition, pushed through to a classes x classes one.
        wide = x.double()
        gram = wide.T @ wide * (self.nodes / len(x))
        identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
        solved = kept * torch.linalg.inv_ex(kept**2 * gram + (config.alpha + beta) * identity)[0]
        if self.class_weights is not None:
            solved, gram = solved * self.class_weights, gram * self.class_weights[:, None]
        residual = config.gamma * first
        from_all = torch.addmm(residual, x - residual, (gram @ solved).to(x.dtype), alpha=kept)

        messages = x @ (beta * solved).to(x.dtype)
        terms = [from_all, *(self.hop_weights[:, None, None] * messages)]
        out = terms.pop()
        for term in reversed(terms):  # Horner's rule for a polynomial in the walk matrix
            out = weighted_sum(step["edges"].graph, out, step["edges"].weight, start=term)
        return {"x": out, "first": first}
