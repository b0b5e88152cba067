"""Preparing, planning and running training. Nothing here knows a model by name."""

from hogzoo.training.compute import Compute
from hogzoo.training.inference import Predictor
from hogzoo.training.plan import BatchPlan, choose_device, make_plan, plan_for_scoring
from hogzoo.training.prepare import Preparer
from hogzoo.training.processes import Processes, launched_processes
from hogzoo.training.trainer import Epoch, Targets, Trainer, seeded

__all__ = [
    "BatchPlan",
    "Compute",
    "Epoch",
    "Predictor",
    "Preparer",
    "Processes",
    "Targets",
    "Trainer",
    "choose_device",
    "launched_processes",
    "make_plan",
    "plan_for_scoring",
    "seeded",
]
