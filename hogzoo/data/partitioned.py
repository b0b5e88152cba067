"""Reading a folder that ``hogzoo partition`` wrote: whole, or as one machine of several does."""

import json
import os
import zlib
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.data.dataset import Dataset, Reference, Split
from hogzoo.errors import DataError, SettingError
from hogzoo.kernels.memory import require_memory

FORMAT, VERSION = "hogzoo-partition", 1
RECORD, NODES = "hogzoo/partition.json", "hogzoo/nodes.safetensors"
FEATURES = "node_feat.dgl"
POSITION = "position"
"""In the parts' edata, each edge's id in the data."""
NAMES = ("notes", "node_ids", "class_names", "edge_types", "node_types")
PLAIN = ("name", "num_classes", "metric", "ogb_evaluator", "encoding")
"""The fields of a ``Dataset`` that the record holds as lists, and as they are."""


def is_partition(path: Path) -> bool:
    return (path / RECORD).is_file()


def machines() -> int:
    """How many ``torchrun`` has joined."""
    return int(os.environ.get("GROUP_WORLD_SIZE", "1"))


def checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.contiguous().numpy().data)


class PartitionFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.record: dict[str, Any] = json.loads((path / RECORD).read_bytes())
            found = self.record["format"], self.record["version"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise self._damaged(RECORD) from error
        if found != (FORMAT, VERSION):
            raise DataError(f"{path} was partitioned by a newer hogzoo. Install that one.")
        self.node_counts: list[int] = self.record["nodes"]
        self.parts = len(self.node_counts)

    @cached_property
    def nodes(self) -> dict[str, Tensor]:
        """What every machine holds of every node: labels, splits and ``places``, DGL's ids."""
        import safetensors.torch

        return safetensors.torch.load(self._checked(NODES).read_bytes())

    def read(self, part: int, name: str, into: Tensor | None = None) -> Tensor:
        """One part of a table, as a memory map unless it goes ``into`` a tensor."""
        file, shape = f"part{part}/{name}", self.shape(name, part)
        dtype = np.dtype(self.record["tables"][name]["dtype"])
        try:
            with (self.path / file).open("rb") as stream:
                # A file of DGL's or NumPy's with one array ends in its bytes.
                start = stream.seek(-prod(shape) * dtype.itemsize, os.SEEK_END)
                if into is None:
                    into = torch.from_numpy(np.memmap(stream, dtype, "c", start, shape))
                else:
                    stream.readinto(into.numpy().data)
        except OSError as error:
            raise self._damaged(file) from error
        if checksum(into) != self.record["checksums"][file]:
            raise self._damaged(file)
        return into

    def counts(self, name: str) -> list[int]:
        """A table's rows in each part."""
        return self.record["tables"][name]["counts"]

    def shape(self, name: str, part: int | None = None) -> tuple[int, ...]:
        rows = sum(self.counts(name)) if part is None else self.counts(name)[part]
        return rows, *self.record["tables"][name]["row"]

    def dtype(self, name: str) -> torch.dtype:
        return getattr(torch, self.record["tables"][name]["dtype"])

    def _checked(self, file: str) -> Path:
        path = self.path / file
        if not path.is_file() or zlib.crc32(path.read_bytes()) != self.record["checksums"][file]:
            raise self._damaged(file)
        return path

    def _damaged(self, file: str) -> DataError:
        return DataError(
            f"{self.path / file} is missing, damaged or from another partition. Copy it again."
        )

    def _under(self, prefix: str) -> dict[str, Tensor]:
        found = self.nodes.items()
        return {name.removeprefix(prefix): t for name, t in found if name.startswith(prefix)}

    @cached_property
    def splits(self) -> tuple[Split, ...]:
        return tuple(Split(**self._under(f"split/{i}/")) for i in range(self.record["splits"]))

    def _fields(self) -> dict[str, Any]:
        given = self.record["data"]
        names = {key: None if given[key] is None else tuple(given[key]) for key in NAMES}
        return given | names | {"labels": self.nodes["labels"], "splits": self.splits}

    def whole(self) -> Dataset:
        """The data that was partitioned, in memory."""
        shape, order = self.shape(FEATURES), self.nodes["places"].argsort()
        require_memory(
            4 * shape[0] * shape[1] + 64 * self.record["edges"],
            f"Opening all of {self.path}",
            f"Train on it with torchrun, on {self.parts} machines.",
        )
        features, ends, fields = torch.empty(shape), [], []
        for part, nodes in enumerate(order.split(self.node_counts)):
            features.numpy()[nodes.numpy()] = self.read(part, FEATURES).numpy()
            graph = dgl.load_graphs(str(self._checked(f"part{part}/graph.dgl")))[0][0]
            inner = torch.stack(graph.edges())[:, graph.edata["inner_edge"].bool()]
            ends.append(order[graph.ndata[dgl.NID][inner]])
            found = dgl.data.load_tensors(str(self._checked(f"part{part}/edge_feat.dgl")))
            fields.append({key.partition("/")[2]: values for key, values in found.items()})
        joined = {key: torch.cat([each[key] for each in fields]) for key in fields[0]}
        positions = joined.pop(POSITION).argsort()
        graph = dgl.graph(tuple(torch.cat(ends, 1)[:, positions]), num_nodes=shape[0])
        graph.ndata.update(self._under("ndata/"))
        graph.edata.update({self.record["edata"][key]: joined[key][positions] for key in joined})
        features = features.to_sparse() if self.record["sparse"] else features
        return Dataset(graph=graph, features=features, **self._fields())

    def divided(self) -> "DividedDataset":
        graph = dgl.graph(([], []), num_nodes=sum(self.node_counts))
        graph.edata.update({name: torch.zeros(0) for name in self.record["edata"].values()})
        features: Any = _OnOtherMachines(self.shape(FEATURES))
        reference = Reference(self.path, fingerprint=self.record["fingerprint"])
        parts = {"graph": graph, "features": features, "reference": reference}
        return DividedDataset(partition=self, **parts, **self._fields())


@dataclass(frozen=True)
class _OnOtherMachines:
    shape: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise SettingError("On several machines, partitioned data serves only to train.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DividedDataset(Dataset):
    """The labels and splits. The graph has no edges, and the features have only a shape."""

    partition: PartitionFolder

    def _check_features(self) -> None:
        """``hogzoo partition`` has."""


def read_partition(path: Path, options: object) -> Dataset:
    folder = PartitionFolder(path)
    return folder.divided() if machines() > 1 else folder.whole()
