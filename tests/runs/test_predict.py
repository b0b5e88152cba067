import csv

import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import hogzoo
from hogzoo import HogzooError
from hogzoo.cli.main import main
from hogzoo.models import MODELS
from tests.graphs import assert_close

QUICK = {"epochs": 3, "device": "cpu"}


def tables(classes=("cat", "dog", "owl"), first_ids=("007", "NA")):
    rng = np.random.default_rng(0)
    ids = [*first_ids, *(f"n{number}" for number in range(len(first_ids), 45))]
    nodes = pd.DataFrame(
        {
            "id": ids,
            "weight": rng.normal(size=45).round(3),
            "colour": rng.choice(["red", "blue"], 45),
            "label": [*classes * 14, None, None, None],
        }
    )
    return nodes, pd.DataFrame(rng.choice(ids, (90, 2)), columns=["source", "target"])


def grown(nodes, edges):
    newcomer = {"id": ["new"], "weight": [0.3], "colour": ["red"]}
    link = {"source": ["new"], "target": ["n5"]}
    return {
        "nodes": pd.concat(
            [pd.DataFrame(newcomer), nodes.drop(columns="label")], ignore_index=True
        ),
        "edges": pd.concat([edges, pd.DataFrame(link)], ignore_index=True),
    }


@pytest.mark.parametrize("name", sorted(MODELS))
def test_every_model_takes_rows_in_another_order_and_new_nodes_or_refuses(name):
    nodes, edges = tables()
    run = hogzoo.train(name, hogzoo.load(nodes=nodes, edges=edges), **QUICK)
    order = np.random.default_rng(1).permutation(45)
    shuffled = hogzoo.predict(run, nodes=nodes.iloc[order, ::-1], edges=edges[::-1])
    assert shuffled.ids == nodes["id"][order].tolist()
    assert torch.equal(shuffled.probabilities, run.predict()[order])
    if run.problem.needs.transductive:
        with pytest.raises(HogzooError, match="each node of its training graph"):
            run.predict(**grown(nodes, edges))
    else:
        assert_close(run.predict(**grown(nodes, edges)).sum(1), torch.ones(46))


def test_a_grown_graph_keeps_t_for_known_pairs_and_starts_new_ones_at_one():
    nodes, edges = tables()
    run = hogzoo.train("hog-gcn", hogzoo.load(nodes=nodes, edges=edges), **QUICK)
    before, after = (
        hogzoo.predict(run, **data).pair_table().to_frame().set_index(["source", "target"])["T"]
        for data in ({}, grown(nodes, edges))
    )
    assert before.std() > 0
    assert (after[before.index] == before).all()
    assert set(after.drop(before.index)) == {1}


def test_a_detached_newcomer_changes_no_other_prediction():
    nodes, edges = tables()
    run = hogzoo.train("hog-gcn", hogzoo.load(nodes=nodes, edges=edges), lr=0.1, **QUICK)
    assert_close(run.predict(nodes=grown(nodes, edges)["nodes"], edges=edges)[1:], run.predict())


def test_an_unrelated_graph_with_the_same_ids_inherits_no_t():
    first, second = (hogzoo.generate(60, seed=seed, degree=4) for seed in (0, 1))
    other = hogzoo.predict(hogzoo.train("hog-gcn", first, **QUICK), second)
    assert set(other.pair_table().to_frame()["T"]) == {1}
    assert "count as new" in " ".join(other.notes)


def test_a_featureless_run_scores_a_grown_graph_but_not_an_unrelated_one():
    nodes, edges = tables()
    run = hogzoo.train("hog-gcn", hogzoo.load(nodes=nodes[["id", "label"]], edges=edges), **QUICK)
    larger = grown(nodes, edges)
    assert len(run.predict(nodes=larger["nodes"][["id"]], edges=larger["edges"])) == 46
    with pytest.raises(HogzooError, match="less than half"):
        run.predict(nodes="x" + nodes[["id"]], edges="x" + edges)


def test_a_dgl_graph_grows_by_appending_nodes():
    graph = hogzoo.generate(60, degree=4).to_dgl()
    run, larger = hogzoo.train("hog-gcn", graph, lr=0.1, **QUICK), dgl.add_nodes(graph, 2)
    assert_close(run.predict(larger)[:60], run.predict())
    larger.ndata["feat"] = torch.zeros(62, 3)
    with pytest.raises(HogzooError, match="3 features"):
        run.predict(larger)


