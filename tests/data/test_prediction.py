import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import torch

from hogzoo.data import load, load_for_prediction
from hogzoo.errors import DataError
from tests.data.samples import EDGES, NODES, contents, named_edges


@pytest.fixture
def trained(files):
    return load(**files(NODES, EDGES))


@pytest.fixture
def table():
    return pd.read_csv(StringIO(NODES), dtype=str, keep_default_na=False)


def like(trained, *source, **options):
    encoding = json.loads(json.dumps(trained.encoding))
    saved = {"class_names": trained.class_names, "num_classes": trained.num_classes}
    return load_for_prediction(*source, encoding=encoding, **saved, **options)


def test_columns_and_rows_match_by_name(files, trained, table):
    table = table.iloc[::-1, ::-1].rename(columns=str.upper).assign(extra=1)
    data = like(trained, **files(table.to_csv(index=False), EDGES))
    assert contents(data)[:2] == contents(trained)[:2]
    assert (data.splits, data.encoding) == ((), trained.encoding)
    assert "'extra'" in " ".join(data.notes)


def test_new_nodes_leave_the_old_ones_as_they_were(files, trained):
    data = like(trained, **files(NODES + "z,Zed,9000,no,Lima,other\n", EDGES + "z,7\n"))
    assert torch.equal(data.features[:7], trained.features)
    assert data.features[7, 1:].tolist() == [0, 0, 0, 0]
    assert (data.labels[7], data.class_names) == (-1, trained.class_names)
    assert all(word in " ".join(data.notes) for word in ("'Lima'", "of 1 node", "'other'"))


@pytest.mark.parametrize(("label", "expected"), [(None, -1), ("", -1), ("NA", 1)])
def test_labels_and_splits_are_optional(files, trained, table, label, expected):
    table = table.drop(columns="label") if label is None else table.assign(label=label)
    data = like(trained, **files(table.assign(split="odd").to_csv(index=False), EDGES))
    assert data.labels.tolist() == [expected] * 7


def test_direction_is_as_in_training(files, trained):
    assert named_edges(like(trained, **files(NODES, "7,new\n"))) == {("7", "new")}


def test_missing_or_changed_columns_are_errors(files, trained, table):
    with pytest.raises(DataError, match="no column 'city'"):
        like(trained, **files(table.drop(columns="city").to_csv(index=False), EDGES))
    with pytest.raises(DataError, match="row 2: 'old' in column 'age' is not a number"):
        like(trained, **files(table.assign(age="old").to_csv(index=False), EDGES))


def test_a_featureless_graph_may_grow_and_list_only_ids(files):
    trained = load(**files("id,label\n1,a\n2,b\n3,a\n4,b\n", "1,2\n3,4\n"))
    data = like(trained, **files("id\n1\n2\n3\n4\n5\n", "1,2\n3,4\n4,5\n"))
    assert data.features.shape == (5, trained.num_features)
    assert torch.equal(data.features[:2], trained.features[:2])


def test_matrices_need_no_labels(tmp_path):
    demo = load("demo")
    graph = demo.to_dgl()
    del graph.ndata["label"], graph.ndata["val_mask"]
    np.savez(tmp_path / "g.npz", node_features=demo.features, edges=[[0, 1]])
    for source in (graph, tmp_path / "g.npz"):
        data = like(demo, source)
        assert torch.equal(data.features, demo.features)
        assert (data.num_classes, data.labels.max(), data.class_names) == (5, -1, None)
    assert torch.equal(like(demo, "demo").labels, demo.labels)


def test_features_of_another_origin_are_refused(files, trained):
    assert torch.equal(like(trained, trained).features, trained.features)
    with pytest.raises(DataError, match="no column names"):
        like(load("demo"), **files(NODES, EDGES))
    for other in ("demo", load(**files(NODES.replace("41", "42"), EDGES))):
        with pytest.raises(DataError, match="Give the tables themselves"):
            like(trained, other)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 3},
        {"surprise": 1},
        {"features": None},
        {"features": [{"kind": "wide", "names": ["age"], "offsets": [], "scales": [1]}]},
        {"features": [{"kind": "number", "name": "age", "offset": 0, "scale": 0, "fill": 0}]},
    ],
)
def test_a_damaged_encoding_is_refused(trained, change):
    with pytest.raises(DataError, match="damaged, or from a newer hogzoo"):
        load_for_prediction(trained, encoding=trained.encoding | change, class_names=None)


def test_version_1_keeps_its_meaning(files):
    features = [
        {"kind": "category", "name": "city", "categories": ["Rome", "Oslo"]},
        {"kind": "number", "name": "age", "offset": 0.5, "scale": 10, "fill": 20.5},
        {"kind": "flags", "names": ["member"]},
    ]
    paths = files(NODES, EDGES)
    encoding = {"version": 1, "id": "id", "features": features}
    data = load_for_prediction(**paths, encoding=encoding, class_names=["NA"])
    assert data.features[:2].tolist() == [[0, 1, 3, 1], [1, 0, 2, 0]]
    data = load_for_prediction(**paths, encoding=encoding | {"features": []}, class_names=["NA"])
    as_released = [-1.3069, -0.2826, -0.0873, 0.0873, 0.1731, 0.2826]
    np.testing.assert_allclose(data.features[2, ::12], as_released, atol=1e-4)
