"""Scoring nodes with every neighbour: on the whole graph, or layer by layer in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, Model, State, Step
from hogzoo.graph import csr_of
from hogzoo.kernels import Rectified, SparseRows, take_rows, use_backend
from hogzoo.kernels.memory import CPU
from hogzoo.sampling import ALL, Problem, send
from hogzoo.training.footprint import CHUNK_EDGES, CHUNK_NODES
from hogzoo.training.plan import FULL_BATCH, BatchPlan

Tables = dict[str, Callable[[Tensor], Any]]
"""For each name in a state, what gives some nodes' rows on the CPU."""


def _read(tables: Tables, nodes: Tensor) -> State:
    return {name: rows(nodes) for name, rows in tables.items()}


def _joined(problem: Problem, size: int, parts: Iterable[Tensor]) -> Tensor:
    """``torch.cat`` on the CPU, with only one part in memory at a time."""
    return _stacked(problem, size, ({"": part} for part in parts))[""]


def _stacked(problem: Problem, size: int, states: Iterable[State]) -> State:
    stacked: State = {}
    filled = 0
    for state in states:
        for name, rows in state.items():
            if isinstance(rows, SparseRows):
                stacked.setdefault(name, []).append(rows.to(CPU))
                continue
            rows = rows.to_dense() if isinstance(rows, Rectified) else rows
            if name not in stacked:
                stacked[name] = problem.empty(size, *rows.shape[1:], dtype=rows.dtype)
            stacked[name][filled : filled + len(rows)] = rows
        filled += rows.shape[0]
    return {k: SparseRows.stack(v) if isinstance(v, list) else v for k, v in stacked.items()}


def _is_passed_on(rows: Any, given: Any, read_again: Callable[[], Any]) -> bool:
    if not (isinstance(rows, Tensor) and isinstance(given, Tensor)):
        return rows is given
    is_view = rows.data_ptr() == given.data_ptr() and rows.stride() == given.stride()
    return is_view and rows.dtype == given.dtype and rows.to(CPU).equal(read_again())


def _tabulated(
    problem: Problem, nodes: Tensor, before: Tables, chunks: Iterator[tuple[State, State]]
) -> Tables:
    """From the states before and after each chunk of ``nodes``. What is unchanged is not copied."""
    given, first = next(chunks)
    head = nodes[: next(iter(first.values())).shape[0]]
    kept = {
        name: before[old]
        for name, rows in first.items()
        for old in given
        if _is_passed_on(rows, given[old], partial(before[old], head))
    }
    if len(kept) == len(first):
        return {name: kept[name] for name in first}
    names, states = [*first], chain([first], (state for _, state in chunks))
    del given, first
    new = ({name: rows for name, rows in state.items() if name not in kept} for state in states)
    stacked = _stacked(problem, len(nodes), new)
    places = torch.empty(problem.num_nodes, dtype=torch.int32)
    places[nodes] = torch.arange(len(nodes), dtype=torch.int32)

    def table(rows: Any) -> Callable[[Tensor], Any]:
        return lambda wanted: take_rows(rows, places.index_select(0, wanted).long())

    return {name: kept[name] if name in kept else table(stacked[name]) for name in names}


