"""Opening saved runs, of any version of the format."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from hogzoo.core import Model, Settings
from hogzoo.errors import RunError, SettingError
from hogzoo.kernels.devices import choose_device
from hogzoo.models import MODELS, find_model
from hogzoo.models.presets import Preset
from hogzoo.runs.record import RunRecord
from hogzoo.runs.run import Result, Run
from hogzoo.runs.trained import labelled_nodes
from hogzoo.sampling import check_fanouts
from hogzoo.saving import graphs
from hogzoo.saving.files import Location
from hogzoo.saving.folder import RunFolder
from hogzoo.saving.references import OtherDataError, reopened
from hogzoo.saving.tensors import under
from hogzoo.training import BatchPlan, Epoch, Preparer, plan_for_scoring


def read_plan(record: Mapping[str, Any]) -> BatchPlan:
    size, fanouts = record["batch_size"], record["fanouts"]
    if type(size) is not int or size < 0:
        raise ValueError(f"the batch size is {size!r}")
    typed = {
        "device": torch.device(record["device"]),
        "fanouts": check_fanouts(fanouts) if fanouts else (),
    }
    return BatchPlan(**{**record, **typed})


def part_name(version: int, record: RunRecord) -> str:
    """What a run's files are called by. Version 1 had one seed."""
    return f"{record.split}" if version == 1 else f"{record.split}-{record.seed}"


def rebuild_run(
    model: type[Model],
    preparer: Preparer,
    plan: BatchPlan,
    record: RunRecord,
    history: list[dict[str, Any]],
    weights: Mapping[str, Tensor],
    preset: Preset | None,
) -> Run:
    config = model.Config.stored(record.settings)
    labelled = labelled_nodes(preparer.data, record.split, record.refit)
    task = preparer.task(preparer.data.split(record.split).train)
    problem = preparer.problem(model, config, labelled, task)
    restored = model.restored(config, preparer.sizes(problem), weights).to(plan.device)
    epochs = tuple(Epoch(**epoch) for epoch in history)
    run = Run(restored, preparer.data, problem, plan, record, epochs, preset)
    if run.best_epoch > run.epochs or run.task.unsuited(run.data.metric):
        raise ValueError("the best epoch or the metric is not this run's")
    return run


def load_run(
    path: Location,
    *,
    split: int | None = None,
    seed: int | None = None,
    model: Any = None,
    device: Any = "auto",
    data: Location | None = None,
) -> Run:
    """Open a saved run; of several, the first that has this ``split`` and ``seed``.

    A run never names code to import, so a model of your own has to be passed again as ``model``.
    A run that was trained from disk holds no copy of its data; ``data`` says where that has moved.
    """
    wanted = {"split": split, "seed": seed}
    return _load(RunFolder(path), model, choose_device(device), wanted, data)[0]


def run_for(path: Location, data: Any, **options: Any) -> Run:
    """To score ``data``, which may be where the run's own data has moved."""
    try:
        return load_run(path, **options)
    except OtherDataError:
        if not isinstance(data, str | os.PathLike):
            raise
        return load_run(path, data=data, **options)


def one_run(run: Run | Location) -> Run:
    """The run itself, or the first in a folder."""
    if isinstance(run, str | os.PathLike):
        return load_run(run)
    if not isinstance(run, Run):
        raise SettingError(f"Expected one run, such as result.runs[0]; not a {type(run).__name__}.")
    return run


def load_result(
    path: Location, *, model: Any = None, device: Any = "auto", data: Location | None = None
) -> Result:
    """Open the runs of all the splits and seeds in a folder."""
    return Result(_load(RunFolder(path), model, choose_device(device), None, data))


def _model_of(folder: RunFolder, name: str, given: Any) -> type[Model]:
    if given is None and name not in MODELS:
        raise RunError(
            f"The run in {folder.path} is of the model {name}, which is not in this hogzoo. "
            "If it is your own, pass it again (--model package.module:Factory)."
        )
    return find_model(name if given is None else given)


def _first_with(
    folder: RunFolder, records: list[RunRecord], wanted: Mapping[str, int | None]
) -> RunRecord:
    for key, value in wanted.items():
        saved = list(dict.fromkeys(getattr(record, key) for record in records))
        if value not in (None, *saved):
            raise RunError(f"The run in {folder.path} has the {key}s {saved}, not {value}.")
        records = [record for record in records if value in (None, getattr(record, key))]
    return records[0]


def _load(
    folder: RunFolder,
    given: Any,
    device: torch.device,
    wanted: Mapping[str, int | None] | None,
    data: Location | None,
) -> tuple[Run, ...]:
    manifest = folder.manifest()
    with folder.reading():
        model = _model_of(folder, manifest["model"], given)
        records = [RunRecord(**record) for record in manifest["runs"]]
        records = records if wanted is None else [_first_with(folder, records, wanted)]
        config = model.Config.stored(records[0].settings)
        preparer = _preparer(folder, manifest, model, config, data)
        sizes = preparer.stored_sizes(model.needs(config), config.feature_norm)
        trained = read_plan(manifest["plan"])
        plan = plan_for_scoring(model, config, sizes, trained, device=device)
        preset = (
            TypeAdapter(Preset).validate_python(manifest["preset"]) if manifest["preset"] else None
        )
        runs = []
        for record in records:
            name = part_name(manifest["version"], record)
            history = folder.read(manifest, f"history-{name}.json")
            weights = folder.read(manifest, f"weights-{name}.safetensors")
            runs.append(rebuild_run(model, preparer, plan, record, history, weights, preset))
    return tuple(runs)


def _preparer(
    folder: RunFolder,
    manifest: Mapping[str, Any],
    model: type[Model],
    config: Settings,
    moved: Location | None,
) -> Preparer:
    tensors = folder.read(manifest, "graph.safetensors")
    parts = manifest["data"], folder.read(manifest, "nodes.json"), tensors
    if "reference" in manifest["data"]:
        return Preparer(reopened(*parts, moved))
    data = graphs.unpack_data(*parts)
    preparer, needs, norm = Preparer(data), model.needs(config), config.feature_norm
    for name, transform in needs.relations.items():
        note = manifest["relations"][name]
        preparer.adopt(transform, norm, graphs.unpack_relation(name, note, data.num_nodes, tensors))
    for name, make_rows in needs.node_inputs.items():
        if under(f"input/{name}", tensors):  # else it is newer than the run, and is built again
            preparer.adopt(make_rows, norm, graphs.unpack_input(name, data.num_nodes, tensors))
    return preparer
