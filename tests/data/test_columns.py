"""How the columns of a node table become features, classes and splits."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from hogzoo.data import load
from hogzoo.data.encoding import Encoding
from hogzoo.errors import DataError
from tests.data.samples import EDGES, NODES, contents, with_column

EDGE = "source,target\n0,1\n"
EDGE_FRAME = pd.DataFrame({"source": [0], "target": [1]})


def frame(count=12, **columns):
    return pd.DataFrame({"id": range(count), "label": ["a", "b"] * (count // 2), **columns})


def values_of(data):
    return data.encoding["features"][0]["curve"]["knots"][1:-1]


def test_each_kind_of_column(files):
    data = load(**files(NODES, EDGES))
    ages = data.features[:, 0]
    assert ages[[4, 0, 5, 2, 6, 3]].diff().min() > 0
    assert ages[1] == ages[5]
    assert data.features[:, 1:].T.tolist() == [
        [1, 0, 1, 0, 0, 1, 0],
        [1, 0, 1, 0, 0, 1, 1],
        [0, 1, 0, 0, 1, 0, 0],
        [0, 1, 0, 0, 0, 0, 0],
    ]
    encoding = json.loads(json.dumps(data.encoding))
    assert (encoding["id"], encoding["label"], encoding["ignored"]) == ("id", "label", ["name"])
    assert Encoding.parse(encoding).sources() == ["age", "member", "city", "city", "age"]
    for column in ("id", "name", "age", "member", "city", "label"):
        assert repr(column) in " ".join(data.notes)


def test_labels_play_no_part_in_the_features(files):
    features = load(**files(NODES, EDGES)).features
    assert torch.equal(load(**files(NODES.replace("Rome,NA", "Rome,"), EDGES)).features, features)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["-0.5", "1,234.5", "2", "1e3"], {}),
        (["-0,5", "1.234,5", "2", "1.000"], {}),
        (["\N{MINUS SIGN}0,5", "1\N{NO-BREAK SPACE}234,5", "+2", "1 000"], {}),
        (["($0.50)", "$1,234.50", "$2", "1000 €"], {}),
        (["-50%", "123450%", "200 %", "1000"], {}),
        (["-0,5", "1234,500", "2,000", "1.000"], {"decimal": ","}),
    ],
)
def test_spellings_of_numbers(files, cells, options):
    data = load(**files(with_column("x", cells), EDGE), **options)
    np.testing.assert_allclose(values_of(data), [-0.5, 2, 1000, 1234.5], atol=1e-3)


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_mark_that_could_be_either_is_not_guessed(files, cell):
    paths = files(with_column("x", ["5", cell, "5", "5"]), EDGE)
    with pytest.raises(DataError, match=r"row 3: .* --decimal"):
        load(**paths)
    found = sorted(values_of(load(**paths, decimal=mark)) for mark in ".,")
    assert found == [[1.234, 5], [5, 1234]]


def test_names_and_ids_are_not_features_but_measurements_are():
    distinct = np.arange(12) * 37 + 5
    nodes = frame(
        title=[f"book {n}" for n in distinct], row=range(12), user_id=distinct, pages=distinct,
        empty=None, shelf="top",
    )  # fmt: skip
    encoding = load(nodes=nodes, edges=EDGE_FRAME).encoding
    assert [feature["name"] for feature in encoding["features"]] == ["pages"]


def test_categorical_and_ignore(files):
    paths = files(with_column("grade", ["1", "2", "K", "1"]), EDGE)
    with pytest.raises(DataError, match="--categorical"):
        load(**paths)
    assert load(**paths, categorical=["Grade"]).features.argmax(1).tolist() == [0, 1, 2, 0]
    assert load(**paths, ignore="grade").is_featureless
    with pytest.raises(DataError, match="no column 'grad' for --ignore"):
        load(**paths, ignore=["grad"])


@pytest.mark.parametrize("largest", [1, 4])
def test_bags_of_words_stay_sparse(largest):
    counts = np.eye(12, 150) * largest
    nodes = pd.concat([frame(), pd.DataFrame(counts).add_prefix("w")], axis=1)
    data = load(nodes=nodes, edges=EDGE_FRAME)
    assert data.features.is_sparse
    assert torch.equal(data.features.to_dense(), torch.eye(12, 150))
    assert len(" ".join(data.notes)) < 800


def test_many_categories_are_sparse():
    nodes = frame(400, shop=[f"s{n // 2:03}" for n in range(400)], open=[True, False] * 200)
    features = load(nodes=nodes, edges=EDGE_FRAME).features
    assert features.is_sparse
    assert torch.equal(features.to_dense()[:, :200], torch.eye(200).repeat_interleave(2, 0))


def test_lists_of_numbers_are_used_as_they_are(files):
    vectors = np.arange(8.0).reshape(4, 2)
    assert (
        load(nodes=frame(4, v=list(vectors)), edges=EDGE_FRAME).features.tolist()
        == vectors.tolist()
    )
    cells = [str(vector) for vector in vectors.tolist()]
    assert load(**files(with_column("v", cells), EDGE)).features.tolist() == vectors.tolist()
    with pytest.raises(DataError, match=r"row 5: .* 2 numbers"):
        load(**files(with_column("v", [*cells[:3], "[1]"]), EDGE))


def test_gephis_label_is_a_name():
    nodes = frame(Label=[*"abcdefghijkl"]).rename(columns={"label": "party", "id": "Id"})
    data = load(nodes=nodes, edges=EDGE_FRAME)
    assert (data.encoding["label"], data.is_featureless) == ("party", True)


def test_an_ambiguous_label_lists_the_candidates():
    nodes = frame(colour=[*"rgb"] * 4, size=np.linspace(0, 1, 12)).rename(
        columns={"label": "party"}
    )
    with pytest.raises(DataError, match=r"candidates are 'party', 'colour'\. .* --label"):
        load(nodes=nodes, edges=EDGE_FRAME)
    assert load(nodes=nodes, edges=EDGE_FRAME, label="Colour").class_names == ("b", "g", "r")


def test_a_measurement_is_not_a_class():
    nodes = frame(30, price=np.linspace(0, 1, 30))
    with pytest.raises(DataError, match="not classes"):
        load(nodes=nodes, edges=EDGE_FRAME, label="price", task="classification")


def test_classes_sort_by_value_and_near_spellings_are_pointed_out():
    data = load(nodes=frame(label=["10", "9", "cat", "Cat"] * 3), edges=EDGE_FRAME)
    assert data.class_names == ("9", "10", "Cat", "cat")
    assert any("differ only in spelling: 'Cat', 'cat'" in note for note in data.notes)


def test_random_splits_and_scaling_ignore_row_order():
    nodes = frame(200, size=np.random.default_rng(0).normal(size=200))
    first = load(nodes=nodes, edges=EDGE_FRAME)
    second = load(nodes=nodes.sample(frac=1, random_state=0), edges=EDGE_FRAME)
    assert contents(first) == contents(second)
    assert first.encoding == second.encoding
    assert contents(load(first, split_seed=3)) == contents(load(second, split_seed=3))
    assert first.labels[first.splits[0].train].bincount().tolist() == [48, 48]


def parts(data):
    (split,) = data.splits
    return [nodes.tolist() for nodes in split.parts().values()]


def test_a_split_column_is_honoured(files):
    table = with_column("split", ["train", "Train", "valid", "test", ""]) + "5;;test\n"
    data = load(**files(table, EDGE))
    assert parts(data) == [[0, 1], [2], [3]]
    assert data.is_featureless
    assert "having no label: 1 node" in " ".join(data.notes)
    with pytest.raises(DataError, match=r"row 4: 'train,test' .* overlap"):
        load(**files(table.replace("valid", "train,test"), EDGE))


def test_validation_nodes_come_from_training_if_none_is_marked():
    train, val, test = parts(
        load(nodes=frame(split=["train"] * 8 + ["test"] * 4), edges=EDGE_FRAME)
    )
    assert (sorted(train + val), len(val), test) == ([*range(8)], 2, [8, 9, 10, 11])


def test_mask_columns(files):
    table = "id,label,train_mask,val_mask,test_mask\n0,a,1,0,0\n1,b,1,0,0\n2,a,0,1,0\n3,b,0,0,1\n"
    assert parts(load(**files(table, EDGE))) == [[0, 1], [2], [3]]
    with pytest.raises(DataError, match="row 4: the splits overlap"):
        load(**files(table.replace("0,1,0\n", "0,1,1\n"), EDGE))
