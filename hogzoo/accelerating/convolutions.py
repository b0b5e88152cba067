"""Fused forms of DGL's convolutions. Each has its layer's arguments, and may return None.

None leaves the call to DGL's own ``forward``, so it is returned before any part of the layer runs.
"""

from functools import partial
from typing import Any

import dgl
import torch
from torch import Tensor

from hogzoo.accelerating.operands import fits
from hogzoo.accelerating.parts import (
    Call,
    affine,
    call_dense,
    does_nothing,
    product,
)
from hogzoo.accelerating.second_order import step
from hogzoo.accelerating.sparse_features import for_a_product, written_out
from hogzoo.nn.functional import propagate_linear, weighted_sum
from hogzoo.nn.pairs import neighbour_max

_UNSCALED = "out", 0.0
_POWERS = {"none": (0.0, 0.0), "both": (-0.5, -0.5), "left": (-1.0, 0.0), "right": (0.0, -1.0)}


def _sum(call: Call, feat: Tensor, weights: Tensor | None, start: Tensor | None = None) -> Tensor:
    def summed(feat: Tensor, weights: Tensor | None, start: Tensor | None) -> Tensor:
        return weighted_sum(graph, feat, weights, start=start)

    graph, linear = call.graph, weights is None or not weights.requires_grad
    return step(summed, written_out(feat), weights, written_out(start), linear=linear)


def _propagate(call: Call, feat: Tensor, weights: Tensor | None, *others: Any) -> Tensor:
    inputs = map(for_a_product, (feat, weights, *others))
    return step(partial(propagate_linear, call.graph), *inputs)


def _may_change(feat: Tensor, width: int) -> bool:
    """Whether ``feat += conv(graph, feat)`` may follow, so that ``feat`` must not be saved."""
    return type(feat) is Tensor and feat.shape[1] == width and torch.is_grad_enabled()


def _then(out: Tensor, *functions: Any) -> Tensor:
    for function in functions:
        out = out if function is None else function(out)
    return out


def graph_conv(
    conv: Any, graph: dgl.DGLGraph, feat: Any, weight: Any = None, edge_weight: Any = None
) -> Tensor | None:
    own_weight, bias = conv.weight, conv.bias
    if (weight is not None and own_weight is not None) or conv._norm not in _POWERS:
        return None
    weight = own_weight if weight is None else weight
    call = Call.of(conv, graph, feat, edge_weight)
    if call is None or not fits(call.src, weight, bias):
        return None
    width = call.src.shape[1]
    if weight is not None and (weight.dim() != 2 or len(weight) != width or not weight.numel()):
        return None
    if bias is not None and bias.shape != (width if weight is None else weight.shape[1],):
        return None
    source_power, power = _POWERS[conv._norm]
    weights = call.weights(("out", source_power), power)
    if weight is None:
        return _then(_sum(call, call.src, weights, bias), conv._activation)
    if _may_change(call.src, weight.shape[1]):
        src = call.src.clone() if weights is not None and weights.requires_grad else call.src
        return _then(product(_sum(call, src, weights), weight, bias), conv._activation)
    return _then(_propagate(call, call.src, weights, weight, None, bias), conv._activation)


def sage(conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None) -> Tensor | None:
    kind = conv._aggre_type
    if kind not in ("mean", "gcn") and (kind != "pool" or edge_weight is not None):
        return None
    call = Call.of(conv, graph, feat, edge_weight)
    if call is None or (kind == "gcn" and call.ends_collide):
        return None
    widths = call.src.shape[1], (call.src if call.dst is None else call.dst).shape[1]
    neighbours = affine(conv.fc_neigh, call.src, widths[0])
    root = None if kind == "gcn" else affine(conv.fc_self, call.src, widths[1])
    if neighbours is None or neighbours[1] is not None:
        return None
    if widths[0] != widths[1] or not fits(call.src, conv.bias) if kind == "gcn" else root is None:
        return None
    weight, (src, dst) = neighbours[0], call.both_ends(conv.feat_drop)
    if root is None:
        if is_first := weight.shape[1] < weight.shape[0]:
            src = product(src, weight)
            dst = call.own(src) if call.dst is None else product(dst, weight)
        out = _sum(call, src, call.edge_weight, dst) / (call.degrees("in") + 1)
        if not is_first:
            out = product(out, weight, conv.bias)
        elif conv.bias is not None:
            out = out + conv.bias
    elif kind == "mean":
        own = None if len(call.graph.ntypes) == 1 and call.dst is None else dst
        out = _propagate(call, src, call.weights(_UNSCALED, -1.0), weight, *root, own)
    else:
        # ReLU keeps order, so it can wait for the maximum, which has fewer rows on a block.
        pooled = step(partial(neighbour_max, call.graph), call_dense(conv.fc_pool, src))
        out = product(pooled.relu_(), weight, product(dst, *root))
    return _then(out, conv.activation, conv.norm)


