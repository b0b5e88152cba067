"""Data that a run refers to, because it is too large to copy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hogzoo.data import Dataset, load, load_for_prediction
from hogzoo.data.on_disk import at_nodes
from hogzoo.errors import HogzooError, RunError
from hogzoo.saving.files import Location
from hogzoo.saving.graphs import fingerprint, unpack_splits
from hogzoo.saving.tensors import Tensors


class OtherDataError(RunError):
    """The folder is gone, or does not hold what the run was trained on."""


def reopened(
    record: Mapping[str, Any], names: Mapping[str, Any], tensors: Tensors, given: Location | None
) -> Dataset:
    """From the folder that the run names, or the ``given`` one."""
    saved = record["reference"]
    folder = Path(saved["folder"] if given is None else given)

    def other(cause: str) -> OtherDataError:
        return OtherDataError(
            f"The run does not hold its data, and {cause} Name a folder that has the data that it "
            "was trained on, with --data (data= in Python), or train again."
        )

    try:
        data = load(folder) if saved["reading"] is None else _mapped(folder, record, names, tensors)
    except HogzooError as error:
        raise other(f"cannot read {folder}: {error}") from error
    if data.num_nodes != record["nodes"] or fingerprint(data) != record["fingerprint"]:
        raise other(f"{folder} has {'changed' if given is None else 'other data'}.")
    # The fingerprint has only a sample of the features.
    if given is None and data.reference and data.reference.stamp != saved["stamp"]:
        raise other(f"the features in {folder} have been written since.")
    return replace(data, name=record["name"], metric=record["metric"], notes=tuple(record["notes"]))


def _mapped(
    folder: Path, record: Mapping[str, Any], names: Mapping[str, Any], tensors: Tensors
) -> Dataset:
    reading = record["reference"]["reading"]
    data = load_for_prediction(
        folder, encoding=names["encoding"], class_names=None, on_disk=True, **reading
    )
    if data.num_nodes != record["nodes"]:
        return data
    return replace(
        data,
        labels=at_nodes(tensors["labels"], tensors["labelled"], data.num_nodes),
        num_classes=record["classes"],
        splits=unpack_splits(record, tensors),
        class_names=None if names["classes"] is None else tuple(names["classes"]),
        encoding=names["encoding"],
    )
