import lightgbm
import pytest
import torch

import hogzoo
from hogzoo.core import Classification
from hogzoo.core.remembering import remembered, remembering


def test_only_equal_content_is_recalled():
    calls, rows = [], torch.zeros(2, 3)

    def fit(*given):
        calls.append(given)
        return [len(calls)]

    others = rows.view(3, 2), rows.int(), {"a": 1}, {"a": 1.0}, Classification(2), Classification(3)
    with remembering(10):
        remembered(fit, rows).append("a caller's change")
        assert remembered(fit, rows.clone()) == [1]
        rows.numpy()[1, 2] = 1  # behind torch's back
        assert [remembered(fit, each)[0] for each in (rows, *others)] == [*range(2, 9)]
        with pytest.raises(TypeError, match="content of a"):
            remembered(fit, object())
    assert remembered(fit, rows) == [9]


def test_the_result_used_longest_ago_is_forgotten():
    calls = []
    with remembering(2):
        for given in "abacab":
            remembered(calls.append, given)
    assert calls == [*"abcb"]


def test_a_search_grows_equal_trees_once_and_scores_as_training_does(monkeypatch):
    made, booster = [], lightgbm.Booster
    monkeypatch.setattr(lightgbm, "Booster", lambda *given: made.append(1) or booster(*given))
    data = hogzoo.generate(200, 3, num_features=6, num_splits=1)
    fixed = {"trees": True, "tree_rounds": 5, "epochs": 2, "folds": 2}
    space = {"layers": [1, 2], "tree_leaves": [2, 15]}
    trials = hogzoo.tune("hog-plus", data, trials=6, space=space, **fixed).trials
    assert len(made) == 2 * 2
    for trial in trials:
        assert hogzoo.train("hog-plus", data, **fixed | trial.settings).val_score == trial.val
