import json
import re

import numpy as np
import pytest
import torch

from hogzoo import HogzooError
from hogzoo.core import Sizes
from hogzoo.kernels import memory
from hogzoo.models import find_model
from hogzoo.training import Compute, choose_device, make_plan, plan

CORA = Sizes(1433, 7, 2708, {"pairs": 99_596})
MIDDLING = Sizes(128, 40, 90_000, {"pairs": 3_000_000})
ARXIV = Sizes(128, 40, 169_343, {"pairs": 6_400_000})


@pytest.fixture
def plan_with(monkeypatch):
    def make(free, sizes, settings=None, **options):
        for module in (plan, memory):
            monkeypatch.setattr(module, "free_memory", lambda device: free)
        model = find_model("hog-gcn")
        config = model.Config.parse(settings or {})
        return make_plan(model, config, sizes, torch.device("cpu"), Compute(**options))

    return make


def test_size_and_free_memory_decide(plan_with):
    assert plan_with(8e9, CORA).mode == plan_with(8e9, MIDDLING).mode == "full-batch"
    large, tight = plan_with(64e9, ARXIV), plan_with(1e9, MIDDLING)
    assert (large.mode, large.batch_size, large.fanouts) == ("sampled", 1024, (10, 10))
    assert "nodes" in str(large)
    assert tight.mode == "sampled"
    assert tight.batch_size < 1024
    assert "full-batch needs" in str(tight)


def test_a_refusal_names_a_batch_size_that_fits(plan_with):
    with pytest.raises(HogzooError, match=r"needs about \d\.\d GB.*1\.0 GB free") as refusal:
        plan_with(1e9, ARXIV, batch_size=0)
    suggested = int(re.search(r"batch size of (\d+)", str(refusal.value))[1])
    assert plan_with(1e9, ARXIV, batch_size=suggested).batch_size == suggested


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


def test_auto_takes_a_gpu_if_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device("auto") == torch.device("cuda", 1)
    with pytest.raises(HogzooError, match="no CUDA device 2"):
        choose_device("cuda:2")
