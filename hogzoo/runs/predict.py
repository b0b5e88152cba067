"""Scoring a graph with a trained run, in the user's own ids and class names."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from hogzoo.data import load_for_prediction
from hogzoo.errors import SettingError
from hogzoo.graph import csr_of
from hogzoo.runs.run import Run
from hogzoo.runs.store import one_run
from hogzoo.runs.transfer import Transfer, transfer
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

    def __init__(self, run: Run, onto: Transfer) -> None:
        self._onto, self._predictor = onto, Predictor(onto.model, onto.problem, onto.plan)
        self.classes = run.data.listed_classes()
        self.notes = onto.notes if onto.data is run.data else (*onto.data.notes, *onto.notes)

    @cached_property
    def ids(self) -> list[str]:
        return self._onto.data.listed_ids()

    @cached_property
    def probabilities(self) -> Tensor:
        """Nodes x classes."""
        return self._for_nodes(self._predictor.logits).softmax(1)

    @cached_property
    def embeddings(self) -> Tensor:
        """The model's last hidden state for each node, or its logits if it names none."""
        return self._for_nodes(self._predictor.embeddings)

    def _for_nodes(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        return compute(torch.arange(self._onto.problem.num_nodes))[self._onto.rows]

    def table(self) -> ResultTable:
        """``id``, ``prediction``, and a probability under each class's name."""
        best = pa.array(self.classes).take(self.probabilities.argmax(1).numpy())
        prefix = "p_" if {"id", "prediction"} & set(self.classes) else ""
        names = [prefix + name for name in self.classes]
        return ResultTable(
            {"id": self.ids, "prediction": best} | _columns(names, self.probabilities)
        )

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


def predict(run: Run | Location, data: Any = None, **tables: Any) -> Prediction:
    """Score the training graph, or ``data``: the same graph in another order, grown, or a new one.

    ``run`` is a run or its folder. ``data`` and ``tables`` are as for :func:`hogzoo.load`. Nodes
    are matched by id and columns by name. Labels in ``data`` are never an input.
    """
    run = one_run(run)
    trained = run.data
    if data is None and not tables:
        rows = torch.arange(trained.num_nodes)
        return Prediction(run, Transfer(run.model, run.problem, run.plan, trained, rows))
    other = load_for_prediction(
        data,
        encoding=trained.encoding,
        class_names=trained.class_names,
        num_classes=trained.num_classes,
        **tables,
    )
    return Prediction(run, transfer(run, other))
