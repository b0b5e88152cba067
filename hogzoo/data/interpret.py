"""What a user's bare arrays mean. Named data sets need no such guesses."""

from dataclasses import replace

import numpy as np

from hogzoo.data.dataset import UNLABELLED, Dataset
from hogzoo.data.direction import UNDIRECTED
from hogzoo.data.encoding import Encoding, Matrix
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.targets import CLASSES, NUMBERS, Targets, array_targets
from hogzoo.data.wild_columns import as_matrix, fit_wild_columns, rescaled
from hogzoo.data.wording import counted, listed
from hogzoo.errors import DataError, SettingError


def interpreted(
    found: RawData | Dataset, options: ReadOptions, is_named: bool
) -> RawData | Dataset:
    if isinstance(found, Dataset):
        is_other = options.task not in (None, found.task.name) or options.unlabelled
        if is_other and not options.predicting:
            raise SettingError(f"{found.name} is already built, so its targets cannot be changed.")
        return found
    if options.directed is False:
        found = replace(found, notes=(*found.notes, f"As asked, {UNDIRECTED}."))
    is_settled = is_named or found.task or found.class_names
    if not is_settled or options.unlabelled or options.task not in (None, found.task):
        found = _with_targets(found, options)
    return found if is_named or options.predicting else _with_scaled_features(found, options)


def _with_scaled_features(raw: RawData, options: ReadOptions) -> RawData:
    matrix = seen = as_matrix(raw.features)
    if matrix is None or matrix.shape[0] != len(raw.labels):  # Dataset reports that
        return raw
    if options.is_inductive:
        part, _, _ = replace(raw, features=matrix).as_in_training(raw.first_split(options))
        seen = as_matrix(part.features)
    if seen is None or not (curves := fit_wild_columns(seen)):
        return raw
    feature = Matrix(name="features", width=matrix.shape[1], curves=[*curves.items()])
    note = (
        f"Scaled by their quantiles, as the features differ too much in size "
        f"({counted(len(curves), 'column')}): {listed([*map(str, curves)])}."
    )
    return replace(
        raw,
        features=rescaled(matrix, curves),
        encoding=Encoding(features=[feature], task=raw.task or CLASSES),  # type: ignore[arg-type]
        notes=(*raw.notes, note),
    )


def _with_targets(raw: RawData, options: ReadOptions) -> RawData:
    try:
        task, labels, names = _targets(raw, options)
    except DataError:
        if not options.predicting:  # labels are no input, so they must not stop a prediction
            raise
        return replace(raw, task=None, labels=np.full(len(raw.labels), UNLABELLED))
    if raw.class_names and task != NUMBERS:
        names = tuple(raw.class_names[int(n)] for n in names) if names else raw.class_names
    return replace(raw, task=task, labels=labels, class_names=names)


def _targets(raw: RawData, options: ReadOptions) -> Targets:
    labels = raw.labels
    if labels.dtype.kind == "i" and (labels == UNLABELLED).all():
        return array_targets(raw.name, np.full(len(labels), np.nan), CLASSES, None)
    if labels.dtype.kind not in "OUS" or labels.ndim != 1:
        return array_targets(raw.name, labels, options.task, options.unlabelled)
    from hogzoo.data.tables.frames import to_column
    from hogzoo.data.tables.labels import check_targets, read_targets
    from hogzoo.data.tables.numbers import Numbers
    from hogzoo.data.tables.table import Table

    table = Table(raw.name, {"labels": to_column(list(labels))}, range(len(labels)), "node")
    targets = read_targets(Numbers(table), ["labels"], options.task, options.unlabelled)
    if options.needs_labels:
        check_targets(table, ["labels"], targets, options.unlabelled)
    return targets._replace(names=None) if targets.task == NUMBERS else targets
