"""The columns that give edges their weights, and edges and nodes their types."""

from collections.abc import Collection

import numpy as np

from hogzoo.data.options import NO_COLUMN, ReadOptions
from hogzoo.data.tables import words
from hogzoo.data.tables.table import Column, Table, coded
from hogzoo.errors import DataError

MOST_TYPES = 100
"""With more values, a column that is only called ``type`` is not taken for one."""
UNTYPED = "untyped"
_USUAL_NAMES = {"weight": words.WEIGHT, "edge_type": words.EDGE_TYPE, "node_type": words.NODE_TYPE}


def asked_column(
    table: Table, role: str, options: ReadOptions, fixed: str | None = None
) -> str | None:
    """The column that the option ``role`` names, else the saved run's, else the format's."""
    flag, name = f"--{role.replace('_', '-')}", getattr(options, role)
    if name is not None:
        return None if name == NO_COLUMN else table.require(name, f"for {flag}")
    if name := options.saved and getattr(options.saved, role):
        if role != "node_type":  # no feature: a model that needs the column says so
            return table.find(name)
        return table.require(name, f"for {flag}, as the model was trained with")
    return None if options.predicting else fixed


def usual_column(
    table: Table, role: str, options: ReadOptions, taken: Collection[str | None]
) -> str | None:
    """The column whose name gives it this role, unless the role is settled in another way."""
    if options.predicting or getattr(options, role) is not None:
        return None
    for name in table.called(_USUAL_NAMES[role], taken):
        if role == "weight" or 1 < len(table.text(name).unique().drop_null()) <= MOST_TYPES:
            return name
    return None


def read_types(column: Column) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's type number, and the types in alphabetical order. Empty cells are a type too."""
    values, codes = coded(column.fill_null(UNTYPED))
    names = sorted(values)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[value] for value in values], np.int64).take(codes), tuple(names)


def refuse_two_roles(table: Table, name: str | None, taken: Collection[str | None]) -> None:
    if name is not None and name in taken:
        raise DataError(f"{table.name}: column {name!r} is given two roles. Choose another.")
