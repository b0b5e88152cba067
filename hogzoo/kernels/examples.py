"""Small inputs on which one back end's primitives are compared with another's."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

import hogzoo.kernels
from hogzoo.kernels import ops

# Empty and short rows, and one that a GPU divides among several programs.
DEGREES = (3, 0, 700, 1, 40, 0)
_COLUMNS = 9


class Example:
    """A structure with repeated edges in a shuffled order, and seeded float32 values for it."""

    def __init__(self, device: torch.device, degrees: tuple[int, ...] = DEGREES) -> None:
        self._device, self._random = device, torch.Generator().manual_seed(0)
        self.indptr = torch.tensor([0, *degrees]).cumsum(0).to(device)
        indices = torch.randint(_COLUMNS, (sum(degrees),), generator=self._random)
        order = torch.randperm(sum(degrees), generator=self._random)
        self.structure = self.indptr, indices.int().to(device), order.int().to(device)
        self.in_order = *self.structure[:2], None

    def _values(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random).to(self._device)

    def edges(self, *shape: int) -> Tensor:
        return self._values(len(self.structure[1]), *shape)

    def sources(self, *shape: int) -> Tensor:
        return self._values(_COLUMNS, *shape)

    def rows(self, *shape: int) -> Tensor:
        return self._values(len(self.indptr) - 1, *shape)


def calls(example: Example) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """The name of every primitive, with each of its examples' arguments."""
    for module in pkgutil.iter_modules(hogzoo.kernels.__path__, "hogzoo.kernels."):
        import_module(module.name)
    for name, primitive in ops.PRIMITIVES.items():
        for arguments in primitive.examples(example):
            yield name, arguments


def compare(name: str, arguments: tuple[Any, ...], backend: str) -> None:
    """Raise ``AssertionError`` unless ``backend`` gives what ``torch`` gives."""
    found, wanted = (ops.implementation(each, name)(*arguments) for each in (backend, "torch"))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)
