"""Scoring a graph with a run or its folder."""

from typing import Any

from hogzoo.runs.prediction import Prediction
from hogzoo.runs.run import Run
from hogzoo.runs.store import one_run
from hogzoo.saving.files import Location


def predict(run: Run | Location, data: Any = None, **tables: Any) -> Prediction:
    """Score the training graph, or ``data``: the same graph in another order, grown, or a new one.

    ``run`` is a run or its folder. ``data`` and ``tables`` are as for :func:`hogzoo.load`. Nodes
    are matched by id and columns by name. Labels in ``data`` are an input only with
    ``use_labels=True``, for a model that predicts from labels.
    """
    return Prediction(one_run(run), data, **tables)
