"""What the target's cells are: classes, lists of labels or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.core.task import UNLABELLED
from hogzoo.data.tables import words
from hogzoo.data.tables.label_column import NoTargetError
from hogzoo.data.tables.lists import SEPARATORS, is_bracketed, items, list_text
from hogzoo.data.tables.numbers import GAPS, Numbers
from hogzoo.data.tables.table import Column, Table, coded, key
from hogzoo.data.targets import (
    CLASSES,
    FEW,
    LABELS,
    NUMBERS,
    Targets,
    one_hot_classes,
    plain_class,
    task_of_numbers,
)
from hogzoo.data.wording import counted, listed, spelling_notes
from hogzoo.errors import DataError

MOST_LABEL_CELLS = 2**28
"""Nodes x labels, which take four bytes each."""
_NO_LABEL = ("null", "nan", "\\n")
# "none" and "nil" are ordinary grades, but "None" is also how Python writes a gap.
_DOUBTFUL = {*GAPS} - {"none", "nil"} | {
    *("-1", "-99", "-999", "-9999", "unknown", "unk", "not known", "unlabelled", "unlabeled"),
    *("undefined", "unassigned", "unclassified"),
}
_AMOUNT = r"[-+\N{MINUS SIGN}]?[$€£]?(\d{1,3}([., ]\d{3})+|\d*)[.,]?\d+([eE][-+]?\d+)? ?[%€]?"
_CLASS_NAME = re.compile(r"(?i)class|categor|cluster|communit|group|label|topic|type")
_ADVICE = "If it means no label, pass it to --unlabelled. For classes, pass --task classification."


def read_targets(
    numbers: Numbers, names: Sequence[str], task: str | None, unlabelled: Sequence[str] | None
) -> Targets:
    """``task`` and ``unlabelled`` settle what the cells of these columns leave open."""
    table = numbers.table
    cells = {name: _blanked(list_text(table, name), unlabelled or ()) for name in names}
    table = replace(table, columns={**table.columns, **cells})
    numbers = Numbers(table, numbers.decimal, _ADVICE)
    if len(names) > 1:
        return _from_columns(numbers, names, task)
    name = names[0]
    values, codes = coded(cells[name])
    task = task or _task(numbers, name, values, codes)
    if task == NUMBERS:
        return Targets(NUMBERS, numbers.require(name), (name,))
    if task == LABELS:
        return _from_lists(table, name, values, codes)
    spellings: dict[str, str] = {}
    for value in sorted(sorted(values), key=len):
        spellings.setdefault(plain_class(value), value)
    classes = sorted(spellings.values(), key=_order)
    places = {plain_class(value): place for place, value in enumerate(classes)}
    labels = np.array([*(places[plain_class(value)] for value in values), UNLABELLED])
    return Targets(CLASSES, labels.take(codes), tuple(classes))


def _blanked(column: Column, unlabelled: Sequence[str]) -> Column:
    marks = {*_NO_LABEL, *(plain_class(mark.strip()).casefold() for mark in unlabelled)}
    values = column.unique().drop_null().to_pylist()
    kept = [value for value in values if plain_class(value).casefold() not in marks]
    return column if len(kept) == len(values) else _only(column, kept)


def _only(column: Column, values: list[str]) -> Column:
    kept = pa.array(values, pa.string())
    return kept.take(pc.index_in(column, kept))


def _task(numbers: Numbers, name: str, values: list[str], codes: np.ndarray) -> str:
    table, column = numbers.table, numbers.table.columns[name]
    if any("|" in value.strip("|") for value in values):
        return LABELS
    if is_bracketed(column) and not any(re.search(r"\d\.\d|\d, ?inf", v) for v in values):
        return LABELS
    if not _may_be_numbered_labels(numbers, values) and (
        (amounts := _amounts(numbers, name, values, codes)) is not None
    ):
        is_class_word = key(name) in words.LABEL or bool(_CLASS_NAME.search(name))
        subject = f"{table.name}: the cells of column {name!r}"
        return task_of_numbers(amounts[~np.isnan(amounts)], subject, is_class_word)
    for separator in SEPARATORS[1:]:
        lists = {value: items(value, separator) for value in values if separator in value}
        cells, orders = {*values}, {tuple(parts) for parts in lists.values() if len({*parts}) > 1}
        if joined := [
            v for v, parts in lists.items() if {*parts} & cells or (*parts[::-1],) in orders
        ]:
            raise DataError(
                f"{table.name}: column {name!r} has cells such as {listed(joined[:1])}, which "
                "could be one class or several labels. "
                "Pass --task classification or --task multilabel."
            )
    return CLASSES


def _may_be_numbered_labels(numbers: Numbers, values: list[str]) -> bool:
    """Whether ``1,2`` could be two labels as well as a number with a decimal comma."""
    if numbers.decimal or numbers.table.delimiter == ";":
        return False
    parts = {part for value in values if "," in value for part in items(value, ",")}
    return bool(parts) and parts <= {*values}


def _amounts(
    numbers: Numbers, name: str, values: list[str], codes: np.ndarray
) -> np.ndarray | None:
    """The cells, if they are numbers. Among many fractions, other text is an error."""
    if values and all(map(str.isdecimal, values)):
        return np.array([*map(float, values), np.nan])[codes]
    numeric = [value for value in values if re.fullmatch(_AMOUNT, value)]
    others = [value for value in {*values} - {*numeric} if value.casefold() not in _DOUBTFUL]
    fractions = sum(bool(re.search(r"[.,]\d*[1-9]", value)) for value in numeric)
    if not numeric or (others and fractions <= max(FEW, len(others))):
        return None
    column = _only(numbers.table.columns[name], numeric + others)
    table = replace(numbers.table, columns={**numbers.table.columns, name: column})
    return Numbers(table, numbers.decimal, _ADVICE).require(name)


def _from_columns(numbers: Numbers, names: Sequence[str], task: str | None) -> Targets:
    table = numbers.table
    if task == NUMBERS:
        raise DataError(f"{table.name}: regression predicts one column, not {listed(names)}.")
    rows = np.column_stack([numbers.require(name) for name in names])
    if len(odd := np.argwhere((rows != 0) & (rows != 1) & ~np.isnan(rows))):
        row, name = odd[0, 0], names[odd[0, 1]]
        raise table.error(
            row,
            f"{table.cell(name, row)} in column {name!r} is not 0 or 1, as each of several label "
            "columns must be. If it means no label, pass it to --unlabelled.",
        )
    if task == CLASSES:
        return Targets(CLASSES, one_hot_classes(table.name, rows), tuple(names))
    return Targets(LABELS, rows, tuple(names))


def _from_lists(table: Table, name: str, values: list[str], codes: np.ndarray) -> Targets:
    separator = next((mark for mark in SEPARATORS if any(mark in v for v in values)), "|")
    lists = [[*map(plain_class, items(value, separator))] for value in values]
    names = sorted({item for found in lists for item in found}, key=_order)
    if len(names) * len(codes) > MOST_LABEL_CELLS:
        raise DataError(
            f"{table.name}: column {name!r} has {len(names):,} labels for {len(codes):,} nodes, "
            f"and the two multiplied must not pass {MOST_LABEL_CELLS:,}. Keep the common labels."
        )
    places = {item: place for place, item in enumerate(names)}
    rows = np.zeros((len(values) + 1, max(len(names), 1)), np.float32)
    rows[-1] = np.nan
    for row, found in zip(rows, lists, strict=False):
        row[[places[item] for item in found]] = 1
    return Targets(LABELS, rows[codes], tuple(names) or None)


def _order(name: str) -> tuple[float, str]:
    """Numbers by value, then other text."""
    return float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else np.inf, name


def is_known(targets: Targets) -> np.ndarray:
    if targets.task == CLASSES:
        return targets.labels != UNLABELLED
    return ~np.isnan(targets.labels.reshape(len(targets.labels), -1)).all(1)


def check_targets(
    table: Table, columns: Sequence[str], targets: Targets, unlabelled: Sequence[str] | None
) -> list[str]:
    """Refuse targets that cannot be learned or may be misread, and describe the others."""
    known, names, place = is_known(targets), targets.names or (), f"column {listed(columns)}"
    count = int(known.sum())
    if not count:
        raise NoTargetError(f"{table.name}: no node has a label in {place}.")
    tally = f"{counted(count, 'node')} labelled, {len(known) - count:,} to predict."
    if targets.task == NUMBERS:
        span = f"{np.nanmin(targets.labels):g} to {np.nanmax(targets.labels):g}"
        return [f"A number to predict, from {place}: {span}. {tally}"]
    doubtful = [n for n in names if plain_class(n).casefold() in _DOUBTFUL or n == "None"]
    if doubtful and unlabelled is None and len(columns) == 1 and len(names) > len(doubtful) + 1:
        marks = ",".join(map(plain_class, doubtful))
        option = f" {marks}" if re.fullmatch(r"[\w,/]+", marks) else f"='{marks}'"
        raise DataError(
            f"{table.name}: in {place}, {listed(doubtful)} could be a class or mean no label. "
            f"For no label, pass --unlabelled{option}. To keep it as a class, pass --unlabelled ''."
        )
    if targets.task == LABELS:
        described = f"Several labels for each node, from {place}: {listed(names, 8)}. {tally}"
        return [described, *spelling_notes(columns[0], names)]
    if len(names) == 1:
        raise table.error(
            int(known.argmax()),
            f"from here on, {place} has a single class, {listed(names)}. "
            "At least two classes are needed.",
        )
    if len(names) > FEW and 2 * len(names) > count:
        raise DataError(
            f"{table.name}: {place} has {len(names):,} values in {count:,} rows, so it holds names "
            "or measurements, not classes. Choose another with --label, or pass --task regression."
        )
    notes = [f"Classes, from {place}: {listed(names, 8)}. {tally}"]
    if doubtful:
        notes.append(f"Read as a class: {listed(doubtful)}. For no label, leave the cell empty.")
    sizes = np.bincount(targets.labels[known], minlength=len(names)).tolist()
    if lone := [value for value, size in zip(names, sizes, strict=True) if size == 1]:
        notes.append(f"Classes with only one node: {listed(lone)}.")
    return notes + spelling_notes(columns[0], names)
