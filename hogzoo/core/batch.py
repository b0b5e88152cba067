"""What a model is given and what it returns. A whole graph is one batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from dgl import DGLGraph

State = dict[str, Any]
"""Named tensors, or other ``Features``, that each have one row for each node."""


def state_to(state: State, device: torch.device) -> State:
    return {name: rows.to(device) for name, rows in state.items()}


@dataclass(frozen=True, eq=False)
class Edges:
    """One relation in one step."""

    graph: DGLGraph
    """A graph or a block. It stays on the CPU, so pass edge values beside it."""
    weight: Tensor
    """The relation's weights, scaled so that a sum over sampled edges is unbiased."""
    ids: Tensor | None = None
    """Each edge's id in the whole relation; ``None`` if this is the whole relation."""
    types: Tensor | None = None
    """Each edge's type, if the relation has any. They stay on the CPU with the graph."""
    is_sample: bool = False
    """Whether a destination lacks some of its edges, so that gradients are only estimates."""

    def gather(self, table: Tensor) -> Tensor:
        """These edges' entries of a parameter with one for each edge; the gradient is sparse."""
        return table if self.ids is None else torch.gather(table, 0, self.ids, sparse_grad=True)

    def to(self, device: torch.device) -> Edges:
        ids = None if self.ids is None else self.ids.to(device)
        return replace(self, weight=self.weight.to(device), ids=ids)


@dataclass(frozen=True, eq=False)
class Step:
    """One round of message passing. Its destinations are its first ``num_dst`` sources."""

    relations: Mapping[str, Edges]
    num_dst: int
    _shared: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, relation: str) -> Edges:
        return self.relations[relation]

    def dst(self, rows: Any) -> Any:
        """The destination nodes' part of a tensor with a row for each source node."""
        return rows if rows.shape[0] <= self.num_dst else rows[: self.num_dst]

    def shared(self, name: str, compute: Callable[[], Any]) -> Any:
        """``compute()``, once for all the steps of a forward pass that have these same edges."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    def to(self, device: torch.device) -> Step:
        return Step(
            {name: edges.to(device) for name, edges in self.relations.items()}, self.num_dst
        )


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: State
    """``x``, and what the model's ``Needs`` ask for, for the first step's source nodes."""
    steps: Sequence[Step]

    def to(self, device: torch.device) -> Batch:
        moved = {step: step.to(device) for step in set(self.steps)}
        return Batch(state_to(self.inputs, device), [moved[step] for step in self.steps])


@dataclass(frozen=True, eq=False)
class Head:
    """Further logits, which the trainer scores against the same targets."""

    logits: Tensor
    """Nodes x classes, or nodes x classes x members for an ensemble."""
    weight: float = 1.0
    mask: Tensor | None = None
    """Which nodes count, or which nodes for each member; by default, all."""


@dataclass(frozen=True, eq=False)
class Output:
    logits: Tensor
    """A row for each of the last step's destinations, and a column for each class."""
    heads: Mapping[str, Head] = field(default_factory=dict)
    penalties: Mapping[str, Tensor] = field(default_factory=dict)
    """Weighted terms of the loss that need no target."""
    mask: Tensor | None = None
    """Which rows of ``logits`` count in the loss; by default, all."""
