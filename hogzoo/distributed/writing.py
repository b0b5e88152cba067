"""Writing DGL's partition format, and beside it each part of what models need prepared."""

import io
import json
import zlib
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.core import Relation
from hogzoo.data import Dataset
from hogzoo.data import partitioned as layout
from hogzoo.errors import DataError
from hogzoo.kernels import SparseRows, take_rows
from hogzoo.kernels.memory import require_memory
from hogzoo.sampling import ALL
from hogzoo.sampling.blocks import InEdges
from hogzoo.saving.graphs import fingerprint
from hogzoo.saving.tensors import serialised, with_prefix

GRAPH = "graph"
"""DGL's name for the graph, and so for its JSON file."""


class PartitionWriter:
    """Divides the graph at once. The folder is complete after :meth:`finish`."""

    def __init__(self, data: Dataset, parts: int, folder: Path) -> None:
        features = data.features
        if features.is_sparse and not features.values().all():  # parts keep no stored zeros
            data = replace(data, features=features.to_dense().to_sparse())
        self._data, self._folder = data, folder
        self._tables: dict[str, Any] = {}
        self._checksums: dict[str, int] = {}
        self._prepared: dict[str, Any] = {}
        # DGL gives a meaning to some names, and to a slash in any.
        self._edata = {f"field{at}": name for at, name in enumerate(data.graph.edata)}
        self._order, counts = self._divide(parts)
        self._nodes = self._order.split(counts)
        for part in range(parts):
            self._write(
                part, layout.FEATURES, self._dense(data.features, self._nodes[part]).float()
            )

    def _divide(self, parts: int) -> tuple[Tensor, list[int]]:
        """The nodes in the order of DGL's ids, and how many each part has."""
        given = self._data.graph
        graph = dgl.graph(tuple(ids.long() for ids in given.edges()), num_nodes=given.num_nodes())
        graph.edata.update({key: given.edata[name] for key, name in self._edata.items()})
        graph.edata[layout.POSITION] = torch.arange(graph.num_edges())
        trains = torch.zeros(graph.num_nodes(), dtype=torch.int64)
        trains[self._data.split(0).train] = 1
        try:
            if min(graph.num_nodes(), graph.num_edges()) < parts:
                raise IndexError
            with redirect_stdout(io.StringIO()):
                order, _ = dgl.distributed.partition_graph(
                    graph,
                    GRAPH,
                    parts,
                    str(self._folder),
                    balance_ntypes=trains,
                    return_mapping=True,
                )
        except (LookupError, ValueError, dgl.DGLError) as error:
            if isinstance(error, dgl.DGLError) and "notnull" not in str(error):
                raise
            raise self._too_many(parts) from error  # DGL fails in these ways on an empty part
        ranges = json.loads((self._folder / f"{GRAPH}.json").read_text())["node_map"]["_N"]
        return order, [end - start for start, end in ranges]

    def _too_many(self, parts: int) -> DataError:
        return DataError(f"One of {parts} parts of {self._data.name} has no edges. Ask for fewer.")

    def _dense(self, rows: Tensor | SparseRows, nodes: Tensor) -> Tensor:
        size = 4 * len(nodes) * np.prod(rows.shape[1:], dtype=float)
        require_memory(size, "One part's dense rows", "Ask for more parts.")
        if isinstance(rows, Tensor) and rows.is_sparse:
            rows = SparseRows.from_tensor(rows)
        return take_rows(rows, nodes).to_dense()

    def __contains__(self, key: str) -> bool:
        return key in self._prepared

    def add_rows(self, key: str, rows: Tensor | SparseRows) -> None:
        for part, nodes in enumerate(self._nodes):
            self._write(part, f"{key}.rows.npy", self._dense(rows, nodes))
        self._prepared[key] = {}

    def add_relation(self, key: str, relation: Relation) -> None:
        """A part has its nodes' in-edges, in the order that the sampler draws from."""
        table = InEdges.of(relation.graph, relation.adjacent)
        degrees = np.diff(table.indptr)
        starts = accumulate((degrees[nodes.numpy()].sum() for nodes in self._nodes), initial=0)
        for part, (nodes, start) in enumerate(zip(self._nodes, starts, strict=False)):
            at = nodes.numpy()
            bounds, sources, ids, _ = table.pick(at, ALL, 0)
            if not len(ids):
                raise self._too_many(len(self._nodes))
            arrays = {
                "spans": np.stack([start + bounds[:-1], degrees[at], table.near_counts[at]], 1),
                "sources": sources,
                "weights": relation.weight.float().numpy().take(ids, -1).T,
                "ids": ids,
            }
            if relation.types is not None:
                arrays["types"] = relation.types.numpy()[ids]
            for name, array in arrays.items():
                self._write(part, f"{key}.{name}.npy", torch.from_numpy(array))
        self._prepared[key] = {"note": relation.note, "is_typed": relation.types is not None}

    def _write(self, part: int, name: str, rows: Tensor) -> None:
        file, rows = f"part{part}/{name}", rows.contiguous()
        if name == layout.FEATURES:
            dgl.data.save_tensors(str(self._folder / file), {"_N/feat": rows})
        else:
            np.save(self._folder / file, rows.numpy())
        form = {"row": rows.shape[1:], "dtype": str(rows.dtype).removeprefix("torch.")}
        self._tables.setdefault(name, form | {"counts": []})["counts"].append(len(rows))
        self._checksums[file] = layout.checksum(rows)

    def finish(self, models: list[str]) -> None:
        data, folder = self._data, self._folder
        nodes = {"labels": data.labels, "places": self._order.argsort()}
        nodes |= with_prefix("ndata", dict(data.graph.ndata))
        for index, split in enumerate(data.splits):
            nodes |= with_prefix(f"split/{index}", split.parts())
        (folder / layout.NODES).parent.mkdir()
        (folder / layout.NODES).write_bytes(serialised(nodes))
        graphs = (
            f"part{part}/{name}.dgl"
            for part in range(len(self._nodes))
            for name in ("graph", "edge_feat")
        )
        for file in (layout.NODES, *graphs):
            self._checksums[file] = zlib.crc32((folder / file).read_bytes())
        names = {key: getattr(data, key) for key in layout.NAMES}
        record = {
            "format": layout.FORMAT,
            "version": layout.VERSION,
            "fingerprint": fingerprint(data),
            "nodes": [len(each) for each in self._nodes],
            "edges": data.graph.num_edges(),
            "splits": len(data.splits),
            "sparse": data.features.is_sparse,
            "edata": self._edata,
            "models": models,
            "prepared": self._prepared,
            "tables": self._tables,
            "checksums": self._checksums,
            "data": {key: getattr(data, key) for key in layout.PLAIN}
            | {key: None if listed is None else list(listed) for key, listed in names.items()},
        }
        (folder / layout.RECORD).write_text(json.dumps(record))
