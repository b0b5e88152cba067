"""The one training loop, for every model, task, batch source and number of processes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, isfinite
from time import perf_counter

import torch
from torch import Tensor

from hogzoo.core import Batch, Model, Settings, Task
from hogzoo.core.metrics import merit
from hogzoo.core.seeding import seeded
from hogzoo.errors import TrainingError
from hogzoo.kernels import use_backend
from hogzoo.kernels.cpu.buffers import BufferPool
from hogzoo.kernels.reuse import SharedProducts
from hogzoo.sampling import Problem, Scored, mini_batches, shard
from hogzoo.training.hooks import Hooks
from hogzoo.training.objective import Objective
from hogzoo.training.plan import FULL_BATCH, BatchPlan
from hogzoo.training.processes import Processes
from hogzoo.training.residence import settle
from hogzoo.training.updates import Updates


@dataclass(frozen=True, eq=False)
class Targets:
    """All that the trainer knows of the labels. Test nodes are not in it."""

    task: Task
    metric: str
    train: Tensor
    train_labels: Tensor
    val: Tensor
    val_labels: Tensor


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1."""
    loss: float
    val_loss: float
    val_score: float
    seconds: float


class Trainer:
    """Each epoch is seeded by itself, so its result depends only on the weights and moments."""

    def __init__(
        self,
        model: Model,
        problem: Problem,
        targets: Targets,
        plan: BatchPlan,
        seed: int,
        processes: Processes,
        hooks: Hooks | None = None,
    ) -> None:
        self.model, self.problem, self.targets = model, problem, targets
        self.plan, self.seed, self.processes = plan, seed, processes
        self.hooks = hooks or Hooks()
        self.predictor, self._at_hand = settle(
            model, problem, plan, targets.val, targets.task.width, processes.size
        )
        self.validator: Callable[[Tensor], Tensor] = self.predictor.validation
        """Gives the outputs of ``targets.val``, which may be nodes of another graph."""
        self.validation_problem = problem
        self.config: Settings = model.config
        self.history: list[Epoch] = []
        self.best: Epoch | None = None
        self.best_weights = {name: weight.clone() for name, weight in model.state_dict().items()}

        self.batches_per_epoch = ceil(len(targets.train) / (plan.batch_size or len(targets.train)))
        self.updates = Updates(model, self.hooks, processes, self.batches_per_epoch)
        self._pool = BufferPool()
        is_reused = plan.batch_size == FULL_BATCH and not getattr(self.config, "input_dropout", 0)
        self._products = SharedProducts(problem.inputs["x"] if is_reused else None)

        task, weights = targets.task, self.config.class_weight
        by_class = task.class_weight(weights, targets.train_labels) if weights else None
        self.class_weight = by_class
        objective = Objective(model, task, None if by_class is None else by_class.to(plan.device))
        self._objective = processes.wrap(objective, model.edge_parameters().values())
        scaled = task.scaled(targets.train_labels)
        labels = scaled.new_full((problem.num_nodes, *scaled.shape[1:]), task.unknown)
        self.labels = labels.index_copy_(0, targets.train, scaled).to(plan.device)
        self._val_labels = task.scaled(targets.val_labels)

    @property
    def is_done(self) -> bool:
        since_best = len(self.history) - (self.best.number if self.best else 0)
        return 0 < self.config.patience <= since_best or len(self.history) >= self.config.epochs

    def fit(self, on_batch: Callable[[], object] = lambda: None) -> Iterator[Epoch]:
        """Yield each epoch, and end with the weights of the best one in the model."""
        while not self.is_done:
            yield self.epoch(on_batch)
        self.model.load_state_dict(self.best_weights)
        self.model.eval()

    def epoch(self, on_batch: Callable[[], object] = lambda: None) -> Epoch:
        """One pass over the training nodes, and one over the validation nodes."""
        started, number, targets = perf_counter(), len(self.history) + 1, self.targets
        loss = self.train_pass(number, on_batch)
        with self._recycling():
            outputs = self.logits(targets.val, self.validator)
        val_loss = float(targets.task.loss(outputs, self._val_labels))
        if not (isfinite(loss) and isfinite(val_loss)):
            raise TrainingError(
                f"The loss became NaN or infinite in epoch {number}. "
                "Lower lr, or scale down the features."
            )
        score = targets.task.score_outputs(targets.metric, outputs, targets.val_labels)
        self.history.append(epoch := Epoch(number, loss, val_loss, score, perf_counter() - started))
        if self.best is None or self._merit(epoch) > self._merit(self.best):
            self.best = epoch
            for name, weight in self.model.state_dict().items():
                self.best_weights[name].resize_as_(weight).copy_(weight)
        self.updates.end_epoch(val_loss, score)
        for callback in self.hooks.callbacks:
            callback(epoch)
        return epoch

    def score_best_again(self) -> None:
        """For a model that has gained something since its last epoch."""
        assert self.best is not None
        task, outputs = self.targets.task, self.logits(self.targets.val, self.validator)
        self.history[self.best.number - 1] = self.best = replace(
            self.best,
            val_loss=float(task.loss(outputs, self._val_labels)),
            val_score=task.score_outputs(self.targets.metric, outputs, self.targets.val_labels),
        )

    def train_pass(self, number: int, on_batch: Callable[[], object] = lambda: None) -> float:
        """The steps of epoch ``number``. Returns their mean loss."""
        if self.updates.optimiser is None:
            return 0.0
        self.model.train()
        total, processes = torch.zeros((), device=self.plan.device), self.processes
        with seeded(self.plan.device, self.seed, number, processes.rank), self._recycling():
            steps_before = (number - 1) * self.batches_per_epoch
            for step, scored in enumerate(self._batches(number), steps_before):
                total += self.updates.step(partial(self._loss, scored), step)
                on_batch()
        processes.follow_first(self.model.buffers())
        return float(processes.sum(total)) / (self.batches_per_epoch * processes.size)

    def _loss(self, scored: Scored) -> Tensor:
        loss = self._objective(scored, self.labels.index_select(0, scored.nodes))
        return loss if self.processes.size == 1 else loss * (scored.share * self.processes.size)

    def logits(self, nodes: Tensor, logits_of: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Each node is scored by one process, and all get the same result."""
        logits_of = logits_of or self.predictor.logits
        if self.processes.size == 1:
            return logits_of(nodes)
        rank, ranks = self.processes.rank, self.processes.size
        order = self.problem.turns(nodes, ranks)
        mine, share = shard(nodes[order], rank, ranks)
        part = logits_of(mine)
        logits = part.new_zeros(len(nodes), part.shape[1])
        if share:
            logits[order[rank::ranks]] = part
        return self.processes.sum(logits.to(self.plan.device)).cpu()

    def tensors(self) -> dict[str, Tensor]:
        """With ``history``, all that the next epoch depends on."""
        return self._weights() | self.updates.tensors()

    def _weights(self) -> dict[str, Tensor]:
        groups = {"weights": self.model.state_dict(), "best": self.best_weights}
        return {f"{kind}/{name}": t for kind, group in groups.items() for name, t in group.items()}

    def restore(self, history: Iterable[Epoch], tensors: Mapping[str, Tensor]) -> None:
        weights, self.history = self._weights(), list(history)
        for name, tensor in weights.items():
            tensor.copy_(tensors[name])
        others = {name: tensor for name, tensor in tensors.items() if name not in weights}
        self.updates.restore(others, [(epoch.val_loss, epoch.val_score) for epoch in self.history])
        self.best = max(self.history, key=self._merit)

    def _merit(self, epoch: Epoch) -> tuple[float, float]:
        """Small validation sets often tie, and then the lower loss wins."""
        return merit(self.targets.metric, epoch.val_score), -epoch.val_loss

    @contextmanager
    def _recycling(self) -> Iterator[None]:
        # Sampled training and inference have different sizes, so each frees the other's buffers.
        pool = self._pool if self.plan.batch_size == FULL_BATCH else BufferPool()
        with use_backend(self.plan.backend), pool.in_use(), self._products.in_use():
            yield

    def _batches(self, number: int) -> Iterable[Scored]:
        plan, processes = self.plan, self.processes
        if plan.batch_size == FULL_BATCH:
            return [self._full_batch]
        return mini_batches(
            self.problem,
            self.targets.train,
            plan.batch_size,
            plan.fanouts,
            (self.seed, number),
            plan.device,
            processes.rank,
            processes.size,
            self._at_hand,
        )

    @cached_property
    def _full_batch(self) -> Scored:
        nodes, share = shard(self.targets.train, self.processes.rank, self.processes.size)
        device, placed = self.plan.device, nodes.to(self.plan.device)
        if not self.problem.needs.steps:
            return Scored(Batch(self.problem.rows(nodes), []).to(device), placed, None, share)
        return Scored(self.predictor.whole, placed, placed, share)
