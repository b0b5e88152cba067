from zipfile import ZipFile

import dgl
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import savemat

from hogzoo.data import load
from hogzoo.errors import DataError, SettingError


def write(path, **changes):
    arrays = {"node_features": np.eye(12), "node_labels": np.arange(12) % 3, "edges": [[0, 1]]}
    np.savez(path, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return path


@pytest.mark.parametrize(
    ("name", "edges", "expected"),
    [
        ("g.npz", [[0, 1], [2, 2]], {(0, 1), (1, 0), (2, 2)}),
        ("g_undirected.npz", [[0, 1]], {(0, 1), (1, 0)}),
        ("g_directed.npz", [[0, 1]], {(0, 1)}),
        ("g.npz", [[0, 1], [1, 0], [3, 2]], {(0, 1), (1, 0), (3, 2)}),
        ("g.npz", [], set()),
    ],
)
def test_direction(tmp_path, name, edges, expected, edge_set):
    assert edge_set(load(write(tmp_path / name, edges=edges)).graph) == expected


def test_a_path_is_the_name_and_masks_are_optional(tmp_path, monkeypatch):
    path = write(tmp_path / "texas.npz")
    monkeypatch.chdir(tmp_path)
    data = load("texas.npz")
    assert (data.name, len(data.splits), data.metric) == (path.name, 10, "accuracy")


def test_two_classes_are_scored_by_roc_auc_unless_told_otherwise(tmp_path):
    path = write(tmp_path / "g.npz", node_labels=np.arange(12) % 2)
    assert load(path).metric == "roc-auc"
    assert load(path, metric="accuracy").metric == "accuracy"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": None}, "missing edges"),
        ({"edges": [[0, 1, 2], [1, 2, 3]]}, r"shape \(edges, 2\)"),
        ({"edges": [[0, 12]]}, "from 0 to 11"),
        ({"edges": [[0, 1.5]]}, "integer node ids"),
        ({"node_features": None, "embedding": np.eye(12)}, "a matrix 'embedding'"),
        ({"train_idx": [12]}, "outside 0 to 11"),
        ({"edge_weight": [1, 2]}, r"1 edges, and their weight has shape \(2,\)"),
        ({"node_labels": np.array([{}] * 12)}, "cannot be read"),
        ({"node_features": np.eye(5)}, "a row for each of 12 nodes"),
        ({"train_masks": np.ones((1, 12))}, "missing val_mask and test_mask"),
        (dict.fromkeys(["train_masks", "val_masks", "test_masks"], np.ones(5)), "each of 12 nodes"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        load(write(tmp_path / "g.npz", **changes))


def test_a_truncated_file_is_explained(tmp_path):
    path = write(tmp_path / "g.npz")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="truncated"):
        load(path)


IDS = np.arange(12)
RING = sp.csr_array((IDS + 1.0, (IDS, np.roll(IDS, -1))))


def adjacency(data):
    ends = tuple(ids.numpy() for ids in data.graph.edges())
    return sp.coo_array((data.graph.edata["weight"].numpy(), ends)).toarray()


@pytest.mark.parametrize(
    "split",
    [
        {"train_mask": IDS < 6, "valid_mask": (IDS >= 6) & (IDS < 9), "test_mask": IDS >= 9},
        {"idx_train": IDS[:6], "idx_val": IDS[6:9], "idx_test": IDS[9:]},
    ],
)
def test_other_common_keys(tmp_path, split):
    ends = np.stack(RING.nonzero())  # as many edges as nodes
    edges = {"edge_index": ends, "edge_weight": RING.data, "edge_type": [*"ab" * 6]}
    np.savez(tmp_path / "g.npz", X=np.eye(12), y=IDS % 3, year=IDS, **edges, **split)
    data = load(tmp_path / "g.npz", directed=True)
    np.testing.assert_array_equal(adjacency(data), RING.toarray())
    np.testing.assert_array_equal(data.features, np.eye(12))
    assert [split.val.tolist() for split in data.splits] == [[6, 7, 8]]
    assert (data.edge_types, data.graph.edata[dgl.ETYPE].tolist()) == (("a", "b"), [0, 1] * 6)
    assert set(data.graph.ndata) == {"year"}


def test_matrices_saved_in_parts(tmp_path):
    matrices = {"adj": RING, "attr": sp.csr_array(np.eye(12, 3))}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{key}_{part}": getattr(m, part) for key, m in matrices.items() for part in parts}
    np.savez(tmp_path / "g.npz", labels=IDS % 3, idx_to_node=np.array({}), **arrays)
    data = load(tmp_path / "g.npz")
    np.testing.assert_array_equal(adjacency(data), RING.toarray())
    np.testing.assert_array_equal(data.features.to_dense(), np.eye(12, 3))
    np.savez(tmp_path / "g.npz", labels=IDS % 3, **arrays | {"adj_indices": IDS + 50})
    with pytest.raises(DataError, match="cannot be read"):
        load(tmp_path / "g.npz")


def test_classes_from_one(tmp_path):
    data = load(write(tmp_path / "g.npz", node_labels=IDS % 2 + 1))
    assert (data.class_names, data.metric) == (("1", "2"), "roc-auc")


def test_one_pair_listed_both_ways_gives_no_direction(tmp_path):
    edges = [[1, 0], *([node, node + 1] for node in range(999))]
    labels = np.arange(1000) % 3
    path = write(tmp_path / "g.npz", edges=edges, node_labels=labels, node_features=None)
    assert load(path).graph.num_edges() == 2 * 999


def test_arrays_past_memory_are_refused_from_their_headers(tmp_path):
    path = write(tmp_path / "g.npz", node_features=None)
    header = {"descr": "<f4", "fortran_order": False, "shape": (12, 10**13)}
    with ZipFile(path, "a") as archive, archive.open("node_features.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(SettingError, match="needs about"):
        load(path)


@pytest.mark.parametrize("key", ["Network", "friends"])
def test_matlab(tmp_path, key):
    path = tmp_path / "g.mat"
    savemat(path, {key: RING, "Label": IDS % 3 + 1, "Attributes": np.eye(12, 3), "about": "text"})
    data = load(path)
    np.testing.assert_array_equal(adjacency(data), RING.toarray())
    np.testing.assert_array_equal(data.features, np.eye(12, 3))
    assert (data.labels.tolist(), data.class_names) == ([*IDS % 3], ("1", "2", "3"))


def test_matlab_with_sparse_labels_and_its_faults(tmp_path):
    path, groups = tmp_path / "g.mat", np.stack([IDS % 2, IDS % 3 == 0], 1)
    savemat(path, {"network": RING, "group": sp.csc_array(groups * 1.0)})
    np.testing.assert_array_equal(load(path, metric="accuracy").labels, groups)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="truncated"):
        load(path)
    savemat(path, {"network": RING, "label": IDS % 3, "train_idx": IDS[1:5]})
    with pytest.raises(DataError, match="from 0 or from 1"):
        load(path)
