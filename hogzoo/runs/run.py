"""What training returns."""

from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from torch import Tensor

from hogzoo.runs.trained import Trained
from hogzoo.saving.files import Location


class Run(Trained):
    """A model trained on one split, with the weights of its best validation epoch."""

    def predict(self, data: Any = None, **tables: Any) -> Tensor:
        """Probabilities or numbers, with a row for each node. See :func:`hogzoo.predict`."""
        from hogzoo.runs.prediction import Prediction  # it imports pandas and Arrow

        return Prediction(self, data, **tables).values

    def save(self, path: Location, *, overwrite: bool = False, data: bool = True) -> None:
        """Write a folder that :func:`hogzoo.load_run` opens.

        It includes the graph, features, ids and labels, unless ``data`` is false.
        """
        from hogzoo.runs.sharing import without_data
        from hogzoo.runs.writing import save_runs

        save_runs([self if data else without_data(self)], path, overwrite)

    def __repr__(self) -> str:
        test = "none" if self.test_score is None else f"{self.test_score:.4f}"
        return (
            f"Run({self.model.name} on {self.data.name}, split {self.split}, "
            f"{self.data.metric}: val {self.val_score:.4f}, test {test})"
        )


@dataclass(frozen=True, eq=False)
class Result:
    """Runs of one model, one for each split and seed."""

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

    @property
    def guessing(self) -> float | None:
        """The mean test score of giving every node the training nodes' mean target."""
        scores = [run.record.guessing for run in self.runs if run.record.guessing is not None]
        return fmean(scores) if scores else None

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        from hogzoo.runs.writing import save_runs

        save_runs(self.runs, path, overwrite)

    def as_dict(self) -> dict[str, Any]:
        """What ``hogzoo train --json`` prints."""
        first = self.runs[0]
        return {
            "model": first.model.name,
            "data": first.data.name,
            "task": first.task.name,
            "metric": first.data.metric,
            "device": first.plan.device.type,
            "backend": first.backend,
            "mode": first.plan.mode,
            "batch_size": first.plan.batch_size,
            "fanout": list(first.plan.fanouts),
            "settings": first.config.as_dict(),
            "notes": list(first.notes),
            "val_mean": self.val_mean,
            "test_mean": self.test_mean,
            "test_std": self.test_std,
            "guessing": self.guessing,
            "runs": [
                run.record.model_dump(
                    mode="json", exclude={"settings", "backend", "fitted", "has_data"}
                )
                | {
                    "epochs": run.epochs,
                    "learned": run.model.report(),
                    "seconds": sum(epoch.seconds for epoch in run.history),
                }
                for run in self.runs
            ],
        }
