"""Saving runs and opening them again."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import dgl
import torch
from torch import Tensor

from hogzoo.core import Model, Settings
from hogzoo.errors import DataError, RunError, SettingError
from hogzoo.models import MODELS, find_model
from hogzoo.models.presets import Preset
from hogzoo.runs.run import Result, Run
from hogzoo.saving import graphs
from hogzoo.saving.files import Location
from hogzoo.saving.folder import RunFolder
from hogzoo.saving.versions import versions
from hogzoo.training import BatchPlan, Epoch, Preparer, choose_device, plan_for_scoring


def describe_plan(plan: BatchPlan) -> dict[str, Any]:
    return asdict(plan) | {"device": str(plan.device), "fanouts": list(plan.fanouts)}


def read_plan(record: Mapping[str, Any]) -> BatchPlan:
    typed = {"device": torch.device(record["device"]), "fanouts": tuple(record["fanouts"])}
    return BatchPlan(**{**record, **typed})


def describe_run(run: Run) -> dict[str, Any]:
    return {
        "split": run.split,
        "seed": run.seed,
        "settings": run.config.as_dict(),
        "best_epoch": run.best_epoch,
        "val": run.val_score,
        "test": run.test_score,
    }


def write_result(folder: RunFolder, result: Result) -> None:
    """Into a folder that is held for writing."""
    first = result.runs[0]
    manifest = {
        "model": first.model.name,
        "data": graphs.describe_data(first.data),
        "plan": describe_plan(first.plan),
        "preset": first.preset and asdict(first.preset),
        "relations": {name: relation.note for name, relation in first.problem.relations.items()},
        "runs": [describe_run(run) for run in result.runs],
        "versions": versions(),
    }

    def parts() -> Iterator[tuple[str, Any]]:
        yield "nodes.json", graphs.name_maps(first.data) | {"encoding": first.data.encoding}
        yield "graph.safetensors", graphs.pack_data(first.data) | graphs.pack_problem(first.problem)
        for run in result.runs:
            yield f"weights-{run.split}.safetensors", run.model.state_dict()
            yield f"history-{run.split}.json", [asdict(epoch) for epoch in run.history]

    folder.commit(manifest, parts())


def save_result(result: Result, path: Location, overwrite: bool = False) -> None:
    folder = RunFolder(path)
    with folder.writing(overwrite=overwrite):
        write_result(folder, result)


def rebuild_run(
    model: type[Model],
    preparer: Preparer,
    plan: BatchPlan,
    record: Mapping[str, Any],
    history: list[dict[str, Any]],
    weights: Mapping[str, Tensor],
    preset: Preset | None,
) -> Run:
    """The reverse of :func:`describe_run`."""
    config = model.Config.parse(record["settings"])
    problem = preparer.problem(model, config, preparer.data.split(record["split"]).train)
    return Run(
        model=model.restored(config, preparer.sizes(problem), weights).to(plan.device),
        config=config,
        data=preparer.data,
        problem=problem,
        plan=plan,
        split=record["split"],
        seed=record["seed"],
        history=tuple(Epoch(**epoch) for epoch in history),
        best_epoch=record["best_epoch"],
        val_score=record["val"],
        test_score=record["test"],
        preset=preset,
    )


def load_run(
    path: Location, *, split: int | None = None, model: Any = None, device: Any = "auto"
) -> Run:
    """Open a saved run; of several, that of ``split``, or else the first.

    A run never names code to import, so a model of your own has to be passed again as ``model``.
    """
    return _load(RunFolder(path), model, choose_device(device), split, only_one=True).runs[0]


def one_run(run: Run | Location) -> Run:
    """The run itself, or the first in a folder."""
    if isinstance(run, str | os.PathLike):
        return load_run(run)
    if not isinstance(run, Run):
        raise SettingError(f"Expected one run, such as result.runs[0]; not a {type(run).__name__}.")
    return run


def load_result(path: Location, *, model: Any = None, device: Any = "auto") -> Result:
    """Open the runs of all the splits in a folder."""
    return _load(RunFolder(path), model, choose_device(device), None, only_one=False)


def _model_of(folder: RunFolder, name: str, given: Any) -> type[Model]:
    if given is None and name not in MODELS:
        raise RunError(
            f"The run in {folder.path} is of the model {name}, which is not in this hogzoo. "
            "If it is your own, pass it again (--model package.module:Factory)."
        )
    return find_model(name if given is None else given)


def _load(
    folder: RunFolder, given: Any, device: torch.device, split: int | None, only_one: bool
) -> Result:
    manifest = folder.manifest()
    try:
        model = _model_of(folder, manifest["model"], given)
        saved = [record["split"] for record in manifest["runs"]]
        if split is not None and split not in saved:
            raise RunError(f"The run in {folder.path} has the splits {saved}, not {split}.")
        records = [record for record in manifest["runs"] if split in (None, record["split"])]
        config = model.Config.parse(records[0]["settings"])
        preparer = _preparer(folder, manifest, model, config)
        sizes = preparer.sizes(preparer.problem(model, config, preparer.data.splits[0].train))
        trained = read_plan(manifest["plan"])
        plan = plan_for_scoring(model, config, sizes, replace(trained, device=device))
        preset = manifest["preset"] and Preset(**manifest["preset"])
        runs = []
        for record in records[:1] if only_one else records:
            history = folder.read(manifest, f"history-{record['split']}.json")
            weights = folder.read(manifest, f"weights-{record['split']}.safetensors")
            runs.append(rebuild_run(model, preparer, plan, record, history, weights, preset))
    except (SettingError, DataError) as error:
        raise RunError(f"Cannot open the run in {folder.path}. {error}") from error
    except RunError:
        raise
    except (LookupError, TypeError, ValueError, dgl.DGLError) as error:
        raise folder.damaged(f"its files do not agree ({type(error).__name__}: {error})") from error
    return Result(tuple(runs))


def _preparer(
    folder: RunFolder, manifest: Mapping[str, Any], model: type[Model], config: Settings
) -> Preparer:
    tensors = folder.read(manifest, "graph.safetensors")
    data = graphs.unpack_data(manifest["data"], folder.read(manifest, "nodes.json"), tensors)
    preparer, needs, norm = Preparer(data), model.needs(config), config.feature_norm
    for name, transform in needs.relations.items():
        note = manifest["relations"][name]
        preparer.adopt(transform, norm, graphs.unpack_relation(name, note, data.num_nodes, tensors))
    for name, make_rows in needs.node_inputs.items():
        preparer.adopt(make_rows, norm, graphs.unpack_input(name, data.num_nodes, tensors))
    return preparer
