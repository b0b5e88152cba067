import time

import dgl
import pytest
import torch

import hogzoo
from hogzoo.core import MODELS
from hogzoo.graph.bridge import csr_of
from hogzoo.sampling import Problem, mini_batches
from hogzoo.training.plan import FULL_BATCH
from tests.graphs import assert_close, trainer_for


def trainer(model="hog-gcn"):
    data = hogzoo.generate(200, 3, 0.3, 8, 6, num_splits=1)
    return trainer_for(model, data, batch_size=8, fanout=3)


def contents(problem, at_hand=None):
    return [
        (
            scored.nodes.tolist(),
            {name: rows.tolist() for name, rows in scored.batch.inputs.items()},
            [step["pairs"].ids.tolist() for step in scored.batch.steps],
        )
        for scored in mini_batches(problem, torch.arange(150), 4, (3, 3), (0, 1), at_hand=at_hand)
    ]


@pytest.mark.parametrize(("cores", "busy"), [(8, 1), (2, 1), (3, 3)])
def test_batches_do_not_depend_on_threads_or_their_timing(cores, busy, monkeypatch):
    problem, around = trainer().problem, Problem.around
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    expected = contents(problem)
    assert sorted(node for nodes, *_ in expected for node in nodes) == list(range(150))

    def late(self, nodes, *rest):
        time.sleep(0.002 * (int(nodes[0]) % 3))
        return around(self, nodes, *rest)

    monkeypatch.setattr(Problem, "around", late)
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    monkeypatch.setattr("torch.get_num_threads", lambda: busy)
    assert contents(problem) == contents(problem, problem.inputs) == expected


def test_a_block_is_what_dgl_would_create():
    scored = next(mini_batches(trainer().problem, torch.arange(8), 8, (3, 3), (0, 1)))
    block = scored.batch.steps[0]["pairs"].graph
    csr = csr_of(block)
    ends = csr.indices, csr.slot_rows.int()
    theirs = dgl.create_block(ends, csr.columns, csr.rows)
    assert repr(block) == repr(theirs)
    assert (block.canonical_etypes, block.idtype) == (theirs.canonical_etypes, theirs.idtype)
    assert all(map(torch.equal, block.edges(), theirs.edges()))
    layer, feat = dgl.nn.SAGEConv(4, 2, "mean"), torch.randn(csr.columns, 4)
    assert_close(layer(block, feat), layer(theirs, feat))


@pytest.mark.parametrize("model", ["hog-gcn", "hog-plus", "sage"])
def test_validation_in_one_pass_is_for_spare_memory_and_changes_no_score(model, monkeypatch):
    monkeypatch.setattr("hogzoo.training.residence.CHUNK_EDGES", 0)
    in_one_pass = trainer(model)
    monkeypatch.setattr("hogzoo.training.residence.free_memory", lambda device: 1000)
    by_layer = trainer(model)
    assert in_one_pass.predictor.plan.batch_size == FULL_BATCH != by_layer.predictor.plan.batch_size
    assert in_one_pass.epoch().val_loss == pytest.approx(by_layer.epoch().val_loss, 1e-5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"hidden": 2}, {"input_dropout": 0.5}, {"input_layer": True}, {"residual": True}],
)
def test_features_that_are_put_off_train_as_copied_ones_do(settings):
    class Copying(MODELS["sage"]):
        pass

    data, options = (
        hogzoo.generate(200, 3, 0.3, 8, 6, num_splits=1),
        {"input_dropout": 0} | settings,
    )
    pair = [trainer_for(m, data, batch_size=32, fanout=3, **options) for m in ("sage", Copying)]
    assert [each.problem.needs.picks_features for each in pair] == [True, False]
    assert pair[0].train_pass(1) == pytest.approx(pair[1].train_pass(1), 1e-5)
