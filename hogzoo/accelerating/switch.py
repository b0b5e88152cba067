"""Everything that ``accelerate`` replaces, and putting it back."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from inspect import CO_VARARGS
from typing import Any

import dgl
import dgl.nn.pytorch.conv as convs
import torch
from dgl.heterograph_index import HeteroGraphIndex
from dgl.nn.pytorch.conv.grouprevres import InvertibleCheckpoint

from hogzoo.accelerating import attention, convolutions, hosted, operations, relations
from hogzoo.accelerating.dropout import dropout
from hogzoo.accelerating.operands import is_compiling, is_followed
from hogzoo.kernels.cpu.buffers import BufferPool, set_process_pool

Function = Callable[..., Any]

_MOST_IDLE_BYTES = 1 << 30

# Each takes the arguments of DGL's function, and returns None to leave the call to it.
_ROUTES: dict[tuple[Any, str], Function] = {
    (sys.modules["dgl.ops.spmm"], "gspmm_internal"): operations.aggregate,
    (sys.modules["dgl.ops.sddmm"], "gsddmm_internal"): operations.on_edges,
    (sys.modules["dgl.ops.edge_softmax"], "edge_softmax_internal"): operations.softmax,
    (sys.modules["dgl.ops.spmm"], "gspmm_internal_hetero"): relations.aggregate,
    (sys.modules["dgl.ops.sddmm"], "gsddmm_internal_hetero"): relations.on_edges,
    (sys.modules["dgl.ops.edge_softmax"], "edge_softmax_hetero_internal"): relations.softmax,
    (convs.AGNNConv, "forward"): attention.agnn,
    (convs.APPNPConv, "forward"): convolutions.appnp,
    (convs.DotGatConv, "forward"): attention.dot_gat,
    (convs.EdgeConv, "forward"): convolutions.edge_conv,
    (convs.GATConv, "forward"): attention.gat,
    (convs.GATv2Conv, "forward"): attention.gatv2,
    (convs.GINConv, "forward"): convolutions.gin,
    (convs.GraphConv, "forward"): convolutions.graph_conv,
    (convs.SAGEConv, "forward"): convolutions.sage,
    (convs.SGConv, "forward"): convolutions.sg_conv,
    (convs.TAGConv, "forward"): convolutions.tag_conv,
}

_routed: ContextVar[set[Function] | None] = ContextVar("hogzoo_routed", default=None)


@contextmanager
def noting_routes(taken: set[Function]) -> Iterator[None]:
    """Within the block, add to ``taken`` each route that does not leave its call to DGL."""
    token = _routed.set(taken)
    try:
        yield
    finally:
        _routed.reset(token)


def _route(ours: Function, original: Function) -> Function:
    code = ours.__code__
    names = set(code.co_varnames[: code.co_argcount])
    most = sys.maxsize if code.co_flags & CO_VARARGS else code.co_argcount

    def either(*arguments: Any, **keywords: Any) -> Any:
        is_known = keywords.keys() <= names and len(arguments) <= most
        if is_followed() or not is_known or (out := ours(*arguments, **keywords)) is None:
            return original(*arguments, **keywords)
        if (taken := _routed.get()) is not None:
            taken.add(ours)
        return out

    @wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        run = torch.compiler.disable(either) if is_compiling() else either
        return run(*arguments, **keywords)

    return call


def _relation_graph(original: Function) -> Function:
    """``update_all`` makes a new index at each call. It must find the last one's sorted edges."""

    def call(index: HeteroGraphIndex, etype: int) -> HeteroGraphIndex:
        relation, cache = original(index, etype), index._cache
        is_all = index.number_of_etypes() == 1
        relation._cache = cache if is_all else cache.setdefault(("hogzoo", int(etype)), {})
        return relation

    return call


