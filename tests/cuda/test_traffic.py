"""How often sampled training copies to a GPU, and waits for it."""

from collections import Counter

import pytest
import torch

import hogzoo
from hogzoo.core import Batch
from hogzoo.sampling import send
from tests.cuda.pretend_gpu import (
    BLOCKING_COPY,
    BYTES_COPIED,
    GPU,
    OVERLAPPED_COPY,
    WAIT,
    pretend_gpu,
)
from tests.graphs import assert_close, trainer_for

NODES, FEATURES = 120, 500


def trainer_on(device, model, **options):
    data = hogzoo.generate(NODES, 3, 0.3, 4, FEATURES, num_splits=1)
    options = {"batch_size": 16, "fanout": 3} | options
    return trainer_for(model, data, device=device, **options)


def traffic(counts):
    return counts[OVERLAPPED_COPY], counts[BLOCKING_COPY], counts[WAIT]


def each_step(trainer, counts):
    steps = []

    def note():
        steps.append(Counter(counts))
        counts.clear()

    counts.clear()
    trainer.train_pass(1, note)
    assert len(steps) > 2
    return steps


@pytest.fixture
def full_gpu(monkeypatch):
    monkeypatch.setattr("hogzoo.training.residence.free_memory", lambda device: 0)


@pytest.mark.parametrize("model", ["hog-gcn", "hog-plus", "sage", "gcn", "gat", "mlp"])
def test_a_step_makes_one_overlapped_copy_and_never_waits(model):
    with pretend_gpu() as counts:
        steps = each_step(trainer_on("cuda", model), counts)
    assert {traffic(step) for step in steps} == {(1, 0, 0)}
    assert max(step[BYTES_COPIED] for step in steps) < 16 * FEATURES * 4  # so no features


def test_so_does_a_large_step_of_hog_gcn(monkeypatch):
    monkeypatch.setattr("hogzoo.models.hog_gcn.THINNED_FROM", 1)
    with pretend_gpu() as counts:
        steps = each_step(trainer_on("cuda", "hog-gcn", dropout=0.5), counts)
    assert {traffic(step) for step in steps} == {(1, 0, 0)}
    assert all(step["aten::lerp.Scalar"] for step in steps)  # which scales the part's gradient


def test_features_that_do_not_fit_come_in_the_same_copy(full_gpu):
    with pretend_gpu() as counts:
        steps = each_step(trainer_on("cuda", "hog-gcn"), counts)
    assert {traffic(step) for step in steps} == {(1, 0, 0)}
    assert steps[0][BYTES_COPIED] > 16 * FEATURES * 4


@pytest.mark.parametrize(("model", "launches"), [("sage", 1), ("hog-gcn", 2)])
def test_adam_is_one_launch_and_one_more_for_t(model, launches):
    with pretend_gpu() as counts:
        steps = each_step(trainer_on("cuda", model), counts)
    assert {step["aten::_fused_adam_"] for step in steps} == {launches}


@pytest.mark.parametrize("batch_size", [0, 16])
def test_validation_copies_only_its_result(batch_size):
    with pretend_gpu() as counts:
        trainer = trainer_on("cuda", "hog-gcn", batch_size=batch_size, fanout=batch_size or None)
        trainer.epoch()
        counts.clear()
        trainer.validator(trainer.targets.val)
    assert traffic(counts) == (0, 1, 0)
    assert counts[BYTES_COPIED] == len(trainer.targets.val) * 3 * 4


@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize("decoupled", [True, False])
def test_a_gpu_learns_what_the_cpu_does(fits, decoupled, request):
    if not fits:
        request.getfixturevalue("full_gpu")
    options = {"dropout": 0.0, "input_dropout": 0.0, "decoupled_decay": decoupled, "lr": 1e-3}
    on_cpu = trainer_on("cpu", "hog-gcn", weight_decay=0.1, **options)
    expected = on_cpu.epoch()
    with pretend_gpu():
        on_gpu = trainer_on("cuda", "hog-gcn", weight_decay=0.1, **options)
        found, log_t = on_gpu.epoch(), on_gpu.model.log_t.cpu()
    assert (found.loss, found.val_loss) == pytest.approx((expected.loss, expected.val_loss), 1e-4)
    assert_close(log_t, on_cpu.model.log_t, 1e-3)


def test_changing_one_sent_tensor_in_place_leaves_the_others_usable():
    with pretend_gpu():
        given = {"a": torch.ones(3), "b": torch.ones(2, 3).t(), "none": torch.ones(0, 2).bool()}
        sent, weight = send(Batch(given, []), GPU).inputs, torch.ones(3, device=GPU)
        loss = (weight.requires_grad_() * sent["a"]).sum()
        sent["b"].mul_(2)
        loss.backward()
        assert weight.grad.tolist() == [1, 1, 1]
        assert [rows.shape for rows in sent.values()] == [rows.shape for rows in given.values()]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda x: float(x[0]), (0, 0, 1)),
        (lambda x: x[x > 0], (0, 0, 1)),
        (lambda x: x.cpu(), (0, 1, 0)),
        (lambda x: x.new_tensor([1.0]), (0, 1, 0)),
        (lambda x: x[torch.arange(2)], (0, 1, 0)),
        (lambda x: torch.ones(2).to(GPU, non_blocking=True), (0, 1, 0)),
        (lambda x: torch.empty(2, pin_memory=True).to(GPU, non_blocking=True), (1, 0, 0)),
    ],
)
def test_the_pretend_gpu_counts(action, expected):
    with pretend_gpu() as counts:
        action(torch.ones(2, device=GPU))
    assert traffic(counts) == expected
