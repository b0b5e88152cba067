"""What training returns."""

from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import dgl
from torch import Tensor

from hogzoo.core import Model, Settings
from hogzoo.data import Dataset
from hogzoo.errors import SettingError
from hogzoo.models.presets import Preset
from hogzoo.sampling import Problem
from hogzoo.saving.files import Location
from hogzoo.training import BatchPlan, Epoch, Predictor


@dataclass(frozen=True, eq=False)
class Run:
    """A model trained on one split, with the weights of its best validation epoch."""

    model: Model
    config: Settings
    data: Dataset
    problem: Problem
    plan: BatchPlan
    split: int
    seed: int
    history: tuple[Epoch, ...]
    best_epoch: int
    val_score: float
    test_score: float | None
    """``None`` if the split has no test nodes."""
    preset: Preset | None = None
    """The shipped settings that it started from."""

    @property
    def epochs(self) -> int:
        return len(self.history)

    @property
    def backend(self) -> str:
        return self.plan.backend

    @property
    def notes(self) -> tuple[str, ...]:
        """How the data was read, where settings came from, and whether edges are a sample."""
        relations = self.problem.relations.values()
        notes = (*self.data.notes, self.preset and self.preset.note, *(r.note for r in relations))
        return tuple(note for note in notes if note)

    def predict(self, data: Any = None, **tables: Any) -> Tensor:
        """Class probabilities, nodes x classes, on the CPU. See :func:`hogzoo.predict`."""
        from hogzoo.runs.predict import predict

        return predict(self, data, **tables).probabilities

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write a folder that :func:`hogzoo.load_run` opens. It includes the graph's data."""
        Result((self,)).save(path, overwrite=overwrite)

    def graph(self) -> dgl.DGLGraph:
        """The graph that the model passes messages on, with what it learned there as edata.

        For HOG-GCN this is the k-hop graph, with ``A``, ``S``, ``T`` and ``H``.
        """
        if not self.problem.relations:
            raise SettingError(f"{self.model.name} passes no messages, so it has no graph.")
        relation = next(iter(self.problem.relations.values()))
        graph = relation.graph.clone().astype(self.data.graph.idtype)
        graph.edata.update(Predictor(self.model, self.problem, self.plan).edge_data())
        if relation.adjacent is not None:
            graph.edata["adjacent"] = relation.adjacent.clone()
        return graph

    def __repr__(self) -> str:
        test = "none" if self.test_score is None else f"{self.test_score:.4f}"
        return (
            f"Run({self.model.name} on {self.data.name}, split {self.split}, "
            f"{self.data.metric}: val {self.val_score:.4f}, test {test})"
        )


@dataclass(frozen=True, eq=False)
class Result:
    """Runs of one model on several splits."""

    runs: tuple[Run, ...]

    @property
    def _test_scores(self) -> list[float]:
        return [run.test_score for run in self.runs if run.test_score is not None]

    @property
    def val_mean(self) -> float:
        return fmean(run.val_score for run in self.runs)

    @property
    def test_mean(self) -> float | None:
        return fmean(self._test_scores) if self._test_scores else None

    @property
    def test_std(self) -> float | None:
        """The population standard deviation, as the papers in this field report."""
        return pstdev(self._test_scores) if self._test_scores else None

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        from hogzoo.runs.store import save_result

        save_result(self, path, overwrite)

    def as_dict(self) -> dict[str, Any]:
        """What ``hogzoo train --json`` prints."""
        first = self.runs[0]
        return {
            "model": first.model.name,
            "data": first.data.name,
            "metric": first.data.metric,
            "device": first.plan.device.type,
            "backend": first.plan.backend,
            "mode": first.plan.mode,
            "batch_size": first.plan.batch_size,
            "fanout": list(first.plan.fanouts),
            "settings": first.config.as_dict(),
            "notes": list(first.notes),
            "val_mean": self.val_mean,
            "test_mean": self.test_mean,
            "test_std": self.test_std,
            "runs": [
                {
                    "split": run.split,
                    "seed": run.seed,
                    "epochs": run.epochs,
                    "best_epoch": run.best_epoch,
                    "val": run.val_score,
                    "test": run.test_score,
                    "learned": run.model.report(),
                    "seconds": sum(epoch.seconds for epoch in run.history),
                }
                for run in self.runs
            ],
        }
