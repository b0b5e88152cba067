import pytest

import hogzoo
from tests.runs.test_tasks import tables


@pytest.mark.parametrize(
    ("kind", "model"), [("rare", "sgc"), ("number", "sage"), ("number", "hog-plus")]
)
def test_the_column_that_decides_the_target_comes_first(kind, model, tmp_path):
    given = tables(kind)
    given["nodes"]["<b>town"] = ["Oslo", "Rome", "Lima", "Oslo", "Rome"] * 80
    run = hogzoo.train(model, hogzoo.load(**given), epochs=60, lr=0.05)
    found = hogzoo.explain(run, tmp_path, points=0)
    first, *others = found.columns.effects
    assert (first.name, {each.name for each in others} >= {"b", "<b>town"}) == ("a", True)
    assert first.score > max(each.score for each in others)
    assert "&lt;b&gt;town" in found.path.read_text()


def test_a_nodes_effect_is_the_change_in_its_prediction():
    graph = hogzoo.generate(100, 2, num_features=3).to_dgl()
    run = hogzoo.train("gcn", graph, epochs=10)
    found = hogzoo.explain(run, node=5, points=0, columns=2).columns
    assert (len(found.effects), found.total) == (2, 3)
    column, before = int(found.effects[0].name.split()[1]), run.predict()[5]
    graph.ndata["feat"][:, column] = graph.ndata["feat"][:, column].mean()
    change = (before - run.predict(graph)[5])[before.argmax()]
    assert found.effects[0].node == pytest.approx(change.item(), abs=1e-5)
