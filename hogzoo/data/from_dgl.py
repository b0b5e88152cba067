"""A user's ``DGLGraph`` or DGL data set, which is only read, or a file that DGL saved."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch

from hogzoo.data import keys
from hogzoo.data.arrays import Edges, Nodes, Relation, read_arrays, to_array, with_mask
from hogzoo.data.ogb_folder import SPLIT_PARTS
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError
from hogzoo.graph.bridge import in_any_format

_VALIDATION_EVERY = 5


def read_graph(graph: dgl.DGLGraph, options: ReadOptions, name: str = "DGLGraph") -> RawData:
    return read_arrays(name, *_parts(name, graph), options)


def read_bin(path: Path, options: ReadOptions) -> RawData:
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise DataError(f"{path} is truncated, or was not written by dgl.save_graphs.") from error
    return read_graph(only_graph(str(path), graphs), options, str(path))


def is_dgl_dataset(source: object) -> bool:
    """OGB's class for DGL is not a ``DGLDataset``, but is used as one."""
    is_ogbs = any(kind.__name__ == "DglNodePropPredDataset" for kind in type(source).__mro__)
    return is_ogbs or isinstance(source, dgl.data.DGLDataset)


def read_dgl_dataset(dataset: Any, options: ReadOptions) -> RawData:
    # Not its own name, which could pass for a named data set with other splits.
    name = type(dataset).__name__
    item = only_graph(name, dataset)
    graph, labels = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
    if not isinstance(graph, dgl.DGLGraph):
        raise DataError(f"{name}: its item is a {type(graph).__name__}, and not a DGLGraph.")
    nodes, edges = _parts(name, graph)
    if isinstance(labels, Mapping | torch.Tensor):
        for kind, values in _by_type(labels, nodes).items():
            nodes[kind].arrays.setdefault(keys.LABELS[0], to_array(values))
    add_listed_split(name, dataset, nodes)
    held_out = [_hold_out(part.arrays) for part in nodes.values()]
    raw = read_arrays(name, nodes, edges, options)
    note = f"There is no val_mask, so one training node in {_VALIDATION_EVERY} is for validation."
    return replace(raw, notes=(*raw.notes, note)) if raw.splits and any(held_out) else raw


def only_graph(name: str, graphs: Any) -> Any:
    if len(graphs) != 1:
        raise DataError(f"{name}: expected one graph, and there are {len(graphs)}.")
    return graphs[0]


def add_listed_split(name: str, dataset: Any, nodes: dict[str, Nodes]) -> None:
    """OGB's classes keep the split beside the graph."""
    if hasattr(dataset, "get_idx_split"):
        split = dataset.get_idx_split()
        for part, names in zip(SPLIT_PARTS, keys.MASKS, strict=True):
            for kind, ids in _by_type(split[part], nodes).items():
                nodes[kind] = with_mask(nodes[kind], names[0], np.asarray(ids), name)


def _by_type(values: Any, nodes: Mapping[str, Nodes]) -> Mapping[str, Any]:
    return values if isinstance(values, Mapping) else {next(iter(nodes)): values}


def _hold_out(arrays: dict[str, Any]) -> bool:
    """Some of DGL's data sets have only two masks, and their user cannot add the third."""
    train, val, test = (keys.find(arrays, names) for names in keys.MASKS)
    if val or not (train and test) or arrays[train].ndim != 1:
        return False
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(arrays[train]))
    is_drawn = np.isin(np.arange(len(arrays[train])), drawn[::_VALIDATION_EVERY])
    arrays.update({train: arrays[train].astype(bool) & ~is_drawn, keys.MASKS[1][0]: is_drawn})
    return True


def _parts(name: str, graph: dgl.DGLGraph) -> tuple[dict[str, Nodes], dict[Relation, Edges]]:
    if graph.is_block:
        raise DataError(f"{name}: this is a block. Pass the graph that it was sampled from.")
    graph = in_any_format(graph)
    nodes = {
        kind: Nodes(graph.num_nodes(kind), _arrays(graph.nodes[kind].data)) for kind in graph.ntypes
    }
    edges = {}
    for relation in graph.canonical_etypes:
        sources, targets = map(to_array, graph.edges(etype=relation))
        edges[relation] = Edges(sources, targets, _arrays(graph.edges[relation].data))
    return nodes, edges


def _arrays(fields: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    return {str(key): to_array(tensor) for key, tensor in fields.items()}
