"""Dividing a data set among machines."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hogzoo.data import Dataset, load
from hogzoo.data.partitioned import PartitionFolder
from hogzoo.distributed.prepared import key_of, require_divisible
from hogzoo.distributed.writing import PartitionWriter
from hogzoo.errors import RunError, SettingError
from hogzoo.runs.checks import choose_splits, whole_number
from hogzoo.runs.request import Request
from hogzoo.saving.files import Location
from hogzoo.training import Preparer

DEFAULT_MODELS = ("hog-gcn", "sage", "gcn")


def partition(
    data: Any,
    parts: int,
    out: Location,
    *,
    models: Any = None,
    splits: Sequence[int] | str = (0,),
    **settings: Any,
) -> Path:
    """Write DGL's partition format into the new folder ``out``, with a part for each machine.

    Args:
        data: Anything that :func:`hogzoo.load` takes.
        models: Those whose edges and inputs are prepared. By default ``hog-gcn``, ``sage`` and
            ``gcn``, or with ``settings`` the first of them.
        splits: Those prepared for a model that spreads labels beforehand. Others take any split.
        settings: Of the models, where they change what is prepared, as ``k`` does.
    """
    parts, folder = whole_number("The number of parts", parts, 1), Path(out).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RunError(f"{folder} is not empty. Name a new or empty folder.")
    if models is None:
        models = DEFAULT_MODELS[: 1 if settings else None]
        is_named = bool(settings)
    else:
        models, is_named = models if isinstance(models, list | tuple) else [models], True
    requests = [Request.of(model, settings).out_of_memory() for model in models]
    data = load(data, on_disk=False)
    if any(split.arrival is not None for split in data.splits):
        raise SettingError("Inductive splits cannot be partitioned. Say --transductive.")
    # Training takes a preset unless it is told not to, so both are served.
    requests = [each for each in requests if is_named or each.model.suits(data.task)]
    requests += [request.with_preset(data) for request in requests]
    chosen = choose_splits(data, splits)
    for request in requests:
        if not request.model.suits(data.task):
            raise SettingError(f"{request.model.name} does not suit a {data.task.name} task.")
        require_divisible(request.model, request.config_for(data, chosen[0], 0), data)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", f".{folder.name}.", folder.parent) as scratch:
            written = Path(scratch) / "parts"
            _write(PartitionWriter(data, parts, written), data, requests, chosen)
            written.replace(folder)
    except OSError as error:
        raise RunError(f"Cannot write {folder}: {error.strerror or error}.") from error
    return folder


def _write(
    writer: PartitionWriter, data: Dataset, requests: list[Request], splits: list[int]
) -> None:
    preparer = Preparer(data)
    for request in requests:
        for split in splits:
            config = request.config_for(data, split, 0)
            problem = preparer.problem(request.model, config, data.split(split).train)
            needs, norm = problem.needs, config.feature_norm
            for name, make in needs.relations.items():
                if (key := key_of(make, norm)) not in writer:
                    writer.add_relation(key, problem.relations[name])
            keys = {name: key_of(make, norm) for name, make in needs.node_inputs.items()}
            for name, spread in needs.label_inputs.items() if needs.labels else ():
                keys[name] = key_of(spread, norm, problem.inputs["labels"])
            for name, key in keys.items():
                if key not in writer:
                    writer.add_rows(key, problem.inputs[name])
    writer.finish([*dict.fromkeys(request.model.name for request in requests)])


def describe(folder: Path) -> str:
    found = PartitionFolder(folder)
    counts, models = found.node_counts, ", ".join(found.record["models"])
    return (
        f"Wrote {found.parts} parts of {min(counts):,} to {max(counts):,} nodes to {folder}, "
        f"for {models}."
    )
