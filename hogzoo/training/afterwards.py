"""Fitting the parts of a model that gradients do not train."""

from dataclasses import replace

import torch
from torch import Tensor

from hogzoo.core import Examples, Model
from hogzoo.core.seeding import seeded
from hogzoo.sampling import Problem
from hogzoo.training.inference import Predictor
from hogzoo.training.trainer import Trainer


def after_training(trainer: Trainer, earlier: Model | None = None) -> None:
    """Call ``Model.after_training``, guided by an ``earlier`` model or else by validation."""
    model, targets = trainer.model, trainer.targets

    def examples(problem: Problem, nodes: Tensor, labels: Tensor) -> Examples:
        def outputs_of(part: Model) -> Tensor:
            if part is model and problem is trainer.validation_problem:
                return trainer.validator(nodes)  # which moves the model onto that graph
            needs = part.needs(part.config)
            plan = replace(trainer.plan, fanouts=trainer.plan.fanouts[: needs.steps])
            return Predictor(part, replace(problem, needs=needs), plan).logits(nodes)

        given = trainer.class_weight, problem.inputs, problem.relations
        return Examples(nodes, targets.task.scaled(labels), *given, outputs_of)

    def fitted() -> dict[str, Tensor]:
        train = examples(trainer.problem, targets.train, targets.train_labels)
        val = examples(trainer.validation_problem, targets.val, targets.val_labels)
        with seeded(trainer.plan.device, trainer.seed), torch.no_grad():
            model.after_training(train, earlier or val)
        return {name: weight.cpu() for name, weight in model.state_dict().items()}

    model.load_state_dict(trainer.processes.from_first(fitted))
