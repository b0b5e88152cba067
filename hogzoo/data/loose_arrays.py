"""Telling which of a file's arrays are the edges, and which belong to nodes or to edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from hogzoo.core.needs import WEIGHT
from hogzoo.data import keys
from hogzoo.data.arrays import Edges, Nodes, with_mask
from hogzoo.data.options import ReadOptions
from hogzoo.data.targets import NUMERIC_KINDS
from hogzoo.data.wording import listed
from hogzoo.errors import DataError


def sorted_out(
    name: str, found: Mapping[str, Any], options: ReadOptions, count: int | None = None
) -> tuple[Nodes, Edges]:
    arrays = {key: array for key, array in found.items() if array.ndim}
    if key := keys.find(arrays, keys.EDGE_LISTS):
        edges = _listed_edges(name, key, arrays.pop(key))
    elif key := keys.find(arrays, keys.ADJACENCIES) or _only_square(arrays):
        matrix = arrays.pop(key)
        edges, count = matrix_edges(name, matrix), matrix.shape[0]
    else:
        raise DataError(
            f"{name}: missing edges: an array 'edges' or 'edge_index', or a square matrix such as "
            f"'adj' or 'network'. It has {listed([*found]) or 'no arrays'}."
        )
    is_listed = key.lower() in keys.EDGE_LISTS
    roles = [*options.label_columns(arrays.__contains__), keys.find(arrays, keys.LABELS)]
    roles += [options.features, keys.find(arrays, keys.FEATURES)]
    if count is None:
        count = next((arrays[key].shape[0] for key in roles if key in arrays), None)
    if count is None:
        count = int(max(edges.sources.max(initial=-1), edges.targets.max(initial=-1))) + 1
    nodes = Nodes(count)
    for key, array in arrays.items():
        rows, word = array.shape[0], key.lower()
        is_named = word in (*keys.WEIGHTS, *keys.EDGE_TYPES) or word.startswith("edge")
        is_named |= key in (options.weight, options.edge_type)
        is_for_nodes = key in roles or keys.holds_answers(key)
        if is_listed and not is_for_nodes and rows == len(edges.sources):
            if is_named or rows != count:
                edges.arrays[key] = array
                continue
        elif is_listed and (word in keys.WEIGHTS[1:3] or key == options.weight):
            edges.arrays[key] = array  # its length is refused, unless weights are turned off
            continue
        nodes.arrays[key] = array
    return _with_masks(name, nodes), edges


def matrix_edges(name: str, matrix: Any) -> Edges:
    """A non-zero in row i and column j is an edge from i to j, of that weight."""
    if not _is_square(matrix):
        raise DataError(
            f"{name}: an adjacency matrix is square and holds numbers, "
            f"not {matrix.dtype} of shape {matrix.shape}."
        )
    entries = sp.coo_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)
    present = entries.data != 0
    return Edges(entries.row[present], entries.col[present], {WEIGHT: entries.data[present]})


def _is_square(array: Any) -> bool:
    return array.shape == array.shape[:1] * 2 and array.dtype.kind in NUMERIC_KINDS


def _only_square(arrays: Mapping[str, Any]) -> str | None:
    others = (*keys.FEATURES, *keys.LABELS)
    squares = [k for k, array in arrays.items() if _is_square(array) and k.lower() not in others]
    squares = [key for key in squares if arrays[key].shape[0] > 2]
    return squares[0] if len(squares) == 1 else None


def _listed_edges(name: str, key: str, array: Any) -> Edges:
    if sp.issparse(array) or array.dtype.kind not in NUMERIC_KINDS:
        raise DataError(f"{name}: {key} must be an array of numbers.")
    is_by_row = key.lower() == "edge_index"
    pairs = array.T if is_by_row else array
    if pairs.size and pairs.shape[1:] != (2,):
        wanted = "(2, edges)" if is_by_row else "(edges, 2)"
        raise DataError(f"{name}: {key} must have shape {wanted}, not {array.shape}.")
    if pairs.size and pairs.dtype.kind not in "iu":
        raise DataError(f"{name}: edges must join integer node ids, not {pairs.dtype}.")
    sources, targets = pairs.reshape(-1, 2).T
    return Edges(sources, targets)


def _with_masks(name: str, nodes: Nodes) -> Nodes:
    """Each set as a mask with a row for each node, however it was given."""
    for masks, indices in zip(keys.MASKS, keys.INDICES, strict=True):
        if key := keys.find(nodes.arrays, masks):
            mask = nodes.arrays[key]
            if mask.shape[-1] == nodes.count and (key[-1] == "s" or mask.shape[0] != nodes.count):
                nodes.arrays[key] = mask.T
        elif key := keys.find(nodes.arrays, indices):
            ids = nodes.arrays.pop(key)
            if ids.shape == (nodes.count,) and np.isin(ids, (0, 1)).all():
                nodes.arrays[masks[0]] = ids
            else:
                nodes = with_mask(nodes, masks[0], ids, name)
    return nodes
