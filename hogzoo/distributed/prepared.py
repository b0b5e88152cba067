"""What a partition holds for a model, and which models it can serve."""

import zlib
from typing import Any

from torch import Tensor

from hogzoo.core import Model, Settings, Sizes
from hogzoo.core.seeding import seeded
from hogzoo.data import Dataset
from hogzoo.data.partitioned import checksum
from hogzoo.errors import SettingError
from hogzoo.graph import KHop, Neighbours
from hogzoo.graph.channels import Channels
from hogzoo.kernels.memory import CPU

_IGNORE_FEATURES = (Channels, KHop, Neighbours)


def key_of(transform: Any, norm: str, labels: Tensor | None = None) -> str:
    """The name of a transform's files, from all that its result depends on."""
    given = repr(transform), "none" if isinstance(transform, _IGNORE_FEATURES) else norm
    known = None if labels is None else checksum(labels)
    return f"{type(transform).__name__.lower()}-{zlib.crc32(repr((*given, known)).encode()):08x}"


def sizes_of(data: Dataset, nodes: int, edges: dict[str, int]) -> Sizes:
    types = (len(names) if names else 1 for names in (data.edge_types, data.node_types))
    return Sizes(data.num_features, data.num_classes, nodes, edges, data.task, *types)


def require_divisible(model: type[Model], config: Settings, data: Dataset) -> None:
    needs = model.needs(config)
    sizes = sizes_of(data, data.num_nodes, dict.fromkeys(needs.relations, 1))
    if needs.whole_graph:
        reason = "does not run on blocks"
    elif needs.transductive:
        reason = "learns something for each node"
    elif needs.after_training:
        reason = "fits a part to every node at once"
    else:
        with seeded(CPU, 0):
            if model(config, sizes).warm_up() is None:
                return
        reason = "warms up on every node at once"
    raise SettingError(
        f"With these settings {model.name} {reason}, so it cannot train on a graph that is divided "
        "among machines. Choose another model, such as hog-gcn or sage."
    )
