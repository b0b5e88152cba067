"""The user's own code within training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from torch.optim import Optimizer

from hogzoo.errors import SettingError


@dataclass(frozen=True)
class Hooks:
    callbacks: Sequence[Callable[[Any], object]] = ()
    """Each is called with every ``Epoch``."""
    optimiser: Callable[..., Optimizer] | None = None
    """A class of ``torch.optim``, or a function of the parameter groups."""
    scheduler: Callable[[Optimizer], Any] | None = None
    """A function of the optimiser. What it returns is stepped after each epoch."""

    def __post_init__(self) -> None:
        if not isinstance(self.callbacks, Sequence) or not all(map(callable, self.callbacks)):
            raise SettingError(f"callbacks is a list of functions, not {self.callbacks!r}.")
        for name in ("optimiser", "scheduler"):
            if (given := getattr(self, name)) is not None and not callable(given):
                raise SettingError(
                    f"Each run starts afresh, so pass a class or function that builds the {name}; "
                    f"not a {type(given).__name__}."
                )


HOOKS = tuple(field.name for field in fields(Hooks))
