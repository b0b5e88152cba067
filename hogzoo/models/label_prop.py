from typing import ClassVar

import torch

from hogzoo.core import (
    Count,
    Depth,
    Model,
    Needs,
    Output,
    Range,
    SearchSpace,
    Settings,
    Share,
    Sizes,
    State,
    Step,
    register,
)
from hogzoo.core.needs import FOLD, HIDDEN_FOLD
from hogzoo.graph import Neighbours
from hogzoo.graph.folds import Folds, neutral, present
from hogzoo.nn import weighted_sum

# The share of a prediction that favours no answer, so that none is called impossible.
_DOUBT = 0.05
_FOLDS = Folds(5)


@register("label-prop")
class LabelPropagation(Model):
    """Spreads the training labels along the edges, with no features and nothing to learn.

    Zhou, Bousquet, Lal, Weston and Schölkopf, "Learning with Local and Global Consistency", NeurIPS
    2003.

    Y becomes alpha sym(A) Y + (1 - alpha) Y0, ``hops`` times; the paper runs to convergence. A
    prediction is the mean of the targets that arrive, slightly smoothed. Scores of classes are
    capped at 1, as in DGL's ``LabelPropagation``. A node that nothing reaches gets equal classes,
    no labels, or the training mean. A training node is predicted with its fifth of them hidden.
    """

    needs_classes = False

    class Config(Settings):
        epochs: Count = 1
        hops: Depth = 3
        alpha: Share = 0.9

    search_space: ClassVar[SearchSpace] = {"hops": [1, 2, 3, 5, 10, 30], "alpha": Range(0.1, 1)}

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            config.hops,
            {"edges": Neighbours("sym")},
            labels=True,
            node_floats=0,
            label_inputs={FOLD: _FOLDS},
            class_floats=2,
            class_state=2,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.task = sizes.task

    def encode(self, inputs: State) -> State:
        labels = inputs["labels"]
        known = torch.cat([self.task.rows(labels), present(self.task, labels)], 1)
        if HIDDEN_FOLD in inputs:
            known = known * (inputs[FOLD] != inputs[HIDDEN_FOLD])[:, None]
        return {"Y": known, "restart": (1 - self.config.alpha) * known}

    def step(self, index: int, step: Step, state: State) -> State:
        edges, restart = step["edges"], step.dst(state["restart"])
        weight = step.shared("alpha sym(A)", lambda: self.config.alpha * edges.weight)
        spread = weighted_sum(edges.graph, state["Y"], weight, start=restart)
        if self.task.has_classes:
            spread[:, -1] = spread.clamp_(max=1)[:, :-1].sum(1)
        return {"Y": spread, "restart": restart}

    def decode(self, state: State) -> Output:
        sums, mass = state["Y"].tensor_split([self.task.width], 1)
        means = sums / mass.clamp(min=torch.finfo(mass.dtype).tiny)
        return Output(self.task.outputs_for(means.lerp(neutral(self.task, means), _DOUBT)))
