import zlib
from dataclasses import replace

import pytest

import hogzoo
from hogzoo.core import MODELS
from hogzoo.models import presets
from hogzoo.runs.request import Request


@pytest.mark.parametrize("model", sorted(MODELS))
def test_each_preset_has_a_measured_score_and_known_splits(model):
    for key, preset in presets.presets_for(model).items():
        assert key in presets.TEST_SETS
        assert preset.score is not None, f"Measure {model} on {key}, or remove its preset."
        assert 1 < preset.score <= 100
        assert 1 <= preset.runs <= 10


def test_a_preset_applies_only_to_the_splits_that_it_was_chosen_on(monkeypatch):
    data = replace(hogzoo.generate(120, 3, num_features=8), name="texas")
    checksum = zlib.crc32(str([split.test.tolist() for split in data.splits]).encode())
    monkeypatch.setitem(presets.TEST_SETS, "texas", checksum)
    request = Request.of("hog-gcn", {})
    assert request.with_preset(data).preset == presets.presets_for("hog-gcn")["texas"]
    for other in ({"protocol": "10/10/80"}, {"protocol": "5-per-class"}, {"split_seed": 7}):
        assert request.with_preset(hogzoo.load(data, **other)).preset is None


def test_the_real_splits_are_recognised(real_data, monkeypatch):
    monkeypatch.setenv("HOGZOO_DATA", str(real_data))
    fixed, public = hogzoo.load("cora"), hogzoo.load("cora", protocol="public")
    for model, own, other in (("hog-gcn", fixed, public), ("gcn", public, fixed)):
        assert Request.of(model, {}).with_preset(own).preset
        assert not Request.of(model, {}).with_preset(other).preset
