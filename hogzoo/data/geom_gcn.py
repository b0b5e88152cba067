"""The graphs in Geom-GCN's repository, with the ten splits of Pei et al. 2020."""

import pickle
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from hogzoo.data.dataset import Split
from hogzoo.data.matrices import sparse_features
from hogzoo.data.pinned import read_pinned
from hogzoo.data.raw import RawData
from hogzoo.data.splits import split_from_masks

NUM_SPLITS = 10
FILM_WORDS = 932  # its header says 931, which is the last index


def read_webkb(stem: str) -> RawData:
    words, labels = _node_table(stem)
    # Each row is single digits between commas.
    digits = np.stack([np.frombuffer(row, dtype=np.uint8)[::2] for row in words])
    return RawData(stem, *_edges(stem), digits - ord("0"), labels, _splits(stem))


def read_film() -> RawData:
    words, labels = _node_table("film")
    rows = np.repeat(np.arange(len(words)), [row.count(b",") + 1 for row in words])
    columns = np.array(b",".join(words).split(b","), dtype=np.int64)
    present = np.zeros((len(words), FILM_WORDS), dtype=bool)
    present[rows, columns] = True
    return RawData("film", *_edges("film"), present, labels, _splits("film"))


def read_planetoid(stem: str) -> RawData:
    first_rows, test_rows, first_labels, test_labels, neighbours = (
        _PlanetoidUnpickler(
            BytesIO(read_pinned(f"geom-gcn/data/ind.{stem}.{part}")), encoding="latin1"
        ).load()
        for part in ("allx", "tx", "ally", "ty", "graph")
    )
    test_ids = np.array(read_pinned(f"geom-gcn/data/ind.{stem}.test.index").split(), dtype=np.int64)
    node_of_row = np.concatenate([np.arange(len(first_labels)), test_ids])
    num_nodes = len(neighbours)

    rows = scipy.sparse.vstack([first_rows, test_rows]).tocoo()
    shape = (num_nodes, rows.shape[1])
    # Passing through CSR sorts the entries, much faster than torch would.
    words = scipy.sparse.csr_matrix((rows.data, (node_of_row[rows.row], rows.col)), shape).tocoo()
    features = sparse_features(words.row, words.col, words.data, shape)
    labels = np.zeros(num_nodes, dtype=np.int64)
    labels[node_of_row] = np.concatenate([first_labels, test_labels]).argmax(axis=1)
    notes: tuple[str, ...] = ()
    if gaps := num_nodes - len(node_of_row):
        notes = (
            f"{gaps} nodes have no features or label in the files. The fixed splits include them, "
            "so they count as class 0, as in published results.",
        )

    sources = np.repeat(list(neighbours), [len(targets) for targets in neighbours.values()])
    targets = np.fromiter(chain.from_iterable(neighbours.values()), dtype=np.int64)
    return RawData(
        stem, sources, targets, features, labels, _splits(stem), undirected=True, notes=notes
    )


class _PlanetoidUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # The files name a module that SciPy has deprecated.
        return super().find_class("scipy.sparse" if module == "scipy.sparse.csr" else module, name)


def _node_table(stem: str) -> tuple[list[bytes], np.ndarray]:
    """Each node's feature column, unparsed, and the labels, both in id order."""
    lines = read_pinned(f"geom-gcn/new_data/{stem}/out1_node_feature_label.txt").splitlines()
    rows = sorted((line.split(b"\t") for line in lines[1:]), key=lambda row: int(row[0]))
    return [row[1] for row in rows], np.array([int(row[2]) for row in rows])


def _edges(stem: str) -> tuple[np.ndarray, np.ndarray]:
    content = read_pinned(f"geom-gcn/new_data/{stem}/out1_graph_edges.txt")
    sources, targets = np.loadtxt(BytesIO(content), dtype=np.int64, skiprows=1, unpack=True)
    return sources, targets


def _splits(stem: str) -> tuple[Split, ...]:
    # Despite the file names, the shares are 48/32/20.
    archives = (
        np.load(BytesIO(read_pinned(f"geom-gcn/splits/{stem}_split_0.6_0.2_{index}.npz")))
        for index in range(NUM_SPLITS)
    )
    return tuple(
        split_from_masks(masks["train_mask"], masks["val_mask"], masks["test_mask"])
        for masks in archives
    )
