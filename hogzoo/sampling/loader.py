"""Mini-batches, sampled on several threads. Each depends only on the seed and its own number."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Batch, State
from hogzoo.kernels import Picked, take_rows
from hogzoo.kernels.cpu.threads import ahead
from hogzoo.kernels.memory import CPU
from hogzoo.sampling.blocks import ALL
from hogzoo.sampling.problem import Problem
from hogzoo.sampling.transfer import Parcel

T = TypeVar("T")

# Part of sampling holds the interpreter's lock, so more threads would only wait for it.
_MOST_THREADS = 4
_ROUND = 16
_NODES = "source nodes"


@dataclass(frozen=True, eq=False)
class Scored:
    """A batch, and which of its output rows the loss covers."""

    batch: Batch
    nodes: Tensor
    """Ids of the scored nodes."""
    rows: Tensor | None = None
    """Their output rows; by default the first ones."""
    share: float = 1.0
    """Their part of the nodes that all processes score in this step."""


def shard(nodes: Tensor, rank: int, ranks: int) -> tuple[Tensor, float]:
    """One process's nodes and its share. With none left it takes one that does not count.

    So every process makes the same number of steps, and none waits for another for ever.
    """
    mine = nodes[rank::ranks]
    return (mine if len(mine) else nodes[:1]).contiguous(), len(mine) / len(nodes)


class _OwnIds:
    """An input whose row for a node is its id."""

    def __getitem__(self, nodes: Tensor) -> Tensor:
        return nodes


def mini_batches(
    problem: Problem,
    nodes: Tensor,
    batch_size: int,
    fanouts: Sequence[int],
    seed: Sequence[int],
    device: torch.device = CPU,
    rank: int = 0,
    ranks: int = 1,
    at_hand: State | None = None,
) -> Iterator[Scored]:
    """One shuffled pass over ``nodes``. Each batch is divided among the processes.

    ``at_hand`` has the inputs that are already on the device. Their rows are taken there.
    """
    shuffled = nodes[torch.from_numpy(np.random.default_rng(seed).permutation(len(nodes)))]
    parts, kept = shuffled.split(batch_size), at_hand or {}
    others = {name: rows for name, rows in problem.inputs.items() if name not in kept}
    numbered = replace(problem, inputs=others | {_NODES: _OwnIds()})

    def sample(number: int) -> tuple[Batch | Parcel, int, float]:
        part = parts[number]
        mine, share = shard(part[problem.turns(part, ranks)], rank, ranks)
        batch = numbered.around(mine, fanouts, np.random.default_rng([*seed, 1 + rank, number]))
        return batch if device == CPU else Parcel.of(batch, device), len(mine), share

    def completed(sampled: Batch | Parcel, count: int, share: float) -> Scored:
        batch = sampled.delivered() if isinstance(sampled, Parcel) else sampled
        sources = batch.inputs[_NODES]
        inputs = dict(batch.inputs)
        for name, rows in kept.items():
            is_put_off = name == "x" and problem.needs.picks_features
            inputs[name] = Picked(rows, sources) if is_put_off else take_rows(rows, sources)
        batch = Batch({name: inputs[name] for name in problem.inputs}, batch.steps)
        return Scored(batch, sources[:count], share=share)

    # The first builds the tables that the threads then share.
    yield completed(*sample(0))
    numbers, cores = range(1, len(parts)), (os.cpu_count() or 1) // ranks
    busy = torch.get_num_threads() if device == CPU else 1
    # Threads hold several batches at once, and another machine answers one request at a time.
    is_bounded = not (problem.needs.whole_graph or ALL in fanouts)
    most = _MOST_THREADS if is_bounded and (problem.is_resident or ranks == 1) else 1
    if device != CPU or cores > busy:
        samples = ahead(sample, numbers, max(1, min(cores - busy, most)))
    elif (threads := min(busy, most)) > 1:
        samples = _in_rounds(sample, numbers, threads, threads if others else _ROUND)
    else:
        samples = map(sample, numbers)
    for sampled in samples:
        yield completed(*sampled)


def _in_rounds(make: Callable[[int], T], numbers: range, threads: int, size: int) -> Iterator[T]:
    """``map``, made on the caller's cores while it waits, so as not to stall its kernels."""
    with ThreadPoolExecutor(threads, "hogzoo-sampler") as pool:
        for first in range(0, len(numbers), size):
            yield from list(pool.map(make, numbers[first : first + size]))
