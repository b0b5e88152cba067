"""Scoring nodes with every neighbour: on the whole graph, or layer by layer in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, Model, State, Step
from hogzoo.core.batch import state_to
from hogzoo.kernels import Rectified, SparseRows, take_rows, use_backend
from hogzoo.kernels.memory import CPU
from hogzoo.sampling import ALL, Problem
from hogzoo.training.footprint import CHUNK_EDGES, CHUNK_NODES
from hogzoo.training.plan import FULL_BATCH, BatchPlan


class _Table:
    """The states of some nodes, on the CPU, filled one chunk of nodes after another."""

    def __init__(self, nodes: Tensor, num_nodes: int) -> None:
        self._size, self._filled = len(nodes), 0
        self._rows = torch.empty(num_nodes, dtype=torch.int64)
        self._rows[nodes] = torch.arange(len(nodes))
        self._state: State = {}

    def append(self, state: State, count: int) -> None:
        for name, rows in state.items():
            if isinstance(rows, SparseRows):
                self._state.setdefault(name, []).append(rows.to(CPU))
                continue
            rows = rows.to_dense() if isinstance(rows, Rectified) else rows
            if name not in self._state:
                self._state[name] = torch.empty(self._size, *rows.shape[1:], dtype=rows.dtype)
            self._state[name][self._filled : self._filled + count] = rows
        self._filled += count
        if self._filled == self._size:
            for name, rows in self._state.items():
                if isinstance(rows, list):
                    self._state[name] = SparseRows.stack(rows)

    def rows(self, nodes: Tensor) -> State:
        at = self._rows.index_select(0, nodes)
        return {name: take_rows(rows, at) for name, rows in self._state.items()}


class Predictor:
    """Runs a model in evaluation mode. Results are on the CPU."""

    def __init__(self, model: Model, problem: Problem, plan: BatchPlan) -> None:
        self.model, self.problem, self.plan = model, problem, plan

    @cached_property
    def whole(self) -> Batch:
        """The whole graph, on the device."""
        return self.problem.whole().to(self.plan.device)

    def logits(self, nodes: Tensor) -> Tensor:
        """A row for each of the distinct ``nodes``."""
        return self._read_out(nodes, embed=False)

    def embeddings(self, nodes: Tensor) -> Tensor:
        """The same of ``Model.embedding``."""
        return self._read_out(nodes, embed=self.problem.needs.layer_wise)

    @torch.no_grad()
    def _read_out(self, nodes: Tensor, embed: bool) -> Tensor:
        if not len(nodes):  # only a result tells its width
            return self._read_out(nodes.new_zeros(1), embed)[:0]
        if not (groups := self.problem.out_of_fold(nodes)):
            return self._as_given(nodes, embed)
        parts = []
        for places, problem in groups:
            scorer = self if problem is self.problem else Predictor(self.model, problem, self.plan)
            parts.append(scorer._as_given(nodes[places], embed))
        return torch.cat(parts)[torch.cat([places for places, _ in groups]).argsort()]

    def _as_given(self, nodes: Tensor, embed: bool) -> Tensor:
        if self.model.training:
            self.model.eval()
        with use_backend(self.plan.backend):
            if self.plan.batch_size == FULL_BATCH:
                return self._in_one_pass(self.whole, embed).to(CPU).index_select(0, nodes)
            if self.plan.approximate or not self.problem.needs.layer_wise:
                return self._batch_by_batch(nodes, embed)
            return self._layer_by_layer(nodes, embed)

    def _in_one_pass(self, batch: Batch, embed: bool) -> Tensor:
        if embed:
            for steps_done, state in enumerate(self.model.states(batch)):
                if (found := self.model.embedding(steps_done, state)) is not None:
                    return found
        return self.model(batch).logits

    @torch.no_grad()
    def edge_data(self) -> dict[str, Tensor]:
        """``Model.edge_data`` for every edge of the first relation."""
        if type(self.model).edge_data is Model.edge_data:
            return {}
        self.model.eval()
        name, relation = next(iter(self.problem.relations.items()))
        nodes, values = torch.arange(self.problem.num_nodes), dict[str, Tensor]()
        with use_backend(self.plan.backend):
            for step, state in self._blocks(nodes, self._encode(nodes)):
                for key, part in self.model.edge_data(step, state).items():
                    if key not in values:
                        values[key] = torch.empty(relation.weight.shape[-1], *part.shape[1:])
                    values[key][step[name].ids.to(CPU)] = part.to(CPU, torch.float32)  # type: ignore[union-attr]
        return values

    def _batch_by_batch(self, nodes: Tensor, embed: bool) -> Tensor:
        # Batches are fixed ranges of ids, so a node's result is the same whatever else is asked.
        plan, size = self.plan, self.plan.batch_size
        fanouts = plan.fanouts if plan.approximate else [ALL] * len(plan.fanouts)
        ordered, places = nodes.sort()
        numbers, counts = (ordered // size).unique_consecutive(return_counts=True)
        parts = []
        for number, wanted in zip(numbers.tolist(), ordered.split(counts.tolist()), strict=True):
            chunk = torch.arange(number * size, min((number + 1) * size, self.problem.num_nodes))
            batch = self.problem.around(chunk, fanouts, np.random.default_rng(number))
            parts.append(self._in_one_pass(batch.to(plan.device), embed).to(CPU)[wanted % size])
        return torch.cat(parts)[places.argsort()]

    def _layer_by_layer(self, nodes: Tensor, embed: bool) -> Tensor:
        def states() -> Iterator[State]:
            return (state_to(rows(chunk), self.plan.device) for chunk in nodes.split(CHUNK_NODES))

        needed = [nodes]
        for _ in range(self.problem.needs.steps):
            needed.insert(0, self.problem.with_sources(needed[0]))
        rows = self._encode(needed[0])
        for index, destinations in enumerate([*needed[1:], None]):
            if embed:
                parts = (self.model.embedding(index, state) for state in states())
                if found := [part.to(CPU) for part in parts if part is not None]:
                    return torch.cat(found)
            if destinations is not None:
                table = _Table(destinations, self.problem.num_nodes)
                for step, state in self._blocks(destinations, rows):
                    table.append(self.model.step(index, step, state), step.num_dst)
                rows = table.rows
        return torch.cat([self.model.decode(state).logits.to(CPU) for state in states()])

    def _encode(self, nodes: Tensor) -> Callable[[Tensor], State]:
        table = _Table(nodes, self.problem.num_nodes)
        for chunk in nodes.split(CHUNK_NODES):
            inputs = state_to(self.problem.rows(chunk), self.plan.device)
            table.append(self.model.encode(inputs), len(chunk))
        return table.rows

    def _blocks(
        self, nodes: Tensor, rows: Callable[[Tensor], State]
    ) -> Iterator[tuple[Step, State]]:
        rng = np.random.default_rng(0)
        for chunk in self._chunks(nodes):
            sources, step = self.problem.step_into(chunk, ALL, rng)
            yield step.to(self.plan.device), state_to(rows(sources), self.plan.device)

    def _chunks(self, nodes: Tensor) -> Sequence[Tensor]:
        cost = self.problem.degrees[nodes] + CHUNK_EDGES // CHUNK_NODES
        numbers = cost.cumsum(0) // CHUNK_EDGES
        return nodes.split(numbers.unique_consecutive(return_counts=True)[1].tolist())