@pytest.mark.parametrize("name", ["hog-gcn", "gcn"])
def test_embeddings_are_the_last_hidden_layer_in_either_mode(name):
    run = hogzoo.train(name, hidden=7, **QUICK)
    whole = hogzoo.predict(run).embeddings
    object.__setattr__(run.plan, "batch_size", 100)
    assert whole.shape == (1000, 7)
    assert_close(hogzoo.predict(run).embeddings, whole)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


def train_on_files(command, nodes, edges):
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    assert command("train --model hog-gcn --data . --epochs 2 --out run").exit_code == 0


def test_text_stays_text_in_csv_and_as_typed_in_parquet(command):
    ids = ("=1+1", "-5", 'a,"b"', "@x", "007")
    train_on_files(command, *tables(("=SUM(A1)", "-2", "né"), ids))
    assert "apostrophe" in command("predict run --out p.csv --pairs h.csv").stderr
    with open("p.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:2] == ["id", "prediction"]
    assert sorted(header[2:]) == ["'=SUM(A1)", "-2", "né"]
    assert [row[0] for row in rows[:5]] == ["'=1+1", "-5", 'a,"b"', "'@x", "007"]
    assert all(row[1] == header[2 + np.argmax([*map(float, row[2:])])] for row in rows)
    assert not pd.read_csv("h.csv", dtype=str)["source"].str.startswith("=").any()
    command("predict run --out p.parquet")
    exact = pd.read_parquet("p.parquet")
    assert (tuple(exact["id"][:5]), "=SUM(A1)" in exact) == (ids, True)


def test_a_class_called_id_does_not_replace_the_ids(command):
    train_on_files(command, *tables(("id", "b", "c")))
    command("predict run --out p.csv")
    assert list(pd.read_csv("p.csv")) == ["id", "prediction", "p_b", "p_c", "p_id"]


def test_predictions_replace_earlier_predictions_but_not_the_input(command, tmp_path):
    train_on_files(command, *tables())
    before = (tmp_path / "nodes.csv").read_bytes()
    assert [command("predict run --out p.csv").exit_code for _ in range(2)] == [0, 0]
    pd.read_csv("p.csv").assign(remark="mine").to_csv("noted.csv", index=False)
    for target in ("nodes.csv", "noted.csv", "p.csv --pairs edges.csv"):
        refused = command(f"predict run --out {target}")
        assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    assert "Name a .csv" in command("predict run --out p.xlsx").stderr
    assert (tmp_path / "nodes.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "nodes"),
    [
        ("--nodes polbooks/*-nodes.csv --edges polbooks/*-edges.csv", 105),
        ("--nodes polbooks/*-nodes.csv --edges polbooks/*.graphml", 105),
        ("--nodes cora-linqs/cora.content --edges cora-linqs/cora.cites", 2708),
        ("--nodes usa-airports/labels* --edges usa-airports/*.edgelist", 1190),
    ],
)
def test_real_files_go_to_predictions_in_two_commands(real_data, command, options, nodes):
    folder = real_data / "own-files"
    given = [str(next(folder.glob(word))) if "/" in word else word for word in options.split()]
    assert command(["train", *given, "--epochs", "5", "--out", "run"]).exit_code == 0
    assert command("predict run --out predictions.csv").exit_code == 0
    assert pd.read_csv("predictions.csv")["id"].nunique() == nodes


def test_the_edge_columns_named_in_training_are_used_again():
    nodes, edges = tables()
    data = hogzoo.load(nodes=nodes, edges=edges, ends=["target", "source"], directed=True)
    run = hogzoo.train("dir-gcn", data, **QUICK)
    assert torch.equal(run.predict(nodes=nodes, edges=edges), run.predict())


def test_sampled_pairs_survive_a_new_first_row():
    nodes, edges = tables()
    data = hogzoo.load(nodes=nodes, edges=edges)
    run = hogzoo.train("hog-gcn", data, max_pairs=0, pairs_per_node=3, lr=0.1, **QUICK)
    assert_close(run.predict(nodes=grown(nodes, edges)["nodes"], edges=edges)[1:], run.predict())
