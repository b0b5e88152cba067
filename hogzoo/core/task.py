"""What is predicted: one class, several labels or a number for each node.

Three kinds of tensor pass through a task. *Targets* are a data set's ``labels``. *Outputs* are a
model's, with ``width`` columns. *Values* are what a user gets: probabilities, or numbers in the
target's units.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite, nan
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.core import metrics
from hogzoo.core.metrics import ACCURACY, AVERAGE_PRECISION, MACRO_F1, MAE, R2, RANKINGS, RMSE
from hogzoo.errors import SettingError

UNLABELLED = -1
# Once one class has more of the nodes than this, accuracy rewards never predicting the others.
_DOMINANT_SHARE = 0.7


@dataclass(frozen=True)
class Task:
    width: int
    """A model's output columns."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    """Those that suit it, the usual one first."""
    unknown: ClassVar[float] = nan
    has_classes: ClassVar[bool] = False
    """Whether each node is in exactly one class, as some models need."""

    def known(self, targets: Tensor) -> Tensor:
        """Which nodes have a target."""
        return ~targets.reshape(len(targets), self.width).isnan().all(1)

    def only(self, targets: Tensor, nodes: Tensor) -> Tensor:
        """The targets of ``nodes``, with all others unknown."""
        return torch.full_like(targets, self.unknown).index_copy_(0, nodes, targets[nodes])

    def strata(self, targets: Tensor) -> Tensor:
        """Groups of nodes that a random split divides one by one; ``UNLABELLED`` is in none."""
        return self.known(targets).long() - 1

    def fault(self, targets: Tensor) -> str | None:
        """Why these cannot be targets of this task."""
        return "a target is infinite." if targets.isinf().any() else None

    def default_metric(self, targets: Tensor) -> str:
        return self.metrics[0]

    def fitted(self, targets: Tensor) -> Task:
        """With what it takes from the training nodes' targets."""
        return self

    def choose_threshold(self, values: Tensor, targets: Tensor) -> Any:
        """From the validation nodes, for a metric that judges only the order of the nodes."""
        raise NotImplementedError

    def with_threshold(self, threshold: Any) -> Task:
        if threshold is None:
            return self
        cuts, task = np.array(threshold), replace(self, threshold=threshold)  # type: ignore[call-arg]
        if (
            cuts.shape != (() if self.has_classes else (self.width,))
            or (abs(cuts - 0.5) > 0.5).any()
        ):
            raise ValueError(f"the threshold cannot be {threshold}")
        return task

    def class_weight(self, given: str | Sequence[float], targets: Tensor) -> Tensor:
        """A weight for each class or label: as listed, or ``balanced`` on ``targets``."""
        balanced = self._balancing(
            self.rows(self.scaled(targets)).sum(0).clamp(min=1), len(targets)
        )
        if given != "balanced" and len(given) != self.width:
            raise SettingError(f"class_weight needs {self.width} numbers, not {len(given)}.")
        return balanced if given == "balanced" else torch.tensor(given, dtype=torch.float32)

    def _balancing(self, counts: Tensor, nodes: int) -> Tensor:
        raise SettingError(f"class_weight does not apply to {self.name}.")

    def scaled(self, targets: Tensor) -> Tensor:
        """As a model and the loss read them."""
        return targets

    def rows(self, scaled: Tensor) -> Tensor:
        """Nodes x ``width`` floats, which are zero where the target is unknown."""
        return scaled.reshape(len(scaled), self.width).nan_to_num(0.0)

    def loss(
        self,
        outputs: Tensor,
        scaled: Tensor,
        mask: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> Tensor:
        """The mean over the nodes in ``mask``. A third axis of ``outputs`` is an ensemble's."""
        wanted = scaled.reshape(len(scaled), self.width, *[1] * (outputs.dim() - 2))
        wanted = wanted.to(outputs.dtype).expand_as(outputs)
        counted = ~wanted.isnan() if mask is None else ~wanted.isnan() & mask.unsqueeze(1)
        losses = self._losses(outputs, wanted.nan_to_num(0.0))
        if weights is not None:
            losses = losses * weights.reshape(-1, *[1] * (outputs.dim() - 2)).where(wanted == 1, 1)
        return (losses * counted).sum() / counted.sum().clamp(min=1)

    def _losses(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        raise NotImplementedError

    def values(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def outputs_for(self, rows: Tensor) -> Tensor:
        """The outputs that predict ``rows``, which are means of some nodes' :meth:`rows`."""
        raise NotImplementedError

    def rows_for(self, outputs: Tensor) -> Tensor:
        """The reverse of :meth:`outputs_for`."""
        return self.values(outputs)

    def curvature(self, rows: Tensor) -> Tensor:
        """The slope of :meth:`rows_for` where it gives ``rows``, for a Newton step."""
        return rows * (1 - rows)

    def decide(self, values: Tensor) -> Tensor:
        """Predictions, in the form of targets."""
        raise NotImplementedError

    def named(self, values: Tensor, names: Sequence[str]) -> Any:
        """Each node's prediction, as a cell of a table."""
        raise NotImplementedError

    def probabilities(self, values: Tensor, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The further columns of that table."""
        return dict(zip(names, values.t().contiguous().numpy(), strict=True))

    def score(self, metric: str, values: Tensor, targets: Tensor) -> float:
        """NaN where the targets leave the metric undefined."""
        if not metrics.is_own(metric):
            return self._score(metric, values, targets)
        if not isinstance(metric, metrics.OwnMetric):
            raise SettingError(f"A saved run has only the name of {metric}. Pass metric= again.")
        score = float(metric.function(targets.numpy().copy(), values.squeeze(1).numpy().copy()))
        if not isfinite(score):
            raise SettingError(f"The metric {metric} returned {score}.")
        return score

    def _score(self, metric: str, values: Tensor, targets: Tensor) -> float:
        raise NotImplementedError

    def unsuited(self, metric: str) -> str | None:
        """Why the metric cannot score this task."""
        if metric in self.metrics or metrics.is_own(metric):
            return None
        return f"{metric} does not suit {self.name}. Use {', '.join(self.metrics)}."

    def score_outputs(self, metric: str, outputs: Tensor, targets: Tensor) -> float:
        return self.score(metric, self.values(outputs.double()), targets)

    def score_of_guessing(self, metric: str, training: Tensor, targets: Tensor) -> float:
        """The score of giving every node the mean of the ``training`` targets."""
        mean = training.reshape(len(training), self.width).double().nanmean(0).nan_to_num(0.0)
        return self.score(metric, mean.expand(len(targets), -1), targets)


@dataclass(frozen=True)
class Classification(Task):
    """Targets are int64 classes from 0, or ``UNLABELLED``."""

    rare: int = 1
    """Of two classes, the one that average precision and the threshold are about."""
    threshold: float | None = None
    """The probability from which ``rare`` is predicted. Without one, the likeliest class is."""

    name = "classification"
    metrics = (ACCURACY, MACRO_F1, *RANKINGS)
    unknown = UNLABELLED
    has_classes = True

    def __post_init__(self) -> None:
        if self.rare not in (0, 1):
            raise ValueError(f"the rarer of two classes cannot be {self.rare}")

    def known(self, targets: Tensor) -> Tensor:
        return targets != UNLABELLED

    def strata(self, targets: Tensor) -> Tensor:
        return targets

    def fault(self, targets: Tensor) -> str | None:
        known = targets[self.known(targets)]
        if len(known) and (known.min() < 0 or known.max() >= self.width):
            span = f"{int(known.min())} to {int(known.max())}"
            return f"labels run from {span}, outside 0 to {self.width - 1}."
        return None

    def _shares(self, targets: Tensor) -> Tensor:
        return targets.bincount(minlength=self.width) / max(len(targets), 1)

    def default_metric(self, targets: Tensor) -> str:
        if not len(targets) or self._shares(targets).max() <= _DOMINANT_SHARE:
            return ACCURACY
        return AVERAGE_PRECISION if self.width == 2 else MACRO_F1

    def fitted(self, targets: Tensor) -> Task:
        return replace(self, rare=int(self._shares(targets)[0] >= 0.5)) if self.width == 2 else self

    def choose_threshold(self, values: Tensor, targets: Tensor) -> Any:
        seen = values[:, self.rare].double().numpy(), (targets == self.rare).numpy()
        return metrics.best_threshold(*seen)

    def _balancing(self, counts: Tensor, nodes: int) -> Tensor:
        return nodes / (self.width * counts)

    def rows(self, scaled: Tensor) -> Tensor:
        return (scaled[:, None] == torch.arange(self.width, device=scaled.device)).float()

    def loss(
        self,
        outputs: Tensor,
        scaled: Tensor,
        mask: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> Tensor:
        if outputs.dim() == 3:
            scaled = scaled[:, None].expand(-1, outputs.shape[2])
        elif outputs.is_cpu and self.width < 16:  # torch vectorises only along the last axis
            outputs, scaled = outputs.t()[None], scaled[None]
        if mask is None and weights is None:
            return functional.cross_entropy(outputs, scaled)
        wanted = scaled if mask is None else scaled.where(mask, UNLABELLED)
        total = functional.cross_entropy(
            outputs, wanted, weights, ignore_index=UNLABELLED, reduction="sum"
        )
        return total / (wanted.numel() if mask is None else mask.sum().clamp(min=1))

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def outputs_for(self, rows: Tensor) -> Tensor:
        return rows.log()

    def decide(self, values: Tensor) -> Tensor:
        if self.threshold is None:
            return torch.from_numpy(values.numpy().argmax(1))  # several times faster than torch
        return torch.where(
            values[:, self.rare].double() >= self.threshold, self.rare, 1 - self.rare
        )

    def named(self, values: Tensor, names: Sequence[str]) -> Any:
        return np.array(names, object)[self.decide(values).numpy()]

    def _score(self, metric: str, values: Tensor, targets: Tensor) -> float:
        rows, labels = values.numpy(), targets.numpy()
        if metric in RANKINGS:
            # The margin orders nodes alike for logits and probabilities; one column does not.
            margin = rows[:, self.rare].astype(np.float64) - rows[:, 1 - self.rare]
            return RANKINGS[metric](margin, labels == self.rare)
        if metric == MACRO_F1:
            return metrics.macro_f1(self.decide(values).numpy(), labels, self.width)
        return float(np.mean(self.decide(values).numpy() == labels))

    def score_outputs(self, metric: str, outputs: Tensor, targets: Tensor) -> float:
        # A softmax would round the surest nodes' probabilities to a tie.
        as_logits = metric in RANKINGS or (metric in self.metrics and self.threshold is None)
        return self.score(metric, outputs if as_logits else self.values(outputs), targets)

    def unsuited(self, metric: str) -> str | None:
        if metric in RANKINGS and self.width != 2:
            return f"{metric} needs two classes, and there are {self.width}."
        return super().unsuited(metric)

    def score_of_guessing(self, metric: str, training: Tensor, targets: Tensor) -> float:
        return self.score(metric, self._shares(training).expand(len(targets), -1), targets)


@dataclass(frozen=True)
class MultiLabel(Task):
    """Targets are float32, nodes x labels: 1, 0, or NaN where that is not known."""

    threshold: Sequence[float] | None = None
    """For each label, the probability from which it is predicted. Without any, a half."""

    name = "multilabel"
    metrics = (AVERAGE_PRECISION, metrics.ROC_AUC, MACRO_F1, ACCURACY)

    def fault(self, targets: Tensor) -> str | None:
        is_valid = (targets == 0) | (targets == 1) | targets.isnan()
        return None if is_valid.all() else "with several labels, each must be 0, 1 or NaN."

    def _columns(self, values: Tensor, targets: Tensor) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each label, its probability and truth on the nodes where it is known."""
        columns = zip(values.double().t().numpy(), targets.t().numpy(), strict=True)
        return [(own[truth >= 0], truth[truth >= 0] == 1) for own, truth in columns]

    def choose_threshold(self, values: Tensor, targets: Tensor) -> Any:
        return tuple(metrics.best_threshold(*seen) for seen in self._columns(values, targets))

    def _balancing(self, counts: Tensor, nodes: int) -> Tensor:
        return (nodes - counts).clamp(min=1) / counts

    def _losses(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        # Summed over the labels, so that weight decay weighs as it does beside one class.
        each = functional.binary_cross_entropy_with_logits(outputs, wanted, reduction="none")
        return each * self.width

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def outputs_for(self, rows: Tensor) -> Tensor:
        return rows.logit(1e-6)

    def decide(self, values: Tensor) -> Tensor:
        return (values >= torch.tensor(self.threshold or 0.5, dtype=torch.float64)).float()

    def named(self, values: Tensor, names: Sequence[str]) -> Any:
        listed = np.array(names, object)
        return ["|".join(listed[row]) for row in self.decide(values).bool().numpy()]

    def _score(self, metric: str, values: Tensor, targets: Tensor) -> float:
        """The mean over the labels that define it. Accuracy asks for all of a node's labels."""
        if metric not in RANKINGS:
            values = self.decide(values)
        if metric == ACCURACY:
            return float(((values == targets) | targets.isnan()).all(1).double().mean())
        formula = RANKINGS.get(metric, lambda own, truth: metrics.f1(own == 1, truth))
        scores = [formula(*column) for column in self._columns(values, targets)]
        return float(np.mean(defined)) if (defined := [*filter(isfinite, scores)]) else nan


@dataclass(frozen=True)
class Regression(Task):
    """Targets are float64, or NaN. A model predicts ``(target - offset) / scale``."""

    offset: float = 0.0
    scale: float = 1.0

    name = "regression"
    metrics = (R2, RMSE, MAE)

    def fitted(self, targets: Tensor) -> Task:
        if not len(targets):
            return self
        spread = float(targets.std(correction=0))
        return replace(self, offset=float(targets.mean()), scale=spread or 1.0)

    def scaled(self, targets: Tensor) -> Tensor:
        return ((targets - self.offset) / self.scale).float()

    def _losses(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (outputs - wanted).square()

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale + self.offset

    def outputs_for(self, rows: Tensor) -> Tensor:
        return rows

    def rows_for(self, outputs: Tensor) -> Tensor:
        return outputs

    def curvature(self, rows: Tensor) -> Tensor:
        return torch.ones_like(rows)

    def decide(self, values: Tensor) -> Tensor:
        return values[:, 0]

    def named(self, values: Tensor, names: Sequence[str]) -> Any:
        return self.decide(values).numpy()

    def probabilities(self, values: Tensor, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {}

    def _score(self, metric: str, values: Tensor, targets: Tensor) -> float:
        errors = self.decide(values).double() - targets
        if metric == MAE:
            return float(errors.abs().mean())
        square = float(errors.square().mean())
        if metric == RMSE:
            return square**0.5
        return (
            nan if targets.min() == targets.max() else 1 - square / float(targets.var(correction=0))
        )


TASKS: dict[str, type[Task]] = {t.name: t for t in (Classification, MultiLabel, Regression)}


def task_of(targets: Tensor, classes: int = 0) -> Task:
    """The form of the targets says what they are."""
    if not targets.is_floating_point():
        return Classification(classes)
    return Regression(1) if targets.dim() == 1 else MultiLabel(targets.shape[1])
