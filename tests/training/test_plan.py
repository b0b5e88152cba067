import json
import re

import dgl
import numpy as np
import pytest
import torch

from hogzoo import HogzooError, adapt
from hogzoo.core import Sizes
from hogzoo.kernels import memory
from hogzoo.models import find_model
from hogzoo.training import BatchPlan, Compute, make_plan, plan, plan_for_scoring

CORA = Sizes(1433, 7, 2708, {"pairs": 99_596})
MIDDLING = Sizes(128, 40, 90_000, {"pairs": 3_000_000})
ARXIV = Sizes(128, 40, 169_343, {"pairs": 6_400_000})


@pytest.fixture
def plan_with(monkeypatch):
    def make(total, sizes, settings=None, free=None, model="hog-gcn", device="cpu", **options):
        for module in (plan, memory):
            monkeypatch.setattr(module, "free_memory", lambda device: free or total)
        monkeypatch.setattr(plan, "total_memory", lambda device: total)
        monkeypatch.setattr(plan, "choose_backend", lambda name, device: name)
        model = find_model(model)
        config = model.Config.parse(settings or {})
        return make_plan(model, config, sizes, torch.device(device), Compute(**options))

    return make


def test_the_sizes_and_the_machine_decide(plan_with):
    assert plan_with(8e9, CORA).mode == plan_with(8e9, MIDDLING).mode == "full-batch"
    large, tight = plan_with(64e9, ARXIV), plan_with(2e9, MIDDLING)
    assert (large.mode, large.batch_size, large.fanouts) == ("sampled", 1024, (10, 10))
    assert "nodes" in str(large)
    assert tight.mode == "sampled"
    assert "full-batch needs" in str(tight)


def test_a_refusal_names_a_batch_size_that_fits(plan_with):
    with pytest.raises(HogzooError, match=r"needs about \d\.\d GB.*2\.5 GB free") as refusal:
        plan_with(2.5e9, ARXIV, batch_size=0)
    suggested = int(re.search(r"batch size of (\d+)", str(refusal.value))[1])
    assert plan_with(2.5e9, ARXIV, batch_size=suggested).batch_size == suggested


def test_too_many_pairs_or_parameters_are_refused_before_anything_is_allocated(plan_with):
    with pytest.raises(HogzooError, match="max_pairs="):
        plan_with(8e9, Sizes(128, 40, 169_343, {"pairs": 590_000_000}))
    with pytest.raises(HogzooError, match="Make the model smaller"):
        plan_with(8e9, CORA, {"hidden": 10**9})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"batch_size": -1}, "batch size"),
        ({"fanout": [5, 5, 5]}, "1 or 2 fan-outs"),
        ({"fanout": [5, 0]}, "positive"),
        ({"fanout": 2.5}, "positive"),
        ({"fanout": "five"}, "positive"),
        ({"fanout": 5, "batch_size": 0}, "needs sampled training"),
    ],
)
def test_contradictory_requests(plan_with, options, cause):
    with pytest.raises(HogzooError, match=cause):
        plan_with(8e9, CORA, **options)


@pytest.mark.parametrize("fanout", [np.int64(5), np.array([5, 5]), torch.tensor([5, 5])])
def test_numpys_integers_become_pythons(plan_with, fanout):
    made = plan_with(8e9, CORA, batch_size=np.int64(64), fanout=fanout)
    assert json.dumps([made.batch_size, made.fanouts]) == "[64, [5, 5]]"


def test_what_is_free_refuses_a_plan_but_never_changes_it(plan_with):
    assert plan_with(8e9, MIDDLING, free=2e9) == plan_with(8e9, MIDDLING)
    with pytest.raises(HogzooError, match=r"full-batch needs about.*A batch size of \d+ would fit"):
        plan_with(8e9, MIDDLING, free=1.4e9)


def test_a_gpu_is_full_batch_by_its_memory_alone(plan_with):
    assert plan_with(80e9, ARXIV, device="cuda").mode == "full-batch"
    tight = plan_with(0.5e9, ARXIV, free=8e9, device="cuda")
    assert tight.mode == "sampled"
    assert tight.batch_size < 1024


def own_module(features, classes):
    return dgl.nn.GraphConv(features, classes)


def test_a_model_that_needs_a_graph_gets_all_of_it_if_that_fits(plan_with):
    model = adapt(own_module, steps=3)
    trained = plan_with(64e9, ARXIV, model=model)
    assert trained.mode == "full-batch"
    assert plan_for_scoring(model, model.Config(), ARXIV, trained).mode == "full-batch"
    tight = plan_with(0.7e9, ARXIV, model=model)
    assert (tight.mode, len(tight.fanouts)) == ("subgraphs", 3)
    plan_with(64e9, CORA, free=1e8)
    with pytest.raises(HogzooError, match="Scoring with own_module needs"):
        plan_for_scoring(model, model.Config(), ARXIV, trained)


@pytest.mark.parametrize("model", ["hog-plus", "label-prop"])
def test_small_batches_do_not_hide_many_classes(plan_with, model):
    with pytest.raises(HogzooError, match=r"No batch size fits.*5,000 outputs"):
        plan_with(3e9, Sizes(16, 5000, 50_000, {"edges": 400_000}), model=model)


@pytest.mark.parametrize(
    ("backend", "device", "scored"),
    [("dgl", "cpu", "dgl"), ("torch", "cpu", "torch"), ("torch", "cuda", "numba")],
)
def test_a_chosen_back_end_scores_too(backend, device, scored):
    model, trained = find_model("gcn"), BatchPlan(torch.device(device), backend)
    here = plan_for_scoring(model, model.Config(), CORA, trained, device=torch.device("cpu"))
    assert here.backend == scored
