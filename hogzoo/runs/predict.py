"""Scoring a graph with a run or its folder."""

import os
from typing import Any

from hogzoo.runs.prediction import Prediction
from hogzoo.runs.run import Run
from hogzoo.runs.store import one_run, run_for
from hogzoo.saving.files import Location


def predict(run: Run | Location, data: Any = None, **tables: Any) -> Prediction:
    """Score the training graph, or ``data``: the same graph in another order, grown, or a new one.

    ``run`` is a run or its folder. ``data`` and ``tables`` are as for :func:`hogzoo.load`. Nodes
    are matched by id and columns by name. Labels in ``data`` are an input only with
    ``use_labels=True``, for a model that predicts from labels.
    """
    opened = run_for(run, data) if isinstance(run, str | os.PathLike) else one_run(run)
    return Prediction(opened, data, **tables)
