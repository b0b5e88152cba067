"""A run's one record, as ``run.json``, a checkpoint and the JSON output all hold it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt


class RunRecord(BaseModel):
    """Fields with a default are those that version 1 of the format lacks."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    split: NonNegativeInt
    seed: NonNegativeInt
    settings: dict[str, Any]
    best_epoch: PositiveInt
    val: float
    test: float | None
    """None if the split has no test nodes."""
    guessing: float | None = None
    """The test score of giving every node the training nodes' mean target."""
    further: dict[str, dict[str, float | None]] = {}
    """By metric, ``val`` and ``test``."""
    fitted: dict[str, int | float] = {}
    """What the task took from the training nodes."""
    threshold: float | tuple[float, ...] | None = None
    """``Task.threshold``, chosen on the validation nodes."""
    refit: bool = False
    """Whether the weights were then trained again, on every label. The scores are from before."""
    has_data: bool = True
    """False if the run was saved for sharing, and its graph is a stand-in."""
    backend: str | None = None
    """The one that ran."""
