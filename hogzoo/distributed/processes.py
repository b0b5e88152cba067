"""Processes that each own a range of every edge parameter, such as HOG-GCN's T.

The owner holds the optimiser's state and makes the updates, which it then writes to its machine's
part of a ``DistEmbedding``. Every process reads from that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from hogzoo.core import Model
from hogzoo.distributed.cluster import Cluster
from hogzoo.distributed.problem import DividedRelation
from hogzoo.training.processes import Processes


def owners_bounds(cluster: Cluster, key: str) -> list[int]:
    """Where each process's range of a relation's edges starts, and where the last one ends."""
    bounds = [0]
    for part, count in enumerate(cluster.machine.counts[key]):
        start, here = bounds[-1], cluster.homes.count(part)
        bounds += [start + count * (place + 1) // here for place in range(here)]
    return bounds


class _Share:
    """One process's range of one edge parameter."""

    def __init__(self, name: str, parameter: nn.Parameter, relation: DividedRelation) -> None:
        self.name, self.parameter, self.relation = name, parameter, relation
        cluster, key = relation.cluster, relation.key
        self.bounds = torch.tensor(owners_bounds(cluster, key))
        self.start = int(self.bounds[cluster.processes.rank])
        first = self.start - sum(cluster.machine.counts[key][: cluster.machine.part])
        self.in_part = slice(first, first + len(parameter))
        self.embedding = relation.learned = cluster.embedding(f"{key}.learned", key)
        self.published = self.embedding.weight.local_partition[self.in_part, 0]

    def positions(self) -> Tensor:
        """Each entry's place in the parameter that one machine would hold."""
        cluster = self.relation.cluster
        return cluster.folder.read(cluster.machine.part, f"{self.relation.key}.ids.npy")[
            self.in_part
        ].clone()


@dataclass(frozen=True)
class Owners(Processes):
    _shares: dict[nn.Parameter, _Share] = field(default_factory=dict)

    def adopt(self, model: Model, relations: Mapping[str, Any]) -> None:
        """A new model, which was built for this process's ranges."""
        names = {parameter: name for name, parameter in model.named_parameters()}
        self._shares.clear()
        for relation, parameter in model.edge_parameters().items():
            self._shares[parameter] = _Share(names[parameter], parameter, relations[relation])
        self.publish()

    def publish(self) -> None:
        """Write every entry, after they have changed other than by a step."""
        for share in self._shares.values():
            share.published.copy_(share.parameter.detach())
        self.sum(torch.zeros(1))

    def average(self, parameter: nn.Parameter) -> None:
        """Send each entry's gradient to its owner."""
        share = self._shares[parameter]
        read = [(ids, rows.grad) for ids, rows in share.embedding._trace if rows.grad is not None]
        share.embedding.reset_trace()
        ids = torch.cat([torch.zeros(0, dtype=torch.int64), *(ids.cpu() for ids, _ in read)])
        values = torch.cat([torch.zeros(0), *(grad[:, 0].cpu() for _, grad in read)])
        owners = torch.bucketize(ids, share.bounds[1:], right=True)
        order = torch.from_numpy(np.argsort(owners.numpy().astype(np.uint16), kind="stable"))
        sent, received = owners.bincount(minlength=self.size), ids.new_empty(self.size)
        dist.all_to_all_single(received, sent)

        def exchanged(mine: Tensor) -> Tensor:
            theirs = mine.new_empty(int(received.sum()))
            dist.all_to_all_single(theirs, mine[order], received.tolist(), sent.tolist())
            return theirs

        parameter.grad = torch.sparse_coo_tensor(
            exchanged(ids)[None] - share.start,
            exchanged(values) / self.size,
            parameter.shape,
            check_invariants=False,
        ).to(parameter.device)

    def whole_norm(self, parameter: nn.Parameter, norm: Tensor) -> Tensor:
        return self.sum(norm.square()).sqrt() if parameter in self._shares else norm

    def after_step(self) -> None:
        for parameter, share in self._shares.items():
            assert parameter.grad is not None
            changed = parameter.grad._indices()[0]
            share.published[changed.cpu()] = parameter.detach()[changed].cpu()
        if self._shares:
            self.sum(torch.zeros(1))  # no process reads before all have written

    def _of(self, tensors: Mapping[str, Tensor], share: _Share) -> list[str]:
        """The parameter, its best value and its moments."""
        return [
            key for key, each in tensors.items() if key.split("/")[-1] == share.name and each.dim()
        ]

    def collected(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        found = dict(tensors)
        for share in self._shares.values():
            positions = self._on_first(share.positions(), share)
            for key in self._of(tensors, share):
                joined = self._on_first(tensors[key].detach().cpu(), share)
                found[key] = torch.empty_like(joined).index_copy_(0, positions, joined)
        return found

    def _on_first(self, mine: Tensor, share: _Share) -> Tensor:
        counts = share.bounds.diff().tolist() if self.rank == 0 else [0] * self.size
        joined = mine.new_empty(sum(counts))
        dist.all_to_all_single(joined, mine, counts, [len(mine)] + [0] * (self.size - 1))
        return joined

    def divided(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        found = dict(tensors)
        for share in self._shares.values():
            positions = share.positions()
            found |= {key: tensors[key][positions] for key in self._of(tensors, share)}
        return found
