"""The sparse operations of a graph network, as an expert writes them in torch, DGL and PyG."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import dgl
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from benchmarks import pyg

Spread = Callable[[Tensor], Tensor]
SLOPE = 0.2

warnings.filterwarnings("ignore", "Sparse")  # torch's notices that its CSR tensors are in beta


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU, this is several times as fast as torch's own."""
    if values.is_cuda or not rate:
        return torch.nn.functional.dropout(values, rate)
    return values * torch.rand_like(values).ge_(rate).div_(1 - rate)


def ends_of(graph: dgl.DGLGraph, device: torch.device) -> Tensor:
    """PyG's ``edge_index``."""
    return torch.stack(graph.edges()).to(device, torch.int64)


class Layout:
    """A CSR structure with int32 indices, and its transpose. Entries come sorted by row."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        def compressed(major: Tensor, minor: Tensor, size: int) -> tuple[Tensor, Tensor]:
            return pad(major.bincount(minlength=size).cumsum(0), (1, 0)).int(), minor.int()

        assert (rows.diff() >= 0).all()
        self.rows, self.columns, self.shape = rows.long(), columns.long(), shape
        self._order = columns.argsort(stable=True).int()
        self._forward = compressed(rows, columns, shape[0])
        self._backward = compressed(columns, rows[self._order], shape[1])
        self._zeros, self._turned = (
            self.matrix(torch.zeros(len(rows), device=rows.device)),
            (None, None),
        )

    def matrix(self, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(*self._forward, values, self.shape)

    def transposed(self, values: Tensor) -> Tensor:
        if self._turned[0] is not values:
            turned = values.detach().index_select(0, self._order)
            self._turned = (
                values,
                torch.sparse_csr_tensor(*self._backward, turned, self.shape[::-1]),
            )
        return self._turned[1]

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self._zeros, left, right.t(), beta=0).values()

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        return _Times.apply(self, values, dense.contiguous())


class _Times(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Layout, values: Tensor, dense: Tensor) -> Tensor:
        ctx.inputs = layout, values, dense
        return layout.matrix(values) @ dense

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (layout, values, dense), grad = ctx.inputs, grad.contiguous()
        values_grad = layout.dots(grad, dense) if ctx.needs_input_grad[1] else None
        dense_grad = layout.transposed(values) @ grad if ctx.needs_input_grad[2] else None
        return None, values_grad, dense_grad


class _SelfDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Layout, rows: Tensor) -> Tensor:
        ctx.inputs = layout, rows
        return layout.dots(rows, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        layout, rows = ctx.inputs
        return None, torch.addmm(layout.matrix(grad) @ rows, layout.transposed(grad), rows)


class SparseFeatures(NamedTuple):
    layout: Layout
    values: Tensor

    @classmethod
    def if_faster(cls, features: Tensor) -> "Tensor | SparseFeatures":
        if features.count_nonzero() > 0.15 * features.numel():
            return features
        rows, columns = features.nonzero(as_tuple=True)
        return cls(Layout(rows, columns, features.shape), features[rows, columns])

    def __matmul__(self, weight: Tensor) -> Tensor:
        return self.layout.times(self.values, weight)


def input_dropout(x: Tensor | SparseFeatures, rate: float) -> Tensor | SparseFeatures:
    return dropout(x, rate) if torch.is_tensor(x) else x._replace(values=dropout(x.values, rate))


def spread_product(spread: Spread, x: Tensor | SparseFeatures, weight: Tensor) -> Tensor:
    """Aggregating at the narrower width."""
    widens = torch.is_tensor(x) and weight.shape[0] < weight.shape[1]
    return spread(x) @ weight if widens else spread(x @ weight)


class InTorch:
    """torch alone, on a whole graph: CSR products, with every transpose cached."""

    ids = None

    def __init__(self, graph: dgl.DGLGraph, weight: Tensor) -> None:
        self.weight, self.num_dst = weight, graph.num_nodes()
        self.layout = Layout(*ends_of(graph, weight.device).flip(0), (self.num_dst,) * 2)
        self._by_heads: dict[int, Layout] = {}

    def dot(self, rows: Tensor) -> Tensor:
        return _SelfDots.apply(self.layout, rows)

    def sum(self, rows: Tensor) -> Tensor:
        return self.layout.times(self.weight, rows)

    def mean_by(self, weight: Tensor) -> Spread:
        totals = weight.new_zeros(self.num_dst).index_add(0, self.layout.rows, weight)
        inverse = totals.clamp(min=1e-12).reciprocal()[:, None]
        return lambda rows: self.layout.times(weight, rows) * inverse

    def attend(self, values: Tensor, theirs: Tensor, own: Tensor, rate: float) -> Tensor:
        """All heads are one block-diagonal matrix."""
        nodes, heads, width = values.shape
        if heads not in self._by_heads:
            shifts = nodes * torch.arange(heads, device=values.device)[:, None]
            ends = ((end + shifts).flatten() for end in (self.layout.rows, self.layout.columns))
            self._by_heads[heads] = Layout(*ends, (heads * nodes,) * 2)
        layout, theirs, own = self._by_heads[heads], theirs.t().flatten(), own.t().flatten()
        scores = theirs.index_select(0, layout.columns) + own.index_select(0, layout.rows)
        scores, zeros = leaky_relu(scores, SLOPE), torch.zeros_like(own)
        peaks = zeros.scatter_reduce(0, layout.rows, scores.detach(), "amax", include_self=False)
        masses = (scores - peaks.index_select(0, layout.rows)).exp()
        sums = layout.times(dropout(masses, rate), values.transpose(0, 1).reshape(-1, width))
        means = sums / zeros.index_add(0, layout.rows, masses)[:, None]
        return means.view(heads, nodes, width).transpose(0, 1)


class InDGL:
    """DGL's fused operations, on a graph or block."""

    def __init__(self, graph: dgl.DGLGraph, weight: Tensor, ids: Tensor | None = None) -> None:
        self.graph, self.weight, self.ids, self.num_dst = graph, weight, ids, graph.num_dst_nodes()

    def dot(self, rows: Tensor) -> Tensor:
        return dgl.ops.u_dot_v(self.graph, rows, rows[: self.num_dst]).squeeze(1)

    @cached_property
    def _scales(self) -> tuple[Tensor | None, Tensor]:
        """GCN's and GraphSAGE's weights as factors on nodes, since only plain sums use libxsmm."""
        inverse = self.graph.in_degrees().clamp(min=1).reciprocal()[:, None]
        is_mean = torch.allclose(inverse[self.graph.edges()[1].long(), 0], self.weight)
        return (None, inverse) if is_mean else (inverse.sqrt(),) * 2

    def sum(self, rows: Tensor) -> Tensor:
        before, after = self._scales
        return dgl.ops.copy_u_sum(self.graph, rows if before is None else before * rows) * after

    def mean_by(self, weight: Tensor) -> Spread:
        inverse = dgl.ops.copy_e_sum(self.graph, weight).clamp(min=1e-12).reciprocal()[:, None]
        return lambda rows: dgl.ops.u_mul_e_sum(self.graph, rows, weight) * inverse

    def attend(self, values: Tensor, theirs: Tensor, own: Tensor, rate: float) -> Tensor:
        scores = leaky_relu(dgl.ops.u_add_v(self.graph, theirs, own), SLOPE)
        shares = dropout(dgl.ops.edge_softmax(self.graph, scores), rate)
        return dgl.ops.u_mul_e_sum(self.graph, values, shares[:, :, None])


class InPyG(pyg.nn.MessagePassing):
    """HOG-GCN's operations on an ``edge_index``, as learned edge weights need."""

    def __init__(self, graph: dgl.DGLGraph, weight: Tensor) -> None:
        super().__init__(aggr="sum")
        self.edge_index = ends_of(graph, weight.device)
        self.weight, self.ids, self.num_dst = weight, None, graph.num_nodes()

    def dot(self, rows: Tensor) -> Tensor:
        sources, destinations = self.edge_index
        return (rows.index_select(0, sources) * rows.index_select(0, destinations)).sum(1)

    def mean_by(self, weight: Tensor) -> Spread:
        totals = pyg.utils.scatter(weight, self.edge_index[1], dim_size=self.num_dst).clamp(
            min=1e-12
        )
        return lambda rows: self.propagate(self.edge_index, x=rows, weight=weight) / totals[:, None]

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight[:, None] * x_j
