"""Runs saved without their data, and labels given at prediction."""

import pandas as pd
import pytest
import safetensors.torch
import torch

import hogzoo
from hogzoo import HogzooError
from hogzoo.models import MODELS
from tests.graphs import assert_close
from tests.runs import test_tasks
from tests.runs.test_matching import planted, tables, typed_tables


@pytest.mark.parametrize("kind", ["rare", "number", "labels"])
def test_a_shared_run_predicts_the_same_from_the_same_tables(kind, tmp_path):
    given = test_tasks.tables(kind)
    run = hogzoo.train("sage", hogzoo.load(**given), epochs=5)
    run.save(tmp_path, data=False)
    frames = (hogzoo.predict(each, **given).table().to_frame() for each in (tmp_path, run))
    pd.testing.assert_frame_equal(*frames)
    for call in (hogzoo.predict, hogzoo.explain):
        with pytest.raises(HogzooError, match="without its data"):
            call(tmp_path)


@pytest.mark.parametrize("name", sorted(MODELS))
def test_no_model_keeps_an_id_or_a_row_for_each_node(name, tmp_path):
    given = typed_tables()
    given["nodes"].loc[300] = {"id": "private", "age": 1, "b": 2, "c": 3, "label": 0}
    run = hogzoo.train(name, hogzoo.load(**given), epochs=1)
    if run.problem.needs.transductive:
        with pytest.raises(HogzooError, match="needs its graph"):
            run.save(tmp_path, data=False)
        return
    run.save(tmp_path, data=False)
    assert not any(b"private" in file.read_bytes() for file in tmp_path.iterdir())
    for file in tmp_path.glob("*.safetensors"):
        assert all(301 not in each.shape for each in safetensors.torch.load_file(file).values())
    shown = {"use_labels": True} if run.model.predicts_from_labels() else {}
    assert hogzoo.predict(tmp_path, **given, **shown).values.shape == (301, 3)


def test_confirmed_labels_are_used_only_when_asked_and_never_for_their_own_node():
    given = tables(planted(), "n")
    nodes, few = given["nodes"], given["nodes"]["label"].where(given["nodes"].index < 30)
    run = hogzoo.train("label-prop", hogzoo.load(**given | {"nodes": nodes.assign(label=few)}))
    assert torch.equal(run.predict(**given), run.predict())
    before, after = run.predict(), run.predict(**given, use_labels=True)
    truth = torch.tensor(nodes["label"])
    assert (after.argmax(1) == truth).sum() > (before.argmax(1) == truth).sum()
    nodes.loc[100, "label"] = (truth[100].item() + 1) % 3
    assert_close(run.predict(**given, use_labels=True)[100], after[100])
    with pytest.raises(HogzooError, match="does not predict from labels"):
        hogzoo.train("mlp", epochs=1).predict(use_labels=True)
