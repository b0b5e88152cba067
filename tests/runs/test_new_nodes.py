import numpy as np
import pandas as pd
import pytest

import hogzoo
from hogzoo import HogzooError
from hogzoo.models import MODELS
from tests.graphs import assert_close
from tests.runs import test_tasks
from tests.runs.test_matching import planted, tables, typed_tables

NEW = pd.DataFrame({"id": ["x", "007"], "age": [0.5, None], "b": [1.0, 2.0], "c": [0.0, -1.0]})
LINKS = pd.DataFrame({"source": ["x", "n5", "007", "x"], "target": ["n1", "x", "n250", "007"]})


def assert_agrees(run, given, nodes, edges):
    found = hogzoo.predict_new(run, nodes=nodes, edges=edges).table().to_frame()
    grown = {
        name: pd.concat([given[name], more]) for name, more in (("nodes", nodes), ("edges", edges))
    }
    whole = hogzoo.predict(run, **grown).table().to_frame()
    expected = whole.set_index("id").loc[nodes["id"].astype(str)].reset_index()
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", sorted(MODELS))
def test_every_model_agrees_with_predict_on_the_grown_tables_or_refuses(name):
    given = typed_tables()
    run = hogzoo.train(name, hogzoo.load(**given), epochs=2)
    links = LINKS.assign(type=["pays", "likes", "pays", "pays"], weight=[1, 1, 0.2, 3])
    if run.problem.needs.transductive:
        with pytest.raises(HogzooError, match="cannot score new"):
            hogzoo.predict_new(run, nodes=NEW, edges=links)
    else:
        assert_agrees(run, given, NEW, links)
        assert_agrees(run, given, NEW[:1], None)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["gcn", "sage", "dir-gcn", "mixhop", "hog-gcn", "mlp"])
def test_only_the_neighbourhood_is_read(name, weighted):
    given, rng = tables(planted(), "n"), np.random.default_rng(0)
    sources = rng.integers(296, size=500)  # a long graph, so that most of it is far away
    ends = {"source": sources, "target": sources + rng.integers(1, 4, 500)}
    given["edges"] = "n" + pd.DataFrame(ends).astype(str)
    links = LINKS
    if weighted:
        given["edges"]["weight"], links = rng.random(500), LINKS.assign(weight=[1, 1, 0.2, 3])
    run = hogzoo.train(name, hogzoo.load(**given, directed=True), epochs=5)
    assert_agrees(run, given, NEW, links)

    expected = hogzoo.predict_new(run, nodes=NEW, edges=links).values
    run.data.features[50:200] = np.nan  # which building a data set would refuse
    assert_close(hogzoo.predict_new(run, nodes=NEW, edges=links).values, expected)


@pytest.mark.parametrize("kind", ["rare", "number", "labels"])
def test_every_task_agrees(kind):
    given = test_tasks.tables(kind)
    run = hogzoo.train("hog-plus", hogzoo.load(**given), epochs=5)
    links = pd.DataFrame({"source": [400, 400], "target": [3, 17]})
    assert_agrees(run, given, pd.DataFrame({"id": [400], "a": [2.0], "b": [0.1]}), links)


@pytest.mark.parametrize("directed", [False, True])
def test_features_from_the_structure_follow_the_new_edges(directed):
    given = tables(planted(), "n")
    given = {
        "nodes": given["nodes"][["id", "label"]],
        "edges": given["edges"].query("source < target"),
    }
    run = hogzoo.train("hog-plus", hogzoo.load(**given, directed=directed), epochs=5)
    assert_agrees(run, given, NEW[["id"]], LINKS)


@pytest.mark.parametrize("unlisted", ["add", "drop"])
def test_unlisted_nodes_are_treated_as_in_training(unlisted):
    given = tables(planted(), "n")
    given["nodes"] = given["nodes"][:240]
    run = hogzoo.train("sage", hogzoo.load(**given, unlisted=unlisted), epochs=3)
    stranger = pd.DataFrame({"source": ["x"], "target": ["stranger"]})
    assert_agrees(run, given, NEW, pd.concat([LINKS, stranger]))


def test_mistakes_name_their_cause_and_the_run_is_unchanged():
    given = tables(planted(), "n")
    run = hogzoo.train("hog-plus", hogzoo.load(**given), epochs=2)
    before = run.predict()
    for nodes, edges, cause in [
        (NEW.replace("x", "n7"), LINKS.replace("x", "n7"), "already has the nodes 'n7'"),
        (NEW, LINKS.replace("007", "n9"), "join two nodes"),
        (NEW, LINKS.replace("n250", "n999"), "name 'n999'"),
        (NEW.drop(columns="b"), LINKS, "'b'"),
    ]:
        with pytest.raises(HogzooError, match=cause):
            hogzoo.predict_new(run, nodes=nodes, edges=edges)
    assert np.isfinite(hogzoo.predict_new(run, nodes=NEW, edges=LINKS).embeddings.numpy()).all()
    assert_close(run.predict(), before)
