import math
from dataclasses import replace

import pytest
import torch
from sklearn.metrics import accuracy_score, roc_auc_score

from hogzoo.data import Split, generate, load
from hogzoo.errors import DataError, SettingError


@pytest.fixture(scope="module")
def binary():
    return load(generate(300, 2), metric="roc-auc")


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_accuracy_from_all_rows_or_only_the_scored_ones():
    data = load("demo")
    logits, nodes = noise(1000, 5).requires_grad_(), data.splits[0].val
    expected = accuracy_score(data.labels[nodes], logits[nodes].argmax(1))
    assert data.score(logits, nodes) == data.score(logits[nodes], nodes) == expected
    assert data.score(torch.eye(5).bfloat16()[data.labels], nodes) == 1


@pytest.mark.parametrize("ties", [False, True])
def test_roc_auc_matches_sklearn(binary, ties):
    logits, nodes = noise(300, 2).round() if ties else noise(300, 2), binary.splits[0].val
    probabilities = logits.double().softmax(1)
    expected = roc_auc_score(binary.labels[nodes], probabilities[nodes, 1])
    assert binary.score(logits, nodes) == pytest.approx(expected)
    assert binary.score(probabilities, nodes) == pytest.approx(expected)


def test_guessing_one_class_gets_half(binary):
    assert binary.score(torch.tensor([[1.0, 0.0]]).expand(300, 2), binary.splits[0].val) == 0.5


def test_scoring_nothing_or_the_wrong_shape(binary):
    assert math.isnan(binary.score(noise(300, 2), torch.arange(0)))
    with pytest.raises(SettingError, match="2 columns"):
        binary.score(noise(300, 3), binary.splits[0].val)


def test_the_default_metric_is_one_that_validation_defines(binary):
    labels = torch.zeros(300, dtype=torch.int64)
    labels[[0, 100]] = 1
    one_in_each, none_in_val = (
        Split(*torch.arange(300).tensor_split([n, 200])) for n in (100, 150)
    )
    rare = replace(binary, labels=labels, metric="", splits=(one_in_each,))
    assert load(rare).metric == "average-precision"
    assert load(replace(rare, metric="", splits=(none_in_val,))).metric == "macro-f1"


def test_an_undefined_metric_is_refused_at_load(binary):
    split = binary.splits[0]
    one_class = Split(split.train, split.val[binary.labels[split.val] == 0], split.test)
    with pytest.raises(DataError, match="val set of split 0 has only one class"):
        load(replace(binary, splits=(one_class,)))
    with pytest.raises(DataError, match="needs two classes"):
        load("demo", metric="roc-auc")
    with pytest.raises(SettingError, match="Did you mean 'roc-auc'"):
        load("demo", metric="rocauc")


def test_construction_checks_hand_made_records(binary):
    split = binary.splits[0]
    with pytest.raises(DataError, match="sorted"):
        replace(binary, splits=(replace(split, train=split.train.flip(0)),))
    with pytest.raises(DataError, match="outside 0 to 1"):
        replace(binary, labels=binary.labels + 1)
    with pytest.raises(DataError, match="float32"):
        replace(binary, features=binary.features.double())


def test_a_dataset_loads_as_itself(binary):
    assert load(binary) is binary


def test_to_dgl_is_an_independent_copy(binary, edge_set):
    graph = binary.to_dgl(split=3)
    again = load(graph)
    assert torch.equal(again.features, binary.features)
    assert torch.equal(again.splits[0].test, binary.splits[3].test)
    assert edge_set(again.graph) == edge_set(binary.graph)
    graph.ndata["feat"].zero_()
    graph.add_edges(0, 0)
    assert binary.features.any()
    assert (binary.graph.num_edges(), len(binary.graph.ndata)) == (3000, 0)
    with pytest.raises(SettingError, match="splits 0 to 9"):
        binary.to_dgl(split=10)


def test_repr_is_one_line(binary):
    assert repr(binary) == (
        "Dataset('generated', nodes=300, edges=3000, features=32, classes=2, splits=10, "
        "metric='roc-auc')"
    )
