"""Random graphs with a chosen edge homophily."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from hogzoo.core.metrics import ACCURACY
from hogzoo.data.dataset import Dataset
from hogzoo.data.merging import distinct, edge_keys
from hogzoo.data.raw import RawData
from hogzoo.data.splits import random_splits
from hogzoo.errors import SettingError

RING_DECAY = 0.25
"""How much rarer edges between two classes become with each step that they lie apart."""
MAX_ROUNDS = 100
SPARE_DRAWS = 100
ROWS_AT_ONCE = 16_384


def generate(
    num_nodes: int = 1000,
    num_classes: int = 5,
    homophily: float = 0.1,
    degree: float = 10.0,
    num_features: int = 32,
    *,
    signal: float = 1.8,
    power_law: float | None = None,
    directed: bool = False,
    num_splits: int = 10,
    seed: int = 0,
) -> Dataset:
    """A graph of equal classes, without self-loops or repeated edges.

    Classes lie on a ring, and an edge between classes mostly joins adjacent ones, so that
    neighbours of another class still tell a node's own.

    Args:
        homophily: The share of edges inside a class, from 0 to 1.
        degree: The mean number of neighbours: ``num_nodes * degree / 2`` pairs are joined.
        signal: The length of each class's mean feature vector. The noise has deviation 1.
        power_law: The exponent of the degree distribution, above 2; 2.5 gives large hubs.
            With None, degrees stay near the mean.
        directed: Give each pair one edge, from the lower id, in place of one each way.
    """
    for holds, rule in (
        (2 <= num_classes <= num_nodes / 2, "at least two classes, and two nodes for each"),
        (0 <= homophily <= 1, "a homophily from 0 to 1"),
        (0 <= degree <= num_nodes - 1, "a degree from 0 to num_nodes - 1"),
        (num_features >= 1, "at least one feature"),
        (0 <= signal < math.inf, "a finite signal of 0 or more"),
        (power_law is None or 2 < power_law < math.inf, "a power_law exponent above 2, or None"),
        (seed >= 0, "a seed of 0 or more"),
    ):
        if not holds:
            raise SettingError(f"A generated graph needs {rule}.")

    # Separate streams, so that a sweep over homophily keeps its labels, features and splits.
    node_rng, edge_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    seating = node_rng.permutation(num_nodes)
    labels = np.empty(num_nodes, dtype=np.int64)
    labels[seating] = np.arange(num_nodes) % num_classes
    splits = random_splits(torch.from_numpy(labels), num_splits, seed)

    skew = 1.0 if power_law is None else (power_law - 1) / (power_law - 2)
    sampler = _PairSampler(seating, num_classes, skew, edge_rng)
    sources, targets = sampler.pairs(round(num_nodes * degree / 2), homophily)
    features = _features(labels, num_classes, num_features, signal, node_rng)
    raw = RawData("generated", sources, targets, features, labels, splits, not directed, ACCURACY)
    return raw.build()


@dataclass(frozen=True)
class _PairSampler:
    seating: np.ndarray
    """The node of class c and rank r is ``seating[c + r * num_classes]``."""
    num_classes: int
    skew: float
    """Above 1, low ranks are drawn more often and become hubs."""
    rng: np.random.Generator

    def pairs(self, count: int, homophily: float) -> tuple[np.ndarray, np.ndarray]:
        # The two kinds are counted apart, since dropping repeats would otherwise shift the mix.
        inside = round(count * homophily)
        keys = [self._distinct(inside, across=False), self._distinct(count - inside, across=True)]
        return np.divmod(np.concatenate(keys), len(self.seating))

    def _distinct(self, count: int, across: bool) -> np.ndarray:
        keys = np.empty(0, dtype=np.int64)
        for _ in range(MAX_ROUNDS):
            missing = count - len(keys)
            if missing <= 0:
                return np.delete(keys, self.rng.choice(len(keys), -missing, replace=False))
            draws = missing + count // 8 + SPARE_DRAWS
            keys = distinct(np.concatenate([keys, self._draw(draws, across)]))
        raise SettingError(
            f"Cannot find {count:,} distinct edges {'between' if across else 'inside'} classes. "
            "Lower the degree or add nodes."
        )

    def _draw(self, count: int, across: bool) -> np.ndarray:
        classes = partners = self.rng.integers(self.num_classes, size=count)
        if across:
            odds = RING_DECAY ** np.arange(self.num_classes // 2)
            steps = 1 + self.rng.choice(len(odds), count, p=odds / odds.sum())
            partners = (classes + steps) % self.num_classes
        one, other = self._members(classes), self._members(partners)
        keys = edge_keys(np.minimum(one, other), np.maximum(one, other), len(self.seating))
        return keys[one != other]

    def _members(self, classes: np.ndarray) -> np.ndarray:
        sizes = (len(self.seating) - 1 - classes) // self.num_classes + 1
        ranks = (sizes * self.rng.random(len(classes)) ** self.skew).astype(np.int64)
        return self.seating[classes + ranks * self.num_classes]


def _features(
    labels: np.ndarray, num_classes: int, width: int, signal: float, rng: np.random.Generator
) -> np.ndarray:
    centres = rng.standard_normal((num_classes, width), dtype=np.float32)
    centres *= signal / np.linalg.norm(centres, axis=1, keepdims=True)
    features = rng.standard_normal((len(labels), width), dtype=np.float32)
    for start in range(0, len(labels), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        features[rows] += centres[labels[rows]]
    return features
