"""A power-law graph of any size, written a part at a time in DGL's OnDiskDataset layout."""

from pathlib import Path
from typing import IO

import numpy as np
import yaml
from numpy.lib import format as npy

CLASSES = 10
_AT_ONCE = 1 << 18
_SAME_CLASS = 0.7


def _header(file: IO[bytes], dtype: str, shape: tuple[int, ...]) -> None:
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})


def _edges(path: Path, nodes: int, edges: int, rng: np.random.Generator) -> None:
    """Sources are uniform, and in-degrees have a tail of exponent 2.5. v's class is v % CLASSES."""
    groups = nodes // CLASSES
    shuffled = rng.permutation(groups)  # so that hubs are not neighbours in the files
    with path.open("wb") as file:
        _header(file, "<i8", (2, edges))
        start = file.tell()
        for first in range(0, edges, _AT_ONCE):
            count = min(_AT_ONCE, edges - first)
            sources = rng.integers(nodes, size=count)
            classes = np.where(
                rng.random(count) < _SAME_CLASS,
                sources % CLASSES,
                rng.integers(CLASSES, size=count),
            )
            targets = shuffled[(groups * rng.random(count) ** 3).astype(int)] * CLASSES + classes
            for side, ends in enumerate((sources, targets)):
                file.seek(start + 8 * (side * edges + first))
                file.write(ends.data)


def _features(path: Path, nodes: int, width: int, dtype: str, rng: np.random.Generator) -> None:
    means = (rng.normal(size=(CLASSES, width)) * 0.15 / width**0.5).astype(np.float32) - 0.5
    step = _AT_ONCE * 8 // width
    with path.open("wb") as file:
        _header(file, np.dtype(dtype).str, (nodes, width))
        for first in range(0, nodes, step):
            ids = np.arange(first, min(first + step, nodes))
            rows = rng.random((len(ids), width), np.float32) + means[ids % CLASSES]
            file.write(rows.astype(dtype, copy=False).data)


def generate(folder: Path, nodes: int, edges: int, width: int, labelled: int, dtype: str) -> None:
    """The labelled nodes are split 60/20/20."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    _edges(folder / "edges.npy", nodes, edges, rng)
    _features(folder / "feat.npy", nodes, width, dtype, rng)
    sets = np.split(rng.choice(nodes, labelled, False), [labelled * 6 // 10, labelled * 8 // 10])
    task: dict = {"name": "classes", "num_classes": CLASSES}
    for name, ids in zip(("train_set", "validation_set", "test_set"), sets, strict=True):
        task[name] = [{"data": []}]
        for key, values in (("seed_nodes", ids), ("labels", ids % CLASSES)):
            np.save(folder / (file := f"{name}-{key}.npy"), values)
            task[name][0]["data"].append({"name": key, "format": "numpy", "path": file})
    metadata = {
        "dataset_name": "power-law",
        "graph": {"nodes": [{"num": nodes}], "edges": [{"format": "numpy", "path": "edges.npy"}]},
        "feature_data": [{"domain": "node", "name": "feat", "format": "numpy", "path": "feat.npy"}],
        "tasks": [task],
    }
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
