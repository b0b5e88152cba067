"""Preparing, planning and running training. Nothing here knows a model by name."""

from hogzoo.core.seeding import seeded
from hogzoo.kernels.devices import choose_device
from hogzoo.training.compute import Compute
from hogzoo.training.inference import Predictor
from hogzoo.training.plan import BatchPlan, make_plan, plan_for_scoring
from hogzoo.training.prepare import Preparer
from hogzoo.training.processes import Processes, launched_processes
from hogzoo.training.trainer import Epoch, Targets, Trainer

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
