"""The data's graph with its own ``ndata`` and ``edata``, as a user's module gets it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, cast

import dgl
import numpy as np
import torch
from dgl.frame import Frame
from torch import Tensor

from hogzoo.core import Edges, Relation, Source
from hogzoo.core.needs import WEIGHT
from hogzoo.data.keys import holds_answers
from hogzoo.graph import Neighbours
from hogzoo.graph.bridge import cached_on, csr_of, in_any_format, to_dgl
from hogzoo.kernels import CSR
from hogzoo.kernels.memory import CPU

Direction = Literal["both", "in", "out"]
NORM = "norm"


def type_columns(graph: dgl.DGLGraph) -> list[str]:
    """Edge columns of whole numbers, for which an added edge has no right value."""
    columns = graph.edata.items()
    return [key for key, column in columns if key != dgl.EID and not column.is_floating_point()]


@dataclass(frozen=True)
class NodeIds:
    """A node input: each node's position in the whole graph."""

    def __call__(self, source: Source) -> Tensor:
        return torch.arange(source.graph.num_nodes())

    from_disk = __call__


@dataclass(frozen=True)
class OwnEdges:
    """The data's edges, with any mirrored ones and self-loops.

    ``types`` has the id of the data's edge that each one copies, and one past the last for an added
    loop. The weights are R-GCN's: one over a node's in-edges of that type.
    """

    self_loops: bool | None = None
    direction: Direction | None = None
    reads_types: Callable[[Source], bool] = lambda source: False
    """If so, what is left at None adds no edge."""
    uses_weights = uses_types = True

    def from_disk(self, source: Source) -> Any:
        """There a graph has no fields."""
        from hogzoo.disk.forms import disk_form

        plain = Neighbours("none", self.self_loops is not False, self.direction or "both")
        return cast(Any, disk_form(plain))(source)

    def __call__(self, source: Source) -> Relation:
        graph = source.graph
        is_intact = bool(type_columns(graph)) and self.reads_types(source)
        loops = not is_intact if self.self_loops is None else self.self_loops
        direction = self.direction or ("in" if is_intact else "both")
        key = "own edges", loops, direction
        edges = cached_on(graph, key, lambda: _relation(graph, loops, direction))
        if dgl.ETYPE not in graph.edata:
            return edges
        types = _with_loop(dgl.ETYPE, graph.edata[dgl.ETYPE], -1)[edges.types]
        groups = csr_of(edges.graph).slot_rows * (len(types) + 1) + types.unique(False, True)[1]
        _, group, counts = groups.unique(return_inverse=True, return_counts=True)
        return Relation(edges.graph, 1 / counts[group], types=edges.types)


def _relation(graph: dgl.DGLGraph, loops: bool, direction: Direction) -> Relation:
    u, v = (ends.long().numpy() for ends in in_any_format(graph).edges())
    nodes, origin = graph.num_nodes(), np.arange(len(u))
    parts = [(v, u, origin) if direction == "out" else (u, v, origin)]
    if direction == "both":
        one_way = ~np.isin(v * nodes + u, u * nodes + v)
        parts.append((v[one_way], u[one_way], origin[one_way]))
    if loops:
        bare = np.setdiff1d(np.arange(nodes), u[u == v])
        parts.append((bare, bare, np.full_like(bare, len(u))))
    u, v, origin = map(np.concatenate, zip(*parts, strict=True))
    order, degrees = (v * nodes + u).argsort(kind="stable"), np.bincount(v, minlength=nodes)
    indptr = torch.from_numpy(np.append(0, degrees.cumsum()))
    csr = CSR(indptr, torch.from_numpy(u[order].astype(np.int32)), nodes)
    shares = torch.from_numpy(1 / degrees[v[order]]).float()
    return Relation(to_dgl(csr), shares, types=torch.from_numpy(origin[order]))


def _with_loop(key: str, column: Tensor, loop_type: int) -> Tensor:
    value = loop_type if key == dgl.ETYPE else -1 if key == dgl.EID else column.is_floating_point()
    return torch.cat([column, column.new_full((1, *column.shape[1:]), value)])


@dataclass(frozen=True)
class Fields:
    """A row for each of the data's nodes, and for each of its edges and then an added loop."""

    nodes: Mapping[str, Tensor]
    edges: Mapping[str, Tensor]

    @classmethod
    def of(cls, graph: dgl.DGLGraph, edge_types: int, by_position: bool) -> "Fields":
        """``by_position`` replaces the data's own ids, as DGL's samplers do."""

        def table(own: Mapping[str, Tensor], rows: int, ids: str, types: str) -> dict[str, Tensor]:
            columns = {ids: torch.arange(rows), types: torch.zeros(rows, dtype=torch.int64)}
            hidden = {*filter(holds_answers, own), *[ids] * by_position}
            return columns | {key: own[key] for key in own if key not in hidden}

        edges = table(graph.edata, graph.num_edges(), dgl.EID, dgl.ETYPE)
        edges.setdefault(WEIGHT, torch.ones(graph.num_edges()))
        loop_type = edge_types if dgl.ETYPE in graph.edata else 0
        return cls(
            table(graph.ndata, graph.num_nodes(), dgl.NID, dgl.NTYPE),
            {key: _with_loop(key, column, loop_type) for key, column in edges.items()},
        )

    def attach(self, graph: dgl.DGLGraph, nodes: Tensor, edges: Edges) -> None:
        """Put them on ``graph``, whose sources are the first ``nodes``.

        DGL gathers a column only when it is read, and into a copy that the module may overwrite.
        """
        device = edges.weight.device
        counts = [graph.num_src_nodes(), graph.num_dst_nodes()][: 1 + graph.is_block]
        frames = [Frame(self.nodes).subframe(nodes[:count]).to(device) for count in counts]
        dgl.utils.set_new_frames(graph, node_frames=frames)
        if edges.types is not None:
            frame = Frame(self.edges).subframe(edges.types).to(device)
            if NORM not in frame:
                frame[NORM] = edges.weight[:, None].clone()
            dgl.utils.set_new_frames(graph, edge_frames=[frame])


def for_a_module(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    """With int64 ids, on the device, and with frames of its own."""

    def build() -> dgl.DGLGraph:
        wide = graph.long()
        cached_on(wide, CPU, lambda: csr_of(graph))
        return wide.to(device)

    # `long` returns an int64 graph itself, which must not keep itself alive.
    if graph.idtype == torch.int64:
        return graph.to(device).local_var()
    return cached_on(graph, ("for a module", device), build).local_var()
