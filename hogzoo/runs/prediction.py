"""A run's predictions for one graph, in the user's own ids and class names."""

from collections.abc import Callable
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
from hogzoo.data.prediction import bounded
from hogzoo.errors import DataError, SettingError
from hogzoo.graph import csr_of
from hogzoo.runs.trained import Trained
from hogzoo.runs.transfer import transfer
from hogzoo.saving.files import Location
from hogzoo.saving.tables import write_table
from hogzoo.training import Predictor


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
        return write_table(path, self.columns, overwrite)

    def __repr__(self) -> str:
        return repr(self.to_frame())


class Prediction:
    """A model's view of one graph. Rows are in the order of that graph's nodes."""

    def __init__(
        self, run: Trained, data: Any = None, *, use_labels: bool = False, **tables: Any
    ) -> None:
        is_own = data is None and not tables
        onto = transfer(run, run.data if is_own else loaded_for(run, data, tables), use_labels)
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
        values = self.task.values(self._for_nodes(self._predictor.logits))
        if len(failed := (~values.isfinite().all(1)).nonzero()):
            raise DataError(
                f"The model gives NaN or infinity for {len(failed):,} nodes, such as "
                f"{self.ids[failed[0, 0]]!r}. Look for extreme features or weights near them."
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
        return compute(torch.arange(self._onto.problem.num_nodes))[self._onto.rows]

    def table(self) -> ResultTable:
        """``id``, ``prediction``, and a probability under each class's or label's name.

        Nodes of a type that had no targets are left out.
        """
        prefix = "p_" if {"id", "prediction"} & set(self.classes) else ""
        ids, values = self.ids, self.values
        if (rows := self._rows_with_a_target) is not None:
            ids, values = pa.array(ids).take(rows.numpy()), values[rows]
        columns = {"id": ids, "prediction": self.task.named(values, self.classes)}
        names = [prefix + name for name in self.classes]
        return ResultTable(columns | self.task.probabilities(values, names))

    def embedding_table(self) -> ResultTable:
        names = [f"z{index}" for index in range(self.embeddings.shape[1])]
        return ResultTable({"id": self.ids} | _columns(names, self.embeddings))

    def pair_table(self) -> ResultTable:
        """``source``, ``target`` and what was learned for each pair, such as ``T`` and ``H``."""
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
    options = {option: "none" for option, key in unused.items() if key not in edata}
    options |= {"task": run.task.name} | tables
    other = load_for_prediction(
        data,
        file_encoding=options.pop("encoding", None),
        encoding=trained.encoding,
        class_names=trained.class_names,
        num_classes=trained.num_classes,
        **options,
    )
    return bounded(other, trained)
