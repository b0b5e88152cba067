"""From named arrays on nodes and edges, as DGL, PyG, NumPy and OGB hold them, to one id space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.data import keys
from hogzoo.data.dataset import UNLABELLED, Split
from hogzoo.data.node_ids import stored_ids
from hogzoo.data.options import NO_COLUMN, ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.splits import splits_from_fields
from hogzoo.data.targets import LABELS, NUMERIC_KINDS
from hogzoo.data.wording import listed
from hogzoo.errors import DataError
from hogzoo.kernels.memory import require_memory

ONE_TYPE = "_N"
ONE_RELATION = (ONE_TYPE, "_E", ONE_TYPE)
_BYTES_FOR_A_NODE = 32

Relation = tuple[str, str, str]
"""The type of the sources, a name, and the type of the targets."""


@dataclass(frozen=True, eq=False)
class Nodes:
    count: int
    arrays: dict[str, Any] = field(default_factory=dict)
    """NumPy arrays or SciPy matrices, with a row for each node."""


@dataclass(frozen=True, eq=False)
class Edges:
    sources: np.ndarray
    targets: np.ndarray
    arrays: dict[str, Any] = field(default_factory=dict)


def to_array(tensor: Tensor) -> Any:
    """A NumPy array, or a SciPy matrix for a sparse one."""
    # NumPy has no bfloat16.
    tensor = tensor.detach().cpu().float() if tensor.dtype == torch.bfloat16 else tensor
    if tensor.layout == torch.strided:
        return tensor.numpy(force=True)
    entries = tensor.detach().cpu().to_sparse_coo().coalesce()
    if entries.sparse_dim() != 2 or entries.dense_dim():
        return entries.to_dense().numpy()
    places = tuple(entries.indices().numpy())
    return sp.coo_array((entries.values().float().numpy(), places), tuple(entries.shape))


def read_arrays(
    name: str, nodes: Mapping[str, Nodes], edges: Mapping[Relation, Edges], options: ReadOptions
) -> RawData:
    """Types are numbered in the order given, and their nodes follow each other in that order."""
    counts = [part.count for part in nodes.values()]
    whole = f"{name}, with {sum(counts):,} nodes,"
    require_memory(_BYTES_FOR_A_NODE * sum(counts), whole, "Number the nodes from 0, without gaps.")
    present = list(dict.fromkeys(key for part in nodes.values() for key in part.arrays))
    label_keys = _label_keys(name, present, options)
    features, feature_keys = _features(name, nodes, label_keys, options)
    own = [
        k for k in present if k not in (*label_keys, *feature_keys) and not keys.holds_answers(k)
    ]
    node_data, node_types, unused = _node_data(name, nodes, own, options)
    edge_data, edge_types, notes = _edge_data(name, edges, options)
    for role, found in (("Features", feature_keys), ("Targets", label_keys)):
        notes += [f"{role} are from {listed(found)}."] * any(map(_is_unusual, found))
    if kept := [key for key in dict.fromkeys([*node_data, *edge_data]) if _is_users(key)]:
        notes.append(f"Kept on the graph, for a model that reads them: {listed(kept)}.")
    notes += [f"Not used: {listed(unused)}."] * bool(unused)
    sources, targets = _ends(name, nodes, edges)
    is_split = not (options.predicting or options.protocol)  # else the masks may be anything
    return RawData(
        name=name,
        sources=sources,
        targets=targets,
        features=features,
        labels=_labels(name, nodes, label_keys, options),
        splits=_splits(name, nodes, present) if is_split else None,
        notes=tuple(notes),
        node_ids=stored_ids(node_data, node_types, per_type=len(nodes) > 1),
        task=LABELS if len(label_keys) > 1 else None,
        class_names=tuple(label_keys) if len(label_keys) > 1 else None,
        edge_data=edge_data,
        edge_types=edge_types,
        node_data=node_data,
        node_types=node_types,
    )


def _is_unusual(key: str) -> bool:
    return key not in (*keys.FEATURES[:2], *keys.LABELS[:2])


def _is_users(key: str) -> bool:
    return key != WEIGHT and not key.startswith("_")


def _ends(name: str, nodes: Mapping[str, Nodes], edges: Mapping[Relation, Edges]) -> Any:
    starts = dict(zip(nodes, np.cumsum([0, *(p.count for p in nodes.values())]), strict=False))
    sides: tuple[list[np.ndarray], ...] = [], []
    for (first, relation, last), part in edges.items():
        for side, kind, ids in zip(sides, (first, last), (part.sources, part.targets), strict=True):
            # Past its type's end, an id would be another type's node.
            if len(nodes) > 1 and len(ids) and not 0 <= ids.min() <= ids.max() < nodes[kind].count:
                raise DataError(f"{name}: an edge of {relation!r} names no node of {kind!r}.")
            side.append(ids.astype(np.int64) + starts[kind] if starts[kind] else ids)
    return [_joined(side or [np.empty(0, np.int64)]) for side in sides]


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _stacked(name: str, parts: Mapping[Any, Nodes | Edges], key: str, fill: float) -> np.ndarray:
    """One array for all types, with ``fill`` for those that lack it."""
    found: list[Any] = [part.arrays.get(key) for part in parts.values()]
    found = [array.toarray() if sp.issparse(array) else array for array in found]
    example = next(array for array in found if array is not None)
    if len(found) == 1:
        return example
    blocks = []
    for part, array in zip(parts.values(), found, strict=True):
        shape = part.count if isinstance(part, Nodes) else len(part.sources), *example.shape[1:]
        if array is not None and array.shape != shape:
            raise DataError(f"{name}: a type's {key!r} has shape {array.shape}, and not {shape}.")
        dtype = np.float64 if np.isnan(fill) else example.dtype
        blocks.append(np.full(shape, fill, dtype) if array is None else array)
    return np.concatenate(blocks)


def _label_keys(name: str, present: list[str], options: ReadOptions) -> list[str]:
    given: Sequence[str | None] = options.label_columns(present.__contains__)
    if options.predicting and not set(given) <= set(present):
        return []
    found = [keys.chosen(name, present, key, keys.LABELS) for key in [*given] or [None]]
    if None in found and options.needs_labels:
        raise DataError(
            f"{name}: missing ndata['label'], or node_labels in a file. The nodes have "
            f"{listed(present) or 'no data'}. Name the target with --label."
        )
    return [key for key in found if key is not None]


def _labels(
    name: str, nodes: Mapping[str, Nodes], label_keys: list[str], options: ReadOptions
) -> np.ndarray:
    columns = [_stacked(name, nodes, key, np.nan) for key in label_keys]
    if not sum(part.count for part in nodes.values()):
        raise DataError(f"{name}: there are no nodes.")
    if not columns:
        return np.full(sum(part.count for part in nodes.values()), UNLABELLED)
    labels = columns[0] if len(columns) == 1 else np.column_stack(columns)
    if labels.shape[:1] != (count := sum(part.count for part in nodes.values()),):
        raise DataError(f"{name}: there are {count} nodes, and labels of shape {labels.shape}.")
    return labels


def _features(
    name: str, nodes: Mapping[str, Nodes], label_keys: list[str], options: ReadOptions
) -> tuple[Any, list[str]]:
    """Each type has its own columns, and then a column that marks its nodes."""
    given = keys.chosen(name, {k for p in nodes.values() for k in p.arrays}, options.features, ())
    found: dict[str, str] = {}
    for kind, part in nodes.items():
        free = [key for key in part.arrays if key not in label_keys]
        if key := given if given in free else keys.find(free, keys.FEATURES):
            found[kind] = key
        elif options.features != NO_COLUMN and (options.saved is None or options.saved.features):
            _refuse_unused_matrix(name, {key: part.arrays[key] for key in free})
    if not found or (options.features == NO_COLUMN and not given):
        return None, []
    used = list(dict.fromkeys(found.values()))
    if len(nodes) == 1:
        return next(iter(nodes.values())).arrays[used[0]], used
    blocks = []
    for kind, part in nodes.items():
        own = part.arrays[found[kind]] if kind in found else np.empty((part.count, 0))
        own = own[:, None] if own.ndim == 1 else own
        if own.ndim != 2 or own.shape[0] != part.count:
            raise DataError(f"{name}: the {part.count} {kind!r} nodes have features {own.shape}.")
        blocks.append(own)
    return _side_by_side(name, blocks), used


def _refuse_unused_matrix(name: str, arrays: Mapping[str, Any]) -> None:
    for key, array in arrays.items():
        is_matrix = array.ndim == 2 and (array.dtype.kind == "f" or array.shape[1] > 1)
        if is_matrix and array.dtype.kind in NUMERIC_KINDS and not keys.holds_answers(key):
            raise DataError(
                f"{name}: there are no features, but there is a matrix {key!r} of shape "
                f"{array.shape}. To use it, call it 'feat' or pass --features {key}; "
                "to do without features, pass --features none."
            )


def _side_by_side(name: str, blocks: list[Any]) -> Any:
    counts, widths = np.array([block.shape for block in blocks]).T
    kinds = np.repeat(np.arange(len(blocks)), counts)
    if any(map(sp.issparse, blocks)):
        marks = sp.identity(len(blocks), np.float32, "csr")[kinds]
        return sp.hstack([sp.block_diag(blocks, dtype=np.float32), marks])
    shape = len(kinds), widths.sum() + len(blocks)
    require_memory(4 * shape[0] * shape[1], f"The features of {name}", "Give sparse features.")
    features = np.zeros(shape, np.float32)
    for block, bottom, right in zip(blocks, counts.cumsum(), widths.cumsum(), strict=True):
        features[bottom - block.shape[0] : bottom, right - block.shape[1] : right] = block
    features[np.arange(len(kinds)), widths.sum() + kinds] = 1
    return features


def _splits(name: str, nodes: Mapping[str, Nodes], present: list[str]) -> tuple[Split, ...] | None:
    names = [keys.find(present, part) or part[0] for part in keys.MASKS]
    masks = {key: _stacked(name, nodes, key, 0).T for key in names if key in present}
    if len(masks) == len(names) and masks[names[2]].ndim == 1 and masks[names[0]].ndim == 2:
        masks[names[2]] = np.tile(masks[names[2]], (len(masks[names[0]]), 1))  # one for all splits
    return splits_from_fields(name, masks, names, sum(part.count for part in nodes.values()))


def with_mask(nodes: Nodes, key: str, ids: np.ndarray, name: str) -> Nodes:
    """With a mask under ``key``, made from a list of nodes, or from a row for each split."""
    if ids.size and (ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < nodes.count):
        raise DataError(f"{name}: a split has ids outside 0 to {nodes.count - 1}.")
    rows = ids.astype(np.int64).reshape(1, -1) if ids.shape[1:] in ((), (1,)) else ids
    mask = np.zeros((len(rows), nodes.count), bool)
    np.put_along_axis(mask, rows, True, 1)
    return replace(nodes, arrays=nodes.arrays | {key: mask[0] if len(rows) == 1 else mask.T})


def _own(name: str, parts: Mapping[Any, Any], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the arrays that can be one tensor."""
    data = {}
    for key in names:
        arrays = [part.arrays[key] for part in parts.values() if key in part.arrays]
        is_plain = all(not sp.issparse(a) and a.dtype.kind in NUMERIC_KINDS for a in arrays)
        if is_plain and len({array.shape[1:] for array in arrays}) == 1:
            column = _stacked(name, parts, key, 0)
            # torch has no wider unsigned types, and only this machine's byte order.
            is_wide = column.dtype.kind == "u" and column.itemsize > 1
            data[key] = column.astype(np.int64 if is_wide else column.dtype.name, copy=False)
    return data


