"""One model with one set of settings on one data set, ready to train on any split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import isfinite

import torch

from hogzoo.core import MODELS, Settings
from hogzoo.core.metrics import RANKINGS
from hogzoo.core.seeding import seeded
from hogzoo.errors import SettingError
from hogzoo.kernels.cpu.runtime import before_compiling
from hogzoo.kernels.devices import choose_device, fallback_note
from hogzoo.runs.progress import Progress
from hogzoo.runs.record import RunRecord
from hogzoo.runs.request import Request
from hogzoo.runs.run import Run
from hogzoo.runs.trained import edge_notes
from hogzoo.training import (
    Epoch,
    Preparer,
    Processes,
    Targets,
    Trainer,
    make_plan,
)


class Runner:
    """Checks the request and plans it. Nothing large is built until a split is trained."""

    def __init__(self, request: Request, preparer: Preparer) -> None:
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
        config = self.config_for(split)
        problem = self.preparer.problem(self.model, config, self.data.split(split).train)
        with seeded(self.plan.device, seed):
            model = self.model(config, self.preparer.sizes(problem))
        model = model.to(self.plan.device, torch.float32)
        return Trainer(
            model,
            problem,
            self._targets(split),
            self.plan,
            seed,
            self.processes,
            self.request.hooks,
        )

    def finish(
        self,
        trainer: Trainer,
        split: int,
        progress: Progress,
        after_epoch: Callable[[Trainer], object] = lambda trainer: None,
    ) -> Run:
        """Train to the end, and only then look at the test nodes."""
        for note in (self.device_note, *edge_notes(self.model.name, trainer.problem, self.data)):
            if note:
                progress.say(note)
        if not trainer.history:
            self._warm_up(trainer, progress)
        for _ in _fit(trainer, f"split {split}", progress):
            after_epoch(trainer)
        record, history = self._record(trainer, split), tuple(trainer.history)
        parts = trainer.model, self.data, trainer.problem, self.plan
        return Run(*parts, record, history, self.request.preset)

    def _record(self, trainer: Trainer, split: int) -> RunRecord:
        assert trainer.best is not None
        targets, test, further = trainer.targets, self.data.split(split).test, self.request.metrics
        task, metric, truth = targets.task, targets.metric, self.data.labels[test]
        threshold, scored = None, {"test": (trainer.logits(test), truth)} if len(test) else {}
        if further or metric in RANKINGS:
            scored["val"] = trainer.logits(targets.val), targets.val_labels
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
            val=trainer.best.val_score,
            test=score(metric, "test"),
            guessing=task.score_of_guessing(metric, targets.train_labels, truth)
            if guesses
            else None,
            further={name: {p: score(name, p) for p in ("val", "test")} for name in further},
            threshold=threshold,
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

    def _targets(self, split: int) -> Targets:
        nodes, labels = self.data.split(split), self.data.labels
        known = nodes.train, labels[nodes.train], nodes.val, labels[nodes.val]
        return Targets(self.preparer.task(nodes.train), self.data.metric, *known)

    def _warm_up(self, main: Trainer, progress: Progress) -> None:
        part = main.model.warm_up()
        if part is None:
            return
        problem = self.preparer.problem(type(part), part.config, main.targets.train)
        plan = replace(self.plan, fanouts=self.plan.fanouts[: problem.needs.steps])
        trainer = Trainer(part, problem, main.targets, plan, main.seed, self.processes)
        list(_fit(trainer, "warm-up", progress))
        probabilities = trainer.logits(torch.arange(problem.num_nodes)).softmax(1)
        with torch.no_grad():
            main.model.after_warm_up(probabilities, main.labels.cpu(), main.problem.relations)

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
