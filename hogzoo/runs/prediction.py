"""A run's predictions for one graph, in the user's own ids and class names."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import dgl
import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.data import Dataset, load_for_prediction
from hogzoo.data.loading import is_array_folder
from hogzoo.data.prediction import bounded, direction_as_trained
from hogzoo.errors import DataError, SettingError
from hogzoo.graph import csr_of
from hogzoo.runs.from_disk import transfer_with_disk
from hogzoo.runs.trained import Trained
from hogzoo.runs.transfer import transfer
from hogzoo.saving.files import Location
from hogzoo.saving.tables import write_parts
from hogzoo.training import Predictor

CELLS_AT_ONCE = 1 << 21


class ResultTable:
    """Named columns of equal length."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns = columns

    def to_frame(self) -> pd.DataFrame:
        return pa.table(self.columns).to_pandas()

    def write(self, path: Location, overwrite: bool = False) -> bool:
        """As Parquet if the name ends in ``.parquet``, else as CSV.

        In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front; the
        result says whether any did.
        """
        return write_parts(path, self._parts(), overwrite)

    def _parts(self) -> Iterator[Mapping[str, Any]]:
        yield self.columns

    def __repr__(self) -> str:
        return repr(self.to_frame())


class StreamedTable(ResultTable):
    """A row for each node of a graph on disk, which is written a part at a time."""

    def __init__(self, rows: Tensor, make: Callable[[Tensor, int], dict[str, Any]]) -> None:
        self._rows, self._make = rows, make

    @cached_property
    def columns(self) -> dict[str, Any]:  # type: ignore[override]
        return self._part(0, len(self._rows))

    def _part(self, first: int, count: int) -> dict[str, Any]:
        rows = self._rows[first : first + count]
        ids = pa.array(np.arange(first, first + len(rows))).cast(pa.string())
        return {"id": ids} | self._make(rows, first)

    def _parts(self) -> Iterator[Mapping[str, Any]]:
        count = max(CELLS_AT_ONCE // self._rows.shape[1], 1)
        return (self._part(first, count) for first in range(0, len(self._rows), count))

    def __repr__(self) -> str:
        return f"StreamedTable({len(self._rows):,} rows)"


class Prediction:
    """A model's view of one graph. Rows are in the order of that graph's nodes."""

    def __init__(
        self, run: Trained, data: Any = None, *, use_labels: bool = False, **tables: Any
    ) -> None:
        is_own = data is None and not tables
        other = run.data if is_own else loaded_for(run, data, tables)
        is_mapped = other.on_disk or run.data.on_disk
        onto = (transfer_with_disk if is_mapped else transfer)(run, other, use_labels)
        self._onto, self._predictor = onto, Predictor(onto.model, onto.problem, onto.plan)
        self.task, self._rows_with_a_target = run.task, None
        if dgl.NTYPE in onto.data.graph.ndata:
            learned = run.data.graph.ndata[dgl.NTYPE][run.task.known(run.data.labels)].unique()
            has_target = torch.isin(onto.data.graph.ndata[dgl.NTYPE], learned)
            self._rows_with_a_target = has_target.nonzero()[:, 0]
        self.classes = run.data.listed_classes()
        self.notes = onto.notes if onto.data is run.data else (*onto.data.notes, *onto.notes)

    @cached_property
    def ids(self) -> list[str]:
        return self._onto.data.listed_ids()

    @cached_property
    def values(self) -> Tensor:
        """A column of probabilities for each class or label, or one of predicted numbers."""
        return self._values(self._for_nodes(self._predictor.logits))

    def _values(self, logits: Tensor, first: int = 0) -> Tensor:
        values = self.task.values(logits)
        if len(failed := (~values.isfinite().all(1)).nonzero()):
            row = first + int(failed[0, 0])
            node = str(row) if self._onto.data.on_disk else self.ids[row]
            raise DataError(
                f"The model gives NaN or infinity for {len(failed):,} nodes, such as "
                f"{node!r}. Look for extreme features or weights near them."
            )
        return values

    @property
    def probabilities(self) -> Tensor:
        """``values``."""
        return self.values

    @cached_property
    def embeddings(self) -> Tensor:
        """The model's last hidden state for each node, or its logits if it names none."""
        return self._for_nodes(self._predictor.embeddings)

    def _for_nodes(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        rows = compute(torch.arange(self._onto.problem.num_nodes))
        return rows if self._onto.data.on_disk else rows[self._onto.rows]

    def table(self) -> ResultTable:
        """``id``, ``prediction``, and a probability under each class's or label's name.

        Nodes of a type that had no targets are left out.
        """
        if self._onto.data.on_disk:
            logits = self._for_nodes(self._predictor.logits)
            return StreamedTable(logits, lambda *part: self._answers(self._values(*part)))
        ids, values = self.ids, self.values
        if (rows := self._rows_with_a_target) is not None:
            ids, values = pa.array(ids).take(rows.numpy()), values[rows]
        return ResultTable({"id": ids} | self._answers(values))

    def _answers(self, values: Tensor) -> dict[str, Any]:
        prefix = "p_" if {"id", "prediction"} & set(self.classes) else ""
        columns = self.task.probabilities(values, [prefix + name for name in self.classes])
        return {"prediction": self.task.named(values, self.classes)} | columns

    def embedding_table(self) -> ResultTable:
        names = [f"z{index}" for index in range(self.embeddings.shape[1])]
        if self._onto.data.on_disk:
            return StreamedTable(self.embeddings, lambda rows, _: _columns(names, rows))
        return ResultTable({"id": self.ids} | _columns(names, self.embeddings))

    def pair_table(self) -> ResultTable:
        """``source``, ``target`` and what was learned for each pair, such as ``T`` and ``H``."""
        self._onto.data.require_in_memory()
        relations = list(self._onto.problem.relations.values())
        values = self._predictor.edge_data() if relations else {}
        if not values:
            raise SettingError(f"{self._onto.model.name} learns nothing for pairs of nodes.")
        csr = csr_of(relations[0].graph)
        ids = pa.array(self.ids).take(self._onto.rows.argsort().numpy())
        ends = {"source": ids.take(csr.indices.numpy()), "target": ids.take(csr.slot_rows.numpy())}
        return ResultTable(ends | {name: column.numpy() for name, column in values.items()})

    def __repr__(self) -> str:
        return f"Prediction({self._onto.model.name} on {self._onto.data.name})"


def _columns(names: list[str], matrix: Tensor) -> dict[str, np.ndarray]:
    return dict(zip(names, matrix.t().contiguous().numpy(), strict=True))


def loaded_for(run: Trained, data: Any, tables: dict[str, Any]) -> Dataset:
    trained, edata = run.data, run.data.graph.edata
    # What the model was trained without must not stop the data from being read.
    unused = {"weight": WEIGHT, "edge_type": dgl.ETYPE}
    options: dict[str, Any] = {option: "none" for option, key in unused.items() if key not in edata}
    needs, reading = run.problem.needs, trained.reference and trained.reference.reading
    is_undirected = bool(reading and not reading["directed"] and not isinstance(data, Dataset))
    if is_undirected or not reading:
        options["directed"] = False if reading else direction_as_trained(data, trained)
    if reading and is_array_folder(data):
        options = {**reading, "on_disk": True}
    elif is_array_folder(data) and (needs.labels or needs.transductive):
        options["on_disk"] = False  # so that nodes are matched
    options |= {"task": run.task.name} | {k: v for k, v in tables.items() if v is not None}
    other = load_for_prediction(
        data,
        file_encoding=options.pop("encoding", None),
        encoding=trained.encoding,
        class_names=trained.class_names,
        num_classes=trained.num_classes,
        **options,
    )
    return other if other.on_disk or trained.on_disk else bounded(other, trained)
