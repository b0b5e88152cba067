"""A list of edges in a file, read a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from hogzoo.disk.stored import Stored
from hogzoo.errors import DataError

EDGES_AT_ONCE = 1 << 22

Part = tuple[np.ndarray, np.ndarray, float]
"""Sources, targets, and their share of the file."""


@dataclass(frozen=True)
class EdgeList:
    """An array of shape (2, edges), or CSV lines ``source,target`` without a header."""

    stored: Stored
    is_csv: bool = False

    def parts(self, num_nodes: int) -> Iterator[Part]:
        """As int64 ids that are known to be nodes."""
        for *ends, share in self._lines() if self.is_csv else self._columns():
            for ids in ends:
                if len(ids) and not 0 <= (low := ids.min()) <= (high := ids.max()) < num_nodes:
                    raise DataError(
                        f"{self.stored}: an edge names node {low if low < 0 else high}, and the "
                        f"nodes are 0 to {num_nodes - 1}."
                    )
            sources, targets = (np.require(ids, np.int64, ["C", "A"]) for ids in ends)
            yield sources, targets, share

    def _columns(self) -> Iterator[Part]:
        ends = self.stored.array
        if ends.ndim != 2 or len(ends) != 2 or (ends.dtype.kind not in "iu" and ends.size):
            raise DataError(
                f"{self.stored}: edges must be integers of shape (2, edges), not {ends.dtype} of "
                f"shape {ends.shape}."
            )
        for first in range(0, ends.shape[1], EDGES_AT_ONCE):
            sources, targets = ends[:, first : first + EDGES_AT_ONCE]
            yield sources, targets, len(sources) / ends.shape[1]

    def _lines(self) -> Iterator[Part]:
        import pyarrow as pa
        from pyarrow import csv

        path, names = self.stored.path, ["source", "target"]
        if not (size := path.stat().st_size):
            return
        reading = csv.ReadOptions(column_names=names, block_size=EDGES_AT_ONCE)
        types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.int64()), null_values=[])
        try:
            with csv.open_csv(path, reading, convert_options=types) as reader:
                for part in reader:
                    sources, targets = (column.to_numpy() for column in part.columns)
                    yield sources, targets, 1 / ceil(size / EDGES_AT_ONCE)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"{path}: each line must be two node numbers and a comma, with no header ({error})."
            ) from error
