"""The model contract, and the records that pass through it."""

from hogzoo.core.batch import Batch, Edges, Head, Output, State, Step
from hogzoo.core.model import Examples, Model
from hogzoo.core.needs import Needs, Relation, Sizes, Source
from hogzoo.core.registry import MODELS, register
from hogzoo.core.settings import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Positive,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Share,
    Weight,
)
from hogzoo.core.task import Classification, MultiLabel, Regression, Task

__all__ = [
    "MODELS",
    "OPTIMISER_SPACE",
    "Batch",
    "Classification",
    "Count",
    "Depth",
    "Edges",
    "Examples",
    "Head",
    "Model",
    "MultiLabel",
    "Needs",
    "Output",
    "Positive",
    "Range",
    "Rate",
    "Regression",
    "Relation",
    "SearchSpace",
    "Settings",
    "Share",
    "Sizes",
    "Source",
    "State",
    "Step",
    "Task",
    "Weight",
    "register",
]
