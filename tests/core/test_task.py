import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as theirs
from torch.nn import functional

from hogzoo import HogzooError
from hogzoo.core import Classification, MultiLabel, Regression
from hogzoo.core.metrics import as_metric, best_threshold
from tests.graphs import assert_close

seeds = given(st.integers(0, 10**6))
quick = settings(max_examples=15, deadline=None, derandomize=True)


def draw(seed, *shape):
    """Few distinct values, so that there are ties."""
    return torch.from_numpy(np.random.default_rng(seed).integers(1, 10, shape) / 10)


@seeds
@quick
def test_class_metrics_equal_scikit_learns(seed):
    first, labels = draw(seed, 60), (draw(seed + 1, 60) > 0.25).long()
    values, task = torch.stack([first, 1 - first], 1), Classification(2, rare=0)
    expected = {
        "average-precision": theirs.average_precision_score(labels == 0, first),
        "roc-auc": theirs.roc_auc_score(labels == 0, first),
        "macro-f1": theirs.f1_score(labels, values.argmax(1), average="macro"),
        "accuracy": theirs.accuracy_score(labels, values.argmax(1)),
    }
    assert {name: task.score(name, values, labels) for name in expected} == pytest.approx(expected)


@seeds
@quick
def test_label_and_number_metrics_equal_scikit_learns(seed):
    values, targets = draw(seed, 60, 3), (draw(seed + 1, 60, 3) > 0.5).float()
    expected = {
        "average-precision": theirs.average_precision_score(targets, values),
        "roc-auc": theirs.roc_auc_score(targets, values),
        "macro-f1": theirs.f1_score(targets, values >= 0.5, average="macro"),
        "accuracy": theirs.accuracy_score(targets, values >= 0.5),
    }
    assert {n: MultiLabel(3).score(n, values, targets) for n in expected} == pytest.approx(expected)
    numbers, own = draw(seed + 2, 60), values[:, :1]
    expected = {
        "r2": theirs.r2_score(numbers, own),
        "rmse": theirs.mean_squared_error(numbers, own) ** 0.5,
        "mae": theirs.mean_absolute_error(numbers, own),
    }
    assert {n: Regression(1).score(n, own, numbers) for n in expected} == pytest.approx(expected)


@seeds
@quick
def test_the_threshold_has_the_best_f1(seed):
    scores, truth = draw(seed, 40).numpy(), draw(seed + 1, 40).numpy() > 0.6
    best = max(theirs.f1_score(truth, scores >= cut) for cut in scores)
    assert theirs.f1_score(truth, scores >= best_threshold(scores, truth)) == pytest.approx(best)


def test_losses_skip_what_is_unknown_or_masked():
    outputs, targets = draw(0, 6, 2, 3), (draw(1, 6, 2) > 0.5).float()
    targets[0, 1], mask = torch.nan, draw(2, 6, 3) > 0.3
    terms = [
        functional.binary_cross_entropy_with_logits(outputs[n, k, m], targets[n, k].double())
        for n, k, m in np.ndindex(6, 2, 3)
        if mask[n, m] and (n, k) != (0, 1)
    ]
    assert_close(MultiLabel(2).loss(outputs, targets, mask), 2 * torch.stack(terms).mean())
    numbers = draw(3, 6)
    expected = functional.mse_loss(outputs[:, 0, 0], numbers)
    assert_close(Regression(1).loss(outputs[:, :1, 0], numbers), expected)


def test_balanced_weights_equal_torchs_weighted_losses():
    outputs, labels = draw(0, 8, 2).float(), torch.tensor([0, 0, 0, 0, 0, 0, 1, 1])
    task = Classification(2)
    found = task.loss(outputs, labels, None, task.class_weight("balanced", labels))
    assert_close(found, functional.cross_entropy(outputs, labels, torch.tensor([1.0, 3.0])))
    task, targets = MultiLabel(2), functional.one_hot(labels).float()
    found = task.loss(outputs, targets, None, task.class_weight("balanced", targets))
    weight = torch.tensor([1 / 3, 3])
    expected = functional.binary_cross_entropy_with_logits(outputs, targets, pos_weight=weight)
    assert_close(found, 2 * expected)
    with pytest.raises(HogzooError, match="does not apply"):
        Regression(1).class_weight("balanced", draw(0, 8))


@pytest.mark.parametrize(
    ("counts", "metric"),
    [([50, 50], "accuracy"), ([3, 97], "average-precision"), ([95, 3, 2], "macro-f1")],
)
def test_the_default_metric_does_not_reward_flagging_nobody(counts, metric):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    assert Classification(len(counts)).default_metric(labels) == metric


def test_an_own_metric_gets_probabilities_and_must_be_finite():
    logits, labels = draw(0, 20, 3), torch.arange(20) % 3
    metric = as_metric(lambda truth, values: -theirs.log_loss(truth, values))
    found = Classification(3).score_outputs(metric, logits, labels)
    assert found == pytest.approx(-functional.cross_entropy(logits, labels).item())
    with pytest.raises(HogzooError, match="returned nan"):
        Classification(3).score(as_metric(lambda *_: np.nan), logits, labels)
