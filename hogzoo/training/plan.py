"""Choosing full-batch or sampled training from the sizes and the machine.

What is free at the moment can refuse a plan, but never changes one, so that a seed repeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import torch

from hogzoo.core import Model, Needs, Settings, Sizes
from hogzoo.disk.forms import disk_form
from hogzoo.disk.structure import IN_MEMORY
from hogzoo.errors import SettingError
from hogzoo.kernels.backends import asked_for, choose_backend
from hogzoo.kernels.memory import CPU, free_memory, gigabytes, require_memory, total_memory
from hogzoo.sampling import check_fanouts
from hogzoo.training.compute import Compute
from hogzoo.training.footprint import (
    BYTES_PER_PARAMETER,
    BYTES_PER_STORED_EDGE,
    Footprint,
    MappedSizes,
)

FULL_BATCH = 0
DEFAULT_BATCH_SIZE = 1024
LARGEST_FULL_BATCH = 100_000
"""Nodes. On a CPU and a larger graph, a sampled epoch's many steps reach a good score sooner."""

# Of the memory. Other programs use the host's too, so half is left where sampling loses nothing.
_MOST, _HALF = 0.8, 0.5


@dataclass(frozen=True)
class BatchPlan:
    """Where and in what batches a model is trained."""

    device: torch.device
    backend: str
    batch_size: int = FULL_BATCH
    fanouts: tuple[int, ...] = ()
    approximate: bool = False
    """Whether batches are induced subgraphs, which cut off some of what the model would see."""
    reason: str = "as asked"

    @property
    def mode(self) -> str:
        if self.batch_size == FULL_BATCH:
            return "full-batch"
        return "subgraphs" if self.approximate else "sampled"

    def __str__(self) -> str:
        details = [self.mode + " (approximate)" * self.approximate]
        if self.batch_size != FULL_BATCH:
            details.append(f"batch size {self.batch_size}")
        if self.fanouts:
            details.append(f"fan-out {','.join(map(str, self.fanouts))}")
        return f"{', '.join(details)} ({self.reason}), on {self.device} with {self.backend}"


def _fanouts(needs: Needs, given: int | Sequence[int] | None) -> tuple[int, ...]:
    # A zoo model that needs a graph may take many small steps; an adapted module's are its reach.
    steps = 2 if needs.whole_graph and needs.layer_wise else needs.steps
    if not steps:
        return ()
    if given is None:
        # Deeper models draw fewer at each step, for about the same receptive field.
        return (max(2, min(10, round(125 ** (1 / steps)))),) * steps
    fanouts = check_fanouts(given)
    if len(fanouts) == 1:
        return fanouts * steps
    if len(fanouts) != steps and not needs.whole_graph:
        raise SettingError(f"This model takes {steps} steps, so it needs 1 or {steps} fan-outs.")
    return fanouts


def _bytes(footprint: Footprint, plan: BatchPlan) -> float:
    """On the plan's device."""
    estimate = footprint.of_plan if plan.device == CPU else footprint.on_gpu
    return estimate(plan.batch_size, plan.fanouts)


def _room(footprint: Footprint, device: torch.device) -> float:
    if device != CPU:
        return _MOST * total_memory(device)
    share = _MOST if footprint.needs.whole_graph else _HALF
    return share * (total_memory(CPU) - footprint.features)


