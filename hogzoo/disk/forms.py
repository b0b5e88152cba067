"""What stands for each transform when the graph is on disk.

A transform of your own can offer its form as a method, ``from_disk``, with the same arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from hogzoo.disk.inputs import DiskVotes, disk_roles
from hogzoo.disk.pairs import DiskPairs
from hogzoo.disk.relations import DiskChannels, DiskNeighbours
from hogzoo.graph import KHop, Neighbours
from hogzoo.graph.channels import Channels
from hogzoo.graph.folds import Folds, SpreadLabels
from hogzoo.graph.roles import Roles

_OF_STRUCTURE: dict[type, Callable[..., Any]] = {
    Neighbours: DiskNeighbours,
    Channels: DiskChannels,
    KHop: DiskPairs,
    Roles: disk_roles,
}


def disk_form(transform: Any) -> Callable[..., Any] | None:
    """None for a transform that needs the whole graph, or all the features, in memory."""
    kind = type(transform)
    if kind in _OF_STRUCTURE:
        return lambda source: _OF_STRUCTURE[kind](source.graph, transform)
    if kind is SpreadLabels:
        return partial(DiskVotes, transform)
    return transform if kind is Folds else getattr(transform, "from_disk", None)
