"""Choosing the device, and full-batch or sampled training, from sizes and free memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import torch

from hogzoo.core import Model, Needs, Settings, Sizes
from hogzoo.errors import SettingError
from hogzoo.kernels import choose_backend
from hogzoo.kernels.memory import CPU, free_memory, gigabytes, require_memory
from hogzoo.sampling import ALL, check_fanouts
from hogzoo.training.compute import Compute

FULL_BATCH = 0
DEFAULT_BATCH_SIZE = 1024
LARGEST_FULL_BATCH = 100_000
"""Nodes. On a larger graph, the many steps of a sampled epoch reach a good score sooner."""

_USABLE = 0.8
# A parameter has its value, gradient, two moments and best value.
_BYTES_PER_PARAMETER = 20
_BYTES_PER_STORED_EDGE = 24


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


def choose_device(name: str | torch.device) -> torch.device:
    """``auto`` is a GPU if there is one. Under ``torchrun`` each process takes its own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind == "cpu":
        return CPU
    if kind != "cuda" or not (number or "0").isdigit():
        raise SettingError(f"Unknown device {name!r}. Known: auto, cpu, cuda, cuda:N.")
    index, count = int(number or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if index >= count:
        raise SettingError(
            f"There is no CUDA device {index}: torch {torch.__version__} sees {count}. "
            "Use the device cpu."
        )
    return torch.device("cuda", index)


@dataclass(frozen=True)
class _Footprint:
    """Estimated bytes."""

    needs: Needs
    sizes: Sizes
    parameters: int

    def _activations(self, nodes: float, edges: float) -> float:
        per_class = self.needs.class_floats + 4 * (1 + self.needs.steps)
        per_node = self.needs.node_floats + self.sizes.classes * per_class
        return 4 * nodes * per_node + edges * (4 * self.needs.edge_floats + _BYTES_PER_STORED_EDGE)

    @property
    def edges(self) -> int:
        return sum(self.sizes.edges.values())

    def full_batch(self) -> float:
        return self.parameters * _BYTES_PER_PARAMETER + self._activations(
            self.sizes.nodes, self.edges
        )

    def sampled(self, plan: BatchPlan) -> float:
        nodes, edges = float(min(plan.batch_size, self.sizes.nodes)), 0.0
        for fanout in reversed(plan.fanouts):
            # Neighbours tend to be hubs, so a full fan-out grows faster than the mean degree says.
            each = (
                8 * self.edges / self.sizes.nodes
                if fanout == ALL
                else fanout * len(self.sizes.edges)
            )
            drawn = min(nodes * each, self.edges)
            nodes, edges = min(nodes + drawn, self.sizes.nodes), edges + drawn
        stored = self.edges * _BYTES_PER_STORED_EDGE if plan.device == CPU else 0
        return self.parameters * _BYTES_PER_PARAMETER + stored + self._activations(nodes, edges)


def _fanouts(needs: Needs, given: int | Sequence[int] | None) -> tuple[int, ...]:
    steps = 2 if needs.whole_graph else needs.steps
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
    needs = model.needs(config)
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in model(config, sizes).parameters())
    footprint = _Footprint(needs, sizes, parameters)
    room = _USABLE * free_memory(device)

    full = BatchPlan(device, choose_backend(backend, device))
    size = int(batch_size or DEFAULT_BATCH_SIZE)
    sampled = replace(
        full, batch_size=size, fanouts=_fanouts(needs, fanout), approximate=needs.whole_graph
    )
    fitting = sampled
    while fitting.batch_size > 1 and footprint.sampled(fitting) > room:
        fitting = replace(fitting, batch_size=fitting.batch_size // 2)

    if batch_size is not None:
        plan = sampled if batch_size else full
    elif fanout is not None:
        plan = fitting
    elif sizes.nodes > LARGEST_FULL_BATCH:
        plan = replace(fitting, reason=f"over {LARGEST_FULL_BATCH:,} nodes")
    elif footprint.full_batch() > room:
        plan = replace(fitting, reason=f"full-batch needs {gigabytes(footprint.full_batch())}")
    else:
        plan = replace(full, reason="it fits in memory")

    if footprint.sampled(fitting) <= room:
        advice = f"A batch size of {fitting.batch_size} would fit (--batch-size)."
    else:
        advice = (
            f"No batch size fits {parameters:,} parameters and {footprint.edges:,} edges. "
            f"Make the model smaller{_pair_advice(config, room)}."
        )
    needed = footprint.sampled(plan) if plan.batch_size else footprint.full_batch()
    require_memory(needed, f"Training {model.name} {plan.mode}", advice, device)
    return plan


def plan_for_scoring(
    model: type[Model], config: Settings, sizes: Sizes, trained: BatchPlan
) -> BatchPlan:
    """As the model was trained, where that suits this graph and this machine."""
    device = trained.device if model.runs_on(trained.device) else CPU
    if trained.approximate:  # other batches would give other values
        return replace(trained, device=device, backend=choose_backend("auto", device))
    needs = model.needs(config)
    plan = BatchPlan(device, choose_backend("auto", device))
    fits = _Footprint(needs, sizes, 0).full_batch() <= _USABLE * free_memory(device)
    if trained.batch_size == FULL_BATCH and fits:
        return plan
    size, fanouts = (
        trained.batch_size or DEFAULT_BATCH_SIZE,
        trained.fanouts or _fanouts(needs, None),
    )
    return replace(plan, batch_size=size, fanouts=fanouts, approximate=needs.whole_graph)


def _pair_advice(config: Settings, room: float) -> str:
    pairs = room / 2 // (_BYTES_PER_PARAMETER + _BYTES_PER_STORED_EDGE)
    return f", or set max_pairs={pairs:.0f} or less" if hasattr(config, "max_pairs") else ""
