"""From edges as a source lists them to a graph with one edge for each pair and type."""

from collections.abc import Mapping

import dgl
import numpy as np
import torch

from hogzoo.core.needs import WEIGHT
from hogzoo.errors import DataError

Ends = tuple[np.ndarray, np.ndarray]
TIME = "_TIME"
"""In ndata and edata, under a split by time: when each node or edge appeared, as float64."""
ADDED = "_ADDED"
"""In ndata, when predicting: the nodes that only the edges name, if there are any."""


def merged_graph(
    name: str,
    ends: Ends,
    num_nodes: int,
    columns: Mapping[str, np.ndarray],
    undirected: bool,
    keeps_ones: bool,
) -> tuple[dgl.DGLGraph, int]:
    """The graph, with ``columns`` as its edata, and how many listed edges were repeats.

    The weights of repeats add up. An undirected pair takes the larger of its two directions.
    Weights that are all one are no weights, unless it ``keeps_ones``.
    """
    ends = check_ends(name, ends, num_nodes)
    columns = _checked(name, ends, columns, keeps_ones)
    types = columns.pop(dgl.ETYPE, None)
    kinds = 1 if types is None else int(types.max(initial=0)) + 1
    if num_nodes**2 * kinds >= 2**63:
        raise DataError(f"{name}: {kinds:,} edge types are too many for {num_nodes:,} nodes.")

    def merged(
        sources: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        keys = edge_keys(sources, targets, num_nodes)
        return _merged(keys if types is None else keys * kinds + types, columns, np.add)

    keys, data = merged(*ends)
    repeats = len(ends[0]) - len(keys)
    if undirected:
        back_keys, back = merged(*ends[::-1])
        both = {key: np.concatenate([data[key], back[key]]) for key in data}
        keys, data = _merged(np.concatenate([keys, back_keys]), both, np.maximum)
    if WEIGHT in data:
        data[WEIGHT] = _single_precision(name, data[WEIGHT])
    if types is not None:
        keys, data[dgl.ETYPE] = np.divmod(keys, kinds)
    # With the subtraction, several times faster than divmod.
    sources, targets = torch.from_numpy(keys // num_nodes), torch.from_numpy(keys)
    graph = dgl.graph((sources, targets.sub_(sources, alpha=num_nodes)), num_nodes=num_nodes)
    graph.edata.update({key: torch.from_numpy(column) for key, column in data.items()})
    return graph, repeats


def check_ends(name: str, ends: Ends, num_nodes: int) -> Ends:
    for ids in ends:
        if len(ids) and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= num_nodes):
            raise DataError(f"{name}: edges must join integer node ids from 0 to {num_nodes - 1}.")
    return ends if len(ends[0]) else (np.empty(0, np.int64), np.empty(0, np.int64))


def _checked(
    name: str,
    ends: Ends,
    columns: Mapping[str, np.ndarray],
    keeps_ones: bool,
) -> dict[str, np.ndarray]:
    count, checked = len(ends[0]), dict(columns)
    for key, column in sorted(columns.items(), key=lambda item: item[0] != WEIGHT):
        if key in (WEIGHT, dgl.ETYPE) and column.shape == (count, 1):
            column = checked[key] = column[:, 0]
        if column.shape[:1] != (count,) or (key in (WEIGHT, dgl.ETYPE) and column.ndim != 1):
            raise DataError(
                f"{name}: there are {count:,} edges, and their {key} has shape {column.shape}."
                + " To leave it out, pass --weight none." * (key == WEIGHT)
            )
    if dgl.ETYPE in checked:
        checked[dgl.ETYPE] = checked[dgl.ETYPE].astype(np.int64, copy=False)
    weights = checked.pop(WEIGHT, None)
    if weights is None or (not keeps_ones and (weights == 1).all()):
        return checked
    if weights.dtype.kind not in "biuf":
        raise DataError(f"{name}: edge weights must be real numbers, not {weights.dtype}.")
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        value = weights[bad[0]]
        advice = "Make the sign an edge type and use absolute values, or shift the weights"
        raise DataError(
            f"{name}: edge {bad[0] + 1:,} of {count:,} has the weight {value:g}, and a weight must "
            f"be finite and not negative. {advice if value < 0 else 'Give each edge a number'}; "
            "or pass --weight none to use no weights."
        )
    return checked | {WEIGHT: weights.astype(np.float64)}


def _single_precision(name: str, weights: np.ndarray) -> np.ndarray:
    # Degrees are sums of weights, and must fit too.
    if weights.sum() > np.finfo(np.float32).max:
        raise DataError(f"{name}: the edge weights are too large for float32. Scale them down.")
    return weights.astype(np.float32)


def _merged(
    keys: np.ndarray, columns: Mapping[str, np.ndarray], weights_by: np.ufunc
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Other columns merge in ways that ignore the order: the mean of floats, else the least."""
    if not columns:
        return distinct(keys), {}
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    data = {key: column[order] for key, column in columns.items()}
    if len(starts) == len(keys):
        return keys, data
    for key, column in data.items():
        if key == WEIGHT:
            data[key] = weights_by.reduceat(column, starts)
        elif key == TIME or column.dtype.kind != "f":
            data[key] = np.fmin.reduceat(column, starts)
        else:
            known = ~np.isnan(column)
            sums = np.add.reduceat(np.where(known, column, 0), starts, dtype=np.float64)
            with np.errstate(invalid="ignore"):
                means = sums / np.add.reduceat(known, starts, dtype=np.int32)
            data[key] = means.astype(column.dtype)
    return keys[starts], data


def edge_keys(sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> np.ndarray:
    """One integer for each edge, which ``divmod(key, num_nodes)`` takes apart."""
    keys = np.multiply(sources, num_nodes, dtype=np.int64, casting="unsafe")
    return np.add(keys, targets, out=keys, dtype=np.int64, casting="unsafe")


def distinct(keys: np.ndarray) -> np.ndarray:
    """``np.unique``, several times faster on millions of integers. Sorts ``keys`` in place."""
    if (keys[1:] > keys[:-1]).all():
        return keys
    keys.sort()
    is_first = np.ones(len(keys), dtype=bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys if is_first.all() else keys[is_first]
