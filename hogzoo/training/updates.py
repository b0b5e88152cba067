"""From a loss to new weights: gradients, clipping, the optimiser and its learning rate."""

import warnings
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hogzoo.core import Model, Settings
from hogzoo.errors import RunError
from hogzoo.training.hooks import Hooks
from hogzoo.training.optimiser import optimiser_for
from hogzoo.training.processes import Processes


class Updates:
    def __init__(self, model: Model, hooks: Hooks, processes: Processes, per_epoch: int) -> None:
        self._config: Settings = model.config
        self.optimiser = optimiser_for(model, self._config, hooks.optimiser)
        self._groups = self.optimiser.param_groups if self.optimiser else []
        self._rates = [group["lr"] for group in self._groups]
        self._scheduler = self.optimiser and hooks.scheduler and hooks.scheduler(self.optimiser)
        self._parameters = dict(model.named_parameters())
        self._edge_parameters = list(model.edge_parameters().values())
        self._processes, self._steps = processes, self._config.epochs * per_epoch
        self._needs_dense = hooks.optimiser is not None

    def step(self, loss_of: Callable[[], Tensor], number: int) -> Tensor:
        """Step ``number`` of the run, from 0. Returns the loss before it."""
        assert self.optimiser is not None
        if self._config.lr_decay and self._scheduler is None:
            for group, rate in zip(self._groups, self._rates, strict=True):
                group["lr"] = rate * max(1 - number / self._steps, 0.0)
        loss = self.optimiser.step(lambda: self._gradients(loss_of))  # type: ignore[arg-type, return-value]
        self._processes.after_step()
        self._drop_gradients()
        return loss  # type: ignore[return-value]

    @torch.enable_grad()
    def _gradients(self, loss_of: Callable[[], Tensor]) -> Tensor:
        self._drop_gradients()  # L-BFGS asks several times in a step
        (loss := loss_of()).backward()
        for parameter in self._edge_parameters:
            self._processes.average(parameter)
            if self._needs_dense and parameter.grad is not None:
                parameter.grad = parameter.grad.to_dense()
        if self._config.max_grad_norm:
            self._clip(self._config.max_grad_norm)
        return loss.detach()

    def _drop_gradients(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def _clip(self, most: float) -> None:
        """``clip_grad_norm_``, which takes no sparse gradients."""
        grads = {each: each.grad for each in self._parameters.values() if each.grad is not None}
        norms = [
            self._processes.whole_norm(
                parameter, (grad.coalesce().values() if grad.is_sparse else grad).norm()
            )
            for parameter, grad in grads.items()
        ]
        factor = (most / (torch.stack(norms).norm() + 1e-6)).clamp(max=1)
        for grad in grads.values():
            grad.mul_(factor)

    def end_epoch(self, val_loss: float, val_score: float) -> None:
        if isinstance(self._scheduler, ReduceLROnPlateau):
            self._scheduler.step(val_score if self._scheduler.mode == "max" else val_loss)
        elif self._scheduler is not None:
            self._scheduler.step()

    def tensors(self) -> dict[str, Tensor]:
        """The optimiser's state."""
        state = self.optimiser.state if self.optimiser else {}
        found = {
            f"{kind}/{name}": value
            for name, parameter in self._parameters.items()
            for kind, value in state.get(parameter, {}).items()
            if value is not None
        }
        if not all(isinstance(value, Tensor | int | float) for value in found.values()):
            raise RunError("This optimiser's state cannot be saved. Train without out, then save.")
        return {name: torch.as_tensor(value) for name, value in found.items()}

    def restore(self, tensors: Mapping[str, Tensor], epochs: Iterable[tuple[float, float]]) -> None:
        """From :meth:`tensors`, and each earlier epoch's arguments of :meth:`end_epoch`."""
        for key, tensor in tensors.items():
            assert self.optimiser is not None
            kind, _, name = key.partition("/")
            parameter = self._parameters[name]
            is_moment = tensor.shape == parameter.shape and not kind.startswith("step")
            self.optimiser.state[parameter][kind] = tensor.to(
                parameter.device if is_moment else "cpu"
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*lr_scheduler\.step\(\)")  # before any real step
            for epoch in epochs:
                self.end_epoch(*epoch)
