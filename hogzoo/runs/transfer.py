"""Putting a trained model on another graph: the same one reordered, a grown one, or a new one."""

from dataclasses import dataclass, replace

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Model, Relation
from hogzoo.core.needs import FOLD
from hogzoo.data import Dataset
from hogzoo.errors import DataError
from hogzoo.graph import csr_of
from hogzoo.runs.matching import NEW, in_terms_of, is_same_graph, pair_keys, same_ids, same_nodes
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
    data = in_terms_of(old, data, needs.uses_weights, needs.uses_types)
    by_id, nodes = same_ids(old, data), old.num_nodes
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

    # Known nodes keep their order and come first, so that sampled pairs are drawn again as before.
    order = origin.masked_fill(origin == NEW, nodes).argsort(stable=True)
    origin, rows = origin[order], order.argsort()
    model, preparer = type(run.model), Preparer(_reordered(data, order, rows))
    plan = plan_for_scoring(model, run.config, preparer.estimated_sizes(needs), run.plan)
    training = old.split(run.split).train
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
    problem = preparer.problem_with(model, run.config, labels)
    if FOLD in needs.label_inputs:  # a node stays in the fold that it was trained in
        problem.inputs[FOLD] = run.problem.inputs[FOLD][origin].masked_fill_(origin == NEW, -1)

    moved = model.restored(run.config, preparer.sizes(problem), _shared_weights(run.model))
    for relation, table in moved.edge_parameters().items():
        places = _old_pairs(run.problem.relations[relation], problem.relations[relation], origin)
        learned = run.model.edge_parameters()[relation].detach().cpu()
        table.data[places != NEW] = learned[places[places != NEW]]
        note += f" {int((places != NEW).sum()):,} of {len(places):,} pairs keep what was learned."
    notes = (note, *(relation.note for relation in problem.relations.values() if relation.note))
    return Transfer(moved.to(plan.device), problem, plan, data, rows, notes)


def _reordered(data: Dataset, order: Tensor, rows: Tensor) -> Dataset:
    sources, destinations = data.graph.edges()
    graph = dgl.graph((rows[sources], rows[destinations]), num_nodes=data.num_nodes)
    graph.edata.update(data.graph.edata)
    graph.ndata.update({name: values[order] for name, values in data.graph.ndata.items()})
    features = data.features.index_select(0, order)
    features = features.coalesce() if features.is_sparse else features
    ids = data.node_ids and np.array(data.listed_ids(), object)[order.numpy()].tolist()
    labels = data.labels[order]
    return replace(data, graph=graph, features=features, labels=labels, node_ids=ids)


def _shared_weights(model: Model) -> dict[str, Tensor | None]:
    """The weights, with None for those that belong to the edges of one graph."""
    per_edge = set(model.edge_parameters().values())
    weights = model.state_dict(keep_vars=True)
    return {name: None if weight in per_edge else weight for name, weight in weights.items()}


def _old_pairs(old: Relation, new: Relation, origin: Tensor) -> Tensor:
    """For each new edge, the old edge between the same two nodes, or ``NEW``."""
    before, after = csr_of(old.graph), csr_of(new.graph)
    old_keys, order = pair_keys(before.indices, before.slot_rows, before.rows).sort()
    keys = pair_keys(origin[after.indices.long()], origin[after.slot_rows], before.rows)
    if not len(old_keys):
        return torch.full_like(keys, NEW)
    places = torch.searchsorted(old_keys, keys).clamp_(max=len(old_keys) - 1)
    return torch.where(old_keys[places] == keys, order[places], NEW)
