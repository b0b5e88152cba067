"""Fused forms of DGL's attention layers, on the terms of ``convolutions``."""

from functools import partial
from typing import Any

import dgl
import torch
from torch import Tensor, nn
from torch.nn import functional

from hogzoo.accelerating.operands import fits
from hogzoo.accelerating.parts import (
    Call,
    call_dense,
    does_nothing,
    is_plain,
    product,
)
from hogzoo.accelerating.second_order import step
from hogzoo.accelerating.sparse_features import written_out
from hogzoo.nn.attention import attend, softmax_of_ends, sum_heads
from hogzoo.nn.pairs import pair_scores


def _dropped(conv: Any, shares: Tensor) -> Tensor:
    return shares if does_nothing(conv.attn_drop) else conv.attn_drop(shares[:, :, None]).squeeze(2)


def _project(conv: Any, module: nn.Module, feat: Tensor) -> Tensor:
    """It fails as DGL does on another width."""
    return call_dense(module, feat).view(len(feat), conv._num_heads * conv._out_feats)


def _fit_heads(conv: Any, like: Tensor, *scorers: Tensor) -> bool:
    """DGL would broadcast a scorer of another shape, and the kernels would read past its end."""
    shape = 1, conv._num_heads, conv._out_feats
    return fits(like, *scorers) and all(scorer.shape == shape for scorer in scorers)


def _shares(
    graph: dgl.DGLGraph, heads: int, slope: float, theirs: Tensor, own: Tensor, scorer: Any
) -> Tensor:
    return softmax_of_ends(graph, pair_scores(graph, theirs, own, heads, scorer, slope), None, 1)


def _sum(call: Call, values: Tensor, shares: Tensor, bias: Tensor | None = None) -> Tensor:
    return step(partial(sum_heads, call.graph), values, shares, bias)


def _finish(conv: Any, out: Tensor, dst: Tensor, shares: Tensor | None) -> Any:
    out = out.view(len(out), conv._num_heads, conv._out_feats)
    if conv.res_fc is not None:
        out = out + call_dense(conv.res_fc, dst).view(len(out), -1, conv._out_feats)
    out = conv.activation(out) if conv.activation else out
    return out if shares is None else (out, shares[:, :, None])


def gat(
    conv: Any, graph: dgl.DGLGraph, feat: Any, edge_weight: Any = None, get_attention: bool = False
) -> Any:
    sees_edges = get_attention or edge_weight is not None or not does_nothing(conv.attn_drop)
    call = Call.of(conv, graph, feat, edge_weight, keep_ids=sees_edges)
    if call is None or not is_plain(conv.leaky_relu, nn.LeakyReLU):
        return None
    left, right, bias = conv.attn_l, conv.attn_r, conv.bias if conv.has_explicit_bias else None
    if not _fit_heads(conv, call.src, left, right) or not fits(call.src, bias):
        return None
    if bias is not None and bias.shape != (left.numel(),):
        return None
    if call.dst is None and not hasattr(conv, "fc"):
        return None
    heads, slope, edges = conv._num_heads, conv.leaky_relu.negative_slope, call.graph
    src, dst = call.both_ends(conv.feat_drop)
    is_split = call.dst is not None and hasattr(conv, "fc_src")
    values = _project(conv, conv.fc_src if is_split else conv.fc, src)
    # One product with a block-diagonal matrix scores both ends for every head.
    blocks = torch.cat([left, right]).permute(2, 0, 1).diag_embed(dim1=0, dim2=3)
    blocks = blocks.reshape(-1, 2 * heads)
    if call.dst is None:
        theirs, own = product(values, blocks).split(heads, 1)
        own = call.own(own)
    else:
        theirs = product(values, blocks[:, :heads])
        own = product(_project(conv, conv.fc_dst if is_split else conv.fc, dst), blocks[:, heads:])
    if not sees_edges:

        def attended(values: Tensor, theirs: Tensor, own: Tensor, bias: Tensor | None) -> Tensor:
            return attend(edges, values, theirs, own, slope, bias=bias)

        return _finish(conv, step(attended, values, theirs, own, bias), dst, None)
    shares = step(partial(softmax_of_ends, edges, slope=slope), theirs, own)
    shares = _dropped(conv, shares)
    shares = shares if edge_weight is None else shares * edge_weight[:, None]
    return _finish(conv, _sum(call, values, shares, bias), dst, shares if get_attention else None)


def gatv2(conv: Any, graph: dgl.DGLGraph, feat: Any, get_attention: bool = False) -> Any:
    call = Call.of(conv, graph, feat, keep_ids=get_attention or not does_nothing(conv.attn_drop))
    if (
        call is None
        or not is_plain(conv.leaky_relu, nn.LeakyReLU)
        or not _fit_heads(conv, call.src, scorer := conv.attn)
    ):
        return None
    src, dst = call.both_ends(conv.feat_drop)
    values = _project(conv, conv.fc_src, src)
    is_shared = call.dst is None and conv.share_weights
    own = call.own(values) if is_shared else _project(conv, conv.fc_dst, dst)
    scoring = partial(_shares, call.graph, conv._num_heads, conv.leaky_relu.negative_slope)
    shares = _dropped(conv, step(scoring, values, own, scorer))
    return _finish(conv, _sum(call, values, shares), dst, shares if get_attention else None)


def dot_gat(conv: Any, graph: dgl.DGLGraph, feat: Any, get_attention: bool = False) -> Any:
    call = Call.of(conv, graph, feat, keep_ids=get_attention)
    # With one node type, DGL's layer overwrites the sources' projection with the destinations'.
    if call is None or (call.dst is not None and len(graph.ntypes) == 1):
        return None
    if call.dst is None:
        own = call.own(values := _project(conv, conv.fc, call.src))
    else:
        values, own = _project(conv, conv.fc_src, call.src), _project(conv, conv.fc_dst, call.dst)
    scoring = partial(_shares, call.graph, conv._num_heads, 1.0)
    shares = step(scoring, values, own * conv._out_feats**-0.5, None)
    out = _sum(call, values, shares).view(len(own), conv._num_heads, conv._out_feats)
    return (out, shares[:, :, None]) if get_attention else out


def agnn(conv: Any, graph: dgl.DGLGraph, feat: Any) -> Tensor | None:
    call, beta = Call.of(conv, graph, feat), conv.beta
    if call is None or call.ends_collide or not fits(call.src, beta) or beta.numel() != 1:
        return None
    if call.dst is not None and call.dst.shape[1] != call.src.shape[1]:
        return None
    theirs, own = call.both_ends(lambda end: functional.normalize(written_out(end), dim=1))
    shares = step(partial(_shares, call.graph, 1, 1.0), theirs, own * beta, None)
    return _sum(call, written_out(call.src), shares)
