"""One model with one set of settings on one data set, ready to train on any split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral

import torch

from hogzoo.core import Settings
from hogzoo.errors import SettingError
from hogzoo.kernels.cpu.runtime import before_compiling
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request
from hogzoo.runs.run import Run
from hogzoo.training import (
    Epoch,
    Preparer,
    Processes,
    Targets,
    Trainer,
    choose_device,
    make_plan,
    seeded,
)


class Runner:
    """Checks the request and plans it. Nothing large is built until a split is trained."""

    def __init__(self, request: Request, preparer: Preparer) -> None:
        self.request, self.preparer, self.data = request, preparer, preparer.data
        self.model, self.config, compute = request.model, request.config, request.compute
        self.needs = self.model.needs(self.config)
        self.processes = Processes.current()
        here, sizes = choose_device(compute.device), preparer.estimated_sizes(self.needs)
        if not self.model.runs_on(here):
            if compute.device != "auto":
                raise SettingError(f"{self.model.name} needs a CUDA build of DGL to run on {here}.")
            here = choose_device("cpu")
        plan = make_plan(self.model, self.config, sizes, here, compute)
        asked = self.model.name, self.config.as_dict(), sizes, compute.batch_size, compute.fanout
        self.processes.require_same("models, settings or data", asked)
        # Machines differ in free memory, so all follow the one with the smallest batches.
        plans = self.processes.gather(plan)
        smallest = min(plans, key=lambda other: other.batch_size or sizes.nodes + 1)
        self.plan = replace(smallest, device=plan.device, backend=plan.backend)

    def trainer(self, split: int = 0, seed: int = 0) -> Trainer:
        """A new model, ready for its first epoch."""
        if not isinstance(seed, Integral) or seed < 0:
            raise SettingError(f"The seed is a whole number from 0 up, not {seed!r}.")
        self.processes.require_same("splits or seeds", (split, seed))
        config = self.config_for(split)
        problem = self.preparer.problem(self.model, config, self.data.split(split).train)
        with seeded(self.plan.device, seed):
            model = self.model(config, self.preparer.sizes(problem))
        model = model.to(self.plan.device, torch.float32)
        return Trainer(model, problem, self._targets(split), self.plan, seed, self.processes)

    def finish(
        self,
        trainer: Trainer,
        split: int,
        progress: Progress,
        after_epoch: Callable[[Trainer], object] = lambda trainer: None,
    ) -> Run:
        """Train to the end, and only then look at the test nodes."""
        for relation in trainer.problem.relations.values():
            if relation.note:
                progress.say(relation.note)
        if not trainer.history:
            self._warm_up(trainer, progress)
        for _ in _fit(trainer, f"split {split}", progress):
            after_epoch(trainer)
        assert trainer.best is not None
        test = self.data.split(split).test
        return Run(
            model=trainer.model,
            config=trainer.config,
            data=self.data,
            problem=trainer.problem,
            plan=self.plan,
            split=int(split),
            seed=int(trainer.seed),
            history=tuple(trainer.history),
            best_epoch=trainer.best.number,
            val_score=trainer.best.val_score,
            test_score=trainer.targets.task.score_outputs(
                self.data.metric, trainer.logits(test), self.data.labels[test]
            )
            if len(test)
            else None,
            preset=self.request.preset,
        )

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
