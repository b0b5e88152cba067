"""Boosted trees that LightGBM grows for any task, and that are kept as tensors."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Task
from hogzoo.core.remembering import remembered
from hogzoo.errors import RunError
from hogzoo.nn.fitted import Fitted

_TREE = re.compile(
    r"split_feature=(.*)\n.*\nthreshold=(.*)\n.*\nleft_child=(.*)\nright_child=(.*)\nleaf_value=(.*)"
)


class Forest(Fitted):
    """The mean of one or more *members*, each a sum of trees. It runs on the CPU."""

    start: Tensor
    roots: Tensor
    """Members x rounds x outputs."""
    forks: Tensor
    values: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        # Of two classes, the first keeps an output of zero.
        self.outputs = 1 if task.has_classes and task.width == 2 else task.width
        self.register_buffer("start", torch.zeros(0))
        self.register_buffer("roots", torch.zeros(0, 0, 0, dtype=torch.int32))
        self.register_buffer("forks", torch.zeros(0, 3, dtype=torch.int32))
        self.register_buffer("values", torch.zeros(0))
        self._checked: Tensor | None = None

    @property
    def rounds(self) -> int:
        return self.roots.shape[1]

    def forward(self, table: Tensor, members: Tensor | None = None) -> Tensor:
        """``members`` has the one member that scores each row, or -1 for their mean."""
        from hogzoo.kernels.cpu.forest import leaf_sums

        self._check(table.shape[1])
        rows = table.detach().float().cpu().contiguous()
        roots, forks, values = (t.cpu().numpy() for t in (self.roots, self.forks, self.values))
        members = torch.full((len(rows),), -1) if members is None else members.cpu()
        sums = torch.zeros(len(rows), self.outputs)
        for member in (present := members.unique().tolist()):
            used = roots if member < 0 else roots[member : member + 1]
            chosen = members == member if len(present) > 1 else slice(None)  # which copies nothing
            trees = used.reshape(-1, self.outputs)
            found = leaf_sums(rows[chosen].numpy(), trees, forks, values.astype(np.float32))
            sums[chosen] = torch.from_numpy(found) / max(len(used), 1)
        return self._as_outputs(sums.to(table))

    def _as_outputs(self, sums: Tensor) -> Tensor:
        return torch.nn.functional.pad(sums, (self.task.width - self.outputs, 0)) + self.start

    def _check(self, columns: int) -> None:
        """The kernel checks no bounds, and these may have come from a file."""
        if self._checked is self.forks:
            return
        roots, forks, size = self.roots, self.forks, len(self.values)
        places = torch.arange(len(forks), device=forks.device)[:, None]
        if not (
            forks.shape == (size, 3)
            and (roots.shape[2], len(self.start)) == (self.outputs, self.task.width)
            and ((roots >= 0) & (roots < size)).all()
            and (forks[:, 0] < columns).all()
            and ((forks[:, :1] < 0) | (forks[:, 1:] > places) & (forks[:, 1:] < size)).all()
        ):
            raise RunError("The run's trees are damaged.")
        self._checked = forks

    def fit(
        self,
        table: Tensor,
        scaled: Tensor,
        options: dict[str, Any],
        rounds: int,
        *,
        folds: Tensor | None = None,
        weights: Tensor | None = None,
        validation: tuple[Tensor, Tensor] | None = None,
        patience: int = 0,
    ) -> None:
        """Grow one member, or one without each of the ``folds``. ``options`` are LightGBM's.

        With a ``validation`` table and targets, keep the rounds that give the lowest loss there.
        """
        given = table, scaled, options, rounds, folds, weights, validation, patience
        for name, buffer in remembered(Forest._grown, self.task, *given).items():
            setattr(self, name, buffer)

    @staticmethod
    def _grown(task: Task, *given: Any) -> dict[str, Tensor]:
        (forest := Forest(task))._grow(*given)
        return forest.state_dict()

    def _grow(
        self,
        table: Tensor,
        scaled: Tensor,
        options: dict[str, Any],
        rounds: int,
        folds: Tensor | None,
        weights: Tensor | None,
        validation: tuple[Tensor, Tensor] | None,
        patience: int,
    ) -> None:
        task = self.task
        rows, counted = task.rows(scaled), ~scaled.reshape(len(scaled), -1).isnan()
        if weights is not None:
            by_class = (
                (rows @ weights)[:, None] if task.has_classes else weights.where(rows == 1, 1)
            )
            counted = counted * by_class
        counted = counted.float().expand_as(rows)
        prior = task.rows_for(torch.zeros(1, task.width))[0]
        self.start = task.outputs_for(((rows * counted).sum(0) + prior) / (counted.sum(0) + 1))
        taught = [torch.ones(len(table), dtype=torch.bool)]
        if folds is not None:
            taught = [folds != fold for fold in range(int(folds.max()) + 1)]
        bins = _Bins(table, validation and validation[0], options | {"num_class": self.outputs})
        members = [_Member(self, bins, rows, counted, mask) for mask in taught]
        best, least = 0, float("inf")
        for done in count():
            loss = -float(done)
            if validation is not None:
                sums = torch.stack([member.validation_sums() for member in members]).mean(0)
                loss = float(task.loss(self._as_outputs(sums), validation[1], None, weights))
            if loss < least:
                best, least = done, loss
            if done == rounds or 0 < patience <= done - best:
                break
            for member in members:
                member.grow()
        self._keep([tree for member in members for tree in member.trees(best)], len(members))

    def _keep(self, trees: list[tuple[np.ndarray, np.ndarray]], members: int) -> None:
        roots = np.cumsum([0, *(len(values) for _, values in trees)])[:-1]
        for (forks, _), root in zip(trees, roots, strict=True):
            forks[:, 1:] += root
        forks, values = map(np.concatenate, zip((np.zeros((0, 3)), []), *trees, strict=True))
        self.roots = torch.from_numpy(roots).int().reshape(members, -1, self.outputs)
        self.forks, self.values = torch.from_numpy(forks).int(), torch.from_numpy(values).float()


class _Bins:
    """The training table and any validation table, binned once for all the members."""

    def __init__(self, table: Tensor, held: Tensor | None, options: dict[str, Any]) -> None:
        import lightgbm

        self.options = options = options | {
            "objective": "none",
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "use_missing": False,
            "verbose": -1,
        }
        self.data = data = lightgbm.Dataset(table.numpy(), params=options).construct()
        self.can_split = any(data.feature_num_bin(column) > 1 for column in range(table.shape[1]))
        self.held = None if held is None else data.create_valid(held.numpy(), params=options)
        self.held_rows = 0 if held is None else len(held)

    def booster(self, mask: Tensor) -> Any:
        """For the rows in ``mask``, or None if there is nothing to learn."""
        import lightgbm

        if not (self.can_split and mask.any()):
            return None
        rows = mask.nonzero()[:, 0].tolist()
        booster = lightgbm.Booster(
            self.options, self.data if mask.all() else self.data.subset(rows)
        )
        return booster if self.held is None else booster.add_valid(self.held, "validation")


class _Member:
    """A LightGBM booster on the rows in ``mask``, with the gradients of the task's loss."""

    def __init__(
        self, forest: Forest, bins: _Bins, rows: Tensor, counted: Tensor, mask: Tensor
    ) -> None:
        self.forest, self.held, self.booster = forest, bins.held_rows, bins.booster(mask)
        # With the nodes on the last axis, as LightGBM has them. Torch vectorises along that one.
        self.rows, self.counted = (
            each[mask, -forest.outputs :].T.contiguous() for each in (rows, counted)
        )

    def _tensor(self, sums: np.ndarray) -> Tensor:
        return torch.from_numpy(sums).float().reshape(-1, self.forest.outputs)

    def _derivatives(self, sums: np.ndarray, _: Any) -> tuple[np.ndarray, ...]:
        task, start, used = self.forest.task, self.forest.start, len(self.rows)
        outputs = start[:, None].repeat(1, len(sums))
        outputs[-used:] += self._tensor(sums).T
        predicted = task.rows_for(outputs[None])[0, -used:]
        both = predicted - self.rows, task.curvature(predicted).clamp(min=1e-6)
        return tuple((each * self.counted).numpy().T.reshape(sums.shape) for each in both)

    def grow(self) -> None:
        if self.booster is not None:
            self.booster.update(fobj=self._derivatives)  # type: ignore[arg-type]

    def validation_sums(self) -> Tensor:
        found = [torch.zeros(self.held, self.forest.outputs)]

        def take(sums: np.ndarray, _: Any) -> list[Any]:
            found.append(self._tensor(sums))
            return []

        if self.booster is not None:
            self.booster.eval_valid(take)
        return found[-1]

    def trees(self, rounds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The forks and values of each, with empty ones where LightGBM found nothing to split."""
        grown = _TREE.findall(self.booster.model_to_string()) if self.booster else []
        wanted = rounds * self.forest.outputs
        for tree in [*grown, *[("", "", "", "", "0")] * wanted][:wanted]:
            columns, cuts, *children, leaves = (np.array(row.split(), float) for row in tree)
            forks = np.full((len(columns) + len(leaves), 3), -1)
            # LightGBM numbers leaves -1, -2, ...; here they follow the forks.
            children = [np.where(side < 0, len(columns) - 1 - side, side) for side in children]
            forks[: len(columns)] = np.column_stack([columns, *children])
            yield forks, np.concatenate([cuts, leaves])