class Predictor:
    """Runs a model in evaluation mode. Results are on the CPU."""

    def __init__(self, model: Model, problem: Problem, plan: BatchPlan) -> None:
        self.model, self.problem, self.plan = model, problem, plan
        self._last_placed: tuple[Tensor, Tensor] | None = None

    @cached_property
    def whole(self) -> Batch:
        """The whole graph, on the device."""
        for relation in self.problem.relations.values():
            csr_of(relation.graph, self.plan.device)  # or the first forward pass would stop to copy
        return self.problem.whole().to(self.plan.device)

    def logits(self, nodes: Tensor) -> Tensor:
        """A row for each of the distinct ``nodes``."""
        return self._read_out(nodes, embed=False)

    @torch.no_grad()
    def validation(self, nodes: Tensor) -> Tensor:
        """``logits``, or where those cost too much for each epoch, the same from a fixed sample."""
        plan = self.plan
        if not self.problem.samples_validation or ALL in plan.fanouts:
            return self.logits(nodes)
        self.model.eval()
        problem, rng = self.problem.covering(nodes), np.random.default_rng(0)
        batches = (problem.around(part, plan.fanouts, rng) for part in nodes.split(plan.batch_size))
        with use_backend(plan.backend):
            return torch.cat(
                [self.model(send(batch, plan.device)).logits.to(CPU) for batch in batches]
            )

    def embeddings(self, nodes: Tensor) -> Tensor:
        """The same of ``Model.embedding``."""
        return self._read_out(nodes, embed=self.problem.needs.layer_wise)

    @torch.no_grad()
    def _read_out(self, nodes: Tensor, embed: bool) -> Tensor:
        if not len(nodes):  # only a result tells its width
            return self._read_out(nodes.new_zeros(1), embed)[:0]
        covering, found = self.problem.covering(nodes), None
        if not (groups := covering.out_of_fold(nodes)):
            return self._on(covering)._as_given(nodes, embed)
        for places, problem in groups:
            part = self._on(problem)._as_given(nodes[places], embed)
            if found is None:
                found = covering.empty(len(nodes), *part.shape[1:], dtype=part.dtype)
            found.index_copy_(0, places, part)
        return cast(Tensor, found)

    def _on(self, problem: Problem) -> "Predictor":
        return self if problem is self.problem else Predictor(self.model, problem, self.plan)

    def _as_given(self, nodes: Tensor, embed: bool) -> Tensor:
        if self.model.training:
            self.model.eval()
        with use_backend(self.plan.backend):
            if self.plan.batch_size == FULL_BATCH:
                return self._in_one_pass(self.whole, self._placed(nodes), embed)
            if self.plan.approximate or not self.problem.needs.layer_wise:
                return self._batch_by_batch(nodes, embed)
            return self._layer_by_layer(nodes, embed)

    def _placed(self, nodes: Tensor) -> Tensor:
        """On the device. Validation asks for the same ones in every epoch."""
        if self.plan.device == CPU:
            return nodes
        if self._last_placed is None or not self._last_placed[0].equal(nodes):
            self._last_placed = nodes.clone(), nodes.to(self.plan.device)
        return self._last_placed[1]

    def _in_one_pass(self, batch: Batch, rows: Tensor, embed: bool) -> Tensor:
        model, needs = self.model, self.problem.needs
        if embed:
            for steps_done, state in enumerate(model.states(batch)):
                if (found := model.embedding(steps_done, state)) is not None:
                    return found.index_select(0, rows).to(CPU)
        # What is fitted after training, such as trees, can take longer than all the steps.
        if needs.after_training and needs.layer_wise and not needs.whole_graph:
            (state,) = deque(model.states(batch), maxlen=1)
            return model.decode({k: take_rows(v, rows) for k, v in state.items()}).logits.to(CPU)
        return model(batch).logits.index_select(0, rows).to(CPU)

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

        def scored(number: int, wanted: Tensor) -> Tensor:
            chunk = wanted
            if self.problem.is_resident:  # on disk, the rest of a range is not worth reading
                chunk = torch.arange(
                    number * size, min((number + 1) * size, self.problem.num_nodes)
                )
            batch = self.problem.around(chunk, fanouts, np.random.default_rng(number))
            rows = torch.searchsorted(chunk, wanted)
            return self._in_one_pass(send(batch, plan.device), rows.to(plan.device), embed)

        parts = map(scored, numbers.tolist(), ordered.split(counts.tolist()))
        found = _joined(self.problem, len(nodes), parts)
        return found if ordered.equal(nodes) else found[places.argsort()]

    def _layer_by_layer(self, nodes: Tensor, embed: bool) -> Tensor:
        model, problem = self.model, self.problem

        def states() -> Iterator[State]:
            return (self._on_device(tables, chunk) for chunk in nodes.split(CHUNK_NODES))

        needed = [nodes]
        for _ in range(problem.needs.steps):
            needed.append(problem.with_sources(needed[-1]))
        tables = self._encode(needed.pop())
        for index in range(problem.needs.steps + 1):
            if embed and model.embedding(index, next(states())) is not None:
                return _joined(problem, len(nodes), (model.embedding(index, s) for s in states()))  # type: ignore[misc]
            if needed:
                blocks = self._blocks(destinations := needed.pop(), tables)
                chunks = ((state, model.step(index, step, dict(state))) for step, state in blocks)
                tables = _tabulated(problem, destinations, tables, chunks)
        return _joined(problem, len(nodes), (model.decode(state).logits for state in states()))

    def _on_device(self, tables: Tables, nodes: Tensor) -> State:
        return send(Batch(_read(tables, nodes), []), self.plan.device).inputs

    def _encode(self, nodes: Tensor) -> Tables:
        inputs: Tables = {k: partial(take_rows, rows) for k, rows in self.problem.inputs.items()}
        given = (self._on_device(inputs, chunk) for chunk in nodes.split(CHUNK_NODES))
        chunks = ((state, self.model.encode(dict(state))) for state in given)
        return _tabulated(self.problem, nodes, inputs, chunks)

    def _blocks(self, nodes: Tensor, tables: Tables) -> Iterator[tuple[Step, State]]:
        rng = np.random.default_rng(0)
        for chunk in self._chunks(nodes):
            sources, step = self.problem.step_into(chunk, ALL, rng)
            batch = send(Batch(_read(tables, sources), [step]), self.plan.device)
            yield batch.steps[0], batch.inputs

    def _chunks(self, nodes: Tensor) -> Sequence[Tensor]:
        cost = self.problem.edge_counts(nodes) + CHUNK_EDGES // CHUNK_NODES
        numbers = cost.cumsum(0) // CHUNK_EDGES
        return nodes.split(numbers.unique_consecutive(return_counts=True)[1].tolist())
