"""The primitives, registered as ``torch.ops.hogzoo``. Each back end supplies one function for each.

``indptr``, ``indices`` and ``order`` are a :class:`~hogzoo.kernels.csr.CSR`. With ``e`` an edge
in row ``i`` and column ``j``:

- ``spmm``: ``out[i] = start[i] + sum of weights[e] * source[j]``. Without weights, each is one.
- ``sddmm``: ``out[e] = own[i] . source[j]``.
- ``spmm_sddmm``: both, reading each ``source[j]`` once.
- ``normalise``: ``shares[e] = scale[e] * values[e] * inverse[i]``, where ``inverse[i]`` is one over
  the row's sum of ``scale * values``, or zero for a row with no weight. Edges are in slot order.
- ``normalise_backward``: the gradient of ``values``, given that of ``shares``.

Per-edge tensors are float32, or float64 beside float64 node tensors. Only the ``triton`` back end
takes float16 and bfloat16 node tensors. Rows of node tensors may be strided.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import torch

from hogzoo.kernels.autograd import is_transformed

_PACKAGES = {"numba": "cpu", "torch": "portable", "triton": "cuda"}
STRUCTURE = "Tensor indptr, Tensor indices, Tensor? order"

_library = torch.library.Library("hogzoo", "DEF")


class Primitive(NamedTuple):
    module: str
    examples: Callable[[Any], list[tuple[Any, ...]]]
    """From an :class:`~hogzoo.kernels.examples.Example`, arguments that try each variant."""


PRIMITIVES: dict[str, Primitive] = {}


@cache
def implementation(backend: str, name: str) -> Callable[..., Any]:
    module = f"hogzoo.kernels.{_PACKAGES[backend]}.{PRIMITIVES[name].module}"
    return getattr(import_module(module), name)


def register(
    name: str,
    arguments: str,
    results: str,
    shapes: Callable[..., Any],
    module: str = "sparse",
    *,
    examples: Callable[[Any], list[tuple[Any, ...]]],
) -> Callable[..., Any]:
    """An operation that runs the function ``name`` in each back end's ``module``."""

    def run(backend: str, *tensors: Any) -> Any:
        return implementation(backend, name)(*tensors)

    def describe(backend: str, *tensors: Any) -> Any:
        return shapes(*tensors)

    def call(backend: str, *tensors: Any) -> Any:
        return run("torch", *tensors) if is_transformed() else operation(backend, *tensors)

    PRIMITIVES[name] = Primitive(module, examples)
    _library.define(f"{name}(str backend, {arguments}) -> {results}")
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, describe, "Meta")
    operation = getattr(torch.ops.hogzoo, name).default
    return call


def per_row(indptr: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return like.new_empty(indptr.shape[0] - 1, *like.shape[1:])


def _per_edge(indices: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return like.new_empty(indices.shape, dtype=torch.promote_types(like.dtype, torch.float32))


spmm = register(
    "spmm",
    f"{STRUCTURE}, Tensor? weights, Tensor source, Tensor? start",
    "Tensor",
    lambda indptr, indices, order, weights, source, start: per_row(indptr, source),
    examples=lambda s: [
        (*s.structure, s.edges(), s.sources(40), s.rows(40)),
        (*s.in_order, None, s.sources(64), None),
    ],
)
sddmm = register(
    "sddmm",
    f"{STRUCTURE}, Tensor own, Tensor source",
    "Tensor",
    lambda indptr, indices, order, own, source: _per_edge(indices, source),
    examples=lambda s: [(*s.in_order, s.rows(5), s.sources(5))],
)
spmm_sddmm = register(
    "spmm_sddmm",
    f"{STRUCTURE}, Tensor weights, Tensor own, Tensor source",
    "(Tensor, Tensor)",
    lambda indptr, indices, order, weights, own, source: (
        per_row(indptr, source),
        _per_edge(indices, source),
    ),
    examples=lambda s: [(*s.structure, s.edges(), s.rows(300), s.sources(300))],
)
normalise = register(
    "normalise",
    "Tensor indptr, Tensor values, Tensor scale",
    "(Tensor, Tensor)",
    lambda indptr, values, scale: (values.new_empty(values.shape), per_row(indptr, values)),
    examples=lambda s: [(s.indptr, 100 * s.edges().abs(), s.edges().abs())],
)
normalise_backward = register(
    "normalise_backward",
    "Tensor indptr, Tensor grad, Tensor shares, Tensor scale, Tensor inverse",
    "Tensor",
    lambda indptr, grad, shares, scale, inverse: grad.new_empty(grad.shape),
    examples=lambda s: [(s.indptr, s.edges(), s.edges(), s.edges(), s.rows())],
)
