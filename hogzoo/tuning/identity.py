"""All that a score depends on but data and seed, as the key of a study or a cell."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from hogzoo.core.metrics import OwnMetric
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.saving.versions import versions
from hogzoo.tuning.code import code_checksum, source_checksum

UNKNOWN_CODE = "unknown-"


def code_of(request: Request, metric: str) -> str:
    """Take it before anything runs. Code that cannot be known gets a value that never recurs."""
    own = [each.function for each in (metric, *request.metrics) if isinstance(each, OwnMetric)]
    code = request.model, request.hooks.optimiser, request.hooks.scheduler, own
    return code_checksum(code) or f"{UNKNOWN_CODE}{uuid4().hex}"


def identity_of(runner: Runner, code: str) -> dict[str, Any]:
    request, plan, compute = runner.request, runner.plan, runner.request.compute
    return {
        "model": request.model.name,
        "code": code,
        "hogzoo": f"{versions()['hogzoo']}+{source_checksum('hogzoo')}",
        "libraries": {name: versions()[name] for name in ("torch", "dgl")},
        "settings": request.config.as_dict(),
        # Sampled training shortens these unless they were given.
        "given": sorted({"epochs", "patience"} & set(request.settings)),
        "device": plan.device.type,
        "backend": plan.backend,
        "batch mode": [plan.mode, plan.batch_size, list(plan.fanouts), plan.approximate],
        # What was asked also decides the mode of a study's other trials.
        "batch_size": compute.batch_size,
        "fanout": list(compute.fanout) if isinstance(compute.fanout, Sequence) else compute.fanout,
    }
