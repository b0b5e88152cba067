"""How much each node's input moves one node's prediction: gradient times input."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, Model
from hogzoo.data import Dataset
from hogzoo.explaining.by_task import VIEWS
from hogzoo.kernels import Features, SparseRows, use_backend
from hogzoo.runs.run import Run
from hogzoo.sampling import ALL, Problem
from hogzoo.training.plan import FULL_BATCH

FEATURES, LABEL = "features", "training label"
MOST_FLOATS = 250_000_000
"""The activations kept for the backward pass of a sampled run: 1 GB."""

# The node's own neighbours are the last to be thinned, because they are what is asked about.
_OWN_FANOUTS, _FURTHER_FANOUTS = (ALL, 256, 16), (ALL, 64, 16, 4, 2, 1)
_FLOATS_PER_EDGE = 8


@dataclass(frozen=True, eq=False)
class Slopes:
    values: Tensor
    """For each node, the derivative by a factor on its input, at a factor of 1."""
    of: str
    exact: bool


def influence_on(run: Run, node: int, column: int) -> Slopes:
    """The slopes of the task's quantity for an output column at ``node``, by one backward pass."""
    model, plan, nodes = run.model.eval(), run.plan, run.problem.num_nodes
    batch, sources, row, exact = _surroundings(run, node)
    batch = batch.to(plan.device)
    factors = torch.ones(len(sources), device=plan.device, requires_grad=True)
    with torch.enable_grad(), use_backend(plan.backend):
        inputs = batch.inputs | {"x": _scaled(batch.inputs["x"], factors)}
        of, logits = FEATURES, model(Batch(inputs, batch.steps)).logits[row]
        if not logits.requires_grad and run.problem.needs.labels:
            of, logits = LABEL, _with_scaled_encoding(model, batch, factors)[row]
        measured = VIEWS[run.task.name].measure(run.task, logits, column)
        slopes = torch.autograd.grad(measured, factors, allow_unused=True)[0]
    values = torch.zeros(nodes)
    if slopes is not None:  # a user's module need not read the features
        values[sources] = slopes.cpu()
    return Slopes(values, of, exact)


def _scaled(rows: Features, factors: Tensor) -> Features:
    if isinstance(rows, SparseRows):
        return SparseRows(rows.csr, rows.values * factors[rows.csr.slot_rows])
    return rows.to_dense() * factors[:, None]


def _with_scaled_encoding(model: Model, batch: Batch, factors: Tensor) -> Tensor:
    """Labels are integers, so they can be scaled only once the model has encoded them."""
    state = {name: _scaled(rows, factors) for name, rows in model.encode(batch.inputs).items()}
    for index, step in enumerate(batch.steps):
        state = model.step(index, step, state)
    return model.decode(state).logits


def _surroundings(run: Run, node: int) -> tuple[Batch, Tensor, int, bool]:
    """A batch, its input nodes, the node's row of its output, and whether nothing is cut off."""
    problem, plan, everyone = run.problem, run.plan, torch.arange(run.problem.num_nodes)
    for _, without_own_label in run.problem.out_of_fold(torch.tensor([node])):
        problem = without_own_label
    if plan.batch_size == FULL_BATCH:
        return problem.whole(), everyone, node, True
    centre, depth = torch.tensor([node]), len(plan.fanouts)
    for own, further in product(_OWN_FANOUTS, _FURTHER_FANOUTS):
        fanouts = [*[further] * (depth - 1), own]
        if _fits(problem, centre, fanouts, run.data):
            break
    numbered = replace(problem, inputs=problem.inputs | {"node number": everyone})
    batch = numbered.around(centre, fanouts, np.random.default_rng(0))
    sources = batch.inputs.pop("node number")
    return batch, sources, 0, set(fanouts) == {ALL} and not plan.approximate


def _fits(problem: Problem, nodes: Tensor, fanouts: list[int], data: Dataset) -> bool:
    needs, rng, floats = problem.needs, np.random.default_rng(0), 0
    is_dense = isinstance(problem.inputs["x"], Tensor)
    # The features are there three times: as given, scaled, and as a gradient.
    per_node = needs.node_floats + 3 * data.num_features * is_dense
    for fanout in reversed(fanouts):
        nodes, step = problem.step_into(nodes, fanout, rng)
        edges = sum(relation.weight.shape[-1] for relation in step.relations.values())
        floats += edges * (needs.edge_floats + _FLOATS_PER_EDGE) + 3 * len(nodes) * data.num_classes
        if floats + len(nodes) * per_node > MOST_FLOATS:
            return False
    return True
