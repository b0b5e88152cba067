"""Cells that list tags or labels, such as ``a|b`` or ``['a', 'b']``."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables.table import Column, Table

SEPARATORS = ("|", ";", ",")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def list_text(table: Table, name: str) -> Column:
    """The column as text, also where a data frame held lists."""
    column = table.columns[name]
    if not pa.types.is_list(column.type):
        return table.text(name)
    rows = column.to_pylist()
    cells = (row and [f"{item}".removesuffix(".0") for item in row] for row in rows)
    return pa.array([None if row is None else f"[{', '.join(row)}]" for row in cells], pa.string())


def is_bracketed(column: Column) -> bool:
    pattern = r"(?s)^(\[.*\]|\{[^:]*\})$"
    first = pc.all(pc.match_substring_regex(column[:100], pattern)).as_py()
    return first is not False and bool(pc.all(pc.match_substring_regex(column, pattern)).as_py())


def items(cell: str, separator: str) -> list[str]:
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        cell = cell[1:-1]
        if quoted := _QUOTED.findall(cell):
            return [single or double for single, double in quoted]
    return [item for part in cell.split(separator) if (item := part.strip())]