def gin(conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None) -> Tensor | None:
    kind = conv._aggregator_type
    call = Call.of(conv, graph, feat, edge_weight)
    if call is None or (kind not in ("sum", "mean") and (kind != "max" or edge_weight is not None)):
        return None
    src, dst = call.both_ends(written_out)
    if not fits(src, conv.eps) or src.shape[1] != dst.shape[1]:
        return None
    own = (1 + conv.eps) * dst
    if kind == "max":
        out = own + step(partial(neighbour_max, call.graph), src)
    else:
        out = _sum(call, src, call.weights(_UNSCALED, -1.0 if kind == "mean" else 0.0), own)
    return _then(
        out if conv.apply_func is None else call_dense(conv.apply_func, out), conv.activation
    )


def edge_conv(conv: Any, g: dgl.DGLGraph, feat: Any) -> Tensor | None:
    """``max_u theta(x_v - x_u) + phi(x_v)`` needs a maximum over only ``-x_u W_theta``."""
    if conv.batch_norm or (call := Call.of(conv, g, feat)) is None or call.ends_collide:
        return None
    (src, dst), width = call.both_ends(lambda end: end), call.src.shape[1]
    theta, phi = affine(conv.theta, src, width), affine(conv.phi, src, width)
    if theta is None or phi is None or theta[1] is None or phi[1] is None or dst.shape[1] != width:
        return None
    own = product(dst, theta[0] + phi[0], theta[1] + phi[1])
    out = step(partial(neighbour_max, call.graph), product(src, -theta[0])).add_(own)
    return out.masked_fill(call.degrees("in") == 0, 0) if conv._allow_zero_in_degree else out


def _on_one_type(
    conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any, keep_ids: bool = False
) -> Call | None:
    """For the layers of several hops. DGL normalises edge weights in a step of its own."""
    call = (
        Call.of(conv, graph, feat, None, keep_ids) if edge_weight is None and conv._k > 0 else None
    )
    return call if call and call.dst is None and graph.is_homogeneous else None


def tag_conv(conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None) -> Tensor | None:
    if (call := _on_one_type(conv, graph, feat, edge_weight)) is None:
        return None
    width, weights = call.src.shape[1], call.weights(("in", -0.5), -0.5)
    if (parameters := affine(conv.lin, call.src, width * (conv._k + 1))) is None:
        return None
    (first, *others), bias = parameters[0].split(width), parameters[1]
    if first.shape[1] < width:  # Horner's rule keeps every sum at the narrower width
        out = product(feat, others[-1])
        for weight in reversed(others[:-1]):
            out = _sum(call, out, weights, product(feat, weight))
        return _then(_sum(call, out, weights, product(feat, first, bias)), conv._activation)
    out = product(feat.clone() if _may_change(feat, first.shape[1]) else feat, first, bias)
    for weight in others:
        feat = _sum(call, feat, weights)
        out = product(feat, weight, out)
    return _then(out, conv._activation)


def sg_conv(conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None) -> Tensor | None:
    if conv._cached or conv._cached_h is not None:
        return None
    if (call := _on_one_type(conv, graph, feat, edge_weight)) is None:
        return None
    weights, width = call.weights(("in", -0.5), -0.5), call.src.shape[1]
    parameters = affine(conv.fc, call.src, width)
    if conv.norm is None and parameters and 2 * parameters[0].shape[1] <= width:
        feat = product(feat, parameters[0])
        for _ in range(conv._k - 1):
            feat = _sum(call, feat, weights)
        return _sum(call, feat, weights, parameters[1])
    for _ in range(conv._k):
        feat = _sum(call, feat, weights)
    return call_dense(conv.fc, _then(feat, conv.norm))


def appnp(conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None) -> Tensor | None:
    drops = not does_nothing(conv.edge_drop)
    call = _on_one_type(conv, graph, feat, edge_weight, keep_ids=drops)
    # DGL's edge values here have torch's default type, and must match the features'.
    if call is None or feat.dtype != torch.get_default_dtype():
        return None
    alpha, scale = conv._alpha, call.weights(("out", -0.5), -0.5)
    if scale is None or not isinstance(alpha, int | float):
        return None
    weights, start = scale * (1 - alpha), feat * alpha
    for _ in range(conv._k):
        kept = conv.edge_drop(torch.ones(len(weights), 1)).to(feat.device) if drops else None
        feat = _sum(call, feat, weights if kept is None else weights * kept[:, 0], start)
    return feat
