"""Between DGL graphs, SciPy matrices and the kernels' CSR tensors."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import TypeVar

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from dgl._sparse_ops import _gspmm
from dgl.heterograph import DGLBlock
from dgl.heterograph_index import create_unitgraph_from_csr

from hogzoo.errors import SettingError
from hogzoo.kernels import CSR
from hogzoo.kernels.autograd import is_compiling, run_when_compiling
from hogzoo.kernels.csr import MAX_ENTRIES
from hogzoo.kernels.memory import CPU

T = TypeVar("T")


def cached_on(graph: dgl.DGLGraph, key: Hashable, build: Callable[[], T]) -> T:
    """``build()``, kept for as long as the graph has this structure."""
    # DGL replaces this index whenever edges or nodes change, so an entry cannot go stale.
    kept = graph._graph._cache
    if ("hogzoo", key) not in kept:
        # Tensors made in inference mode could not be saved for a later backward pass, and those
        # made under torch.func belong to that call.
        with torch.inference_mode(False), torch._C._DisableFuncTorch():
            kept["hogzoo", key] = build()
    return kept["hogzoo", key]


@cache
def _takes_last(dtype: torch.dtype, with_libxsmm: bool) -> bool:
    with torch._C._DisableFuncTorch(), CPU:
        index, tied = dgl.graph(([0, 1], [0, 0]))._graph, torch.ones(2, 16, dtype=dtype)
        _, (chosen, _) = _gspmm(index, "copy_lhs", "max", tied, None)
        return bool(chosen[0, 0])


@run_when_compiling
def dgl_takes_last(dtype: torch.dtype) -> bool:
    """Whether DGL's maximum on the CPU is the last of equal values. That varies by processor."""
    return _takes_last(dtype, bool(dgl.is_libxsmm_enabled()))


def in_any_format(graph: dgl.DGLGraph) -> dgl.DGLGraph:
    """The graph without a limit such as ``formats("csc")``, under which even ``edges()`` fails."""
    formats = ["coo", "csr", "csc"]
    return graph if sum(map(len, graph.formats().values())) == 3 else graph.formats(formats)


def csr_of(graph: dgl.DGLGraph, device: torch.device = CPU) -> CSR:
    """A graph's or block's edges by destination, on ``device``."""
    if not is_compiling():
        return _kept_csr(graph, device)
    # The compiler guards what it reads from the cache, so it notices when the edges change.
    _prepare_for_tracing(graph, device)
    return graph._graph._cache["hogzoo", device]


def edge_field(graph: dgl.DGLGraph, name: str) -> torch.Tensor | None:
    """``graph.edata.get(name)`` for one edge type, in a form that ``torch.compile`` can follow."""
    column = graph._edge_frames[0]._columns.get(name)
    return None if column is None else column.data


def _kept_csr(graph: dgl.DGLGraph, device: torch.device) -> CSR:
    def build() -> CSR:
        home = graph.device
        return _sort_by_destination(graph) if device == home else _kept_csr(graph, home).to(device)

    return cached_on(graph, device, build)


@run_when_compiling
def _prepare_for_tracing(graph: dgl.DGLGraph, device: torch.device) -> bool:
    return _kept_csr(graph, device).transposed is not None


def _sort_by_destination(graph: dgl.DGLGraph) -> CSR:
    if len(graph.canonical_etypes) != 1:
        raise SettingError("This graph has several edge types. Pass one of them, as graph[etype].")
    source_type, _, destination_type = graph.canonical_etypes[0]
    rows, columns = graph.num_dst_nodes(destination_type), graph.num_src_nodes(source_type)
    sources, destinations = in_any_format(graph).edges()
    if sources.is_cpu and max(rows, columns, len(sources)) <= MAX_ENTRIES:
        from hogzoo.kernels.cpu.sorting import sort_edges

        arrays = sort_edges(sources.numpy(), destinations.numpy(), rows)
        indptr, indices, order = map(torch.from_numpy, arrays)
        return CSR(indptr, indices, columns, order if len(order) else None)
    sources, destinations = sources.int(), destinations.int()
    edges = torch.arange(len(sources) + 1, device=sources.device)
    grouped = CSR(edges, destinations, rows).transposed
    in_order = bool((destinations.diff() >= 0).all())
    indices = sources.index_select(0, grouped.indices)
    return CSR(grouped.indptr, indices, columns, None if in_order else grouped.order)


def to_dgl(csr: CSR, *, block: bool = False, idtype: torch.dtype = torch.int32) -> dgl.DGLGraph:
    """A graph or block whose edge ids are the slots of ``csr``, which it keeps."""
    arrays = csr.indptr.to(idtype), csr.indices.to(idtype), torch.arange(csr.entries, dtype=idtype)
    if block:
        # What ``dgl.create_block`` builds, without checks that take longer than the sampling.
        formats = ["coo", "csr", "csc"]
        index = create_unitgraph_from_csr(2, csr.columns, csr.rows, *arrays, formats, True)
        graph = DGLBlock(index, (["_N"], ["_N"]), ["_E"])
    else:
        graph = dgl.graph(("csc", arrays), num_nodes=csr.rows, idtype=idtype)
    cached_on(graph, CPU, lambda: csr)
    return graph


def from_scipy(matrix: sp.csr_array) -> tuple[CSR, torch.Tensor]:
    """The structure and float32 values of a matrix whose rows are destinations."""
    matrix = sp.csr_array(matrix)
    matrix.sum_duplicates()
    indptr = torch.from_numpy(matrix.indptr.astype(np.int64, copy=False))
    indices = torch.from_numpy(matrix.indices.astype(np.int32, copy=False))
    values = torch.from_numpy(matrix.data.astype(np.float32, copy=False))
    return CSR(indptr, indices, matrix.shape[1]), values
