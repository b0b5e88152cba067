"""What differs for a run whose data stays on disk."""

from dataclasses import replace

import torch

from hogzoo.data import Dataset
from hogzoo.data.on_disk import read_whole
from hogzoo.disk.structure import IN_MEMORY
from hogzoo.errors import DataError, SettingError
from hogzoo.runs.request import Request
from hogzoo.runs.trained import Trained
from hogzoo.runs.transfer import Transfer, transfer
from hogzoo.training import Preparer, plan_for_scoring
from hogzoo.training.plan import FULL_BATCH, needing_memory, require_disk_forms


def suited_to(request: Request, preparer: Preparer) -> tuple[Request, Preparer]:
    """The request for data on disk; or, if that cannot be met and the data fits, it in memory."""
    if not preparer.data.on_disk:
        return request, preparer
    lesser = request.out_of_memory()
    what = needing_memory(lesser.model, lesser.config)
    what = "full-batch training" if request.compute.batch_size == FULL_BATCH else what
    why = f"The data is read into memory, because {request.model.name} needs all of it for {what}."
    whole = read_whole(preparer.data, why) if what else None
    return (lesser, preparer) if whole is None else (request, Preparer(whole))


def transfer_with_disk(run: Trained, data: Dataset, use_labels: bool) -> Transfer:
    """``transfer`` if either graph is on disk, where nodes are matched only if the edges are."""
    old, kind, name = run.data, type(run.model), run.model.name
    if use_labels:
        raise SettingError(f"--use-labels needs both graphs in memory. {IN_MEMORY}")
    if data is old:
        return transfer(run, data, use_labels)
    if data.num_features != old.num_features:
        raise DataError(
            f"{data.name} has {data.num_features} features; the run was trained on "
            f"{old.num_features}."
        )
    rows, task = torch.arange(data.num_nodes), run.task
    if old.on_disk and data.on_disk and old.graph.digest == data.graph.digest:
        data = replace(old, name=data.name, features=data.features, notes=data.notes)
        problem = Preparer(data).problem(kind, run.config, run.labelled, task)
        return Transfer(run.model, problem, run.plan, data, rows)
    if run.model.predicts_from_labels() or run.problem.needs.transductive:
        raise DataError(
            f"{name} needs its training nodes, and they are not looked for in another graph when "
            f"either is on disk. Train on {data.name}. {IN_MEMORY}"
        )
    unknown = old.labels.new_full((data.num_nodes, *old.labels.shape[1:]), task.unknown)
    unlabelled = {"labels": unknown, "splits": (), "class_names": None, "metric": ""}
    data = replace(data, num_classes=old.num_classes, **unlabelled)  # type: ignore[arg-type]
    preparer = Preparer(data)
    sizes = preparer.estimated_sizes(run.problem.needs)
    require_disk_forms(kind, run.config, sizes)
    plan = plan_for_scoring(kind, run.config, sizes, run.plan)
    problem = preparer.problem_with(kind, run.config, task.scaled(unknown))
    sizes = replace(preparer.sizes(problem), task=task)
    per_edge, weights = (
        set(run.model.edge_parameters().values()),
        run.model.state_dict(keep_vars=True),
    )
    shared = {key: None if weight in per_edge else weight for key, weight in weights.items()}
    model = kind.restored(run.config, sizes, shared).to(plan.device)
    note = "This is not the training graph, so no pair keeps what was learned for it."
    return Transfer(model, problem, plan, data, rows, (note,) * bool(run.model.edge_parameters()))
