"""What stands for each transform when the graph is on disk.

A transform of your own can offer its form as a method, ``from_disk``, with the same arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from hogzoo.disk.inputs import DiskLinks, DiskVotes, disk_roles
from hogzoo.disk.pairs import DiskPairs
from hogzoo.disk.relations import DiskChannels, DiskNeighbours, DiskTypedNeighbours, HeldRelation
from hogzoo.graph import KHop, Neighbours
from hogzoo.graph.channels import Channels
from hogzoo.graph.folds import Folds, SpreadLabels
from hogzoo.graph.nearest import SimilarNodes
from hogzoo.graph.roles import Roles
from hogzoo.graph.rows import AdjacencyRows
from hogzoo.graph.typed import NodeTypes, TypedNeighbours

_OF_STRUCTURE: dict[type, Callable[..., Any]] = {
    Neighbours: DiskNeighbours,
    Channels: DiskChannels,
    KHop: DiskPairs,
    Roles: disk_roles,
    TypedNeighbours: DiskTypedNeighbours,
    AdjacencyRows: lambda graph, rows: DiskLinks(
        DiskNeighbours(graph, rows.neighbours), graph.num_nodes()
    ),
}


def disk_form(transform: Any) -> Callable[..., Any] | None:
    """None for a transform that needs the whole graph, or all the features, in memory."""
    kind = type(transform)
    if kind in _OF_STRUCTURE:
        return lambda source: _OF_STRUCTURE[kind](source.graph, transform)
    if kind is SpreadLabels:
        return partial(DiskVotes, transform)
    if kind is SimilarNodes:
        return lambda source: HeldRelation(transform(source))
    if kind in (Folds, NodeTypes):
        return transform
    return getattr(transform, "from_disk", None)
