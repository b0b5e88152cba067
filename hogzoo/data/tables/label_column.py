"""Which column holds the target, when the user has not said."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables import words
from hogzoo.data.tables.lists import is_bracketed
from hogzoo.data.tables.numbers import GAPS, is_number
from hogzoo.data.tables.table import Table, key
from hogzoo.data.targets import FEW, LABELS, NUMBERS, PLAUSIBLE_CLASSES
from hogzoo.data.wording import listed
from hogzoo.errors import DataError


class NoTargetError(DataError):
    """The table has nothing to learn, as against several columns that could be the target."""


def display_names(table: Table, names: Sequence[str], id_column: str) -> list[str]:
    """Gephi and GML call a node's name its label."""
    labels = [name for name in table.called(["label"]) if name in names]
    return [name for name in labels if _names_rows(table, name, id_column)]


def _names_rows(table: Table, name: str, id_column: str) -> bool:
    if pa.types.is_list(table.columns[name].type):
        return False
    column = table.text(name)
    values, filled = column.unique().drop_null(), len(column) - column.null_count
    distinct = len(values)
    if distinct <= 2 or not (distinct == filled or (distinct > FEW and 2 * distinct > filled)):
        return False
    if pc.all(pc.equal(column, table.text(id_column))).as_py():
        return True
    cells = values.to_pylist()
    is_target = sum(is_number(cell) or "|" in cell for cell in cells) > len(cells) / 2
    return not is_target and not is_bracketed(values)


def choose_label(table: Table, names: Sequence[str], id_column: str, task: str | None) -> str:
    """The one column among ``names`` that can be the target."""
    shown = [] if task == LABELS else display_names(table, names, id_column)
    # Neo4j's :LABEL is the kind of node, which is no target if there is only one.
    is_one_kind = ":LABEL" in names and pc.count_distinct(table.text(":LABEL")).as_py() == 1
    unfit = {*shown, *[":LABEL"] * is_one_kind}
    names = [name for name in names if name not in unfit]
    usable = {name for name in names if table.columns[name].null_count < len(table)}
    by_name = [name for name in table.called(words.LABEL) if name in names]
    # A y beside an x is a coordinate.
    by_name = [name for name in by_name if key(name) != "y" or not table.called(["x"])]
    found = [name for name in by_name if name in usable]
    if not found and by_name and by_name != ["Label"]:
        return by_name[0]
    names = [name for name in names if name in usable]
    found = found or (names if task in (LABELS, NUMBERS) else _candidates(table, names))
    if len(found) == 1:
        return found[0]
    if found:
        raise DataError(
            f"{table.name}: the column to predict is ambiguous. "
            f"The candidates are {listed(found, 12)}. Choose one with --label."
        )
    why = f" {listed(shown)} has a different value on most rows, so it is a name." * bool(shown)
    raise NoTargetError(
        f"{table.name}: no column looks like two or more classes, among "
        f"{listed([*table.columns], 12)}.{why} Name the target with --label, or give a table that "
        "has one with --nodes (a graph file can then be the --edges)."
    )


def _candidates(table: Table, names: list[str]) -> list[str]:
    texts, numbers = [], {}
    for name in names:
        column = table.columns[name]
        if pa.types.is_list(column.type):
            continue
        values = column.unique().drop_null()
        most = min(max(2, (len(column) - column.null_count) * 2 // 3), PLAUSIBLE_CLASSES)
        if not (1 if len(names) == 1 else 2) <= len(values) <= most:
            continue
        cells = [cell for cell in map(str, values.to_pylist()) if cell.lower() not in GAPS]
        if 2 * sum(map(is_number, cells)) <= len(cells):
            texts.append(name)
        elif (len(cells) <= FEW or len(names) == 1) and all(map(_is_whole, cells)):
            numbers[name] = len(cells)
    last = [] if table.has_header else names[-1:]
    # So many columns of small numbers are a bag of words.
    if texts and (texts == last or len(numbers) > FEW):
        return texts
    if len(numbers) > FEW and last and [n for n, count in numbers.items() if count > 2] == last:
        return last
    return [*texts, *numbers]


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]0+)?", cell))
