"""Which tensors and graphs the kernels take. Anything else is left to DGL, with its own errors."""

from typing import Any

import dgl
import torch
from torch import Tensor, nn

from hogzoo.accelerating.hosted import HostedIndex, host_of
from hogzoo.graph import csr_of
from hogzoo.kernels import CSR, choose_backend
from hogzoo.kernels.autograd import is_transformed
from hogzoo.kernels.backends import asked_for
from hogzoo.kernels.csr import MAX_ENTRIES

WIDE = (torch.float32, torch.float64)

is_autocast = torch._C._is_any_autocast_enabled
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


def is_followed() -> bool:
    """Whether torch is transforming or recording operations, and so must see its own."""
    return is_transformed() or torch.jit.is_tracing()


def fits(like: Tensor, *tensors: Any) -> bool:
    """Whether each is None, or an ordinary dense tensor with the type and device of ``like``."""
    return all(
        tensor is None
        or (
            type(tensor) in (Tensor, nn.Parameter)
            and tensor.layout == torch.strided
            and tensor.dtype == like.dtype
            and tensor.device == like.device
            # It could not be saved for the backward pass, where DGL often saves a scaled copy.
            and not (tensor.is_inference() and torch.is_grad_enabled())
        )
        for tensor in tensors
    )


def backend_for(index: Any, device: torch.device) -> str | None:
    """Our back end for a graph of one relation and tensors on ``device``, if one serves it best."""
    if asked_for("auto") == "dgl":
        return None
    if isinstance(index, HostedIndex):
        return choose_backend("auto", device) if index.device == device else None
    if dgl.backend.to_backend_ctx(index.ctx) != device:
        return None
    backend = choose_backend("auto", device)
    # A CUDA build of DGL has better kernels than torch's.
    return None if device.type != "cpu" and backend != "triton" else backend


def bare_graph(index: Any) -> dgl.DGLGraph:
    """A graph without features, for an index of one relation, where DGL keeps that index."""
    relation = host_of(index).get_relation_graph(0)
    return dgl.DGLGraph(relation, ["_N"] if relation.number_of_ntypes() == 1 else (["_U"], ["_V"]))


def structure(index: Any, device: torch.device, graph: dgl.DGLGraph | None = None) -> CSR | None:
    """The edges of an index of one relation, or None if it has none or too many."""
    cache, key = index._cache, ("hogzoo", "routed", device)
    if key not in cache:
        if graph is None or isinstance(index, HostedIndex):
            graph = bare_graph(index)
        nodes = max(map(index.num_nodes, range(index.number_of_ntypes())))
        is_held = 0 < index.num_edges(0) <= MAX_ENTRIES and nodes <= MAX_ENTRIES
        cache[key] = csr_of(graph, device) if is_held else None
    return cache[key]
