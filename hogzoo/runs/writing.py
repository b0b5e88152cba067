"""Writing finished runs to a folder."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from hogzoo.runs.trained import Trained
from hogzoo.saving import graphs
from hogzoo.saving.files import Location
from hogzoo.saving.folder import RunFolder
from hogzoo.saving.versions import versions
from hogzoo.training import BatchPlan


def describe_plan(plan: BatchPlan) -> dict[str, Any]:
    return asdict(plan) | {"device": str(plan.device), "fanouts": list(plan.fanouts)}


def write_runs(folder: RunFolder, runs: Sequence[Trained]) -> None:
    """Into a folder that is held for writing."""
    first, data = runs[0], runs[0].data
    manifest = {
        "model": first.model.name,
        "data": graphs.describe_data(data),
        "plan": describe_plan(first.plan),
        "preset": first.preset and asdict(first.preset),
        "relations": {name: relation.note for name, relation in first.problem.relations.items()},
        "runs": [run.record.model_dump(mode="json") for run in runs],
        "versions": versions(),
    }

    def parts() -> Iterator[tuple[str, Any]]:
        yield "nodes.json", graphs.name_maps(data) | {"encoding": data.encoding}
        if data.reference is None:
            yield "graph.safetensors", graphs.pack_data(data) | graphs.pack_problem(first.problem)
        else:
            yield "graph.safetensors", graphs.pack_data(data) if data.on_disk else {}
        for run in runs:
            yield f"weights-{run.split}-{run.seed}.safetensors", run.model.state_dict()
            yield f"history-{run.split}-{run.seed}.json", [asdict(epoch) for epoch in run.history]

    folder.commit(manifest, parts())


def save_runs(runs: Sequence[Trained], path: Location, overwrite: bool = False) -> None:
    folder = RunFolder(path)
    with folder.writing(overwrite=overwrite):
        write_runs(folder, runs)
