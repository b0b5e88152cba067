"""Learning about a user's module by calling a spare copy of it on a short path of nodes."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from hogzoo.core import Edges
from hogzoo.core.seeding import seeded
from hogzoo.kernels import use_backend
from hogzoo.kernels.memory import CPU
from hogzoo.models.own_graph import Fields
from hogzoo.models.signatures import call, logits_and_loss, names_blocks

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


def _some_rows(column: Tensor, count: int) -> Tensor:
    """Real values, which suit a module as made-up ones may not."""
    if not len(column):
        return column.new_zeros(count, *column.shape[1:])
    return column[torch.arange(count) * (len(column) // count + 1) % len(column)]


@dataclass(frozen=True)
class Probe:
    build: Callable[[int], nn.Module]
    """Given the number of nodes."""
    in_feats: int
    self_loops: bool
    like: dgl.DGLGraph | None = None
    """The data's graph, whose fields the path gets."""
    without: Collection[str] = ()
    """Fields that it does not get."""

    def furnished(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        graph, like = graph.local_var(), self.like
        if like is not None:
            for own, given, count in (
                (graph.ndata, like.ndata, graph.num_nodes()),
                (graph.edata, like.edata, graph.num_edges()),
            ):
                own.update({key: _some_rows(column, count) for key, column in given.items()})
        edges = Edges(graph, torch.ones(graph.num_edges()), types=torch.arange(graph.num_edges()))
        Fields.of(graph, 0, by_position=True).attach(graph, graph.nodes(), edges)
        for key in self.without:
            graph.ndata.pop(key, None)
            graph.edata.pop(key, None)
        return graph

    def path(self, nodes: int) -> dgl.DGLGraph:
        return self.furnished(path(nodes, self.self_loops))

    def features(self, nodes: int) -> Tensor:
        return torch.randn(nodes, self.in_feats, generator=torch.Generator().manual_seed(0))

    def outputs(
        self, *calls: tuple[Any, Tensor], device: torch.device = CPU
    ) -> list[Tensor] | None:
        """A new module's output for each call, or None if it fails, as users' code may."""
        with seeded(device), torch.no_grad(), use_backend("dgl" if device == CPU else "auto"):
            try:
                module = self.build(len(calls[0][1])).to(device).eval()
                found = [call(module, structure, feat.to(device)) for structure, feat in calls]
                return [logits_and_loss(each)[0].cpu() for each in found]
            except Exception:
                return None

    def takes_blocks(self) -> bool:
        """Whether only a list will do; by its parameter's name, if no call works."""
        if self.outputs((self.path(4), self.features(4))):
            return False
        if self.blocks_used() or self.outputs(([self.path(4)] * 2, self.features(4))):
            return True
        with seeded(CPU), suppress(Exception):
            return names_blocks(self.build(4))
        return False

    def reads(self, columns: Collection[str], steps: int | None) -> bool:
        """Whether these fields matter, to a call on a graph or on so many blocks."""
        found = []
        for probe in (self, replace(self, without=columns)):
            graph = probe.path(16)
            found.append(probe.outputs(([graph] * steps if steps else graph, self.features(16))))
        given, bare = found
        return not (given and bare and torch.equal(given[0].nan_to_num(), bare[0].nan_to_num()))

    def fails_only_on(self, device: torch.device) -> bool:
        """Whether a call that works on the CPU, on a graph or on blocks, fails on ``device``."""
        graph, feat = self.path(4), self.features(4)
        moved, count = graph.to(device), self.blocks_used() or 2
        return any(
            self.outputs((here, feat.clone())) and not self.outputs((there, feat), device=device)
            for here, there in ((graph, moved), ([graph] * count, [moved] * count))
        )

    def blocks_used(self) -> int | None:
        """The most blocks that the module works through. None if it takes any number, or fails."""
        graph, depth = self.path(4), None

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
        graph = self.furnished(dgl.batch([path(length, self.self_loops)] * _TRIES))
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
        graph, feat = self.path(steps + 3), self.features(steps + 3)
        sampler = dgl.dataloading.MultiLayerFullNeighborSampler(steps)
        inputs, _, blocks = sampler.sample(graph, torch.tensor([0]))
        found = self.outputs(([graph] * steps, feat.clone()), (blocks, feat[inputs]))
        if found is None:
            return False  # training is about to give the error
        whole, sampled = found[0][:1], found[1]
        return whole.shape != sampled.shape or not torch.allclose(whole, sampled, 1e-3, 1e-4)
