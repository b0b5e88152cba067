"""Every task, from tables to a file of predictions."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from sklearn import metrics

import hogzoo
from hogzoo import HogzooError
from hogzoo.cli.main import main

QUICK = {"epochs": 40, "device": "cpu"}


def tables(kind, count=400):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, count))
    targets = {
        "rare": np.where(a + 0.6 * rng.normal(size=count) > 1.7, "fraud", "ok"),
        "number": 1e9 + 1000.5 * a + 50 * rng.normal(size=count),
        "labels": [
            "|".join(["art"] * (x > 0) + ["law"] * (y > 0) + ["any"])
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ],
    }
    split = np.array(["train", "train", "val", "test"])[np.arange(count) % 4]
    nodes = pd.DataFrame(
        {"id": range(count), "a": a, "b": b, "label": targets[kind], "split": split}
    )
    return {
        "nodes": nodes,
        "edges": pd.DataFrame(rng.integers(count, size=(800, 2)), columns=["source", "target"]),
    }


def saved_table(run, folder):
    run.save(folder)
    table = hogzoo.predict(folder).table().to_frame()
    pd.testing.assert_frame_equal(table, hogzoo.predict(run).table().to_frame())
    return table


def test_a_rare_class_is_scored_by_precision_and_flagged(tmp_path):
    given = tables("rare")
    run = hogzoo.train("mlp", hogzoo.load(**given), metrics=["macro-f1"], **QUICK)
    table, nodes = saved_table(run, tmp_path), given["nodes"]
    is_fraud, test, val = (
        nodes["label"] == "fraud",
        nodes["split"] == "test",
        nodes["split"] == "val",
    )
    assert run.data.metric == "average-precision"
    assert run.test_score == pytest.approx(
        metrics.average_precision_score(is_fraud[test], table["fraud"][test])
    )
    assert run.record.guessing == pytest.approx(is_fraud[test].mean())
    flagged = table["prediction"] == "fraud"
    best = max(
        metrics.f1_score(is_fraud[val], table["fraud"][val] >= cut)
        for cut in table["fraud"][val].nlargest(30)
    )
    assert metrics.f1_score(is_fraud[val], flagged[val]) == pytest.approx(best)
    expected = metrics.f1_score(is_fraud[test], flagged[test], average="macro")
    assert run.scores["macro-f1"]["test"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["r2", "rmse"])
def test_numbers_come_back_in_their_own_units(metric, tmp_path):
    given = tables("number")
    run = hogzoo.train("sage", hogzoo.load(**given, metric=metric), metrics=["mae"], **QUICK)
    table, test = saved_table(run, tmp_path), given["nodes"]["split"] == "test"
    assert list(table) == ["id", "prediction"]
    error = (table["prediction"] - given["nodes"]["label"])[test].abs().mean()
    assert error == pytest.approx(run.scores["mae"]["test"])
    assert error < 300
    assert run.val_score == {"r2": max, "rmse": min}[metric](e.val_score for e in run.history)


def test_several_labels_are_joined(tmp_path):
    given = tables("labels")
    table = saved_table(hogzoo.train("mlp", hogzoo.load(**given), **QUICK), tmp_path)
    assert list(table) == ["id", "prediction", "any", "art", "law"]
    sets = (
        column.str.split("|").map(set) for column in (table["prediction"], given["nodes"]["label"])
    )
    assert np.equal(*sets).mean() > 0.85


@pytest.mark.parametrize("kind", ["rare", "number", "labels"])
def test_other_test_targets_move_no_prediction(kind):
    given, tabled = tables(kind), []
    for _ in range(2):
        run = hogzoo.train("sage", hogzoo.load(**given), epochs=5, device="cpu")
        tabled.append(hogzoo.predict(run).table().to_frame())
        nodes = given["nodes"]
        nodes.loc[nodes["split"] == "test", "label"] = nodes["label"][:100].to_numpy()
    pd.testing.assert_frame_equal(*tabled, check_exact=True)


def test_a_model_of_classes_refuses_and_names_others():
    with pytest.raises(HogzooError, match=r"hog-gcn needs one class.*regression.*sage"):
        hogzoo.train("hog-gcn", hogzoo.load(**tables("number")))


def test_seeds_have_a_run_each_and_are_saved(tmp_path):
    line = f"train --model mlp --epochs 2 --splits 0,1 --seeds 3,4 --json --out {tmp_path}"
    runs = json.loads(CliRunner().invoke(main, line, catch_exceptions=False).stdout)["runs"]
    assert [(run["split"], run["seed"]) for run in runs] == [(0, 3), (0, 4), (1, 3), (1, 4)]
    alone = hogzoo.train("mlp", split=1, seed=4, epochs=2)
    assert torch.equal(hogzoo.load_run(tmp_path, split=1, seed=4).predict(), alone.predict())


def test_an_own_metric_chooses_the_epoch_and_the_run_opens_without_it(tmp_path):
    def wrongness(truth, values):
        return np.mean(values.argmax(1) != truth)

    run = hogzoo.train("mlp", hogzoo.load("demo", metric=wrongness), out=tmp_path, **QUICK)
    assert run.val_score == max(epoch.val_score for epoch in run.history) > 0.5
    assert hogzoo.load_run(tmp_path).scores == run.scores
