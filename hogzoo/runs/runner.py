"""One model with one set of settings on one data set, ready to train on any split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import isfinite

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import MODELS, Model, Settings, Task
from hogzoo.core.metrics import RANKINGS
from hogzoo.core.seeding import seeded
from hogzoo.errors import SettingError
from hogzoo.kernels.cpu.runtime import before_compiling
from hogzoo.kernels.devices import choose_device, fallback_note
from hogzoo.runs.from_disk import suited_to
from hogzoo.runs.progress import Progress
from hogzoo.runs.record import RunRecord
from hogzoo.runs.request import Request
from hogzoo.runs.run import Run
from hogzoo.runs.stages import Later, Stage, stages
from hogzoo.runs.trained import REFIT_NOTE, edge_notes, labelled_nodes
from hogzoo.sampling import ALL
from hogzoo.training import (
    Epoch,
    Predictor,
    Preparer,
    Processes,
    Targets,
    Trainer,
    make_plan,
)
from hogzoo.training.afterwards import after_training


class Runner:
    """Checks the request and plans it. Nothing large is built until a split is trained."""

    def __init__(self, request: Request, preparer: Preparer) -> None:
        request, preparer = suited_to(request, preparer)
        self.request, self.preparer, self.data = request, preparer, preparer.data
        self.model, self.config, compute = request.model, request.config, request.compute
        self._check_task()
        self.needs = self.model.needs(self.config)
        self.processes = Processes.current()
        here, sizes = (
            choose_device(compute.device, compute.backend),
            preparer.estimated_sizes(self.needs),
        )
        if not self.model.runs_on(here):
            if compute.device != "auto":
                raise SettingError(f"{self.model.name} needs a CUDA build of DGL to run on {here}.")
            here = choose_device("cpu")
        fitted = self.config.fitted_to(sizes.features, sizes.classes, len(self.data.split(0).train))
        plan = make_plan(self.model, fitted, sizes, here, compute)
        asked = self.model.name, self.config.as_dict(), sizes, compute.batch_size, compute.fanout
        self.processes.require_same("models, settings or data", asked)
        # Machines differ in free memory, so all follow the one with the smallest batches.
        plans = self.processes.gather(plan)
        smallest = min(plans, key=lambda other: other.batch_size or sizes.nodes + 1)
        self.plan = replace(smallest, device=plan.device, backend=plan.backend)
        self.device_note = fallback_note(compute.device, compute.backend)

    def trainer(self, split: int = 0, seed: int = 0) -> Trainer:
        """A new model, ready for its first epoch."""
        self.processes.require_same("splits or seeds", (split, seed))
        training, validation, _ = stages(self.preparer, split)
        if training is not validation and self.needs.transductive:
            raise SettingError(
                f"{self.model.name} learns something for each node, so it cannot be trained "
                "inductively. Choose another model, or --transductive."
            )
        task = self.preparer.task(self.data.split(split).train)
        return self._trainer(self.config_for(split), training, validation, task, seed)

    def _trainer(
        self,
        config: Settings,
        training: Stage,
        validation: Stage,
        task: Task,
        seed: int,
        part: Model | None = None,
    ) -> Trainer:
        """Of a new model, or of a ``part`` of one, to warm it up."""
        train, val = training.split.train, validation.split.val
        problem = training.preparer.problem(type(part) if part else self.model, config, train, task)
        with seeded(self.plan.device, seed):
            model = part or self.model(config, training.preparer.sizes(problem))
        model = model.to(self.plan.device, torch.float32)
        known = (
            train,
            training.preparer.data.labels[train],
            val,
            validation.preparer.data.labels[val],
        )
        plan = (
            replace(self.plan, fanouts=self.plan.fanouts[: problem.needs.steps])
            if part
            else self.plan
        )
        hooks = None if part else self.request.hooks
        targets = Targets(task, self.data.metric, *known)
        trainer = Trainer(model, problem, targets, plan, seed, self.processes, hooks)
        if validation is not training:
            later = Later(model, problem, training, validation, plan)
            trainer.validator, trainer.validation_problem = later.logits, later.problem
        return trainer

    def finish(
        self,
        trainer: Trainer,
        split: int,
        progress: Progress,
        after_epoch: Callable[[Trainer], object] = lambda trainer: None,
    ) -> Run:
        """Train a :meth:`trainer` of ``split`` to the end, and only then look at the test nodes."""
        training, validation, whole = stages(self.preparer, split)
        for note in (self.device_note, *edge_notes(self.model.name, trainer.problem, self.data)):
            if note:
                progress.say(note)
        if not trainer.history:
            self._warm_up(trainer, training, validation, progress)
        for _ in _fit(trainer, f"split {split}", progress):
            after_epoch(trainer)
        if trainer.problem.needs.after_training:
            after_training(trainer)
            trainer.score_best_again()
        final: Predictor | Later = trainer.predictor
        if whole is not training:
            final = Later(trainer.model, trainer.problem, training, whole, self.plan)
        record = self._record(trainer, final.logits, split)
        if record.refit:
            final = self._refitted(trainer, whole, record, progress).predictor
        parts = final.model, self.data, final.problem, self.plan
        return Run(*parts, record, tuple(trainer.history), self.request.preset)

    def _refitted(
        self, first: Trainer, whole: Stage, record: RunRecord, progress: Progress
    ) -> Trainer:
        everyone = labelled_nodes(self.data, record.split, refit=True)
        whole = replace(whole, split=replace(whole.split, train=everyone))
        trainer = self._trainer(first.config, whole, whole, first.targets.task, first.seed)
        self._warm_up(trainer, whole, whole, progress)
        with progress.bar("refit", record.best_epoch, trainer.batches_per_epoch) as bar:
            for epoch in first.history[: record.best_epoch]:
                trainer.train_pass(epoch.number, bar.update)
                trainer.updates.end_epoch(epoch.val_loss, epoch.val_score)
        trainer.model.eval()
        if trainer.problem.needs.after_training:
            after_training(trainer, first.model)
        progress.say(REFIT_NOTE)
        return trainer

    def _record(
        self, trainer: Trainer, logits_of: Callable[[Tensor], Tensor], split: int
    ) -> RunRecord:
        assert trainer.best is not None
        targets, test, further = trainer.targets, self.data.split(split).test, self.request.metrics
        task, metric, truth = targets.task, targets.metric, self.data.labels[test]
        threshold, scored, val_score = None, {}, trainer.best.val_score
        needs_val, is_sampled = further or metric in RANKINGS, trainer.problem.samples_validation
        # In one pass where they share a graph, as both need much the same nodes.
        if is_sampled or (needs_val and trainer.validation_problem is trainer.problem):
            both = trainer.logits(torch.cat([targets.val, test]), logits_of)
            scored["val"] = both[: len(targets.val)], targets.val_labels
            scored |= {"test": (both[len(targets.val) :], truth)} if len(test) else {}
            val_score = task.score_outputs(metric, *scored["val"]) if is_sampled else val_score
        elif len(test):
            scored["test"] = trainer.logits(test, logits_of), truth
        if "val" not in scored and needs_val:
            scored["val"] = trainer.logits(targets.val, trainer.validator), targets.val_labels
        if metric in RANKINGS:
            threshold = task.choose_threshold(task.values(scored["val"][0]), targets.val_labels)

        def score(name: str, part: str) -> float | None:
            if part not in scored:
                return None
            found = task.with_threshold(threshold).score_outputs(name, *scored[part])
            return found if isfinite(found) else None

        guesses = len(test) and metric in task.metrics
        return RunRecord(
            split=split,
            seed=trainer.seed,
            settings=trainer.config.as_dict(),
            best_epoch=trainer.best.number,
            val=val_score,
            test=score(metric, "test"),
            guessing=task.score_of_guessing(metric, targets.train_labels, truth)
            if guesses
            else None,
            further={name: {p: score(name, p) for p in ("val", "test")} for name in further},
            fitted={
                key: value for key, value in vars(task).items() if key not in ("width", "threshold")
            },
            threshold=threshold,
            refit=self.request.refit,
            backend=trainer.model.backend_used(self.plan.backend),
        )

    def description(self) -> str:
        together = f", in {self.processes.size} processes" * (self.processes.size > 1)
        return f"Training {self.model.name} on {self.data.name}: {self.plan}{together}."

    def _check_task(self) -> None:
        task = self.data.task
        if not self.model.suits(task):
            suited = ", ".join(name for name in sorted(MODELS) if MODELS[name].suits(task))
            raise SettingError(
                f"{self.model.name} needs one class for each node, and {self.data.name} is a "
                f"{task.name} task. Choose another --model, such as hog-plus. These suit: {suited}."
            )
        for metric in self.request.metrics:
            if reason := task.unsuited(metric):
                raise SettingError(f"{self.data.name}: {reason}")

    def _warm_up(
        self, main: Trainer, training: Stage, validation: Stage, progress: Progress
    ) -> None:
        part = main.model.warm_up()
        if part is None:
            return
        trainer = self._trainer(
            part.config, training, validation, main.targets.task, main.seed, part
        )
        list(_fit(trainer, "warm-up", progress))
        nodes, step = main.problem.step_into(main.targets.train, ALL, np.random.default_rng(0))
        probabilities = main.targets.task.values(trainer.logits(nodes))
        with torch.no_grad():
            main.model.after_warm_up(probabilities, main.labels.cpu()[nodes], step)

    def config_for(self, split: int) -> Settings:
        """The settings, with those filled in that depend on the data."""
        return self.request.config_for(self.data, split, self.plan.batch_size)


def _fit(trainer: Trainer, title: str, progress: Progress) -> Iterator[Epoch]:
    with (
        progress.bar(title, trainer.config.epochs, trainer.batches_per_epoch) as bar,
        before_compiling(partial(progress.say, "Compiling kernels, which later runs will reuse.")),
    ):
        bar.update(len(trainer.history) * trainer.batches_per_epoch)
        for epoch in trainer.fit(bar.update):
            bar.set_postfix_str(f"loss {epoch.loss:.3f}, val {epoch.val_score:.4f}", False)
            yield epoch
