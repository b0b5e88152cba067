from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Edges,
    Head,
    Model,
    Needs,
    Output,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Sizes,
    Source,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.disk.loops import BOTH
from hogzoo.graph import Neighbours, adjacency
from hogzoo.graph.matrices import ones_at
from hogzoo.models.chebnet import ChebNet
from hogzoo.models.mlp import Perceptron
from hogzoo.nn import normalise_rows, weighted_sum

_BALANCING_ROUNDS = 3000


@dataclass(frozen=True)
class RootDegrees:
    """The square root of each node's number of neighbours, as a column."""

    def __call__(self, source: Source) -> Tensor:
        return torch.from_numpy(ones_at(adjacency(source.graph, weighted=True)).sum(1)).sqrt()[
            :, None
        ]

    def from_disk(self, source: Source) -> Tensor:
        return torch.from_numpy(source.graph.degrees[BOTH].astype(np.float32)).sqrt()[:, None]


def estimate_compatibility(probabilities: Tensor, labels: Tensor, edges: Edges) -> Tensor:
    """A symmetric, doubly stochastic estimate of how often each class neighbours each other."""
    classes, known = probabilities.shape[1], labels >= 0
    one_hot = functional.one_hot(labels[known], classes).to(probabilities.dtype)
    beliefs = probabilities.index_put((known,), one_hot)
    shares = normalise_rows(edges.graph, torch.ones_like(edges.weight))
    means = weighted_sum(edges.graph, beliefs, shares)
    seen = (one_hot.T @ means[known[: len(means)]]).double().numpy()

    # A class whose training nodes have no neighbours takes what the other classes see of it.
    totals = seen.sum(1, keepdims=True)
    matrix, unseen = seen / np.where(totals > 0, totals, 1), totals[:, 0] == 0
    matrix[unseen] = matrix.T[unseen]
    spare = np.maximum(1 - matrix[unseen].sum(1, keepdims=True), 0)
    matrix[np.ix_(unseen, unseen)] = spare / max(unseen.sum(), 1)

    matrix += 1e-6  # with zeros, no balanced form need exist
    for _ in range(_BALANCING_ROUNDS):
        matrix /= matrix.sum(0)
        matrix /= matrix.sum(1, keepdims=True)
        if np.abs(matrix.sum(0) - 1).max() < 1e-6:
            break
    return torch.from_numpy((matrix + matrix.T) / 2)


class CPGNN(Model):
    """A prior's beliefs, passed between neighbours through a matrix of class compatibilities."""

    Prior: ClassVar[type[Model]]
    needs_classes = True

    class Config(Settings):
        rounds: Depth = 1
        layers: Depth = 2
        hidden: Count = 64
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        eta: Weight = 1.0
        """The weight of the prior's own loss."""
        warm_up_epochs: Count = 400
        """The most for the prior alone; ``epochs`` limits them too."""

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "rounds": [1, 2],
        "eta": [0.0, 1.0],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l1", "l2"],
    }

    @classmethod
    def _prior_config(cls, config: Config) -> Settings:
        shared = {name: value for name, value in config if name in cls.Prior.Config.model_fields}
        epochs = min(config.warm_up_epochs, config.epochs)
        return cls.Prior.Config.parse(shared | {"epochs": epochs})

    @classmethod
    def needs(cls, config: Config) -> Needs:
        prior = cls.Prior.needs(cls._prior_config(config))
        # A = D^1/2 sym(A) D^1/2, so the prior's relation serves and only one is sampled.
        return Needs(
            prior.steps + config.rounds,
            {"edges": Neighbours("sym")},
            {"root_degree": RootDegrees()},
            node_floats=prior.node_floats,
            class_floats=9,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.prior = self.Prior(self._prior_config(config), sizes)
        self.prior_steps = self.prior.needs(self.prior.config).steps
        self.compatibility = nn.Parameter(torch.zeros(sizes.classes, sizes.classes))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.compatibility], "weight_decay": 0.0}]

    def warm_up(self) -> Model:
        return self.prior

    def after_warm_up(self, probabilities: Tensor, labels: Tensor, step: Step) -> None:
        estimate = estimate_compatibility(probabilities, labels, step["edges"])
        self.compatibility.copy_(estimate - 1 / len(estimate))

    def encode(self, inputs: State) -> State:
        return self.prior.encode(inputs) | {"root_degree": inputs["root_degree"]}

    def step(self, index: int, step: Step, state: State) -> State:
        own = {"root_degree": step.dst(state["root_degree"])}
        if index < self.prior_steps:
            return self.prior.step(index, step, state) | own
        if index == self.prior_steps:
            logits = self.prior.decode(state).logits
            centred = logits.softmax(1) - 1 / logits.shape[1]
            state = state | {"prior_logits": logits, "prior": centred, "beliefs": centred}
        own |= {name: step.dst(state[name]) for name in ("prior_logits", "prior")}
        sent = state["root_degree"] * state["beliefs"]
        heard = own["root_degree"] * weighted_sum(step["edges"].graph, sent, step["edges"].weight)
        return own | {"beliefs": torch.addmm(own["prior"], heard, self.compatibility)}

    def decode(self, state: State) -> Output:
        heads = {"prior": Head(state["prior_logits"], self.config.eta)}
        return Output(state["beliefs"], heads, {"centring": self.compatibility.sum(1).abs().sum()})


@register("cpgnn-mlp")
class CPGNNMLP(CPGNN):
    """An MLP's beliefs, passed between neighbours through learned class compatibilities.

    Zhu, Rossi, Rao, Mai, Lipka, Ahmed and Koutra, "Graph Neural Networks with Heterophily", AAAI
    2021.

    The MLP is trained alone first, and the compatibilities start from its predictions. The
    authors' code has no biases or input dropout, and after that first stage leaves out the MLP's
    own loss, as ``eta=0`` does.
    """

    Prior = Perceptron


@register("cpgnn-cheby")
class CPGNNCheby(CPGNN):
    """A ChebNet's beliefs, passed between neighbours through learned class compatibilities.

    Zhu, Rossi, Rao, Mai, Lipka, Ahmed and Koutra, "Graph Neural Networks with Heterophily", AAAI
    2021.

    The ChebNet is trained alone first, and the compatibilities start from its predictions. The
    authors' code has no biases or dropout, and after that first stage leaves out the ChebNet's own
    loss, as ``eta=0`` does.
    """

    Prior = ChebNet

    class Config(CPGNN.Config):
        hops: Depth = 2
