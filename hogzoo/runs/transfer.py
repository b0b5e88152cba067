"""Putting a trained model on another graph: the same one reordered, a grown one, or a new one."""

from dataclasses import dataclass

import dgl
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hogzoo.core import Model, Relation
from hogzoo.data import UNLABELLED, Dataset
from hogzoo.errors import DataError
from hogzoo.graph import csr_of
from hogzoo.runs.run import Run
from hogzoo.sampling import Problem
from hogzoo.training import BatchPlan, Preparer, plan_for_scoring

NEW = -1


@dataclass(frozen=True, eq=False)
class Transfer:
    """A model that can score ``data``, whose nodes are the rows ``rows`` of ``problem``."""

    model: Model
    problem: Problem
    plan: BatchPlan
    data: Dataset
    rows: Tensor
    notes: tuple[str, ...] = ()


def _pair_keys(sources: Tensor, destinations: Tensor, nodes: int) -> Tensor:
    keys = destinations.long() * nodes + sources
    return keys.masked_fill_((sources == NEW) | (destinations == NEW), NEW)


def _edge_keys(data: Dataset, rename: Tensor, nodes: int) -> np.ndarray:
    sources, destinations = data.graph.edges()
    return _pair_keys(rename[sources], rename[destinations], nodes).numpy()


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """``np.isin``, many times faster on millions of integers."""
    ordered = np.sort(np.append(others, np.iinfo(others.dtype).max))
    return ordered[np.searchsorted(ordered, keys)] == keys


def _old_nodes(old: Dataset, new: Dataset) -> Tensor:
    """For each new node, the old node with its id, or ``NEW``."""
    if old.node_ids is None and new.node_ids is None:
        positions = torch.arange(new.num_nodes)
        return positions.masked_fill_(positions >= old.num_nodes, NEW)
    return torch.from_numpy(pd.Index(old.listed_ids()).get_indexer(new.listed_ids())).long()


def _unchanged(old: Dataset, new: Dataset, origin: Tensor) -> Tensor:
    """For each new node, whether it was in the old graph, with the same features."""
    is_same = origin != NEW
    if old.is_featureless:  # they follow from the edges and ids
        return is_same
    before, after = old.features.index_select(0, origin.clamp(min=0)), new.features
    if before.is_sparse != after.is_sparse:
        before, after = before.to_dense(), after.to_dense()
    difference = before - after
    if not difference.is_sparse:
        return is_same & (difference.abs() <= 1e-6).all(1)
    difference = difference.coalesce()
    return is_same.index_fill(0, difference.indices()[0, difference.values().abs() > 1e-6], False)


def transfer(run: Run, data: Dataset) -> Transfer:
    old, name, needs = run.data, run.model.name, run.problem.needs
    if data.num_features != old.num_features:
        raise DataError(
            f"{data.name} has {data.num_features} features; the run was trained on "
            f"{old.num_features}."
        )
    origin, nodes = _old_nodes(old, data), old.num_nodes
    old_edges = _edge_keys(old, torch.arange(nodes), nodes)
    is_kept = _among(old_edges, _edge_keys(data, origin, nodes))
    known, unchanged = int((origin != NEW).sum()), _unchanged(old, data, origin)
    same_edges = is_kept.all() and data.graph.num_edges() == len(old_edges)
    if known == nodes == data.num_nodes and same_edges and unchanged.all():
        return Transfer(run.model, run.problem, run.plan, data, origin)

    if needs.transductive:
        raise DataError(
            f"{name} learns something for each node of its training graph, so it cannot score a "
            f"graph with other nodes, edges or features. Train it again on {data.name}."
        )
    # Unrelated graphs often number their nodes alike, but then they do not share their edges.
    present = np.zeros(nodes, bool)
    present[origin[origin != NEW]] = True
    comparable = present[old_edges // nodes] & present[old_edges % nodes]
    if 2 * is_kept.sum() < comparable.sum():
        origin = torch.full_like(origin, NEW)
        note = "Nodes with the training graph's ids have other edges here, so all count as new."
    else:
        note = f"{known:,} of {data.num_nodes:,} nodes were in the training graph."

    if old.is_featureless and 2 * (origin != NEW).sum() < nodes:
        raise DataError(
            "The run's graph had no features, so the model knows places in that graph, and "
            f"{data.name} has less than half of it. Include the training graph, or train again."
        )

    # Known nodes keep their order and come first, so that sampled pairs are drawn again as before.
    order = origin.masked_fill(origin == NEW, nodes).argsort(stable=True)
    origin, rows = origin[order], order.argsort()
    model, preparer = type(run.model), Preparer(_reordered(data, order, rows))
    plan = plan_for_scoring(model, run.config, preparer.estimated_sizes(needs), run.plan)
    labels = torch.full_like(origin, UNLABELLED)
    if needs.labels:
        labels = run.problem.inputs["labels"][origin].masked_fill_(origin == NEW, UNLABELLED)
        if list(run.model.parameters()):  # with other features, the same id may be another node
            labels.masked_fill_(~unchanged[order], UNLABELLED)
        elif (labels == UNLABELLED).all():
            raise DataError(f"{name} only spreads its training labels, and {data.name} has none.")
        note += f" {int((labels != UNLABELLED).sum()):,} nodes keep their training label."
    problem = preparer.problem_with(model, run.config, labels)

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
    features = data.features.index_select(0, order)
    features = features.coalesce() if features.is_sparse else features
    return Dataset(data.name, graph, features, data.labels[order], data.num_classes, ())


def _shared_weights(model: Model) -> dict[str, Tensor | None]:
    """The weights, with None for those that belong to the edges of one graph."""
    per_edge = set(model.edge_parameters().values())
    weights = model.state_dict(keep_vars=True)
    return {name: None if weight in per_edge else weight for name, weight in weights.items()}


def _old_pairs(old: Relation, new: Relation, origin: Tensor) -> Tensor:
    """For each new edge, the old edge between the same two nodes, or ``NEW``."""
    before, after = csr_of(old.graph), csr_of(new.graph)
    old_keys, order = _pair_keys(before.indices, before.slot_rows, before.rows).sort()
    keys = _pair_keys(origin[after.indices.long()], origin[after.slot_rows], before.rows)
    if not len(old_keys):
        return torch.full_like(keys, NEW)
    places = torch.searchsorted(old_keys, keys).clamp_(max=len(old_keys) - 1)
    return torch.where(old_keys[places] == keys, order[places], NEW)