def _types(
    name: str, parts: Mapping[Any, Any], given: str | None, names: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """Types from an array. DGL's own numbers stay, because the user's module may read them."""
    (part,) = parts.values()
    fit = [k for k, array in part.arrays.items() if array.shape[1:] in ((), (1,)) or k == given]
    if (key := keys.chosen(name, fit, given, names)) is None:
        return None
    column = part.arrays[key].ravel()
    if len(column) != (part.count if isinstance(part, Nodes) else len(part.sources)):
        raise DataError(
            f"{name}: {key!r} needs one type in each row, not {part.arrays[key].shape}."
        )
    if key == dgl.ETYPE and column.dtype.kind in "iu" and column.min(initial=0) >= 0:
        count = int(column.max(initial=0)) + 1
        if count <= max(len(column), 2**16):
            return column.astype(np.int64), tuple(map(str, range(count)))
    values, codes = np.unique(column, return_inverse=True)
    return codes.astype(np.int64), tuple(str(value).removesuffix(".0") for value in values)


def _node_data(
    name: str, nodes: Mapping[str, Nodes], own: list[str], options: ReadOptions
) -> tuple[dict[str, np.ndarray], tuple[str, ...] | None, list[str]]:
    counts = [part.count for part in nodes.values()]
    data = _own(name, nodes, own)
    data = {key: array for key, array in data.items() if array.shape[:1] == (sum(counts),)}
    unused = [key for key in own if key not in data]
    data.pop(dgl.NTYPE, None)
    if len(nodes) > 1:
        types: Any = np.repeat(np.arange(len(nodes)), counts), tuple(nodes)
        # As dgl.to_homogeneous numbers them, but a subgraph's own numbers stay.
        numbers = [part.arrays.get(dgl.NID, np.arange(part.count)) for part in nodes.values()]
        data[dgl.NID] = np.concatenate(numbers).astype(np.int64)
    else:
        (part,) = nodes.values()
        free = Nodes(part.count, {key: part.arrays[key] for key in own})
        types = _types(name, {ONE_TYPE: free}, options.node_type, keys.NODE_TYPES)
    if types:
        data[dgl.NTYPE] = types[0]
    return data, types and types[1], unused


def _edge_data(
    name: str, edges: Mapping[Relation, Edges], options: ReadOptions
) -> tuple[dict[str, np.ndarray], tuple[str, ...] | None, list[str]]:
    present = list(dict.fromkeys(key for part in edges.values() for key in part.arrays))
    own = [k for k in present if k not in (WEIGHT, dgl.ETYPE) and not keys.holds_answers(k)]
    data = _own(name, edges, own)
    notes = []
    if options.weight != NO_COLUMN and (
        key := keys.chosen(name, present, options.weight, keys.WEIGHTS)
    ):
        data[WEIGHT] = _stacked(name, edges, key, 1)
        notes += [f"Edge weights are from {key!r}."] * (key != WEIGHT)
    types = None
    if len(edges) == 1:
        types = _types(name, edges, options.edge_type, keys.EDGE_TYPES)
    elif edges and options.edge_type != NO_COLUMN:
        short = [relation for _, relation, _ in edges]
        names = short if len(set(short)) == len(short) else map(":".join, edges)
        counts = [len(part.sources) for part in edges.values()]
        types = np.repeat(np.arange(len(edges)), counts), tuple(names)
    if types:
        data[dgl.ETYPE] = types[0]
    return data, types[1] if types else None, notes
