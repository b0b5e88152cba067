"""A Matrix Market file, as an edge table."""

from codecs import BOM_UTF8
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse as sp

from hogzoo.data.tables.contents import check_size, read_bytes
from hogzoo.data.tables.table import Table
from hogzoo.errors import DataError


def read_matrix_market(path: Path, first: int) -> tuple[Table, bool]:
    """The edges, between nodes that are counted from ``first``, and whether they are directed."""
    # The Network Repository writes the banner with one per cent sign.
    content = b"%%" + read_bytes(path).removeprefix(BOM_UTF8).lstrip(b"%")
    try:
        rows, columns, entries, _, field, symmetry = scipy.io.mminfo(BytesIO(content))
        if rows != columns or field == "complex" or entries > len(content):
            raise ValueError(f"its header says {rows} x {columns}, with {entries} {field} entries")
        check_size(path, 16 * entries)
        matrix = sp.coo_matrix(scipy.io.mmread(BytesIO(content)))
    except (ValueError, OverflowError, IndexError, RuntimeError) as error:
        raise DataError(
            f"{path} cannot be read as a real, square Matrix Market matrix: {error}."
        ) from error
    directed = symmetry != "symmetric"
    keep = (matrix.data != 0) & (directed | (matrix.row >= matrix.col))
    ends = {"source": matrix.row, "target": matrix.col}
    cells = {name: pa.array(ids[keep].astype(np.int64) + first) for name, ids in ends.items()}
    if field != "pattern":
        cells["weight"] = pa.array(matrix.data[keep].astype(np.float64))
    table = Table(str(path), cells, range(1, int(keep.sum()) + 1), "entry")
    return table.noting(
        f"The rows of {path.name} are the nodes {first}, {first + 1}, ..."
    ), directed
