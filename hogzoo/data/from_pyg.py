"""PyG's ``Data``, ``HeteroData`` and data sets of one graph, read without importing PyG."""

import sys
from typing import Any

from torch import Tensor

from hogzoo.data.arrays import ONE_RELATION, ONE_TYPE, Edges, Nodes, read_arrays, to_array
from hogzoo.data.from_dgl import add_listed_split, only_graph
from hogzoo.data.loose_arrays import sorted_out
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError


def is_pyg(source: object) -> bool:
    pyg = sys.modules.get("torch_geometric.data")
    return pyg is not None and isinstance(source, pyg.Data | pyg.HeteroData | pyg.Dataset)


def read_pyg(source: Any, options: ReadOptions) -> RawData:
    pyg, name = sys.modules["torch_geometric.data"], f"PyG {type(source).__name__}"
    data = only_graph(name, source) if isinstance(source, pyg.Dataset) else source
    if isinstance(data, pyg.HeteroData):
        nodes = {
            kind: Nodes(data[kind].num_nodes or 0, _arrays(data[kind]))
            for kind in sorted(data.node_types)
        }
        edges = {}
        for relation in sorted(data.edge_types):
            arrays = _arrays(data[relation])
            if "edge_index" not in arrays or not {relation[0], relation[2]} <= nodes.keys():
                raise DataError(f"{name}: {relation} needs an edge_index, and nodes of both types.")
            sources, targets = arrays.pop("edge_index")
            edges[relation] = Edges(sources, targets, arrays)
    else:
        found = sorted_out(name, _arrays(data), options, data.num_nodes)
        nodes, edges = {ONE_TYPE: found[0]}, {ONE_RELATION: found[1]}
    add_listed_split(name, source, nodes)
    return read_arrays(name, nodes, edges, options)


def _arrays(store: Any) -> dict[str, Any]:
    items = store.to_dict().items()
    return {key: to_array(value) for key, value in items if isinstance(value, Tensor)}
