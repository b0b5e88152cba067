"""The numbers behind the page that explains a run."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hogzoo.training import Epoch


@dataclass(frozen=True, eq=False)
class PairValues:
    """One learned quantity on the ordered pairs of two different held-out nodes."""

    same: np.ndarray = field(repr=False)
    different: np.ndarray = field(repr=False)
    auc: float | None
    """The chance that a same-class pair has the higher value; None without pairs of both kinds."""


@dataclass(frozen=True, eq=False)
class Projection:
    """The embeddings of held-out nodes in two dimensions, by t-SNE."""

    ids: tuple[str, ...] = field(repr=False)
    points: np.ndarray = field(repr=False)
    labels: np.ndarray = field(repr=False)
    """Each node's class, its rarest label (-1 without any), or its number."""
    population: int
    """How many held-out nodes these were drawn from."""


@dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """The test nodes, or without any the validation nodes, x the classes, labels or one number."""

    truth: np.ndarray
    """1, 0 or the number; NaN for a label that is not known."""
    values: np.ndarray
    """The predicted probabilities or number."""
    decided: np.ndarray
    """The predictions in the form of ``truth``, with the run's threshold."""

    def column(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and whether each is true, where that is known."""
        known = ~np.isnan(self.truth[:, number])
        return self.values[known, number], self.truth[known, number] == 1

    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column, the nodes that have it, that are given it, and both."""
        has, given = self.truth == 1, (self.decided == 1) & ~np.isnan(self.truth)
        return has.sum(0), given.sum(0), (has & given).sum(0)


@dataclass(frozen=True)
class Neighbour:
    id: str
    influence: float
    hops: int | None
    """Along edges in either direction; None if no path joins the two."""
    label: str | None
    part: str | None
    """``train``, ``val`` or ``test``."""


@dataclass(frozen=True)
class Influences:
    """How one node's prediction depends on each node's input."""

    of: str
    """Which input: ``features``, or ``training label`` for a model that reads no features."""
    on: str
    """The quantity that is influenced."""
    neighbours: tuple[Neighbour, ...]
    """The strongest, for or against."""
    own: float
    others: float
    """The sum over all other nodes, listed or not."""
    exact: bool
    """False if it was measured on a sample of the node's surroundings."""


@dataclass(frozen=True)
class ColumnEffect:
    """What is lost when one column is blanked on every node."""

    name: str
    change: float
    """The mean over the scored nodes of the largest change in a probability, or in the number."""
    score: float | None
    """How much worse their score gets; None after a refit, or with a metric of your own."""
    node: float
    """What the column adds to the chosen node's probability or number."""


@dataclass(frozen=True)
class Columns:
    effects: tuple[ColumnEffect, ...]
    """The largest ``change`` first."""
    total: int
    """How many columns there are, measured or not."""


@dataclass(frozen=True)
class ChosenNode:
    id: str
    label: str | None
    part: str | None
    degree: int
    prediction: str
    probability: float | None
    """Of the predicted class or the likeliest label."""
    influences: Influences | None
    """None for a model that passes no messages."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Held-out nodes are those of the validation and test sets."""

    model: str
    data: str
    split: int
    seed: int
    metric: str
    val_score: float
    test_score: float | None
    settings: dict[str, object]
    notes: tuple[str, ...]
    classes: tuple[str, ...]
    history: tuple[Epoch, ...]
    best_epoch: int
    learned: dict[str, float]
    pairs: dict[str, PairValues]
    """``H``, ``S`` and ``T`` for HOG-GCN; empty for a model that learns nothing for pairs."""
    projection: Projection | None
    """None if there are too few nodes, or their embeddings are all the same."""
    scored: Scored | None
    """None after a refit, which leaves no node held out."""
    confusion: np.ndarray | None
    """Counts of the scored nodes, true class x predicted class; None without classes."""
    pictures: tuple[str, ...]
    """Those that suit the task."""
    columns: Columns | None
    node: ChosenNode
    path: Path | None
    """The page, if one was written."""

    def __repr__(self) -> str:
        return f"Explanation({self.model} on {self.data}, split {self.split}, node {self.node.id})"
