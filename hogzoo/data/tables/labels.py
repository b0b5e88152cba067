"""Which column holds the classes, and what they are."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.tables import words
from hogzoo.data.tables.numbers import GAPS, is_number
from hogzoo.data.tables.table import Table, coded, key
from hogzoo.data.targets import PLAUSIBLE_CLASSES
from hogzoo.data.wording import counted, listed, spelling_notes
from hogzoo.errors import DataError

FEW = 20
"""So few classes are believable in any table. More columns of small numbers are a bag of words."""
_NO_CLASS = (*GAPS, "-1", "unknown", "unlabelled", "unlabeled")


class NoClassesError(DataError):
    """The table has no column of two or more classes, as against several that could be."""


def display_names(table: Table, names: Sequence[str]) -> list[str]:
    """Gephi and GML call a node's name its label."""
    labels = [name for name in table.called(["label"]) if name in names]
    return [name for name in labels if _names_rows(table, name)]


def _names_rows(table: Table, name: str) -> bool:
    column = table.text(name)
    distinct, filled = len(column.unique().drop_null()), len(column) - column.null_count
    return distinct > 2 and (distinct == filled or (distinct > FEW and 2 * distinct > filled))


def choose_label(table: Table, names: Sequence[str]) -> str:
    """The one column among ``names`` that can be the class."""
    shown = display_names(table, names)
    names = [name for name in names if name not in shown]
    usable = {name for name in names if table.columns[name].null_count < len(table)}
    by_name = [name for name in table.called(words.LABEL) if name in names]
    # A y beside an x is a coordinate.
    by_name = [name for name in by_name if key(name) != "y" or not table.called(["x"])]
    found = [name for name in by_name if name in usable]
    if not found and by_name and by_name != ["Label"]:
        return by_name[0]
    found = found or _candidates(table, [name for name in names if name in usable])
    if len(found) == 1:
        return found[0]
    if found:
        raise DataError(
            f"{table.name}: the column of classes is ambiguous. "
            f"The candidates are {listed(found, 12)}. Choose one with --label."
        )
    why = f" {listed(shown)} has a different value on most rows, so it is a name." * bool(shown)
    raise NoClassesError(
        f"{table.name}: no column looks like two or more classes, among "
        f"{listed([*table.columns], 12)}.{why} Name one with --label, or give a table that has "
        "one with --nodes (a graph file can then be the --edges)."
    )


def _candidates(table: Table, names: list[str]) -> list[str]:
    texts, numbers = [], []
    for name in names:
        if pa.types.is_list(table.columns[name].type):
            continue
        column = table.columns[name]
        values = column.unique().drop_null()
        most = min(max(2, (len(column) - column.null_count) * 2 // 3), PLAUSIBLE_CLASSES)
        if not (1 if len(names) == 1 else 2) <= len(values) <= most:
            continue
        cells = [cell for cell in map(str, values.to_pylist()) if cell.lower() not in GAPS]
        if 2 * sum(map(is_number, cells)) <= len(cells):
            texts.append(name)
        elif all(re.fullmatch(r"-?\d+([.,]0+)?", cell) for cell in cells):
            numbers += [name] * (len(cells) <= FEW or len(names) == 1)
    is_last = not table.has_header and texts == names[-1:]
    if texts and (is_last or len(numbers) > FEW):
        return texts
    return texts + numbers


def read_classes(table: Table, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class number, and the classes in order: numbers by value, then other text."""
    values, codes = coded(table.text(name))
    classes = sorted(values, key=_order)
    numbers = {value: number for number, value in enumerate(classes)}
    return np.array([*map(numbers.get, values), UNLABELLED]).take(codes), tuple(classes)


def _order(name: str) -> tuple[float, str]:
    return float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf, name


def check_classes(table: Table, name: str, labels: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Refuse classes that cannot be learned, and describe those that can."""
    known = labels != UNLABELLED
    count = int(known.sum())
    if not classes:
        raise NoClassesError(f"{table.name}: no node has a label in column {name!r}.")
    if len(classes) == 1:
        raise table.error(
            int(known.argmax()),
            f"from here on, column {name!r} has a single class, {listed(classes)}. "
            "At least two classes are needed.",
        )
    if len(classes) > FEW and 2 * len(classes) > count:
        raise DataError(
            f"{table.name}: column {name!r} has {len(classes):,} values in {count:,} rows, so it "
            "holds names or measurements, not classes. Choose another with --label."
        )
    notes = [
        f"Classes, from column {name!r}: {listed(classes, 8)}. {counted(count, 'node')} labelled, "
        f"{len(labels) - count:,} to predict."
    ]
    if doubtful := [value for value in classes if value.lower() in _NO_CLASS]:
        notes.append(f"Read as a class: {listed(doubtful)}. For no label, leave the cell empty.")
    sizes = np.bincount(labels[known]).tolist()
    if lone := [value for value, size in zip(classes, sizes, strict=True) if size == 1]:
        notes.append(f"Classes with only one node: {listed(lone)}.")
    return notes + spelling_notes(name, classes)