def _fitted(footprint: Footprint, plan: BatchPlan, room: float) -> BatchPlan:
    """With batches halved until they fit or, if none does, until halving saves little."""
    least = _bytes(footprint, replace(plan, batch_size=1))
    while _bytes(footprint, plan) > (room if least <= room else 1.1 * least):
        plan = replace(plan, batch_size=plan.batch_size // 2)
    return plan


def needing_memory(model: type[Model], config: Settings) -> str | None:
    """What the model needs the whole graph for, if it cannot run from disk."""
    needs = model.needs(config)
    if needs.whole_graph:
        return "each step"
    if needs.after_training:
        return "what it fits after training"
    wanted = {**needs.relations, **needs.node_inputs, **needs.label_inputs}
    lacking = [f"its {name!r}" for name, make in wanted.items() if disk_form(make) is None]
    return lacking[0] if lacking else None


def require_disk_forms(model: type[Model], config: Settings, sizes: Sizes) -> None:
    if isinstance(sizes, MappedSizes) and (what := needing_memory(model, config)):
        raise SettingError(
            f"{model.name} cannot run from disk: it needs the whole graph for {what}. Choose "
            f"another model, such as sage, hog-gcn or hog-plus. {IN_MEMORY}"
        )


def make_plan(
    model: type[Model],
    config: Settings,
    sizes: Sizes,
    device: torch.device,
    compute: Compute,
) -> BatchPlan:
    """Follow what was asked, choose the rest, and refuse what cannot fit."""
    backend, batch_size, fanout = compute.backend, compute.batch_size, compute.fanout
    if batch_size is not None and (not isinstance(batch_size, Integral) or batch_size < 0):
        raise SettingError(
            f"The batch size is a number of nodes, or 0 for all; not {batch_size!r}."
        )
    if batch_size == FULL_BATCH and fanout is not None:
        raise SettingError("A fan-out needs sampled training, and batch size 0 means full-batch.")
    if isinstance(sizes, MappedSizes) and batch_size == FULL_BATCH:
        raise SettingError(f"A graph on disk cannot be trained full-batch. {IN_MEMORY}")
    require_disk_forms(model, config, sizes)
    footprint = Footprint.of(model, config, sizes)
    needs, room = footprint.needs, _room(footprint, device)
    full = BatchPlan(device, choose_backend(backend, device))
    size = int(batch_size or DEFAULT_BATCH_SIZE)
    sampled = replace(
        full, batch_size=size, fanouts=_fanouts(needs, fanout), approximate=needs.whole_graph
    )
    fitting, whole = _fitted(footprint, sampled, room), _bytes(footprint, full)

    if batch_size is not None:
        plan = sampled if batch_size else full
    elif fanout is not None:
        plan = fitting
    elif footprint.is_mapped:
        plan = replace(fitting, reason="the graph is on disk")
    elif sizes.nodes > LARGEST_FULL_BATCH and device == CPU and not needs.whole_graph:
        plan = replace(fitting, reason=f"over {LARGEST_FULL_BATCH:,} nodes")
    elif whole > max(room, _bytes(footprint, fitting)):
        plan = replace(fitting, reason=f"full-batch needs {gigabytes(whole)}")
    else:
        plan = replace(full, reason="it fits in memory")

    what = f"Training {model.name} {plan.mode}"
    require_memory(_bytes(footprint, plan), what, _advice(footprint, sampled, config), device)
    if device != CPU:
        on_host = footprint.relations + footprint.scoring() * bool(plan.batch_size)
        require_memory(on_host, what, _smaller(footprint, config, CPU))
    return plan


def plan_for_scoring(
    model: type[Model],
    config: Settings,
    sizes: Sizes,
    trained: BatchPlan,
    backend: str = "auto",
    device: torch.device | None = None,
) -> BatchPlan:
    """As the model was trained, where that suits this graph and this machine."""
    device = device or trained.device
    device = device if model.runs_on(device) else CPU
    # These two were chosen over the default, and need nothing that this machine may lack.
    is_kept = trained.backend == "torch" or (trained.backend == "dgl" and device == CPU)
    if is_kept and device.type == trained.device.type and asked_for(backend) == "auto":
        backend = trained.backend
    plan = BatchPlan(device, choose_backend(backend, device))
    if trained.approximate:  # other batches would give other values
        return replace(trained, device=device, backend=plan.backend)

    needs = model.needs(config)
    footprint, what = Footprint(needs, sizes, 0, False), f"Scoring with {model.name}"
    whole = _bytes(footprint, plan) / 2  # without gradients
    # Scoring in parts changes no value, unless the parts are subgraphs.
    room = _room(footprint, device) if needs.whole_graph else _MOST * free_memory(device)
    if trained.batch_size == FULL_BATCH and whole <= room and not footprint.is_mapped:
        require_memory(whole, what, "Free some memory.", device)
        return plan
    require_memory(footprint.scoring(), what, f"Score fewer than {sizes.nodes:,} nodes.")
    size, fanouts = (
        trained.batch_size or DEFAULT_BATCH_SIZE,
        trained.fanouts or _fanouts(needs, None),
    )
    return replace(plan, batch_size=size, fanouts=fanouts, approximate=needs.whole_graph)


def _advice(footprint: Footprint, sampled: BatchPlan, config: Settings) -> str:
    room = _MOST * free_memory(sampled.device)
    fitting = _fitted(footprint, sampled, room)
    if _bytes(footprint, fitting) > room:
        return _smaller(footprint, config, sampled.device)
    cost = ", on subgraphs, which is approximate" * fitting.approximate
    return f"A batch size of {fitting.batch_size} would fit (--batch-size){cost}."


def _smaller(footprint: Footprint, config: Settings, device: torch.device) -> str:
    sizes = footprint.sizes
    pairs = _MOST * free_memory(device) / 2 // (BYTES_PER_PARAMETER + BYTES_PER_STORED_EDGE)
    has_too_many = hasattr(config, "max_pairs") and footprint.edges > pairs
    other = f"set max_pairs={pairs:.0f} or less" if has_too_many else "the data"
    return (
        f"No batch size fits {footprint.parameters:,} parameters, {footprint.edges:,} edges, and "
        f"{sizes.nodes:,} nodes with {sizes.features:,} features and {sizes.classes:,} outputs. "
        f"Make the model smaller, or {other}."
    )
