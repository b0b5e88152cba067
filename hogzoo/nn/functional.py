"""Sparse operations on DGL graphs and blocks, on any back end.

The graph may stay on the CPU while the tensors are on a GPU. Sums are taken in float32 or wider.
"""

import dgl
import torch
from torch import Tensor

from hogzoo import kernels
from hogzoo.errors import SettingError
from hogzoo.graph import csr_of
from hogzoo.kernels import Features, Rectified, SparseRows, choose_backend
from hogzoo.kernels.own_and_sum import own_and_sum
from hogzoo.nn import reference

# Multiply-adds of a dense product that take as long as one of a sparse product.
_SPARSE_COST = 4
_ONE_VECTOR = 16


def check_rows(name: str, tensor: Features, expected: int, unit: str) -> None:
    if not tensor.shape or tensor.shape[0] != expected:
        raise SettingError(
            f"{name} has shape {tuple(tensor.shape)}, but the graph has {expected} {unit}."
        )


def both_ends(feat: Features | tuple[Features, Features]) -> tuple[Features, Features | None]:
    """The sources' features, and the destinations' if they were given apart."""
    src_feat, dst_feat = feat if isinstance(feat, tuple | list) else (feat, None)
    return src_feat, dst_feat


def check_destinations_lead(graph: dgl.DGLGraph, csr: kernels.CSR) -> None:
    """For a layer that takes the destinations' features from the first rows of the sources'."""
    source_type, _, destination_type = graph.canonical_etypes[0]
    if source_type != destination_type or csr.rows > csr.columns:
        raise SettingError(
            "This layer was given only the sources' features, so the destinations must be the "
            "first source nodes, and of their node type. Pass a pair: (src_feat, dst_feat)."
        )


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def value_types(
    backend: str, feat: Tensor, *others: Tensor | None
) -> tuple[torch.dtype, torch.dtype]:
    """The types in which the back end takes node values and edge values."""
    if not feat.is_floating_point():
        raise SettingError(f"Expected floating-point values, not {feat.dtype}.")
    for other in others:
        if other is not None and other.device != feat.device:
            raise SettingError(f"Expected one device, not {feat.device} and {other.device}.")
    wide = torch.float64 if feat.dtype == torch.float64 else torch.float32
    return feat.dtype if backend == "triton" else wide, wide


def _one_for_each_edge(name: str, values: Tensor, edges: int) -> Tensor:
    check_rows(name, values, edges, "edges")
    if values.dim() == 1:
        return values
    if values.shape[1:].numel() != 1:
        raise SettingError(f"{name} must have one value for each edge, not {tuple(values.shape)}.")
    return values.reshape(edges)


def weighted_sum(
    graph: dgl.DGLGraph,
    feat: Tensor,
    weight: Tensor | None,
    backend: str = "auto",
    *,
    start: Tensor | None = None,
) -> Tensor:
    """``update_all(u_mul_e, sum)``, differentiable in ``feat`` and ``weight``.

    ``weight`` has one value for each edge, or is edges x heads x 1 beside a ``feat`` of nodes x
    heads x width. ``None`` gives ``copy_u``'s plain sum. The sums are added to any ``start``.
    """
    if feat.dim() == 3 and weight is not None and weight.shape[1:] == (feat.shape[1], 1) != (1, 1):
        heads = zip(feat.unbind(1), weight.unbind(1), strict=True)
        out = torch.stack([weighted_sum(graph, *head, backend) for head in heads], 1)
        return out if start is None else out + start
    if feat.dim() != 2:
        flat = feat.reshape(feat.shape[0], feat.shape[1:].numel())
        out = weighted_sum(graph, flat, weight, backend)
        out = out.reshape(out.shape[0], *feat.shape[1:])
        return out if start is None else out + start

    backend, csr = choose_backend(backend, feat.device), csr_of(graph, feat.device)
    check_rows("feat", feat, csr.columns, "source nodes")
    node_type, edge_type = value_types(backend, feat, weight, start)
    if weight is not None:
        weight = cast(_one_for_each_edge("weight", weight, csr.entries), edge_type)
    if start is not None:
        start = cast(start, node_type)
        if start.shape != (csr.rows, feat.shape[1]):
            start = start.expand(csr.rows, feat.shape[1])
    if backend == "dgl":
        out = reference.weighted_sum(graph, cast(feat, node_type), weight)
        return cast(out if start is None else out + start, feat.dtype)
    return cast(kernels.spmm(backend, csr, weight, cast(feat, node_type), start), feat.dtype)


