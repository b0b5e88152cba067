"""Fitting what a reader found to the classes and features that a model was trained with."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import torch

from hogzoo.data.dataset import UNLABELLED, Dataset
from hogzoo.data.direction import UNDIRECTED
from hogzoo.data.encoding import Encoding, Matrix
from hogzoo.data.matrices import as_features
from hogzoo.data.raw import RawData
from hogzoo.data.scaling import WILD
from hogzoo.data.structure import POSITION_WIDTH
from hogzoo.data.targets import LABELS, NUMBERS, as_targets, plain_class
from hogzoo.data.wild_columns import as_matrix, limits_of, rescaled, restored, wild_cells
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError
from hogzoo.graph.matrices import adjacency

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
    if isinstance(found, RawData) and found.encoding is None and saved and saved.matrix:
        # Before float32 rounds them, as in training.
        features, scaled = _as_in_training(found.name, found.features, None, saved.matrix)
        found = replace(found, features=features, encoding=saved, notes=(*found.notes, *scaled))
    data = found.unsplit() if isinstance(found, RawData) else found
    notes = list(data.notes)
    own = None if data.encoding is None else Encoding.parse(data.encoding)
    if saved is not None and not saved.features:
        features = torch.empty(data.num_nodes, 0)
        if not data.is_featureless:
            notes.append("The features are not used: the model was trained without any.")
    elif _recipe(own) == _recipe(saved):
        features = data.features
    elif all(encoding is None or encoding.matrix for encoding in (own, saved)):
        matrices = (encoding.matrix if encoding else None for encoding in (own, saved))
        matrix, scaled = _as_in_training(data.name, data.features, *matrices)
        features, notes = as_features(data.name, matrix, data.num_nodes), notes + scaled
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


def direction_as_trained(source: Any, trained: Dataset) -> bool | None:
    """``directed`` for arrays, which have no encoding to record it in."""
    if isinstance(source, Dataset) or (trained.encoding or {}).get("directed") is not None:
        return None
    if any(UNDIRECTED in note for note in trained.notes):
        return False
    if isinstance(source, str | PathLike) and str(source).lower().endswith(".npz"):
        matrix = adjacency(trained.graph, directed=True)
        return True if (matrix != matrix.T).nnz else None
    return None


def bounded(data: Dataset, trained: Dataset) -> Dataset:
    """With no cell of a bare matrix far outside the training matrix's range."""
    if trained.encoding is not None and not Encoding.parse(trained.encoding).matrix:
        return data
    features, seen = data.features, _entries(trained.features)
    values, ends = _entries(features), [0.0, *map(float, seen.aminmax() if seen.numel() else ())]
    low, high = limits_of(min(ends), max(ends))
    if not len(wild := ((values < low) | (values > high)).nonzero()):
        return data
    node, column = (features.indices()[:, wild[0, 0]] if features.is_sparse else wild[0]).tolist()
    note = _wild_note(len(wild), float(values[tuple(wild[0])]), node, column)
    features = features.clone()
    _entries(features).clamp_(low, high)
    return replace(data, features=features, notes=(*data.notes, note))


def without_positions(data: Dataset) -> Dataset:
    """For a graph other than the training graph, where the same positions would mean nothing."""
    if data.encoding is None or data.encoding.get("structure") != "positions":
        return data
    features = data.features * (torch.arange(data.num_features, 0, -1) > POSITION_WIDTH)
    note = (
        "The model also learned from positions in its training graph, which this graph lacks. "
        "They are left out, so expect lower scores than in training."
    )
    features = features.coalesce() if features.is_sparse else features
    return replace(data, features=features, notes=(*data.notes, note))


def _entries(features: torch.Tensor) -> torch.Tensor:
    return features.values() if features.is_sparse else features


def _wild_note(count: int, value: float, node: int, column: int) -> str:
    return f"{WILD} ({counted(count, 'cell')}): {value:g} in column {column}, node {node}."


def _recipe(encoding: Encoding | None) -> object:
    return encoding and (encoding.features, encoding.node_types, encoding.structure)


def _as_in_training(
    name: str, features: Any, own: Matrix | None, saved: Matrix | None
) -> tuple[Any, list[str]]:
    """A bare matrix that was rescaled as ``own`` says, with ``saved``'s scales instead."""
    if features is None:
        raise DataError(f"{name}: there are no features, and the model was trained with some.")
    if (matrix := as_matrix(features)) is None:
        return features, []
    if own is not None:
        matrix = restored(matrix, dict(own.curves))
    if saved is None:
        return matrix, []
    if matrix.shape[1] != saved.width:
        raise DataError(
            f"{name} has {matrix.shape[1]} features; the run was trained on {saved.width}."
        )
    wild = wild_cells(matrix, dict(saved.curves))
    notes = [_wild_note(len(wild), matrix[wild[0]], *wild[0])] if wild else []
    return rescaled(matrix, dict(saved.curves)), notes


def _mismatch(own: Encoding | None, saved: Encoding | None) -> str:
    if own is not None and not own.features:
        return "there are no features, and the model was trained with some."
    if saved is None or saved.matrix:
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
