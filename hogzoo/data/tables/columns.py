"""Giving each column of a node table its role: target, split, feature or none."""

from contextlib import suppress
from dataclasses import replace

from hogzoo.data.encoding import Encoding, column_names
from hogzoo.data.options import ReadOptions
from hogzoo.data.prediction import NEEDS_A_MATRIX
from hogzoo.data.raw import RawData
from hogzoo.data.tables.features import encode
from hogzoo.data.tables.fitting import fit_features
from hogzoo.data.tables.label_column import NoTargetError, choose_label, display_names
from hogzoo.data.tables.labels import check_targets, read_targets
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.split_columns import find_split_columns, read_split
from hogzoo.data.targets import Targets, as_targets
from hogzoo.data.wording import listed
from hogzoo.errors import DataError


def columns_fitted(raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions) -> RawData:
    table = numbers.table
    ignored = [table.require(name, "for --ignore") for name in options.ignore]
    categorical = [table.require(name, "for --categorical") for name in options.categorical]
    labels = [table.require(name, "for --label") for name in options.label_columns(table.find)]
    split_columns = find_split_columns(table, [id_column, *labels, *ignored, *categorical])
    taken = {id_column, *ignored, *split_columns}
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
    names = [name for name in names if name not in labels]
    shown = [name for name in display_names(table, names, id_column) if name not in categorical]
    features, found = fit_features(numbers, [n for n in names if n not in shown], categorical)
    notes += found
    if shown:
        notes.append(f"Not a feature, being a display name: {listed(shown)}.")
    if ignored:
        notes.append(f"Ignored, as asked: {listed(ignored)}.")
    splits = None
    if split_columns and raw.task and not options.protocol:
        known = as_targets(raw.name, raw.labels, raw.task)
        split, found = read_split(table, split_columns, known, raw.node_ids or ())
        splits, notes = (split,), notes + found
    used = {id_column, *labels, *split_columns}
    used.update(name for item in features for name in column_names(item))
    encoding = Encoding(
        id=id_column,
        label=labels[0] if labels else None,
        more_labels=labels[1:],
        task=raw.task or "classification",  # type: ignore[arg-type]
        unlabelled=list(options.unlabelled or ()),
        split=split_columns,
        ignored=[name for name in table.columns if name not in used],
        ends=list(options.ends),
        directed=not raw.undirected,
        features=features,
    )
    raw = replace(raw, splits=splits, notes=tuple(notes))
    return _with_features(raw, numbers, encoding)


def columns_as_saved(
    raw: RawData, numbers: Numbers, id_column: str, options: ReadOptions
) -> RawData:
    table, saved = numbers.table, options.saved
    if saved is None:
        raise DataError(f"{raw.name}: {NEEDS_A_MATRIX}")
    wanted = options.label_columns(table.find) or [saved.label or "label", *saved.more_labels]
    labels = [name for name in map(table.find, wanted) if name not in (None, id_column) and name]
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
    return _with_features(replace(raw, notes=tuple(notes)), numbers, saved)


def _with_targets(raw: RawData, targets: Targets) -> RawData:
    return replace(raw, task=targets.task, labels=targets.labels, class_names=targets.names)


def _with_features(raw: RawData, numbers: Numbers, encoding: Encoding) -> RawData:
    if not encoding.features:
        return replace(raw, encoding=encoding)
    features, notes = encode(numbers, encoding.features)
    return replace(raw, features=features, encoding=encoding, notes=(*raw.notes, *notes))
