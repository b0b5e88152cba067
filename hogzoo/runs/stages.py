"""Inductive training: the graph as it was in training, then at validation, then whole."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from hogzoo.core import Model, Settings
from hogzoo.data import Dataset, Split
from hogzoo.data.inductive import with_fresh_structure
from hogzoo.data.merging import TIME
from hogzoo.data.parts import part_of
from hogzoo.runs.matching import NEW
from hogzoo.runs.moving import Moved
from hogzoo.sampling import Problem
from hogzoo.training import BatchPlan, Predictor, Preparer


@dataclass(frozen=True, eq=False)
class Stage:
    """The nodes that have arrived, in the whole graph's order, with one split."""

    preparer: Preparer
    nodes: Tensor
    split: Split

    def problem(self, model: type[Model], config: Settings) -> Problem:
        return self.preparer.problem(model, config, self.split.train)


_earlier: WeakKeyDictionary[Preparer, dict[int, tuple[Stage, Stage]]] = WeakKeyDictionary()
"""Of the latest split only, for its further seeds and trials."""


def stages(preparer: Preparer, index: int) -> tuple[Stage, Stage, Stage]:
    """Those of training, validation and test. Without ``Split.arrival`` they are one."""
    data, split = preparer.data, preparer.data.split(index)
    whole = Stage(preparer, torch.arange(data.num_nodes), split)
    if split.arrival is None:
        return whole, whole, whole
    if index not in _earlier.get(preparer, ()):
        _earlier[preparer] = {index: (_stage(data, split, 0), _stage(data, split, 1))}
    return *_earlier[preparer][index], whole


def _stage(data: Dataset, split: Split, number: int) -> Stage:
    assert split.arrival is not None
    nodes, edges = (split.arrival <= number).nonzero()[:, 0], None
    if TIME in data.graph.edata:
        latest = data.graph.ndata[TIME][split.val if number else split.train].max()
        edges = ~(data.graph.edata[TIME] > latest)
    part, none = part_of(data, nodes, edges), split.test[:0]
    train, val = (torch.searchsorted(nodes, each) for each in (split.train, split.val))
    own = Split(train, val if number else none, none)
    return Stage(Preparer(replace(with_fresh_structure(part), splits=(own,))), nodes, own)


class Later:
    """A model in training, as it scores a later stage's graph."""

    def __init__(
        self, model: Model, problem: Problem, trained: Stage, later: Stage, plan: BatchPlan
    ) -> None:
        self.problem = later.problem(type(model), model.config)
        origin = torch.full_like(later.nodes, NEW)
        origin[torch.searchsorted(later.nodes, trained.nodes)] = torch.arange(len(trained.nodes))
        self._moved = Moved(
            model, problem, self.problem, origin, later.preparer.sizes(self.problem)
        )
        self.model = self._moved.model.to(plan.device)
        self._predictor = Predictor(self.model, self.problem, plan)

    def logits(self, nodes: Tensor) -> Tensor:
        self._moved.refresh()
        return self._predictor.logits(nodes)
