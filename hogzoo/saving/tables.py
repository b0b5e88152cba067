"""Tables of results, as CSV or Parquet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from hogzoo.errors import RunError
from hogzoo.saving.files import Location, atomically

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _as_text(cells: pa.Array) -> pa.Array:
    """With an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    # Not if_else on the cells, which some versions of Arrow get wrong for a sliced array.
    return pc.binary_join_element_wise(pc.if_else(risky, "'", ""), cells, "")


def _check_replaceable(path: Path, columns: Sequence[str], overwrite: bool) -> None:
    """An earlier table with these very columns may be replaced unasked; any other file may not."""
    if path.is_dir() or path.suffix.lower() not in (".csv", ".parquet"):
        raise RunError(f"Cannot write a table to {path}. Name a .csv or .parquet file.")
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    try:
        if _is_parquet(path):
            header = pyarrow.parquet.read_schema(path).names
        else:
            with path.open(encoding="utf-8", newline="") as file:
                header = next(csv.reader(file))
    except (OSError, ValueError, csv.Error):
        header = []
    if header not in (list(columns), _as_text(pa.array(columns)).to_pylist()):
        raise RunError(f"{path} exists and holds something else. To replace it, say --overwrite.")


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def write_table(path: Location, columns: Mapping[str, Any], overwrite: bool = False) -> bool:
    """Returns whether any text was given an apostrophe, which only CSV needs."""
    return write_parts(path, [columns], overwrite)


def write_parts(path: Location, parts: Iterable[Mapping[str, Any]], overwrite: bool) -> bool:
    """The same for one part of the rows after another."""
    path, tables = Path(path).expanduser(), (pa.table(dict(columns)) for columns in parts)
    first, is_changed = next(tables), False
    _check_replaceable(path, first.column_names, overwrite)
    with atomically(path) as partial:
        if _is_parquet(path):
            with pyarrow.parquet.ParquetWriter(partial, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        else:
            with partial.open("wb") as file:
                for table in chain([first], tables):
                    is_changed |= _write_csv(table, file)
    return is_changed


def _write_csv(table: pa.Table, file: IO[bytes]) -> bool:
    names = _as_text(pa.array(table.column_names)).to_pylist()
    cells = [_as_text(column) if column.type == pa.string() else column for column in table.columns]
    safe = pa.Table.from_arrays(cells, names)
    # Arrow quotes all text or none, so plain tables are written without.
    needs_quotes = any(
        pc.any(pc.match_substring_regex(column, r'[",\r\n]')).as_py()
        for column in cells
        if column.type == pa.string()
    )
    header = io.StringIO()
    csv.writer(header).writerow(names)
    if not file.tell():
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    quoting = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(safe, file, options)
    return not safe.equals(table)