def edge_dot(
    graph: dgl.DGLGraph, src_feat: Tensor, dst_feat: Tensor, backend: str = "auto"
) -> Tensor:
    """``apply_edges(u_dot_v)``, in float32 or wider.

    As in DGL the last axis stays: two matrices give edges x 1, and heads give edges x heads x 1.
    """
    backend, csr = choose_backend(backend, src_feat.device), csr_of(graph, src_feat.device)
    check_rows("src_feat", src_feat, csr.columns, "source nodes")
    check_rows("dst_feat", dst_feat, csr.rows, "destination nodes")
    if src_feat.dim() < 2 or src_feat.shape[1:] != dst_feat.shape[1:]:
        shapes = f"{tuple(src_feat.shape)} and {tuple(dst_feat.shape)}"
        raise SettingError(f"Expected rows of one width at both ends, not {shapes}.")
    node_type, _ = value_types(backend, src_feat, dst_feat)
    src_feat, dst_feat = cast(src_feat, node_type), cast(dst_feat, node_type)
    if backend == "dgl":
        return reference.edge_dot(graph, src_feat, dst_feat)
    if src_feat.dim() == 2:
        return kernels.sddmm(backend, csr, dst_feat, src_feat).unsqueeze(1)
    heads = zip(src_feat.unbind(1), dst_feat.unbind(1), strict=True)
    return torch.stack([edge_dot(graph, *head, backend) for head in heads], 1)


def normalise_rows(
    graph: dgl.DGLGraph, weight: Tensor, scale: Tensor | None = None, backend: str = "auto"
) -> Tensor:
    """``scale * weight`` over its sum on each node's in-edges; zero where that sum is zero.

    The result has the shape of ``weight``.
    """
    shape = weight.shape
    backend, csr = choose_backend(backend, weight.device), csr_of(graph, weight.device)
    _, edge_type = value_types(backend, weight, scale)
    weight = cast(_one_for_each_edge("weight", weight, csr.entries), edge_type)
    if scale is None:
        scale = torch.ones_like(weight)
    scale = cast(_one_for_each_edge("scale", scale, csr.entries), edge_type)
    if backend == "dgl":
        shares = reference.normalise_rows(graph, scale * weight)
    else:
        shares = kernels.normalise(backend, csr, weight, scale)
    return shares if len(shape) == 1 else shares.view(shape)


def propagate_linear(
    graph: dgl.DGLGraph,
    feat: Features,
    edge_weight: Tensor | None,
    weight: Tensor,
    root_weight: Tensor | None = None,
    bias: Tensor | None = None,
    dst_feat: Features | None = None,
    backend: str = "auto",
) -> Tensor:
    """``P feat weight + dst_feat root_weight + bias``, in whichever order is least work.

    P holds ``edge_weight``, or ones. ``dst_feat`` defaults to the destinations' rows of ``feat``.
    """
    csr, (inputs, outputs) = csr_of(graph, feat.device), weight.shape
    check_rows("feat", feat, csr.columns, "source nodes")
    product_first = csr.columns * inputs * outputs + _SPARSE_COST * csr.entries * outputs
    sum_first = csr.rows * inputs * outputs + _SPARSE_COST * csr.entries * inputs
    could_join = sum_first < product_first and dst_feat is None and backend in ("auto", "numba")
    if could_join and root_weight is not None:
        check_destinations_lead(graph, csr)
        if (both := own_and_sum(csr, edge_weight, feat)) is not None:
            return kernels.linear(both, torch.cat([root_weight, weight]), bias)
    feat, summed = kernels.as_features(feat), None
    if sum_first < product_first and not isinstance(feat, SparseRows):
        feat = feat.to_dense() if isinstance(feat, Rectified) else feat
        summed = weighted_sum(graph, feat, edge_weight, backend)

    if root_weight is not None:
        if dst_feat is None:
            check_destinations_lead(graph, csr)
            dst_feat = feat if csr.rows == csr.columns else feat[: csr.rows]
        check_rows("The destinations' feat", dst_feat, csr.rows, "destination nodes")
        # Where one side is narrow, a single product saves a pass over the wide side.
        narrow = kernels.NARROW if isinstance(feat, Rectified) else _ONE_VECTOR
        if summed is None and dst_feat is feat and 2 * outputs <= narrow:
            both = kernels.linear(feat, torch.cat([root_weight, weight], 1))
            own, messages = both.split(outputs, 1)
            start = own if bias is None else own + bias
            return weighted_sum(graph, messages, edge_weight, backend, start=start)
        if (
            summed is not None
            and dst_feat is feat
            and isinstance(feat, Tensor)
            and 4 * inputs <= outputs
        ):
            both = torch.cat([feat, summed], 1)
            return kernels.linear(both, torch.cat([root_weight, weight]), bias)
        bias = kernels.linear(dst_feat, root_weight, bias)

    if summed is None:
        return weighted_sum(graph, kernels.linear(feat, weight), edge_weight, backend, start=bias)
    return kernels.linear(summed, weight, bias)
