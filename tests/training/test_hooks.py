import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.optim import lr_scheduler

import hogzoo
from hogzoo import HogzooError
from tests.graphs import GRAPHS, assert_close, labelled, trainer_for
from tests.saving.test_runs import assert_same_runs, interrupted

HALVING = partial(lr_scheduler.StepLR, step_size=1, gamma=0.5)


@pytest.mark.parametrize("optimiser", [None, torch.optim.SGD, torch.optim.Adadelta])
def test_training_equals_a_plain_torch_loop(optimiser):
    graph, weights = labelled(GRAPHS["random"]()), [1.0, 2.0, 0.5]
    settings = {"lr": 0.1, "weight_decay": 0.01, "max_grad_norm": 0.2, "class_weight": weights}
    trainer = trainer_for(
        "gcn", graph, dropout=0, optimiser=optimiser, scheduler=HALVING, **settings
    )
    twin, mask = copy.deepcopy(trainer.model), graph.ndata["train_mask"]
    theirs = (optimiser or torch.optim.Adam)(twin.parameters(), lr=0.1, weight_decay=0.01)
    scheduler = HALVING(theirs)
    for _ in range(3):
        trainer.epoch()
        theirs.zero_grad()
        logits, labels = twin(trainer.problem.whole()).logits[mask], graph.ndata["label"][mask]
        cross_entropy(logits, labels, torch.tensor(weights), reduction="none").mean().backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.2)
        theirs.step()
        scheduler.step()
    for mine, other in zip(trainer.model.parameters(), twin.parameters(), strict=True):
        assert_close(mine, other)


@pytest.mark.parametrize("optimiser", [None, torch.optim.AdamW])
def test_hooks_take_sampled_edge_parameters_and_resume(optimiser, tmp_path, monkeypatch):
    options = {"splits": [0], "epochs": 4, "batch_size": 300, "hidden": 8, "mlp_hidden": 8}
    options |= {"optimiser": optimiser, "scheduler": HALVING, "max_grad_norm": 0.1}
    interrupted(monkeypatch, 2, out=tmp_path, **options)
    with pytest.raises(HogzooError, match="optimiser or scheduler"):
        hogzoo.train_splits(out=tmp_path, resume=True, **options | {"scheduler": None})
    resumed = hogzoo.train_splits(out=tmp_path, resume=True, **options)
    assert_same_runs(resumed, hogzoo.train_splits(**options))


def test_an_optimiser_with_a_closure_and_a_scheduler_with_a_score():
    plateau = lr_scheduler.ReduceLROnPlateau
    run = hogzoo.train("sgc", optimiser=torch.optim.LBFGS, scheduler=plateau, lr=0.1, epochs=2)
    assert run.history[1].loss < run.history[0].loss


def test_callbacks_see_every_epoch():
    seen = []
    run = hogzoo.train("mlp", epochs=3, callbacks=[seen.append])
    assert tuple(seen) == run.history
    with pytest.raises(HogzooError, match="list of functions"):
        hogzoo.train("mlp", callbacks=print)


def test_threads_do_not_disturb_each_others_seeds():
    def predictions(seed):
        return hogzoo.train("gcn", seed=seed, epochs=15, device="cpu").predict()

    expected = [predictions(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        assert all(map(torch.equal, threads.map(predictions, range(3)), expected))
