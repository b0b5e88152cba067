import statistics

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

import hogzoo
from hogzoo import HogzooError
from hogzoo.graph import count_pairs
from tests.graphs import GRAPHS, labelled, trainer_for

SMALL = {"hidden": 16, "mlp_hidden": 16, "device": "cpu"}


@pytest.mark.parametrize("options", [{}, {"batch_size": 100}, {"backend": "dgl"}])
def test_the_same_seed_repeats_exactly_and_another_does_not(options):
    first, again, other = (
        hogzoo.train(seed=seed, epochs=3, **SMALL, **options).predict() for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    hogzoo.train(epochs=2, batch_size=200, **SMALL)
    assert torch.equal(torch.get_rng_state(), before)


def test_early_stopping_keeps_the_best_validation_epoch():
    run = hogzoo.train(patience=5, lr=0.1, **SMALL)
    assert run.epochs == run.best_epoch + 5
    assert run.val_score == max(epoch.val_score for epoch in run.history)
    right, split = run.predict().argmax(1) == run.data.labels, run.data.splits[0]
    assert run.val_score == pytest.approx(right[split.val].double().mean().item())
    assert run.test_score == pytest.approx(right[split.test].double().mean().item())
    assert hogzoo.train(patience=0, epochs=run.epochs + 9, lr=0.1, **SMALL).epochs == run.epochs + 9


def test_several_splits_are_the_single_runs_with_their_mean_and_deviation():
    result = hogzoo.train_splits(splits=[0, 3, 7], epochs=3, **SMALL)
    scores = [hogzoo.train(split=split, epochs=3, **SMALL).test_score for split in (0, 3, 7)]
    assert [run.test_score for run in result.runs] == scores
    assert result.test_mean == pytest.approx(statistics.mean(scores))
    assert result.test_std == pytest.approx(statistics.pstdev(scores))


@pytest.mark.parametrize("batch_size", [0, 4])
def test_a_loss_that_turns_nan_stops_with_a_message(batch_size):
    graph = labelled(GRAPHS["random"]())
    with pytest.raises(HogzooError, match="NaN or infinite in epoch"):
        hogzoo.train("hog-gcn", graph, lr=1e30, batch_size=batch_size, **SMALL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hiden": 3}, "Did you mean 'hidden'.*lambda,"),
        ({"dropout": 1}, "dropout cannot be 1"),
        ({"lr": float("nan")}, "lr cannot be nan"),
        ({"epochs": 0}, "epochs cannot be 0"),
        ({"split": 10}, "splits 0 to 9"),
        ({"seed": -1}, "seed"),
        ({"device": "tpu"}, "Unknown device"),
        ({"model": "hoggcn"}, "Did you mean 'hog-gcn'"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(HogzooError, match=cause):
        hogzoo.train(**options)


def test_a_sampled_pair_graph_is_reported():
    assert "sampled" in " ".join(hogzoo.train(max_pairs=100, epochs=1, **SMALL).notes)


def test_a_sampled_step_moves_only_some_entries_of_t():
    data = hogzoo.generate(2000, num_splits=1)
    trainer = trainer_for("hog-gcn", data, batch_size=1000, fanout=2, hidden=8, mlp_hidden=8)
    trainer.train_pass(1)
    assert 0 < trainer.model.log_t.count_nonzero() <= 960 * (2 + 6)


def test_nothing_as_large_as_n_by_n_or_edges_by_width_is_made():
    class Largest(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            out = func(*args, **(kwargs or {}))
            sizes = [t.numel() for t in tree_flatten((args, out))[0] if isinstance(t, torch.Tensor)]
            self.elements = max([self.elements, *sizes])
            return out

    data = hogzoo.generate(1000, num_features=8, num_splits=1)
    trainer = trainer_for("hog-gcn", data, hidden=32, mlp_hidden=32)
    with Largest() as largest:
        trainer.epoch()
    assert largest.elements == count_pairs(data.graph) < 1000**2 / 5


@pytest.mark.parametrize(("name", "least"), [("texas", 0.75), ("cora", 0.85)])
def test_real_graphs_are_learned(real_data, name, least):
    assert hogzoo.train("hog-gcn", name, epochs=60).val_score > least


def test_torchs_global_modes_do_not_matter():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            run = hogzoo.train(epochs=5, **SMALL)
            assert run.predict().dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)
    assert run.history[-1].loss < run.history[0].loss


def test_predictions_on_subgraphs_give_the_reported_score():
    run = hogzoo.train("glognn", batch_size=64, fanout=2, epochs=2, device="cpu")
    assert run.data.score(run.predict(), run.data.splits[0].test) == run.test_score


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", ["hog-gcn", "sage", "mlp"])
def test_reusing_validation_products_changes_no_weight(name, sparse):
    graph = labelled(GRAPHS["random"](), features=40, sparse=sparse)
    validated, not_validated = (trainer_for(name, graph, hidden=20, input_dropout=0) for _ in "ab")
    for number in (1, 2, 3):
        validated.epoch()
        not_validated.train_pass(number)
    weights = (trainer.model.parameters() for trainer in (validated, not_validated))
    assert all(torch.equal(*pair) for pair in zip(*weights, strict=True))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hogzoo.train("mlp", splits=[0, 1]), "use train_splits"),
        (lambda: hogzoo.train("mlp", split="all"), "use train_splits"),
        (lambda: hogzoo.train_splits("mlp", splits=3), "in a list"),
        (lambda: hogzoo.train("mlp", nodes="a.csv", edges="b.csv"), "hogzoo.load"),
        (lambda: hogzoo.predict(hogzoo.train_splits("mlp", splits=[0], epochs=1)), "one run"),
    ],
)
def test_a_likely_slip_in_python_names_the_right_call(call, cause):
    with pytest.raises(HogzooError, match=cause):
        call()


def test_a_kept_product_is_not_used_after_its_weights_change():
    def halve_unseen(trainer):
        for parameter in trainer.model.parameters():
            parameter.data.mul_(0.5)

    graph = labelled(GRAPHS["random"](), features=40)
    validated, not_validated = (trainer_for("sage", graph, input_dropout=0) for _ in "ab")
    validated.epoch()
    not_validated.train_pass(1)
    halve_unseen(validated)
    halve_unseen(not_validated)
    assert validated.train_pass(2) == not_validated.train_pass(2)
