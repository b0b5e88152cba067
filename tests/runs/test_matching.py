"""Which nodes of next week's graph are those that the model was trained on."""

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import hogzoo
from hogzoo import HogzooError
from tests.graphs import assert_close

QUICK = {"epochs": 30, "device": "cpu"}


def planted(seed=0):
    """Only the neighbours' labels tell a node's class."""
    graph = hogzoo.generate(300, 3, 0.9, seed=seed, degree=8).to_dgl()
    graph.ndata["feat"] = torch.randn(300, 3, generator=torch.Generator().manual_seed(seed))
    return graph


def tables(graph, prefix):
    ids = np.array([f"{prefix}{node}" for node in range(graph.num_nodes())])
    nodes = pd.DataFrame(graph.ndata["feat"].numpy(), columns=["age", "b", "c"])
    sources, targets = graph.edges()
    return {
        "nodes": nodes.assign(id=ids, label=graph.ndata["label"].numpy()),
        "edges": pd.DataFrame({"source": ids[sources], "target": ids[targets]}),
    }


def kept_labels(prediction):
    (note,) = (note for note in prediction.notes if "keep their training label" in note)
    return int(note.split(" nodes keep")[0].split()[-1])


@pytest.mark.parametrize("prefix", ["", "user"])
def test_an_id_is_the_node_whatever_its_features(prefix):
    given = tables(planted(), prefix)
    run = hogzoo.train("hog-plus", hogzoo.load(**given), **QUICK)
    given["nodes"]["age"] += 0.3
    later = hogzoo.predict(run, **given)
    assert kept_labels(later) == len(run.data.splits[0].train)
    assert run.data.score(later.probabilities, run.data.splits[0].test) > 0.85


@pytest.mark.parametrize("prefix", ["", "user"])
def test_an_id_is_the_node_whatever_its_edges(prefix):
    given = tables(planted(), prefix)
    run = hogzoo.train("label-prop", hogzoo.load(**given))
    later = hogzoo.predict(
        run, nodes=given["nodes"].round(1), edges=tables(planted(1), prefix)["edges"]
    )
    assert kept_labels(later) == len(run.data.splits[0].train)


def test_positions_survive_drift_but_not_a_shift():
    graph = planted()
    run, train = hogzoo.train("label-prop", graph), graph.ndata["train_mask"]
    graph.ndata["feat"] += 7
    assert kept_labels(hogzoo.predict(run, graph)) == train.sum()
    assert kept_labels(hogzoo.predict(run, dgl.remove_nodes(graph, 270))) == train[:270].sum()


def test_a_subgraphs_labels_land_on_its_parents_nodes():
    graph, keep = planted(), torch.arange(30, 300).flip(0)
    run = hogzoo.train("label-prop", graph.subgraph(keep))
    for name in ("train_mask", "val_mask", "test_mask"):
        graph.ndata[name][:30] = False
    asked = ~graph.ndata["train_mask"]
    assert_close(run.predict(graph)[asked], hogzoo.train("label-prop", graph).predict()[asked])


@pytest.mark.parametrize("name", ["hog-plus", "label-prop"])
def test_losing_most_training_labels_is_refused(name):
    given = tables(planted(), "")
    run = hogzoo.train(name, hogzoo.load(**given), epochs=2)
    for other in (tables(planted(), "x"), tables(planted(1), "")):
        with pytest.raises(HogzooError, match="training labels, and only 0"):
            run.predict(**other)


def typed_tables():
    given, rng = tables(planted(), "n"), np.random.default_rng(0)
    edges = given["edges"].query("source < target")
    kinds, weights = rng.choice(["buys", "likes", "pays"], len(edges)), rng.random(len(edges))
    return given | {"edges": edges.assign(type=kinds, weight=weights)}


def test_weights_are_saved_and_other_weights_are_another_graph(tmp_path):
    given = typed_tables()
    run = hogzoo.train("gcn", hogzoo.load(**given), out=tmp_path, epochs=3)
    loaded, edges = hogzoo.load_run(tmp_path), given["edges"]
    assert loaded.data.edge_types == ("buys", "likes", "pays")
    assert torch.equal(loaded.predict(nodes=given["nodes"], edges=edges[::-1]), run.predict())
    heavier = edges.assign(weight=edges["weight"] ** 4)
    assert not torch.allclose(loaded.predict(nodes=given["nodes"], edges=heavier), run.predict())
    with pytest.raises(HogzooError, match="weight"):
        loaded.predict(nodes=given["nodes"], edges=edges.drop(columns="weight"))
    assert "edge types" in " ".join(run.notes)


def test_edge_types_are_matched_by_name(tmp_path):
    given = typed_tables()
    edges = given["edges"] = given["edges"].drop(columns="weight")
    hogzoo.train("rgcn", hogzoo.load(**given), out=tmp_path, epochs=3)
    run, alone = (
        hogzoo.load_run(tmp_path),
        pd.DataFrame({"id": ["x", "y"], "age": 0, "b": 0, "c": 0}),
    )
    nodes, without_buys = pd.concat([given["nodes"], alone]), edges.query("type != 'buys'")
    apart = pd.DataFrame({"source": ["x"], "target": ["y"], "type": ["buys"]})
    both = (without_buys, pd.concat([without_buys, apart]))
    assert_close(*(run.predict(nodes=nodes, edges=each)[:300] for each in both))
    with pytest.raises(HogzooError, match="edge types buys, likes, pays"):
        run.predict(nodes=nodes, edges=edges.replace("buys", "sells"))
