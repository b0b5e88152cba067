from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from matplotlib.text import Text
from sklearn.manifold import trustworthiness
from sklearn.metrics import confusion_matrix, roc_auc_score

import hogzoo
from hogzoo.cli.main import main
from hogzoo.errors import SettingError
from hogzoo.reports import explain_figures as figures
from hogzoo.reports.explain import explanation_page
from hogzoo.reports.explain_record import Projection
from tests.graphs import GRAPHS, labelled
from tests.pages import AWKWARD, read_page

QUICK = {"epochs": 3, "device": "cpu"}
CLASSES = (*AWKWARD, "猫")


@pytest.fixture(scope="module")
def run():
    rng = np.random.default_rng(0)
    ids = ["007", *(f"{AWKWARD[number % 4]}{number}" for number in range(1, 100))]
    labels = [*CLASSES * 19, *[None] * 5]
    nodes = pd.DataFrame({"id": ids, "label": labels} | {c: rng.normal(size=100) for c in "pq"})
    edges = pd.DataFrame(rng.choice(ids, (200, 2)), columns=["source", "target"])
    return hogzoo.train("hog-gcn", hogzoo.load(nodes=nodes, edges=edges), **QUICK)


@pytest.fixture(scope="module")
def found(run):
    return hogzoo.explain(run)


def held_out(run):
    return torch.cat([run.data.splits[0].val, run.data.splits[0].test]).tolist()


def test_pairs_are_held_out_and_distinct_and_their_auc_is_scikit_learns(run, found):
    graph, labels, nodes = run.graph(), run.data.labels, set(held_out(run))
    ends = list(zip(*(end.tolist() for end in graph.edges()), strict=True))
    kept = [edge for edge, (u, v) in enumerate(ends) if u != v and {u, v} <= nodes]
    is_same = np.array([labels[ends[edge][0]] == labels[ends[edge][1]] for edge in kept])
    assert list(found.pairs) == ["H", "S", "T"]
    for name, pairs in found.pairs.items():
        values = graph.edata[name].numpy()[kept]
        assert sorted(pairs.same) == sorted(values[is_same])
        assert sorted(pairs.different) == sorted(values[~is_same])
        assert pairs.auc == pytest.approx(roc_auc_score(is_same, values))


def test_the_confusion_matrix_and_the_node_agree_with_predict(run, found):
    test, probabilities = run.data.splits[0].test, run.predict()
    expected = confusion_matrix(run.data.labels[test], probabilities[test].argmax(1))
    assert found.confusion.tolist() == expected.tolist()
    node = list(run.data.node_ids).index(found.node.id)
    assert node in test
    assert found.node.degree > 0
    assert found.node.label == found.classes[run.data.labels[node]]
    assert found.node.prediction == found.classes[probabilities[node].argmax()]
    assert found.node.probability == pytest.approx(float(probabilities[node].max()))


def test_the_t_sne_is_a_seeded_sample_that_keeps_neighbours_together(run):
    first, second = (hogzoo.explain(run, points=30).projection for _ in range(2))
    assert first.ids == second.ids
    assert (first.points == second.points).all()
    nodes = [list(run.data.node_ids).index(name) for name in first.ids]
    assert len(set(nodes) & set(held_out(run))) == 30 < first.population
    assert first.labels.tolist() == run.data.labels[nodes].tolist()
    assert trustworthiness(hogzoo.predict(run).embeddings[nodes], first.points) > 0.85


@pytest.mark.filterwarnings("error:Glyph")
def test_the_command_keeps_ids_and_class_names_as_text(run, tmp_path):
    run.save(tmp_path / "run")
    node = f"{AWKWARD[2]}2"
    command = ["explain", str(tmp_path / "run"), "--out", str(tmp_path / "out"), "--node"]
    done = CliRunner().invoke(main, [*command, node])
    assert done.exit_code == 0, done.output
    path = tmp_path / "out" / "explain.html"
    page = read_page(path.read_text(encoding="utf-8"))
    assert len(page.images) == 4
    assert f"Node {node}" in page.headings
    neighbours = hogzoo.explain(run, node=node, points=0).node.influences.neighbours
    assert {*AWKWARD, "猫", *(neighbour.id for neighbour in neighbours)} <= {
        text.partition(" (#")[0] for text in page.texts
    }

    done = CliRunner().invoke(main, [*command, "7"])
    assert done.exit_code == 2
    assert "no node with the id '7'. Its ids start '007'" in done.output
    path.write_text("mine")
    done = CliRunner().invoke(main, [*command, "007"])
    assert (done.exit_code, path.read_text()) == (2, "mine")
    assert "did not write it" in done.output


def test_figures_name_every_class_without_formulas(found):
    expected = {"_a_b", "R&amp;D", '<script>"x"', r"\$\no_such\$", f"#{found.classes.index('猫')}"}
    for figure in figures.embedding_figure(found), figures.confusion_figure(found):
        assert expected <= {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize("classes", [40, 70])
def test_the_names_of_many_classes_do_not_overlap(found, classes):
    many = replace(
        found,
        classes=tuple(f"a class with a long name {number}" for number in range(classes)),
        confusion=np.eye(classes, dtype=int),
        projection=Projection((), np.zeros((classes, 2)), np.arange(classes), classes),
    )
    assert len(figures.embedding_figure(many).legends[0].texts) == min(classes, 41)
    figure = figures.confusion_figure(many)
    figure.draw_without_rendering()
    for labels in figure.axes[0].get_xticklabels(), figure.axes[0].get_yticklabels():
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(
    ("name", "graph", "sections"),
    [
        ("mlp", "random", ["Embeddings", "Learning curves"]),
        ("dir-gcn", "random", ["Learned numbers", "Embeddings", "Learning curves"]),
        ("hog-gcn", "no edges", ["Embeddings", "Learning curves"]),
        ("label-prop", "no edges", []),
    ],
)
def test_sections_that_do_not_apply_are_left_out(name, graph, sections):
    graph = labelled(GRAPHS[graph]())
    graph.ndata["test_mask"][:] = False
    epochs = {"epochs": 1 if name == "label-prop" else 2}
    found = hogzoo.explain(hogzoo.train(name, graph, **QUICK | epochs), node=3)
    page = read_page(explanation_page(found).html())
    assert page.headings == [*sections, "Confusion matrix", "Node 3", "Settings"]
    assert "The 6 validation nodes." in page.texts
    with pytest.raises(SettingError, match="no values on held-out pairs"):
        figures.pair_figure(found)


def test_one_pair_figure_alone_and_mistaken_arguments(run, found):
    (axes,) = figures.pair_figure(found, ["H"]).axes
    assert axes.get_title() == f"H: AUC {found.pairs['H'].auc:.3f}"
    assert [patch.get_data().values.sum() for patch in axes.patches] == pytest.approx([1, 1])
    with pytest.raises(SettingError, match="Known: H, S, T"):
        figures.pair_figure(found, ["Q"])
    with pytest.raises(SettingError, match="number of nodes"):
        hogzoo.explain(run, points=-1)
    with pytest.raises(SettingError, match="Expected one run"):
        hogzoo.explain(hogzoo.Result((run,)))
