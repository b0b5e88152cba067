"""A model's weights on another graph's problem."""

from copy import copy
from typing import Any

import torch
from torch import Tensor

from hogzoo.core import Model, Relation, Sizes
from hogzoo.graph import csr_of
from hogzoo.graph.bridge import cached_on
from hogzoo.runs.matching import NEW, pair_keys
from hogzoo.sampling import Problem


class Moved:
    """A copy of ``model`` for ``onto``, in which node i is node ``origin[i]`` of ``problem``.

    What was learned for a pair of nodes follows that pair, and a new pair keeps its initial value.
    """

    def __init__(
        self, model: Model, problem: Problem, onto: Problem, origin: Tensor, sizes: Sizes
    ) -> None:
        self._original, self._origin = model, origin
        self.model = type(model).restored(model.config, sizes, self._shared_weights())
        self.pairs = {
            name: _old_pairs(problem.relations[name], onto.relations[name], origin)
            for name in model.edge_parameters()
        }
        """For each edge of a relation with a parameter, the old edge, or ``NEW``."""
        self._copy_pairs()

    def refresh(self) -> None:
        """Take the original's weights again."""
        shared = {name: each for name, each in self._shared_weights().items() if each is not None}
        self.model.load_state_dict(shared, strict=False)
        self._copy_pairs()

    def _shared_weights(self) -> dict[str, Tensor | None]:
        per_edge = set(self._original.edge_parameters().values())
        weights = self._original.state_dict(keep_vars=True)
        for name in self._original.node_buffers():
            weights[name] = _rows_of(weights[name], self._origin)
        return {name: None if weight in per_edge else weight for name, weight in weights.items()}

    def _copy_pairs(self) -> None:
        learned = self._original.edge_parameters()
        for name, table in self.model.edge_parameters().items():
            is_known = self.pairs[name] != NEW
            found = learned[name].detach()[self.pairs[name][is_known]]
            table.data[is_known] = found.to(table.device)


def with_rows_of(model: Model, origin: Tensor) -> Model:
    """A model without edge parameters, for such a graph. It shares the original's weights."""
    for name in model.node_buffers():
        model = _with_buffer(model, name, _rows_of(model.get_buffer(name), origin))
    return model


def _with_buffer(module: Any, path: str, value: Tensor) -> Any:
    """A shallow copy: building the model again would take longer than scoring a node."""
    module, (name, _, rest) = copy(module), path.partition(".")
    if rest:
        module._modules = module._modules | {name: _with_buffer(module._modules[name], rest, value)}
    else:
        module._buffers = module._buffers | {name: value}
    return module


def _rows_of(buffer: Tensor, origin: Tensor) -> Tensor:
    rows = buffer[origin]
    rows[origin == NEW] = 0
    return rows


def _old_pairs(old: Relation, new: Relation, origin: Tensor) -> Tensor:
    before, after = csr_of(old.graph), csr_of(new.graph)
    old_keys, order = cached_on(
        old.graph, "pairs", lambda: pair_keys(before.indices, before.slot_rows, before.rows).sort()
    )
    keys = pair_keys(origin[after.indices.long()], origin[after.slot_rows], before.rows)
    if not len(old_keys):
        return torch.full_like(keys, NEW)
    places = torch.searchsorted(old_keys, keys).clamp_(max=len(old_keys) - 1)
    return torch.where(old_keys[places] == keys, order[places], NEW)
