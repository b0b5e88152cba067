from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from matplotlib.text import Text
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.manifold import trustworthiness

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
        assert pairs.auc == pytest.approx(metrics.roc_auc_score(is_same, values))


def test_the_confusion_matrix_and_the_node_agree_with_predict(run, found):
    test, probabilities = run.data.splits[0].test, run.predict()
    expected = metrics.confusion_matrix(run.data.labels[test], probabilities[test].argmax(1))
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
    assert len(page.images) == 6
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
    scored = "Confusion matrix", "Precision and recall", "Calibration"
    assert page.headings == [*sections, *scored, "Columns", "Node 3", "Settings"]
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


def with_targets(make):
    data = hogzoo.generate(200, 2, num_features=8, num_splits=1)
    labels = make(data.features.to_dense())
    width = labels[0].numel() if labels.is_floating_point() else 2
    return replace(data, labels=labels, num_classes=width, class_names=None, metric="")


def test_a_rare_class_is_shown_with_the_runs_threshold():
    data = with_targets(lambda x: (x[:, 0] > x[:, 0].quantile(0.8)).long())
    run, test = hogzoo.train("sage", data, **QUICK), data.splits[0].test
    found, truth, values = hogzoo.explain(run, points=0), data.labels[test], run.predict()[test, 1]
    flagged = values >= run.task.threshold
    assert (flagged != (values > 0.5)).any()
    assert found.confusion.tolist() == metrics.confusion_matrix(truth, flagged).tolist()
    figure = figures.precision_recall_figure(found)
    area = metrics.average_precision_score(truth, values)
    assert figure.legends[0].texts[1].get_text() == f"1: {area:.1%}"
    dot = metrics.recall_score(truth, flagged), metrics.precision_score(truth, flagged)
    assert figure.axes[0].lines[-1].get_xydata()[0] == pytest.approx(dot)
    drawn = figures.calibration_figure(found).axes[0].lines[0].get_xydata().T
    assert drawn[::-1] == pytest.approx(
        np.array(calibration_curve(truth, values, n_bins=10, strategy="uniform"))
    )


@pytest.mark.parametrize(("name", "batch_size"), [("sage", 0), ("sage", 64), ("label-prop", 0)])
def test_numbers_and_several_labels_get_their_own_pictures(name, batch_size):
    def explained(make):
        run = hogzoo.train(name, with_targets(make), batch_size=batch_size, **QUICK)
        found = hogzoo.explain(run, points=20)
        assert found.node.influences.neighbours
        assert found.confusion is None
        return run, found, read_page(explanation_page(found).html())

    def several(x):
        labels = (x[:, :3] > 0).float()
        labels[::7, 0] = torch.nan
        return labels

    run, found, page = explained(several)
    assert page.headings[-6:-3] == ["Labels", "Precision and recall", "Calibration"]
    areas = [metrics.average_precision_score(*found.scored.column(n)[::-1]) for n in range(3)]
    assert np.mean(areas) == pytest.approx(run.test_score)

    run, found, page = explained(lambda x: 5000 + 1000 * x[:, 0].double())
    assert page.headings[-4] == "Residuals"
    test, predicted, node = run.data.splits[0].test, run.predict()[:, 0], int(found.node.id)
    drawn = figures.residual_figure(found).axes[1].collections[0].get_offsets()[:, 1]
    residuals = (run.data.labels - predicted)[test].tolist()
    assert sorted(drawn) == pytest.approx(sorted(residuals), abs=0.01)
    assert float(found.node.label) == pytest.approx(float(run.data.labels[node]), 1e-5)
    assert float(found.node.prediction) == pytest.approx(float(predicted[node]), 1e-5)
    with pytest.raises(SettingError, match="no calibration"):
        figures.calibration_figure(found)


def test_influence_on_a_number_is_in_its_units():
    run = hogzoo.train("gcn", with_targets(lambda x: 1000 * x[:, 0].double()), **QUICK)
    node = hogzoo.explain(run, points=0).node
    strongest, features = node.influences.neighbours[0], run.data.features.to_dense().clone()
    features[int(strongest.id)] *= 1.002
    moved = run.predict(replace(run.data, features=features)) - run.predict()
    assert float(moved[int(node.id)]) / 0.002 == pytest.approx(strongest.influence, 0.05)


def test_a_refitted_run_shows_no_node_as_held_out():
    run = hogzoo.train("hog-gcn", hogzoo.generate(100, 2), refit=True, **QUICK)
    found = hogzoo.explain(run)
    assert (found.pairs, found.scored, found.confusion, found.projection) == ({}, None, None, None)
    assert {each.part for each in (found.node, *found.node.influences.neighbours)} == {"train"}
    assert read_page(explanation_page(found).html()).headings[-4] == "Learning curves"
