"""Giving each column of a node table its role: target, split, feature or none."""

from contextlib import suppress
from dataclasses import replace

import dgl
import numpy as np
import torch

from hogzoo.data.dataset import Split
from hogzoo.data.encoding import Encoding, column_names
from hogzoo.data.few_columns import has_few_columns, useful_structure
from hogzoo.data.merging import TIME
from hogzoo.data.options import ReadOptions
from hogzoo.data.prediction import NEEDS_A_MATRIX
from hogzoo.data.raw import RawData
from hogzoo.data.structure import STRUCTURE_PARTS, structure_features
from hogzoo.data.tables.copies import CopyFinder
from hogzoo.data.tables.features import encode, joined
from hogzoo.data.tables.fitting import Fitter
from hogzoo.data.tables.label_column import NoTargetError, choose_label, display_names
from hogzoo.data.tables.labels import check_targets, read_targets
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.split_columns import find_split_columns, read_split
from hogzoo.data.tables.times import read_moments
from hogzoo.data.targets import CLASSES, Targets, as_targets
from hogzoo.data.wording import listed
from hogzoo.errors import DataError


def columns_fitted(raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions) -> RawData:
    table = numbers.table
    ignored = [table.require(name, "for --ignore") for name in options.ignore]
    categorical = [table.require(name, "for --categorical") for name in options.categorical]
    labels = [table.require(name, "for --label") for name in options.label_columns(table.find)]
    time = [table.require(options.time, "for --protocol")] if options.time else []
    split_columns = find_split_columns(table, [id_column, *labels, *ignored, *categorical, *time])
    taken = {id_column, *ignored, *split_columns, *time}
    names = [name for name in table.columns if name not in taken]
    try:
        free = [name for name in names if name not in categorical]
        labels = labels or [choose_label(table, free, id_column, options.task)]
        targets = read_targets(numbers, labels, options.task, options.unlabelled)
        notes = check_targets(table, labels, targets, options.unlabelled)
        raw = _with_targets(raw, targets)
    except NoTargetError as error:
        if options.needs_labels:
            raise
        notes = [str(error)]
    if time:
        raw = replace(raw, node_data={**raw.node_data, TIME: read_moments(numbers, time[0])})
    elif split_columns and raw.task and options.protocol is None:
        known = as_targets(raw.name, raw.labels, raw.task)
        split, found = read_split(table, split_columns, known, raw.node_ids or ())
        raw, notes = replace(raw, splits=(split,)), notes + found
    names = [name for name in names if name not in labels]
    shown = [name for name in display_names(table, names, id_column) if name not in categorical]
    names = [name for name in names if name not in shown]
    first = raw.first_split(options) if names and raw.task else None
    seen, rows, training = raw.as_in_training(first)
    targets = Targets(raw.task or CLASSES, seen.labels, raw.class_names)
    validation = first.val.numpy() if first and rows is None else training[:0]
    copies = CopyFinder(targets, labels, training, validation, len(names))
    cells = numbers if rows is None else Numbers(table.filtered(rows), numbers.decimal)
    cells.read_many(names)
    features, found = Fitter(cells, categorical, options.text_model, copies).features(names)
    notes += found
    if shown:
        notes.append(f"Not a feature, being a display name: {listed(shown)}.")
    if ignored:
        notes.append(f"Ignored, as asked: {listed(ignored)}.")
    used = {id_column, *labels, *split_columns}
    used.update(name for item in features for name in column_names(item))
    encoding = Encoding(
        id=id_column,
        label=labels[0] if labels else None,
        more_labels=labels[1:],
        task=targets.task,  # type: ignore[arg-type]
        unlabelled=list(options.unlabelled or ()),
        split=split_columns,
        ignored=[name for name in table.columns if name not in used],
        ends=list(options.ends),
        directed=not raw.undirected,
        features=features,
        node_types=list(raw.node_types or ()) if features else [],
    )
    raw = _with_features(replace(raw, notes=tuple(notes)), numbers, encoding)
    return _with_useful_structure(raw, encoding, first)


def columns_as_saved(
    raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions
) -> RawData:
    table, saved = numbers.table, options.saved
    if saved is None or saved.matrix:
        raise DataError(f"{raw.name}: {NEEDS_A_MATRIX}")
    wanted = options.label_columns(table.find) or [saved.label or "label", *saved.more_labels]
    labels = [name for name in map(table.find, wanted) if name and name != id_column]
    notes = []
    if len(labels) == len(wanted):
        unlabelled = saved.unlabelled if options.unlabelled is None else options.unlabelled
        with suppress(DataError):  # they are no input, so they must not stop a prediction
            raw = _with_targets(raw, read_targets(numbers, labels, saved.task, unlabelled))
    known = [*saved.split, *saved.ignored, *options.ignore]
    known += [name for item in saved.features for name in column_names(item)]
    used = {id_column, *labels, *map(table.find, known)}
    if new := [name for name in table.columns if name not in used]:
        notes.append(f"Not used, as the model was trained without them: {listed(new)}.")
    if saved.directed is not None and saved.directed == raw.undirected:
        trained = "directed" if saved.directed else "undirected"
        notes.append(f"The model was trained on {trained} edges; pass --{trained} to match.")
    raw = _with_features(replace(raw, notes=tuple(notes)), numbers, saved)
    if saved.structure is None:
        return raw
    structure = structure_features(_graph(raw), raw.node_ids).numpy()
    return replace(
        raw, features=joined([raw.features, structure[:, : STRUCTURE_PARTS[saved.structure]]])
    )


def _with_targets(raw: RawData, targets: Targets) -> RawData:
    return replace(raw, task=targets.task, labels=targets.labels, class_names=targets.names)


def _with_features(raw: RawData, numbers: Numbers, encoding: Encoding) -> RawData:
    if not encoding.features:
        return replace(raw, encoding=encoding)
    numbers.read_many(numbers.table.columns)
    blocks, notes = encode(numbers, encoding)
    if encoding.node_types:
        types = np.array(raw.node_types or [""])[
            raw.node_data.get(dgl.NTYPE, [0] * len(raw.labels))
        ]
        blocks.append(types[:, None] == np.array(encoding.node_types))
    return replace(raw, features=joined(blocks), encoding=encoding, notes=(*raw.notes, *notes))


def _with_useful_structure(raw: RawData, encoding: Encoding, split: Split | None) -> RawData:
    if split is None or not has_few_columns(encoding, split.train.numpy()):
        return raw
    seen, rows, training = raw.as_in_training(split)
    graph, labels = _graph(seen), as_targets(raw.name, seen.labels, raw.task)
    structure = structure_features(graph, seen.node_ids).numpy()
    choice = useful_structure(seen.features, graph, structure, labels, training)
    if choice is None:
        return raw
    if rows is not None:
        structure = structure_features(_graph(raw), raw.node_ids).numpy()
    width = STRUCTURE_PARTS[choice]
    what = "degrees" + " and each node's position in the graph" * (choice == "positions")
    note = f"The edges say more than these few columns, so {width} features are added: {what}."
    return replace(
        raw,
        features=joined([raw.features, structure[:, :width]]),
        encoding=encoding.model_copy(update={"structure": choice}),
        notes=(*raw.notes, note),
    )


def _graph(raw: RawData) -> dgl.DGLGraph:
    ends = np.array([raw.sources, raw.targets], np.int64)
    ends = np.hstack([ends, ends[::-1]]) if raw.undirected else ends
    return dgl.graph(tuple(torch.from_numpy(ends)), num_nodes=len(raw.labels))
