"""Graphs on a GPU, for a DGL that has no CUDA. The features move, and the structure stays."""

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn

import dgl
import torch
from dgl._ffi.object_generic import ObjectGeneric
from dgl.heterograph_index import HeteroGraphIndex, HeteroSubgraphIndex

from hogzoo.errors import SettingError
from hogzoo.kernels.memory import CPU

_copy_to, _graph_init = HeteroGraphIndex.copy_to, dgl.DGLGraph.__init__


class NeedsCudaDGL(SettingError, dgl.DGLError):  # type: ignore[misc]
    """Only DGL has this operation, and the installed DGL cannot run it on a GPU."""


@cache
def dgl_runs_on(device: torch.device) -> bool:
    try:
        _copy_to(dgl.graph(([0], [0]))._graph, dgl.utils.to_dgl_context(device))
    except dgl.DGLError:
        return False
    return True


def _operation() -> str:
    """The function of DGL's that the user's code called, and the last one that this led to."""
    frame: FrameType | None = sys._getframe()
    names = []
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(("dgl.", "hogzoo.accelerating", "contextlib")):
            break
        if module.startswith("dgl.") and not module.startswith("dgl._ffi"):
            names.append(getattr(frame.f_code, "co_qualname", frame.f_code.co_name))
        frame = frame.f_back
    return f"DGL's {names[-1]}" if names else "This operation"


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, device) for item in value)
    if isinstance(value, HeteroGraphIndex):
        return HostedIndex(value, device)
    if isinstance(value, HeteroSubgraphIndex):
        parts = "graph", "induced_nodes", "induced_edges"
        return SimpleNamespace(**{name: _moved(getattr(value, name), device) for name in parts})
    return value


class HostedIndex(ObjectGeneric):  # type: ignore[misc]
    """Stands in for a graph's index on ``device``, and asks the one on the CPU.

    It is no ``HeteroGraphIndex``, so DGL's C++ can never take it and read GPU memory as its own.
    """

    def __init__(self, host: HeteroGraphIndex, device: torch.device) -> None:
        self.host, self.device = host, device

    def __reduce__(self) -> tuple[Any, ...]:
        return HostedIndex, (self.host, self.device)

    def __getattr__(self, name: str) -> Any:
        if name in ("handle", "flatten_relations", "shared_memory"):
            self.asobject()
        if not callable(found := getattr(self.host, name)):
            return found
        return lambda *given, **named: _moved(found(*_moved(given, CPU), **named), self.device)

    @property
    def ctx(self) -> Any:
        return dgl.utils.to_dgl_context(self.device)

    def copy_to(self, ctx: Any) -> Any:
        device = dgl.backend.to_backend_ctx(ctx)
        return self.host if device.type == "cpu" else HostedIndex(self.host, device)

    def record_stream(self, stream: Any) -> None:
        """The structure has no memory on the device."""

    def get_relation_graph(self, etype: int) -> "HostedIndex":
        if dgl.DGLGraph.__init__ is _graph_init:
            raise NeedsCudaDGL(
                f"{_operation()} cannot run on {self.device}: this graph was moved there under "
                "hogzoo.accelerate(), which has ended. Call it again, or use graph.cpu()."
            )
        return HostedIndex(self.host.get_relation_graph(etype), self.device)

    def asobject(self) -> NoReturn:
        """DGL calls this to hand an argument to its C++."""
        raise NeedsCudaDGL(
            f"{_operation()} cannot run on {self.device} with these arguments: the installed DGL "
            "has no CUDA, and hogzoo.accelerate() has no kernel for it or has ended. Call it on "
            "graph.cpu(), and move the result."
        )


def host_of(index: Any) -> HeteroGraphIndex:
    return index.host if isinstance(index, HostedIndex) else index


def copy_to(original: Callable[..., Any]) -> Callable[..., Any]:
    def call(index: HeteroGraphIndex, ctx: Any) -> Any:
        device = dgl.backend.to_backend_ctx(ctx)
        if device.type != "cuda" or dgl_runs_on(device):
            return original(index, ctx)
        torch.empty(0, device=device)  # features move only when read, so look for the GPU now
        return HostedIndex(index, device)

    return call


def graph_init(original: Callable[..., None]) -> Callable[..., None]:
    def call(graph: dgl.DGLGraph, *arguments: Any, **keywords: Any) -> None:
        if arguments and isinstance(arguments[0], HostedIndex):
            original(graph, arguments[0].host, *arguments[1:], **keywords)
            graph._graph = arguments[0]
        else:
            original(graph, *arguments, **keywords)

    return call
