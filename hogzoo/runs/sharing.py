"""A run without its graph, features, ids and labels."""

from dataclasses import replace

import dgl
import torch

from hogzoo.core.needs import WEIGHT
from hogzoo.data import Dataset, Split
from hogzoo.errors import SettingError
from hogzoo.runs.matching import NEW
from hogzoo.runs.moving import Moved
from hogzoo.runs.trained import Trained
from hogzoo.training import Preparer


def without_data(run: Trained) -> Trained:
    """On a stand-in graph, so that it is saved and opened like any other run."""
    if run.problem.needs.transductive:
        raise SettingError(
            f"{run.model.name} learns something for each node, so it needs its graph."
        )
    preparer = Preparer(data := _stand_in(run))
    problem = preparer.problem(type(run.model), run.config, data.splits[0].train, run.task)
    origin = torch.full((data.num_nodes,), NEW)
    model = Moved(run.model, run.problem, problem, origin, preparer.sizes(problem)).model
    record = run.record.model_copy(update={"has_data": False})
    return Trained(model, data, problem, run.plan, record, run.history, run.preset)


def _stand_in(run: Trained) -> Dataset:
    """Two nodes of each type that has targets, which hold the lowest and the highest feature."""
    data, whole = run.data, run.data.graph
    types = whole.ndata.get(dgl.NTYPE, torch.zeros(data.num_nodes).long())
    types = types[run.task.known(data.labels)].unique().repeat(2)
    nodes = torch.arange(len(types))
    graph = dgl.graph((nodes, nodes.flip(0)))
    for fields, given in ((graph.ndata, whole.ndata), (graph.edata, whole.edata)):
        for key in set(given) - {dgl.NID, dgl.EID}:
            fields[key] = given[key].new_full((len(nodes), *given[key].shape[1:]), key == WEIGHT)
    if dgl.NTYPE in whole.ndata:
        graph.ndata[dgl.NTYPE] = types
    features = torch.zeros(len(nodes), data.num_features)
    if (entries := data.features.values() if data.features.is_sparse else data.features).numel():
        features[:2, 0] = torch.stack(entries.aminmax())
    return replace(
        data,
        graph=graph,
        features=features,
        labels=data.labels.new_zeros(len(nodes), *data.labels.shape[1:]),
        splits=(Split(nodes, nodes[:0], nodes[:0]),) * (run.split + 1),
        notes=("The run was saved without its data.",),
        node_ids=[f"\0{node}" for node in range(len(nodes))],
    )
