"""A model's optimiser: by default a fused Adam, with sparse updates of edge parameters."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim import Optimizer

from hogzoo.core import Model, Settings
from hogzoo.kernels.adam import AdamStep, Tables


class Adam(Optimizer):
    """torch's ``Adam``, or ``AdamW`` if ``decoupled``, and ``SparseAdam`` for a sparse vector."""

    # torch's wrapper of this method imports its compiler, which would add a second to start-up.
    add_param_group = inspect.unwrap(Optimizer.add_param_group)

    def __init__(
        self, params: Iterable[Any], lr: float, weight_decay: float = 0.0, decoupled: bool = False
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "decoupled": decoupled})

    def step(self, closure: Any = None) -> Any:
        loss = closure and closure()
        alike: dict[tuple[AdamStep, torch.device, torch.dtype], list[Tables]] = {}
        for group in self.param_groups:
            options = [group[name] for name in ("lr", "weight_decay", "decoupled")]
            for parameter in group["params"]:
                if (grad := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    moments = {name: torch.zeros_like(parameter) for name in ("means", "squares")}
                    state.update(moments, steps=0)
                state["steps"] = int(state["steps"]) + 1
                grad = grad.to_dense() if grad.is_sparse and grad.dim() > 1 else grad
                key = AdamStep(state["steps"], *options), parameter.device, parameter.dtype
                tables = Tables(parameter, grad, state["means"], state["squares"])
                alike.setdefault(key, []).append(tables)
        with torch.no_grad():
            for (update, *_), parameters in alike.items():
                update.apply(parameters)
        return loss


def optimiser_for(
    model: Model, config: Settings, make: Callable[..., Optimizer] | None = None
) -> Optimizer | None:
    """None for a model without parameters. Only a class is given ``lr`` and ``weight_decay``."""
    own = {
        parameter: tuple((name, value) for name, value in group.items() if name != "params")
        for group in model.parameter_groups()
        for parameter in group["params"]
    }
    # Decay would move edges that were never sampled, and pull all of them to one value.
    own |= dict.fromkeys(model.edge_parameters().values(), (("weight_decay", 0.0),))
    by_options: dict[Any, list[torch.Tensor]] = {}
    for parameter in model.parameters():
        by_options.setdefault(own.get(parameter, ()), []).append(parameter)
    groups = [dict(options, params=members) for options, members in by_options.items()]
    if not groups:
        return None
    if make is None:
        return Adam(groups, config.lr, config.weight_decay or 0.0, config.decoupled_decay)
    if isinstance(make, type):
        return make(
            [{"weight_decay": config.weight_decay} | group for group in groups], lr=config.lr
        )
    return make(groups)
