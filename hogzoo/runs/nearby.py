"""The part of a run's graph that decides the scores of nodes which are joined to it."""

import numpy as np
import torch
from torch import Tensor

from hogzoo.graph import KHop, Neighbours
from hogzoo.graph.bridge import cached_on
from hogzoo.graph.matrices import adjacency
from hogzoo.runs.trained import Trained


def _reach(run: Trained) -> int | None:
    """How many hops away a node can change a score. None where any node might."""
    data, problem, needs = run.data, run.problem, run.problem.needs
    has_own_features = not (data.is_featureless or (data.encoding or {}).get("structure"))
    is_local = needs.layer_wise and not (
        needs.whole_graph or needs.node_inputs or needs.label_inputs
    )
    if not (has_own_features and is_local):
        return None
    spans = [0]
    # By exact type, since a subclass may read more. Sampled pairs are drawn over the whole graph.
    for name, make in needs.relations.items():
        if type(make) not in (Neighbours, KHop) or problem.relations[name].note:
            return None
        spans.append(make.k if isinstance(make, KHop) else 1)
    return needs.steps * max(spans) + 1  # the farthest nodes' edges set their weights


def nearby(run: Trained, joined: Tensor) -> Tensor:
    """In order, at least the nodes that matter to a newcomer with edges to ``joined``."""
    graph = run.data.graph
    if (reach := _reach(run)) is None:
        return torch.arange(graph.num_nodes())
    matrix = cached_on(graph, "neighbours", lambda: adjacency(graph))
    found = newest = np.unique(joined.numpy())
    for _ in range(reach - 1):
        met = matrix[newest].indices
        if len(met) > matrix.nnz / 4:  # cutting the part out would take longer than it saves
            return torch.arange(graph.num_nodes())
        newest = np.setdiff1d(met, found)
        found = np.union1d(found, newest)
    return torch.from_numpy(found).long()
