from dataclasses import dataclass
from typing import Annotated, Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Needs,
    Positive,
    Range,
    Rate,
    Relation,
    SearchSpace,
    Settings,
    Sizes,
    Source,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.disk.relations import HeldRelation
from hogzoo.graph import adjacency, relation_from
from hogzoo.graph.bridge import cached_on
from hogzoo.graph.matrices import ones_at, relative
from hogzoo.kernels.memory import require_memory
from hogzoo.nn import Linear, dropout, relu_dropout, weighted_sum

_QUADRANTS = "lower left", "lower right", "upper left", "upper right"
RELATIONS = (*(f"{kind}, {side}" for kind in ("graph", "latent") for side in _QUADRANTS), "self")
# Isomap puts a hub's leaves on one spot, so each takes at most this many beyond the mean degree.
_EXTRA_LATENT = 64
# In hops: enough to part nodes on one spot in the same way on every machine.
_JITTER = 1e-5
_BYTES_TO_MAP_AN_EDGE = 150
_BUILT_FROM_DISK: WeakKeyDictionary[Any, dict[Any, dict[str, Relation]]] = WeakKeyDictionary()


def _closest_pairs(places: NDArray, component: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The ``count`` closest ordered pairs within components, with a limit for each node."""
    from scipy.spatial import KDTree

    apart = 4 * np.abs(places).max() + 1
    points = np.column_stack([places, 2 * apart * component])
    ranks = 2 + np.arange(count // len(places) + _EXTRA_LATENT)  # the nearest is the node itself
    size = 24 * len(places) * len(ranks)
    require_memory(size, "Finding Geom-GCN's latent neighbours", "Use another model.")
    distances, others = KDTree(points).query(points, ranks, distance_upper_bound=apart)
    radius = np.partition(distances, count, axis=None)[count]
    is_close = distances < radius
    return is_close.nonzero()[0], others[is_close]


@dataclass(frozen=True)
class GeometricNeighbours:
    """One of ``RELATIONS``, normalised by the degrees over all of them."""

    name: str
    landmarks: int
    seed: int
    uses_weights = True

    def estimate(self, source: Source) -> int:
        return source.graph.num_nodes() if self.name == "self" else source.graph.num_edges() // 2

    def __call__(self, source: Source) -> Relation:
        key = "geometric neighbours", self.landmarks, self.seed
        return cached_on(source.graph, key, lambda: self._build_all(source))[self.name]

    def from_disk(self, source: Source) -> HeldRelation:
        """The map is of all the edges, so only the features stay on disk."""
        graph, key = source.graph, (self.landmarks, self.seed)
        if key not in (built := _BUILT_FROM_DISK.setdefault(graph, {})):
            size = _BYTES_TO_MAP_AN_EDGE * len(graph.lists().ends)
            require_memory(size, "Geom-GCN's map of the graph", "Use another model.")
            built[key] = self._build_all(Source(graph.read(), source.features))
        return HeldRelation(built[key][self.name])

    def _build_all(self, source: Source) -> dict[str, Relation]:
        from hogzoo.graph.isomap import isomap

        matrix = relative(adjacency(source.graph, weighted=True))
        rng = np.random.default_rng(self.seed)
        places, component = isomap(ones_at(matrix), self.landmarks, rng)
        places += rng.normal(0, _JITTER, places.shape)
        latent, pairs = _closest_pairs(places, component, matrix.nnz), []
        for nodes, others, weights in (
            (*matrix.nonzero(), matrix.data),
            (*latent, np.ones(len(latent[0]))),
        ):
            quadrant = (places[others] > places[nodes]) @ np.array([1, 2])
            sides = (quadrant == side for side in range(4))
            pairs += [(nodes[side], others[side], weights[side]) for side in sides]
        pairs.append((np.arange(len(places)), np.arange(len(places)), np.ones(len(places))))
        scale = sum(np.bincount(v, w, len(places)) for v, _, w in pairs) ** -0.5
        return {
            name: relation_from(sp.csr_array((w * scale[v] * scale[u], (v, u)), matrix.shape))
            for name, (v, u, w) in zip(RELATIONS, pairs, strict=True)
        }


@register("geom-gcn")
class GeomGCN(Model):
    """Sums neighbours in the graph and in a map of it, with weights for each direction on the map.

    Pei, Wei, Chang, Lei and Yang, "Geom-GCN: Geometric Graph Convolutional Networks", ICLR 2020.

    This is the Isomap variant. The authors' code reads finished lists of neighbours. Here each
    component is mapped from at most ``landmarks`` nodes, and the closest pairs on the map, as many
    as the graph has edges, are latent neighbours. A pair of both kinds counts as both. The
    authors' code also lowers the learning rate when training stalls, and scores the last epoch.
    """

    class Config(Settings):
        lr: Positive = 0.03
        weight_decay: Weight | None = 5e-5
        """Each weight sees a small part of the signal, so the usual decay would silence it."""
        layers: Depth = 2
        hidden: Count = 16
        """For each of the nine relations."""
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        landmarks: Annotated[int, Field(ge=3)] = 128
        map_seed: Annotated[int, Field(ge=0)] = 0

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "weight_decay": Range(1e-6, 5e-4, log=True),
        "hidden": [16, 32, 64],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l1", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            config.layers,
            {n: GeometricNeighbours(n, config.landmarks, config.map_seed) for n in RELATIONS},
            transductive=True,
            node_floats=5 * len(RELATIONS) * config.hidden * config.layers,
            class_floats=5 * len(RELATIONS),
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        count = len(RELATIONS)
        inputs = [sizes.features] + [count * config.hidden] * (config.layers - 1)
        outputs = [config.hidden] * (config.layers - 1) + [sizes.classes]
        self.layers = nn.ModuleList(
            Linear(width, count * each, bias=False)
            for width, each in zip(inputs, outputs, strict=True)
        )

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state["x"].relu() if 0 < steps_done == self.config.layers - 1 else None

    def encode(self, inputs: State) -> State:
        return {"x": dropout(inputs["x"], self.config.input_dropout, self.training)}

    def step(self, index: int, step: Step, state: State) -> State:
        x = relu_dropout(state["x"], self.config.dropout, self.training) if index else state["x"]
        messages = self.layers[index](x).chunk(len(RELATIONS), 1)
        sums = [
            weighted_sum(step[name].graph, message, step[name].weight)
            for name, message in zip(RELATIONS, messages, strict=True)
        ]
        is_last = index == self.config.layers - 1
        return {"x": torch.stack(sums).mean(0) if is_last else torch.cat(sums, 1)}
