"""Fitting what a reader found to the classes and features that a model was trained with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hogzoo.data.dataset import UNLABELLED, Dataset
from hogzoo.data.encoding import Encoding
from hogzoo.data.raw import RawData
from hogzoo.data.targets import LABELS, NUMBERS, as_targets, plain_class
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError

NEEDS_A_MATRIX = (
    "the model was trained on a feature matrix, which has no column names to match. "
    "Give the features as a matrix too: a DGLGraph, a .bin or an .npz file."
)


def for_prediction(
    found: RawData | Dataset,
    saved: Encoding | None,
    class_names: Sequence[str] | None,
    num_classes: int | None,
    task: str | None = None,
) -> Dataset:
    data = found.unsplit() if isinstance(found, RawData) else found
    notes = list(data.notes)
    own = None if data.encoding is None else Encoding.parse(data.encoding)
    if saved is not None and not saved.features:
        features = torch.empty(data.num_nodes, 0)
        if not data.is_featureless:
            notes.append("The features are not used: the model was trained without any.")
    elif (own and own.features) == (saved and saved.features):
        features = data.features
    else:
        raise DataError(f"{data.name}: {_mismatch(own, saved)}")
    known = list(class_names or map(str, range(num_classes or data.num_classes)))
    labels, unseen = _as_trained(data, task or (saved.task if saved else data.task.name), known)
    if unseen:
        count = int((data.labels != UNLABELLED).logical_and(labels == UNLABELLED).sum())
        notes.append(
            f"The model was not trained on the class of {counted(count, 'node')}, "
            f"taken as unlabelled: {listed(unseen)}."
        )
    return replace(
        data,
        features=features,
        labels=labels,
        num_classes=len(known),
        splits=(),
        metric="",
        notes=tuple(notes),
        class_names=None if class_names is None else tuple(class_names),
        encoding=saved.model_dump() if saved else None,
    )


def _mismatch(own: Encoding | None, saved: Encoding | None) -> str:
    if own is not None and not own.features:
        return "there are no features, and the model was trained with some."
    if saved is None:
        return NEEDS_A_MATRIX
    return (
        "the model was trained on named columns, and these features were not encoded in the same "
        "way. Give the tables themselves, as files or data frames."
    )


def _as_trained(data: Dataset, task: str, known: list[str]) -> tuple[torch.Tensor, list[str]]:
    """The targets, with the training data's classes or labels; and the classes that it lacked."""
    is_known = data.task.known(data.labels)
    if task != data.task.name or not is_known.any():
        shape = (data.num_nodes, len(known)) if task == LABELS else data.num_nodes
        return as_targets(data.name, np.full(shape, np.nan), task), []
    if task == NUMBERS:
        return data.labels, []
    names = data.listed_classes()
    places = {plain_class(name): place for place, name in enumerate(known)}
    places |= {name: place for place, name in enumerate(known)}
    found = [places.get(name, places.get(plain_class(name), UNLABELLED)) for name in names]
    if task == LABELS:
        rows = torch.zeros(data.num_nodes, len(known) + 1)
        rows[:, found] = data.labels
        return rows[:, :-1].where(is_known[:, None], torch.nan), []
    present = data.labels[is_known].unique().tolist()
    unseen = [names[own] for own in present if found[own] == UNLABELLED]
    # UNLABELLED indexes the last entry.
    return torch.tensor([*found, UNLABELLED])[data.labels], unseen
