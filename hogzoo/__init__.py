"""HOG-GCN and a zoo of graph neural networks for node classification, on DGL."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import _hogzoo_dgl_repair
from hogzoo.errors import HogzooError as HogzooError

if TYPE_CHECKING:
    from hogzoo.accelerating import accelerate as accelerate
    from hogzoo.comparing.compare import compare as compare
    from hogzoo.comparing.compare import load_comparison as load_comparison
    from hogzoo.data import Dataset as Dataset
    from hogzoo.data import generate as generate
    from hogzoo.data import list_datasets as list_datasets
    from hogzoo.data import load as load
    from hogzoo.explaining.explain import explain as explain
    from hogzoo.inspecting.catalogue import list_models as list_models
    from hogzoo.inspecting.doctor import doctor as doctor
    from hogzoo.inspecting.inspect import inspect as inspect
    from hogzoo.models.adapter import adapt as adapt
    from hogzoo.runs.new_nodes import predict_new as predict_new
    from hogzoo.runs.partition import partition as partition
    from hogzoo.runs.predict import predict as predict
    from hogzoo.runs.run import Result as Result
    from hogzoo.runs.run import Run as Run
    from hogzoo.runs.store import load_result as load_result
    from hogzoo.runs.store import load_run as load_run
    from hogzoo.runs.train import train as train
    from hogzoo.runs.train import train_splits as train_splits
    from hogzoo.tuning.outcome import load_tuning as load_tuning
    from hogzoo.tuning.tune import tune as tune

__version__ = "0.3.0"

# Already done at interpreter start, unless hogzoo was installed since, as in a notebook.
_hogzoo_dgl_repair.install()
os.environ.setdefault("DGLBACKEND", "pytorch")

# Resolved on first use, so that `hogzoo --help` loads neither torch nor DGL.
_HOMES = {
    "Dataset": "data",
    "Result": "runs.run",
    "Run": "runs.run",
    "accelerate": "accelerating",
    "adapt": "models.adapter",
    "compare": "comparing.compare",
    "doctor": "inspecting.doctor",
    "explain": "explaining.explain",
    "generate": "data",
    "inspect": "inspecting.inspect",
    "list_datasets": "data",
    "list_models": "inspecting.catalogue",
    "load": "data",
    "load_comparison": "comparing.compare",
    "load_result": "runs.store",
    "load_run": "runs.store",
    "load_tuning": "tuning.outcome",
    "partition": "runs.partition",
    "predict": "runs.predict",
    "predict_new": "runs.new_nodes",
    "train": "runs.train",
    "train_splits": "runs.train",
    "tune": "tuning.tune",
}
__all__ = ["HogzooError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"hogzoo.{_HOMES[name]}"), name)
    if name in ("core", "data", "graph", "models", "nn", "sampling"):
        return import_module(f"hogzoo.{name}")
    raise AttributeError(f"module 'hogzoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
