"""The names under which people keep a graph's arrays, in lower case and best first."""

from collections.abc import Iterable, Sequence

import dgl

from hogzoo.data.options import NO_COLUMN
from hogzoo.data.wording import listed
from hogzoo.errors import DataError

FEATURES = (
    "feat", "node_features", "x", "features", "feature", "feats", "node_feat", "node_feats",
    "node_attr", "attributes", "attr", "attr_matrix", "fea", "h",
)  # fmt: skip
LABELS = (
    "label", "node_labels", "labels", "node_label", "y", "target", "targets", "class", "classes",
    "gnd", "group",
)  # fmt: skip
WEIGHTS = ("weight", "edge_weight", "edge_weights", "weights")
EDGE_TYPES = (dgl.ETYPE.lower(), "edge_type", "edge_types", "etype", "etypes", "rel_type", "type")
NODE_TYPES = (dgl.NTYPE.lower(), "node_type", "node_types", "ntype")
EDGE_LISTS = ("edges", "edge_index", "edge_list", "edgelist")
ADJACENCIES = ("adj", "adj_matrix", "adjacency", "network", "net", "homo", "a", "w", "graph")

_PARTS = (("train", "training"), ("val", "valid", "validation"), ("test", "testing"))
_MASK_FORMS = ("{}_mask", "{}_masks", "mask_{}", "{}mask")
_INDEX_FORMS = ("{}_idx", "idx_{}", "{}_index", "{}_indices", "{}_ids", "{}_nodes", "{}")
MASKS, INDICES = (
    tuple(tuple(form.format(word) for word in words for form in forms) for words in _PARTS)
    for forms in (_MASK_FORMS, _INDEX_FORMS)
)
"""For each of the three sets: as a flag for each node, and as a list of nodes."""


def find(keys: Iterable[str], names: Sequence[str]) -> str | None:
    present = {key.lower(): key for key in sorted(keys)}
    return next((present[name] for name in names if name in present), None)


def chosen(source: str, keys: Iterable[str], given: str | None, names: Sequence[str]) -> str | None:
    """The key that the user named, or else the first of ``names`` that is there."""
    keys = list(keys)
    if given is None:
        return find(keys, names)
    if given not in keys and given != NO_COLUMN:
        raise DataError(f"{source}: there is no {given!r}, only {listed(keys) or 'nothing'}.")
    return given if given in keys else None


def holds_answers(key: str) -> bool:
    """Whether it is named like labels or a split, which no model may read."""
    name = key.lower()
    is_split = name.endswith(("mask", "masks")) or any(name in part for part in MASKS + INDICES)
    return is_split or "label" in name or name in LABELS or name == "split"
