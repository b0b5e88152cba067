"""Learning about a user's module by calling a spare copy of it on a short path of nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from hogzoo.core.seeding import seeded
from hogzoo.kernels import use_backend
from hogzoo.kernels.memory import CPU

_MOST_BLOCKS = 256
_LONGEST_REACH = 64
_TRIES = 16


def path(nodes: int, self_loops: bool) -> dgl.DGLGraph:
    graph = dgl.to_bidirected(dgl.graph((range(nodes - 1), range(1, nodes))))
    return dgl.add_self_loop(graph) if self_loops else graph


def _watched(graph: dgl.DGLGraph, on_use: Callable[[], object]) -> dgl.DGLGraph:
    class Watched(dgl.DGLGraph):
        def __getattribute__(self, name: str) -> Any:
            on_use()
            return super().__getattribute__(name)

    copy = graph.local_var()
    copy.__class__ = Watched
    return copy


@dataclass(frozen=True)
class Probe:
    build: Callable[[], nn.Module]
    in_feats: int
    self_loops: bool

    def features(self, nodes: int) -> Tensor:
        return torch.randn(nodes, self.in_feats, generator=torch.Generator().manual_seed(0))

    def outputs(
        self, *calls: tuple[Any, Tensor], device: torch.device = CPU
    ) -> list[Tensor] | None:
        """A new module's output for each call, or None if it fails, as users' code may."""
        with seeded(device), torch.no_grad(), use_backend("dgl" if device == CPU else "auto"):
            try:
                module = self.build().to(device).eval()
                return [module(structure, feat.to(device)).cpu() for structure, feat in calls]
            except Exception:
                return None

    def fails_only_on(self, device: torch.device) -> bool:
        """Whether a call that works on the CPU, on a graph or on blocks, fails on ``device``."""
        graph, feat = path(4, self.self_loops), self.features(4)
        moved, count = graph.to(device), self.blocks_used() or 2
        return any(
            self.outputs((here, feat.clone())) and not self.outputs((there, feat), device=device)
            for here, there in ((graph, moved), ([graph] * count, [moved] * count))
        )

    def blocks_used(self) -> int | None:
        """The most blocks that the module works through. None if it takes any number, or fails."""
        graph, depth = path(4, self.self_loops), None

        def uses_all(count: int) -> bool | None:
            used: set[int] = set()
            blocks = [_watched(graph, lambda i=i: used.add(i)) for i in range(count)]  # type: ignore[misc]
            return self.outputs((blocks, self.features(4))) and len(used) == count  # type: ignore[return-value]

        for count in range(1, _MOST_BLOCKS + 1):
            if verdict := uses_all(count):
                depth = count
                if count == 4 and uses_all(_MOST_BLOCKS + 1):
                    return None
            elif depth is not None or verdict is False or count > _LONGEST_REACH:
                break
        return depth

    def reach(self) -> int | None:
        """How many hops away a node's features count. None if at any distance, or on failure."""
        length = _LONGEST_REACH + 2
        graph = dgl.batch([path(length, self.self_loops)] * _TRIES)
        plain = self.features(graph.num_nodes())
        # NaN survives any number of layers, but not a maximum. Of many large values, some do.
        changed = [plain.clone(), plain.clone()]
        for feat, factor in zip(changed, (torch.nan, 1e9), strict=True):
            feat[::length] *= factor
        # A module for each call, since layers such as SGConv may keep their first result.
        outputs = [self.outputs((graph.local_var(), feat)) for feat in (plain.clone(), *changed)]
        before, *afters = (found[0] if found else None for found in outputs)
        if before is None or before.dim() != 2 or len(before) != len(plain):
            return None
        hops = [0]
        for after in afters:
            if after is not None:
                differs = (after != before).any(1).view(_TRIES, length).any(0)
                hops += [] if differs[-1] else differs.nonzero().flatten().tolist()
        return max(hops) or None

    def differs_on_blocks(self, steps: int) -> bool:
        """Layers that count degrees get other values on a block, silently."""
        graph, feat = path(steps + 3, self.self_loops), self.features(steps + 3)
        sampler = dgl.dataloading.MultiLayerFullNeighborSampler(steps)
        inputs, _, blocks = sampler.sample(graph, torch.tensor([0]))
        found = self.outputs(([graph] * steps, feat.clone()), (blocks, feat[inputs]))
        if found is None:
            return False  # training is about to give the error
        whole, sampled = found[0][:1], found[1]
        return whole.shape != sampled.shape or not torch.allclose(whole, sampled, 1e-3, 1e-4)
