"""About how many bytes a model takes to train or to score, beyond the data set itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import torch

from hogzoo.core import Model, Needs, Settings, Sizes
from hogzoo.sampling import ALL

CHUNK_EDGES, CHUNK_NODES = 1 << 18, 1 << 14
"""As many as are scored at once, layer by layer."""
# A parameter has its value, gradient, two moments and best value.
BYTES_PER_PARAMETER = 20
BYTES_PER_STORED_EDGE = 24
_BYTES_PER_MAPPED_NODE = 64
# For each node and class: logits, the loss's copies of them, and their gradients.
_LOGIT_FLOATS = 6
# An adapted module's parameters are unknown until it is built, so this is taken for its width.
_USUAL_WIDTH = 64


@dataclass(frozen=True)
class MappedSizes(Sizes):
    """Of a graph whose features, edges and states between steps are not in this memory."""


@dataclass(frozen=True)
class Footprint:
    needs: Needs
    sizes: Sizes
    parameters: int
    drops_inputs: bool

    @classmethod
    def of(cls, model: type[Model], config: Settings, sizes: Sizes) -> "Footprint":
        needs = model.needs(config)
        with torch.device("meta"):
            count = sum(parameter.numel() for parameter in model(config, sizes).parameters())
        if not (count or needs.layer_wise):
            count = _USUAL_WIDTH * (sizes.features + sizes.classes)
        return cls(needs, sizes, count, bool(getattr(config, "input_dropout", 0)))

    @property
    def edges(self) -> int:
        return sum(self.sizes.edges.values())

    @property
    def _feature_row(self) -> float:
        """The bytes of one node's features. A sparse value has its column beside it."""
        density = self.sizes.density
        return self.sizes.features * (4 if density is None else 8 * density)

    @property
    def is_mapped(self) -> bool:
        return isinstance(self.sizes, MappedSizes)

    @property
    def features(self) -> float:
        return 0 if self.is_mapped else self.sizes.nodes * self._feature_row

    @property
    def relations(self) -> float:
        if self.is_mapped:
            return self.sizes.nodes * _BYTES_PER_MAPPED_NODE
        return self.edges * BYTES_PER_STORED_EDGE

    @property
    def model(self) -> float:
        return self.parameters * BYTES_PER_PARAMETER

    def _activations(self, nodes: float, edges: float) -> float:
        needs, sizes = self.needs, self.sizes
        floats = (
            needs.node_floats
            + sizes.classes * (needs.class_floats + _LOGIT_FLOATS)
            + sizes.features * needs.feature_floats
        )
        per_node = 4 * floats + self._feature_row * self.drops_inputs
        return nodes * per_node + edges * (4 * needs.edge_floats + BYTES_PER_STORED_EDGE)

    def whole(self) -> float:
        """One training step on the whole graph."""
        return self._activations(self.sizes.nodes, self.edges)

    def batch(self, size: int, fanouts: Sequence[int]) -> float:
        """One training step on a sample."""
        sizes = self.sizes
        nodes, edges = float(min(size, sizes.nodes)), 0.0
        for fanout in reversed(fanouts):
            # Neighbours tend to be hubs, so a full fan-out grows faster than the mean degree says.
            each = 8 * self.edges / sizes.nodes if fanout == ALL else fanout * len(sizes.edges)
            drawn = min(nodes * each, self.edges)
            nodes, edges = min(nodes + drawn, sizes.nodes), edges + drawn
        return self._activations(nodes, edges) + nodes * self._feature_row

    def scoring(self) -> float:
        """Scoring every node in parts, which keeps all their states on the host."""
        needs, sizes = self.needs, self.sizes
        logits = 4 * sizes.classes
        if needs.whole_graph or not (needs.layer_wise and needs.steps):
            return 3 * logits * (CHUNK_NODES if self.is_mapped else sizes.nodes)
        # Of the states between two steps, about a sixteenth of what training holds.
        state = logits * needs.class_state + needs.node_floats / 4
        drawn = self.edges / (self.edges / CHUNK_EDGES + sizes.nodes / CHUNK_NODES)
        sources = sizes.nodes * (1 - exp(-drawn / sizes.nodes))  # the distinct ones, of one chunk
        tables = (not self.is_mapped) * sizes.nodes * (2 * state + self._feature_row)
        return tables + 3 * sources * (state + self._feature_row)

    def of_plan(self, batch_size: int, fanouts: Sequence[int]) -> float:
        """The peak of training and scoring on the CPU. Batch size 0 is the whole graph."""
        if not batch_size:
            return self.model + self.whole()
        return self.model + self.relations + max(self.batch(batch_size, fanouts), self.scoring())

    def on_gpu(self, batch_size: int, fanouts: Sequence[int]) -> float:
        """The part of that which a GPU would hold, with its own copy of the features."""
        if not batch_size:
            return self.model + self.whole() + self.features
        return self.model + self.batch(batch_size, fanouts)