def _reverse(original: Function) -> Function:
    def call(index: HeteroGraphIndex) -> HeteroGraphIndex:
        turned = original(index)
        turned._cache = index._cache.setdefault(("hogzoo", "reverse"), {})
        return turned

    return call


# GroupRevRes frees its input and output by resizing them, which torch refuses once NumPy has seen
# their memory, as it has for any tensor that a CPU kernel reads or writes.
def _resizable(tensor: torch.Tensor) -> torch.Tensor:
    storage = tensor.untyped_storage()  # an old torch does not tell
    return tensor if hasattr(storage, "resizable") and storage.resizable() else tensor.clone()


def _reversible_forward(original: Function) -> Function:
    def call(module: Any, g: dgl.DGLGraph, x: torch.Tensor, *others: Any) -> Any:
        return original(module, g, _resizable(x), *others)

    return call


def _reversible_backward(original: Any) -> Any:
    def call(ctx: Any, *grads: torch.Tensor) -> Any:
        ctx.outputs = [_resizable(output) for output in ctx.outputs]
        return original(ctx, *grads)

    return staticmethod(call)


# Each makes a replacement from DGL's function.
_WRAPPERS: dict[tuple[Any, str], Function] = {
    (HeteroGraphIndex, "get_relation_graph"): _relation_graph,
    (HeteroGraphIndex, "reverse"): _reverse,
    (HeteroGraphIndex, "copy_to"): hosted.copy_to,
    (dgl.DGLGraph, "__init__"): hosted.graph_init,
    (convs.GroupRevRes, "forward"): _reversible_forward,
    (InvertibleCheckpoint, "backward"): _reversible_backward,
    (torch.nn.functional, "dropout"): dropout,
}

_lock = threading.RLock()
_holders: set["Acceleration"] = set()
_originals: dict[tuple[Any, str], Any] = {}


def _is_dgls(function: Function) -> bool:
    """A route stands in for DGL's code only, not for what a user has put in its place."""
    return getattr(function, "__globals__", {}).get("__name__", "").startswith("dgl.")


def _install() -> None:
    for place in (*_ROUTES, *_WRAPPERS):
        owner, name = place
        original = vars(owner)[name]
        if place in _ROUTES and not _is_dgls(original):
            continue
        _originals[place] = original
        ours = _route(_ROUTES[place], original) if place in _ROUTES else _WRAPPERS[place](original)
        setattr(owner, name, ours)
    set_process_pool(BufferPool(_MOST_IDLE_BYTES))


def _restore() -> None:
    set_process_pool(None)
    while _originals:
        (owner, name), original = _originals.popitem()
        setattr(owner, name, original)


class Acceleration:
    """One call of :func:`accelerate`. DGL is restored when every such call has ended."""

    def __init__(self) -> None:
        self._blocks = 0
        self._hold()

    def _hold(self) -> None:
        with _lock:
            if not _holders:
                _install()
            _holders.add(self)

    def close(self) -> None:
        """End this call, as leaving its block does."""
        with _lock:
            _holders.discard(self)
            if not _holders:
                _restore()

    def __enter__(self) -> "Acceleration":
        self._blocks += 1
        self._hold()
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks -= 1
        if not self._blocks:
            self.close()


def through_backward(out: torch.Tensor) -> None:
    """Accelerate the backward pass from ``out`` too, in which a checkpoint runs layers again."""

    def hold(_: torch.Tensor) -> None:
        acceleration = Acceleration()
        close = partial(acceleration.close)
        weakref.finalize(close, acceleration.close)  # a pass that fails only drops its callbacks
        torch.autograd.Variable._execution_engine.queue_callback(close)

    if out.requires_grad:
        out.register_hook(hold)


def accelerate() -> Acceleration:
    """Run DGL's layers and built-in message passing on hogzoo's kernels, in every thread.

    That lasts from here on, or in a ``with`` statement, until the block ends. With a DGL that has
    no CUDA, ``graph.to("cuda")`` then works too.
    """
    return Acceleration()
