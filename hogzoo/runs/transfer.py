"""Putting a trained model on another graph: the same one reordered, a grown one, or a new one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hogzoo.core import Model
from hogzoo.core.needs import FOLD
from hogzoo.data import Dataset
from hogzoo.data.parts import part_of
from hogzoo.data.prediction import without_positions
from hogzoo.errors import DataError, SettingError
from hogzoo.runs.matching import NEW, in_terms_of, is_same_graph, same_ids, same_nodes
from hogzoo.runs.moving import Moved, with_rows_of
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


def transfer(run: Trained, data: Dataset, use_labels: bool = False) -> Transfer:
    """With ``use_labels``, the labels in ``data`` are inputs too, over the training labels."""
    old, name, needs = run.data, run.model.name, run.problem.needs
    if use_labels and not run.model.predicts_from_labels():
        raise SettingError(f"{name} does not predict from labels. To use new ones, train again.")
    if data is old:
        run.require_data()
    if data.num_features != old.num_features:
        raise DataError(
            f"{data.name} has {data.num_features} features; the run was trained on "
            f"{old.num_features}."
        )
    by_id = torch.arange(old.num_nodes) if data is old else same_ids(old, data)
    if data is not old:
        data = in_terms_of(old, data, needs.uses_weights, needs.uses_types)
    if not use_labels and (data is old or is_same_graph(old, data, by_id)):
        return Transfer(run.model, run.problem, run.plan, data, by_id)
    if needs.transductive:
        raise DataError(
            f"{name} learns something for each node of its training graph, so it cannot score a "
            f"graph with other nodes, edges or features. Train it again on {data.name}."
        )
    origin, notes = by_id, ["The run has no data of its own, so every node and pair counts as new."]
    if run.record.has_data:
        origin, notes = _recognised(old, data, by_id)
        if 2 * (origin != NEW).sum() < old.num_nodes:
            data = without_positions(data)

    # Known nodes keep their order and come first, so that sampled pairs are drawn again as before.
    order = origin.masked_fill(origin == NEW, old.num_nodes).argsort(stable=True)
    origin, rows = origin[order], order.argsort()
    model, preparer = type(run.model), Preparer(part_of(data, order))
    plan = plan_for_scoring(model, run.config, preparer.estimated_sizes(needs), run.plan)
    if plan.approximate and not run.plan.approximate:
        notes.append("The graph is too large to score at once, so predictions are approximate.")
    labels = _labels(run, preparer.data, origin, use_labels, notes)
    moved, problem = moved_onto(run, preparer, origin, labels, plan, notes)
    sampled = (relation.note for relation in problem.relations.values() if relation.note)
    return Transfer(moved, problem, plan, data, rows, (" ".join(notes), *sampled))


def moved_onto(
    run: Trained,
    preparer: Preparer,
    origin: Tensor,
    labels: Tensor,
    plan: BatchPlan,
    notes: list[str],
) -> tuple[Model, Problem]:
    """For a graph whose node i is the run's ``origin[i]``, or ``NEW``."""
    problem = preparer.problem_with(type(run.model), run.config, run.task.scaled(labels))
    if FOLD in problem.needs.label_inputs:  # a node stays in the fold that it was trained in
        before = run.problem.inputs[FOLD][origin].masked_fill_(origin == NEW, -1)
        problem.inputs[FOLD] = before.where(before >= 0, problem.inputs[FOLD])
    if not run.model.edge_parameters() and plan.device == run.plan.device:
        return with_rows_of(run.model, origin), problem
    moved = Moved(run.model, run.problem, problem, origin, preparer.sizes(problem))
    for places in moved.pairs.values():
        kept = int((places != NEW).sum())
        notes += [f"{kept:,} of {len(places):,} pairs keep what was learned."]
    return moved.model.to(plan.device), problem


def known_labels(run: Trained, origin: Tensor) -> Tensor:
    """The targets that the run was trained on, for such a graph."""
    labels = run.task.only(run.data.labels, run.labelled)[origin]
    labels[origin == NEW] = run.task.unknown
    return labels


def _recognised(old: Dataset, data: Dataset, by_id: Tensor) -> tuple[Tensor, list[str]]:
    origin = same_nodes(old, data, by_id)
    known = int((origin != NEW).sum())
    if old.is_featureless and 2 * known < old.num_nodes:
        raise DataError(
            "The run's graph had no features, so the model knows places in that graph, and "
            f"{data.name} has less than half of it. Include the training graph, or train again."
        )
    notes = [f"{known:,} of {data.num_nodes:,} nodes were in the training graph."]
    if others := int((origin != by_id).sum()):
        notes.append(
            f"{others:,} that have a known node's number, but neither its edges nor its features, "
            "count as new."
        )
    return origin, notes


def _labels(
    run: Trained, data: Dataset, origin: Tensor, use_labels: bool, notes: list[str]
) -> Tensor:
    """The targets that the model may read."""
    task, name, training = run.task, run.model.name, run.labelled
    labels = known_labels(run, origin)
    kept = int(task.known(labels).sum())
    if use_labels:
        if not (is_given := task.known(data.labels)).any():
            raise DataError(f"{data.name} has no labels that can be read as in training.")
        labels[is_given] = data.labels[is_given]
        notes.append(f"{int(is_given.sum()):,} given labels are inputs, as asked.")
    elif run.model.predicts_from_labels():
        if not run.record.has_data:
            raise DataError(f"{name} predicts from labels, and the run has none: say --use-labels.")
        if 2 * kept < len(training):
            raise DataError(
                f"{name} predicts from its {len(training):,} training labels, and only {kept:,} of "
                f"those nodes are in {data.name}. {' '.join(notes)} Include the training nodes "
                "under the same ids, give this graph's labels with --use-labels, or train again."
            )
        notes.append(f"{kept:,} nodes keep their training label.")
    return labels
