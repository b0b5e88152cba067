"""Putting a trained model on another graph: the same one reordered, a grown one, or a new one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hogzoo.core import Model
from hogzoo.core.needs import FOLD
from hogzoo.data import Dataset
from hogzoo.data.parts import part_of
from hogzoo.data.prediction import without_positions
from hogzoo.errors import DataError
from hogzoo.runs.matching import NEW, in_terms_of, is_same_graph, same_ids, same_nodes
from hogzoo.runs.moving import Moved
from hogzoo.runs.trained import Trained
from hogzoo.sampling import Problem
from hogzoo.training import BatchPlan, Preparer, plan_for_scoring


@dataclass(frozen=True, eq=False)
class Transfer:
    """A model that can score ``data``, whose nodes are the rows ``rows`` of ``problem``."""

    model: Model
    problem: Problem
    plan: BatchPlan
    data: Dataset
    rows: Tensor
    notes: tuple[str, ...] = ()


def transfer(run: Trained, data: Dataset) -> Transfer:
    old, name, needs = run.data, run.model.name, run.problem.needs
    if data is old:
        return Transfer(run.model, run.problem, run.plan, data, torch.arange(old.num_nodes))
    if data.num_features != old.num_features:
        raise DataError(
            f"{data.name} has {data.num_features} features; the run was trained on "
            f"{old.num_features}."
        )
    by_id, nodes = same_ids(old, data), old.num_nodes
    data = in_terms_of(old, data, needs.uses_weights, needs.uses_types)
    if is_same_graph(old, data, by_id):
        return Transfer(run.model, run.problem, run.plan, data, by_id)
    if needs.transductive:
        raise DataError(
            f"{name} learns something for each node of its training graph, so it cannot score a "
            f"graph with other nodes, edges or features. Train it again on {data.name}."
        )
    origin = same_nodes(old, data, by_id)
    known = int((origin != NEW).sum())
    note = f"{known:,} of {data.num_nodes:,} nodes were in the training graph."
    if others := int((origin != by_id).sum()):
        note += (
            f" {others:,} that have a known node's number, but neither its edges nor its features, "
            "count as new."
        )
    if old.is_featureless and 2 * known < nodes:
        raise DataError(
            "The run's graph had no features, so the model knows places in that graph, and "
            f"{data.name} has less than half of it. Include the training graph, or train again."
        )
    if 2 * known < nodes:
        data = without_positions(data)

    # Known nodes keep their order and come first, so that sampled pairs are drawn again as before.
    order = origin.masked_fill(origin == NEW, nodes).argsort(stable=True)
    origin, rows = origin[order], order.argsort()
    model, preparer = type(run.model), Preparer(part_of(data, order))
    plan = plan_for_scoring(model, run.config, preparer.estimated_sizes(needs), run.plan)
    training = run.labelled
    labels = run.task.scaled(run.task.only(old.labels, training))[origin]
    labels[origin == NEW] = run.task.unknown
    if run.model.predicts_from_labels():
        kept = int(run.task.known(labels).sum())
        if 2 * kept < len(training):
            raise DataError(
                f"{name} predicts from its {len(training):,} training labels, and only {kept:,} of "
                f"those nodes are in {data.name}. {note} Include the training nodes, under the "
                "same ids, or train again."
            )
        note += f" {kept:,} nodes keep their training label."
    if plan.approximate and not run.plan.approximate:
        note += " The graph is too large to score at once, so predictions are approximate."
    problem = preparer.problem_with(model, run.config, labels)
    if FOLD in needs.label_inputs:  # a node stays in the fold that it was trained in
        problem.inputs[FOLD] = run.problem.inputs[FOLD][origin].masked_fill_(origin == NEW, -1)

    moved = Moved(run.model, run.problem, problem, origin, preparer.sizes(problem))
    for places in moved.pairs.values():
        note += f" {int((places != NEW).sum()):,} of {len(places):,} pairs keep what was learned."
    notes = (note, *(relation.note for relation in problem.relations.values() if relation.note))
    return Transfer(moved.model.to(plan.device), problem, plan, data, rows, notes)
