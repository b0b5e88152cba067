"""A graph as one model reads it, and batches cut from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, Edges, Needs, Relation, State, Step
from hogzoo.core.needs import FOLD, HIDDEN_FOLD
from hogzoo.graph.bridge import cached_on, to_dgl
from hogzoo.kernels import take_rows
from hogzoo.sampling.blocks import InEdges, Sample, induce, sample_blocks
from hogzoo.sampling.picking import mark_sources


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a model's ``Needs`` ask for, for the whole graph, on the CPU."""

    needs: Needs
    num_nodes: int
    inputs: State
    relations: Mapping[str, Relation]
    samples_validation: bool = False
    """Whether epochs are compared on a fixed sample of neighbours, because all are too many."""

    is_resident = True
    """Whether inputs are tensors and relations are graphs, which a device could hold whole."""

    def covering(self, nodes: Tensor) -> "Problem":
        """A problem that can score ``nodes``, which need not be training nodes."""
        return self

    def empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        """Room for something that may have a row for every node."""
        return torch.empty(shape, dtype=dtype)

    def turns(self, nodes: Tensor, ranks: int) -> Tensor:
        """The order in which places in ``nodes`` are dealt out to the processes."""
        return torch.arange(len(nodes))

    def whole(self) -> Batch:
        edges = {
            name: Edges(r.graph, r.weight, None, r.types) for name, r in self.relations.items()
        }
        return Batch(self.inputs, [Step(edges, self.num_nodes)] * self.needs.steps)

    def out_of_fold(self, nodes: Tensor) -> list[tuple[Tensor, "Problem"]]:
        """Places in ``nodes``, each with the problem in which those nodes' own labels are hidden.

        Empty if this problem serves them all, as it does without a training node.
        """
        if FOLD not in self.needs.label_inputs or HIDDEN_FOLD in self.inputs:
            return []
        folds = self.inputs[FOLD].index_select(0, nodes)
        if not (folds >= 0).any():
            return []

        def hiding(fold: int) -> Problem:
            hidden = torch.tensor(fold).expand(self.num_nodes)
            return self if fold < 0 else replace(self, inputs=self.inputs | {HIDDEN_FOLD: hidden})

        return [((folds == fold).nonzero()[:, 0], hiding(fold)) for fold in folds.unique().tolist()]

    def rows(self, nodes: Tensor) -> State:
        return {name: take_rows(values, nodes) for name, values in self.inputs.items()}

    def step_into(
        self, destinations: Tensor, fanout: int, rng: np.random.Generator
    ) -> tuple[Tensor, Step]:
        """One step's source nodes and blocks."""
        sources, samples = sample_blocks(self._tables, destinations, fanout, rng)
        return sources, self._step(samples, len(destinations), block=True)

    def around(self, nodes: Tensor, fanouts: Sequence[int], rng: np.random.Generator) -> Batch:
        """A batch whose first output rows are ``nodes``. ``fanouts`` has the input step first."""
        steps: list[Step] = []
        if self.needs.whole_graph:
            for fanout in reversed(fanouts):
                nodes = sample_blocks(self._tables, nodes, fanout, rng)[0]
            samples = [induce(table, nodes) for table in self._tables]
            steps = [self._step(samples, len(nodes), block=False)] * self.needs.steps
        else:
            for fanout in reversed(fanouts):
                nodes, step = self.step_into(nodes, fanout, rng)
                steps.insert(0, step)
        return Batch(self.rows(nodes), steps)

    def with_sources(self, nodes: Tensor) -> Tensor:
        """``nodes`` and all their in-neighbours, sorted."""
        reached, rows = np.zeros(self.num_nodes, bool), nodes.contiguous().numpy()
        reached[rows] = True
        for table in self._tables:
            mark_sources(table.indptr, table.sources, rows, reached)
        return torch.from_numpy(np.flatnonzero(reached))

    def edge_counts(self, nodes: Tensor) -> Tensor:
        """Each node's in-edges, over all relations."""
        return self.degrees[nodes]

    @cached_property
    def degrees(self) -> Tensor:
        none = np.zeros(self.num_nodes, np.int64)
        return torch.from_numpy(sum((np.diff(table.indptr) for table in self._tables), none))

    @cached_property
    def _tables(self) -> list[InEdges]:
        def table(relation: Relation) -> InEdges:
            graph = relation.graph
            return cached_on(graph, "in-edges", lambda: InEdges.of(graph, relation.adjacent))

        return [table(relation) for relation in self.relations.values()]

    def _step(self, samples: list[Sample], num_dst: int, block: bool) -> Step:
        edges = {}
        for (name, relation), sample in zip(self.relations.items(), samples, strict=True):
            drawn = relation.weight.numpy().take(sample.ids, -1)
            weight = torch.from_numpy(drawn * sample.scale.numpy())
            types = None if relation.types is None else relation.types.index_select(0, sample.ids)
            graph, is_sample = to_dgl(sample.csr, block=block), (sample.scale.numpy() != 1).any()
            edges[name] = Edges(graph, weight, sample.ids, types, bool(is_sample))
        return Step(edges, num_dst)
