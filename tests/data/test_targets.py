"""What the target is, in tables and in arrays."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from hogzoo.data import load, load_for_prediction
from hogzoo.errors import DataError

EDGE = pd.DataFrame({"source": [0], "target": [1]})
PRICES = np.random.default_rng(0).uniform(-5, 90, 60).round(2)
AGES = np.arange(60) % 30 * 2 + 18


def table(label, **columns):
    return pd.DataFrame({"id": range(len(label)), "label": label, **columns})


def read(label, **options):
    return load(nodes=table(label), edges=EDGE, **options)


def array(labels, **options):
    return load(sp.eye(len(labels)), labels=labels, **options)


@pytest.mark.parametrize("source", [read, array])
def test_fractions_are_regression(source):
    prices = np.append(PRICES, [np.nan, -1])
    data = source(prices)
    assert (data.task.name, data.metric) == ("regression", "r2")
    np.testing.assert_array_equal(data.labels, prices)


def test_a_numeric_label_wins_over_a_column_that_looks_like_classes():
    data = load(nodes=table(PRICES, age=AGES % 4), edges=EDGE)
    assert (data.encoding["label"], data.task.name) == ("label", "regression")


def test_text_among_amounts_is_an_error():
    cells = [*map(str, PRICES), "NA", "pending"]
    with pytest.raises(DataError, match=r"'pending' .* --unlabelled"):
        read(cells)
    assert read(cells, unlabelled="pending").labels[-2:].isnan().all()


@pytest.mark.parametrize("source", [read, array])
def test_many_whole_numbers_are_not_guessed(source):
    with pytest.raises(DataError, match="--task classification or --task regression"):
        source(AGES)
    assert source(AGES, task="regression").labels.tolist() == AGES.tolist()
    assert source(AGES, task="classification").num_classes == 30
    assert source(np.arange(90) % 30).num_classes == 30


@pytest.mark.parametrize("source", [read, array])
@pytest.mark.parametrize(
    "cells",
    [["art", "law|art", "art | law", "law"], [["art"], ["law", "art"], ["art", "law"], ["law"]]],
)
def test_lists_are_several_labels(source, cells):
    data = source(pd.Series([*cells * 15, None]))
    assert (data.task.name, data.class_names) == ("multilabel", ("art", "law"))
    assert data.labels[:4].tolist() == [[1, 0], [1, 1], [1, 1], [0, 1]]
    assert data.labels[-1].isnan().all()


def test_other_separators_are_not_guessed():
    cells = ["art", "art;law", "law"] * 20
    with pytest.raises(DataError, match="--task multilabel"):
        read(cells)
    assert read(cells, task="multilabel").class_names == ("art", "law")
    assert read(cells, task="classification").num_classes == 3
    with pytest.raises(DataError, match="--task multilabel"):
        read(["1", "1,2", "2"] * 20)


def test_several_label_columns():
    nodes = pd.DataFrame({"id": range(60), "art": ["yes", "no"] * 30, "law": [1, 0, None] * 20})
    data = load(nodes=nodes, edges=EDGE, label=["law", "art"])
    assert (data.class_names, data.is_featureless) == (("law", "art"), True)
    np.testing.assert_array_equal(data.labels[:3], [[1, 1], [0, 0], [np.nan, 1]])
    with pytest.raises(DataError, match="not 0 or 1"):
        load(nodes=nodes.assign(law=2), edges=EDGE, label="art,law")


def test_rows_of_labels_in_an_array():
    one_hot = np.eye(3)[np.arange(60) % 3]
    with pytest.raises(DataError, match="one-hot"):
        array(one_hot)
    assert array(one_hot, task="classification").labels[:4].tolist() == [0, 1, 2, 0]
    assert array(1 - one_hot).labels.tolist() == (1 - one_hot).tolist()


def test_a_class_written_as_a_float_is_the_same_class():
    data = read(["0", "1", "01", "0.0", "1.0", "1.00"] * 2)
    assert (data.class_names, data.labels[:6].tolist()) == (("0", "01", "1"), [0, 2, 1, 0, 2, 2])


def test_an_arrays_classes_are_those_that_occur():
    data = array(np.array([1, 2, -1] * 4))
    assert (data.class_names, data.labels[:3].tolist()) == (("1", "2"), [0, 1, -1])
    assert array(np.array([1, 2, 0] * 4), unlabelled=[0]).labels[:3].tolist() == [0, 1, -1]
    assert array(np.array([-1, 1] * 4), unlabelled=[]).class_names == ("-1", "1")


@pytest.mark.parametrize("mark", ["unknown", "-1", "?", "NA", "None"])
@pytest.mark.parametrize("classes", ["ab", "01"])
def test_a_class_that_may_mean_no_label_is_not_guessed(mark, classes):
    cells = [*classes, mark] * 4
    with pytest.raises(DataError, match=r"--unlabelled.* keep it as a class"):
        read(cells)
    assert read(cells, unlabelled=[mark]).labels[:3].tolist() == [0, 1, -1]
    assert read(cells, unlabelled="").num_classes == 3
    assert read([classes[1], mark] * 4).num_classes == 2


@pytest.mark.parametrize("mark", ["NULL", "NaN", "\\N"])
def test_a_databases_gap_is_no_label(mark):
    assert read(["a", "b", mark] * 4).labels[:3].tolist() == [0, 1, -1]


def test_neo4js_one_kind_of_node_is_not_the_target():
    nodes = pd.DataFrame({":ID": range(12), "segment": [*"rgb"] * 4, ":LABEL": "Person"})
    assert load(nodes=nodes, edges=EDGE).encoding["label"] == "segment"


def test_a_numeric_class_after_a_bag_of_words(files):
    words = np.random.default_rng(0).integers(0, 2, (24, 30))
    rows = [[node, *row, node % 4] for node, row in enumerate(words)]
    data = load(**files("\n".join("\t".join(map(str, row)) for row in rows), "0\t1\n"))
    assert data.labels.tolist() == [0, 1, 2, 3] * 6


@pytest.mark.parametrize("label", [PRICES, ["a", "a|b", "b", "c|a"] * 15, ["x", "y"] * 30])
def test_every_task_has_splits_and_is_predicted(label):
    nodes = table(label, size=PRICES[::-1], split=["train"] * 40 + ["test"] * 20)
    data = load(nodes=nodes, edges=EDGE)
    assert [len(part) for part in data.splits[0].parts().values()] in ([27, 13, 20], [28, 12, 20])
    saved = {"encoding": data.encoding, "class_names": data.class_names, "edges": EDGE}
    assert torch.equal(load_for_prediction(nodes=nodes[:2], **saved).labels, data.labels[:2])
    for other in (nodes.drop(columns="label"), nodes.assign(label=None)):
        blank = load_for_prediction(nodes=other, **saved)
        assert (blank.task.name, blank.labels.shape) == (data.task.name, data.labels.shape)
        assert not blank.task.known(blank.labels).any()
