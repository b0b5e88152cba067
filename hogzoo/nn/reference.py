"""The ``dgl`` back end: each sparse operation as DGL's own message passing defines it."""

import dgl
import dgl.function as fn
import torch
from torch import Tensor

from hogzoo.errors import SettingError
from hogzoo.graph.bridge import in_any_format
from hogzoo.kernels import use_backend
from hogzoo.kernels.csr import NO_WEIGHT

# Under accelerate(), this keeps DGL's operations off our kernels.
_on_dgl = use_backend("dgl")


def _local(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    try:
        return in_any_format(graph).local_var().to(device)
    except dgl.DGLError as error:
        raise SettingError(
            f"The installed DGL cannot run on {device}. Use the back end auto."
        ) from error


@_on_dgl
def weighted_sum(graph: dgl.DGLGraph, feat: Tensor, weight: Tensor | None) -> Tensor:
    graph = _local(graph, feat.device)
    if weight is None:
        return dgl.ops.copy_u_sum(graph, feat)
    graph.srcdata["_feat"], graph.edata["_weight"] = feat, weight
    graph.update_all(fn.u_mul_e("_feat", "_weight", "_message"), fn.sum("_message", "_sum"))
    return graph.dstdata["_sum"]


@_on_dgl
def edge_dot(graph: dgl.DGLGraph, src_feat: Tensor, dst_feat: Tensor) -> Tensor:
    return dgl.ops.u_dot_v(_local(graph, src_feat.device), src_feat, dst_feat)


@_on_dgl
def normalise_rows(graph: dgl.DGLGraph, weight: Tensor) -> Tensor:
    graph = _local(graph, weight.device)
    sums = dgl.ops.copy_e_sum(graph, weight)
    has_weight = ~(sums.abs() < NO_WEIGHT)
    return dgl.ops.e_mul_v(graph, weight, has_weight / torch.where(has_weight, sums, 1))


@_on_dgl
def edge_softmax(graph: dgl.DGLGraph, scores: Tensor, own: Tensor | None, slope: float) -> Tensor:
    graph = _local(graph, scores.device)
    if own is not None:
        scores = torch.nn.functional.leaky_relu(dgl.ops.u_add_v(graph, scores, own), slope)
    return dgl.ops.edge_softmax(graph, scores)
