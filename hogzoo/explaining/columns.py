"""Which columns mattered: how the predictions change when one is blanked, on every node."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hogzoo.core.metrics import merit
from hogzoo.data import Dataset
from hogzoo.data.encoding import Encoding
from hogzoo.data.structure import STRUCTURE_PARTS
from hogzoo.reports.explain_record import ColumnEffect, Columns
from hogzoo.runs.run import Run
from hogzoo.training import Predictor, Preparer

MOST_COLUMNS = 32
# Each column costs a pass over the graph, so a large graph has fewer of them measured.
_NODES_IN_ALL_PASSES = 1_000_000
_MOST_SCORED = 5000
STRUCTURE = "(the graph's structure)"


def column_effects(run: Run, scored: Tensor, node: int, output: int, most: int | None) -> Columns:
    """On the nodes ``scored``, and on one ``output`` of ``node``."""
    data, task, metric = run.data, run.task, run.data.metric
    if most is None:
        most = max(4, min(MOST_COLUMNS, _NODES_IN_ALL_PASSES // data.num_nodes))
    scored = scored[np.sort(np.random.default_rng(0).permutation(len(scored))[:_MOST_SCORED])]
    nodes, rows = torch.cat([scored, torch.tensor([node])]).unique(return_inverse=True)
    is_scorable = metric in task.metrics and not run.record.refit

    def values_from(predictor: Predictor) -> Tensor:
        return task.values(predictor.logits(nodes)[rows].double())

    def merit_of(values: Tensor) -> float:
        return merit(metric, task.score(metric, values[:-1], data.labels[scored]))

    before = values_from(Predictor(run.model, run.problem, run.plan))
    names, groups = np.unique(_sources(data), return_inverse=True)
    chosen = _likeliest(data, groups, scored, before[:-1])[:most]
    effects = []
    for group, predictor in zip(chosen, _blanked(run, [groups == g for g in chosen]), strict=True):
        after = values_from(predictor)
        change = float((before - after)[:-1].abs().amax(1).mean())
        loss = merit_of(before) - merit_of(after) if is_scorable else None
        on_node = float(before[-1, output] - after[-1, output])
        effects.append(ColumnEffect(str(names[group]), change, loss, on_node))
    return Columns(tuple(sorted(effects, key=lambda effect: -effect.change)), len(names))


def _sources(data: Dataset) -> list[str]:
    """A name for each feature, which those from one column share."""
    encoding = None if data.encoding is None else Encoding.parse(data.encoding)
    if encoding is None or encoding.matrix:
        return [f"feature {number}" for number in range(data.num_features)]
    names = encoding.sources() + ["(node type)"] * len(encoding.node_types)
    width = (
        data.num_features
        if data.is_featureless
        else STRUCTURE_PARTS.get(encoding.structure or "", 0)
    )
    return names + [STRUCTURE] * width


def _likeliest(data: Dataset, groups: np.ndarray, nodes: Tensor, values: Tensor) -> np.ndarray:
    """The columns, by their features' largest covariance with the predictions."""
    centred = (values - values.mean(0)).float()
    covariance = (data.features.index_select(0, nodes).t() @ centred).abs().amax(1).numpy()
    largest = np.zeros(groups.max() + 1)
    np.maximum.at(largest, groups, covariance)
    return np.argsort(-largest, kind="stable")


def _blanked(run: Run, columns: list[np.ndarray]) -> Iterator[Predictor]:
    """For each mask, the model where those features are their mean, or if sparse are absent."""
    features, needs, norm = run.data.features, run.problem.needs, run.config.feature_norm
    # Such a model's weights are tied to its very inputs.
    kept = needs.node_inputs if needs.transductive else {}
    for mask in map(torch.from_numpy, columns):
        if features.is_sparse:
            blanked = features.clone()
            blanked.values().mul_(~mask[features.indices()[1]])
        else:
            blanked = torch.where(mask, features.mean(0), features)
        preparer = Preparer(replace(run.data, features=blanked))
        for name, transform in needs.relations.items():
            preparer.adopt(transform, norm, run.problem.relations[name])
        for name, make_rows in kept.items():
            preparer.adopt(make_rows, norm, run.problem.inputs[name])
        problem = preparer.problem(type(run.model), run.config, run.labelled, run.task)
        yield Predictor(run.model, problem, run.plan)
