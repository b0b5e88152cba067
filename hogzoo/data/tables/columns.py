"""Giving each column of a node table its role: target, split, feature or none."""

from dataclasses import replace

from hogzoo.data.encoding import Encoding, column_names
from hogzoo.data.options import ReadOptions
from hogzoo.data.prediction import NEEDS_A_MATRIX
from hogzoo.data.raw import RawData
from hogzoo.data.tables.features import encode
from hogzoo.data.tables.fitting import fit_features
from hogzoo.data.tables.labels import (
    NoClassesError,
    check_classes,
    choose_label,
    display_names,
    read_classes,
)
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.split_columns import find_split_columns, read_split
from hogzoo.data.wording import listed
from hogzoo.errors import DataError


def columns_fitted(raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions) -> RawData:
    table = numbers.table
    ignored = [table.require(name, "for --ignore") for name in options.ignore]
    categorical = [table.require(name, "for --categorical") for name in options.categorical]
    label = None if options.label is None else table.require(options.label, "for --label")
    split_columns = find_split_columns(table, [id_column, label, *ignored, *categorical])
    taken = {id_column, *ignored, *split_columns}
    names = [name for name in table.columns if name not in taken]
    try:
        label = label or choose_label(table, [name for name in names if name not in categorical])
        labels, classes = read_classes(table, label)
        notes = check_classes(table, label, labels, classes)
    except NoClassesError as error:
        if options.needs_labels:
            raise
        labels, classes, notes = raw.labels, (), [str(error)]
    names = [name for name in names if name != label]
    shown = [name for name in display_names(table, names) if name not in categorical]
    features, found = fit_features(numbers, [n for n in names if n not in shown], categorical)
    notes += found
    if shown:
        notes.append(f"Not a feature, being a display name: {listed(shown)}.")
    if ignored:
        notes.append(f"Ignored, as asked: {listed(ignored)}.")
    splits = None
    if split_columns and classes:
        split, found = read_split(table, split_columns, labels, raw.node_ids or ())
        splits, notes = (split,), notes + found
    used = {id_column, label, *split_columns, *(n for item in features for n in column_names(item))}
    encoding = Encoding(
        id=id_column,
        label=label,
        split=split_columns,
        ignored=[name for name in table.columns if name not in used],
        ends=list(options.ends),
        directed=not raw.undirected,
        features=features,
    )
    raw = replace(raw, labels=labels, class_names=classes, splits=splits, notes=tuple(notes))
    return _with_features(raw, numbers, encoding)


def columns_as_saved(
    raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions
) -> RawData:
    table, saved = numbers.table, options.saved
    if saved is None:
        raise DataError(f"{raw.name}: {NEEDS_A_MATRIX}")
    label = table.find(saved.label or "label")
    if options.label is not None:
        label = table.find(options.label)
    if label is not None and label != id_column:
        labels, classes = read_classes(table, label)
        raw = replace(raw, labels=labels, class_names=classes)
    known = [*saved.split, *saved.ignored, *options.ignore]
    known += [name for item in saved.features for name in column_names(item)]
    used = {id_column, label, *map(table.find, known)}
    notes = []
    if new := [name for name in table.columns if name not in used]:
        notes.append(f"Not used, as the model was trained without them: {listed(new)}.")
    if saved.directed is not None and saved.directed == raw.undirected:
        trained = "directed" if saved.directed else "undirected"
        notes.append(f"The model was trained on {trained} edges; pass --{trained} to match.")
    return _with_features(replace(raw, notes=tuple(notes)), numbers, saved)


def _with_features(raw: RawData, numbers: Numbers, encoding: Encoding) -> RawData:
    if not encoding.features:
        return replace(raw, encoding=encoding)
    features, notes = encode(numbers, encoding.features)
    return replace(raw, features=features, encoding=encoding, notes=(*raw.notes, *notes))
