"""Tables whose columns already have types: data frames, Parquet files and Python objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from hogzoo.data.tables.contents import check_size
from hogzoo.data.tables.table import Column, Table, as_text, emptied, named, tidied
from hogzoo.errors import DataError

_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def read_frame(frame: pd.DataFrame, name: str) -> Table:
    index = None
    if frame.index.nlevels > 1 or frame.index.name is not None:
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    else:
        index = to_column(frame.index)
    names = [str(name).strip() for name in frame.columns]
    columns = named(name, names, (to_column(series) for _, series in frame.items()))
    return Table(name, columns, range(len(frame)), "row at position", index=index)


def read_parquet(path: Path) -> Table:
    try:
        about = pyarrow.parquet.read_metadata(path)
        check_size(path, 8 * about.num_rows * about.num_columns, cost=3)
        # As floats, long whole numbers beside a gap would lose digits.
        frame = pyarrow.parquet.read_table(path).to_pandas(integer_object_nulls=True)
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read as a Parquet file ({error}).") from error
    return replace(read_frame(frame, str(path)), rows=range(1, len(frame) + 1), unit="row")


def from_records(
    name: str, unit: str, fixed: Mapping[str, Sequence[Any]], records: Sequence[Mapping[Any, Any]]
) -> Table:
    """Columns that every item has, then one for each attribute that any item has."""
    columns = {column: to_column(values) for column, values in fixed.items()}
    for attribute in sorted({key for record in records for key in record}, key=str):
        title = f"{attribute} attribute" if attribute in fixed else str(attribute)
        columns[title] = to_column([record.get(attribute) for record in records])
    return Table(name, columns, range(1, len(records) + 1), unit)


def to_column(values: Iterable[Any]) -> Column:
    if isinstance(values, list):
        values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    try:
        column = pa.array(values, from_pandas=True)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_boolean(column.type):
            return pa.array(["False", "True"]).take(column.cast(pa.int8()))
        if pa.types.is_integer(column.type):
            return column
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
            return emptied(column, pc.is_nan(column))
        if any(is_list(column.type) for is_list in _LISTS):
            return column.cast(pa.list_(pa.float64()), safe=False)
        return tidied(as_text(column))
    except (pa.ArrowException, OverflowError, TypeError):
        cells = [None if pd.isna(value) is True else str(value) for value in values]
        return tidied(pa.array(cells, pa.string()))
