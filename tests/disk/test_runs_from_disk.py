import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from dgl.nn import SAGEConv

import hogzoo
from hogzoo.disk.features import DiskFeatures
from hogzoo.errors import DataError, RunError, SettingError
from hogzoo.runs import prediction
from hogzoo.training import prepare
from tests.disk import folders

QUICK = {"epochs": 2, "batch_size": 32, "hidden": 8, "device": "cpu"}


def on_disk(folder, made=None, **options):
    return hogzoo.load(folders.write_dgl(folder, made or folders.graph()), on_disk=True, **options)


@pytest.mark.parametrize("model", ["sage", "hog-gcn", "hog-plus"])
def test_a_saved_run_refers_to_its_data_and_streams_predictions(tmp_path, monkeypatch, model):
    monkeypatch.setattr(prediction, "CELLS_AT_ONCE", 200)
    data = on_disk(tmp_path / "data", folders.graph(width=400), protocol="20/20/60")
    run = hogzoo.train(model, data, out=tmp_path / "run", **QUICK)
    assert next((tmp_path / "run").glob("graph.*")).stat().st_size < 30_000
    found = hogzoo.predict(tmp_path / "run")
    for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
        found.table().write(tmp_path / name)
        table = read(tmp_path / name)
        assert table["id"].astype(int).tolist() == [*range(300)]
        np.testing.assert_allclose(table[["0", "1", "2"]], run.predict(), atol=1e-6)
    assert len(found.embedding_table().to_frame()) == 300
    again = hogzoo.train(model, data, out=tmp_path / "run", resume=True, **QUICK)
    assert again.test_score == run.test_score


def test_moved_data_is_named_and_changed_data_is_noticed(tmp_path):
    first, moved, out = tmp_path / "first", tmp_path / "moved", tmp_path / "run"
    expected = hogzoo.train("hog-gcn", on_disk(first), out=out, **QUICK).predict()
    shutil.copytree(first, moved)
    os.utime(first / "feat.npy", (0, 0))
    with pytest.raises(RunError, match="have been written since"):
        hogzoo.load_run(out)
    np.save(first / "feat.npy", np.load(first / "feat.npy") + 1)
    with pytest.raises(RunError, match=r"has changed.*--data"):
        hogzoo.load_run(out)
    with pytest.raises(RunError, match="other choices: data"):
        hogzoo.train("hog-gcn", hogzoo.load(first, on_disk=True), out=out, resume=True, **QUICK)
    shutil.rmtree(first)
    torch.testing.assert_close(hogzoo.predict(out, moved).values, expected)
    torch.testing.assert_close(hogzoo.load_run(out, data=moved).predict(), expected)


def test_another_graph_is_scored_as_in_memory_or_refused(tmp_path):
    data, other = on_disk(tmp_path / "data"), on_disk(tmp_path / "new", folders.graph(200, seed=1))
    in_memory = hogzoo.load(tmp_path / "data", on_disk=False)
    expected = hogzoo.train("sage", in_memory, **QUICK).predict(tmp_path / "new")
    for trained_on in (data, in_memory):
        run = hogzoo.train("sage", trained_on, **QUICK)
        for given in (other, tmp_path / "new"):
            torch.testing.assert_close(run.predict(given), expected, atol=1e-4, rtol=0)
    assert (
        "no pair keeps" in hogzoo.predict(hogzoo.train("hog-gcn", data, **QUICK), other).notes[-1]
    )
    with pytest.raises(DataError, match="needs its training nodes"):
        hogzoo.train("hog-plus", data, **QUICK).predict(other)


@pytest.mark.parametrize("model", ["sage", "hog-gcn"])
def test_only_the_receptive_field_is_read(tmp_path, monkeypatch, model):
    made = folders.graph(3000)
    made.ends = np.stack([np.arange(2999), np.arange(1, 3000)])
    made.sets = np.split(np.arange(100, 160), 3)
    read, gather = set(), DiskFeatures.__getitem__
    monkeypatch.setattr(
        DiskFeatures, "__getitem__", lambda own, ids: read.update(ids.tolist()) or gather(own, ids)
    )
    hogzoo.train(model, on_disk(tmp_path / "data", made), out=tmp_path / "run", **QUICK)
    assert {*range(100, 160)} < read <= {*range(96, 164)}


def test_a_large_graph_validates_on_a_sample_and_tests_on_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "LARGEST_VALIDATED_WHOLE", 0)
    data = on_disk(tmp_path)
    run = hogzoo.train("hog-plus", data, fanout=2, **QUICK)
    assert any("fixed sample" in note for note in run.notes)
    assert any("trees=False" in note for note in run.notes)
    assert run.test_score == pytest.approx(data.score(run.predict(), data.split(0).test))
    assert run.val_score == pytest.approx(data.score(run.predict(), data.split(0).val))
    losses = [hogzoo.train("sage", data, fanout=f, **QUICK).history[-1].val_loss for f in (-1, 999)]
    assert losses[0] == pytest.approx(losses[1], 1e-4)


def test_a_model_that_needs_the_whole_graph_gets_it_if_it_fits(tmp_path, monkeypatch):
    monkeypatch.setattr("hogzoo.data.on_disk.LARGEST_READ_WHOLE", 0)
    folder = folders.write_dgl(tmp_path, folders.graph())
    run = hogzoo.train("glognn", folder, **QUICK)
    assert any("read into memory" in note for note in run.notes)
    expected = hogzoo.train("glognn", hogzoo.load(folder, on_disk=False), **QUICK)
    torch.testing.assert_close(run.predict(), expected.predict())
    monkeypatch.setattr("hogzoo.data.on_disk.total_memory", lambda: 1000)
    with pytest.raises(SettingError, match="glognn cannot run from disk"):
        hogzoo.train("glognn", folder, **QUICK)


def test_pairs_past_the_limit_share_one_weight(tmp_path, monkeypatch):
    monkeypatch.setattr("hogzoo.disk.pairs.LEAST_LEARNED", 3000)
    run = hogzoo.train("hog-gcn", on_disk(tmp_path), max_pairs=0, pairs_per_node=8, **QUICK)
    assert 2000 < len(run.model.log_t) <= 3000
    assert any("share one learned weight" in note for note in run.notes)


class TwoLayers(torch.nn.Module):
    def __init__(self, in_feats, out_feats):
        super().__init__()
        self.first, self.last = SAGEConv(in_feats, 8, "mean"), SAGEConv(8, out_feats, "mean")

    def forward(self, blocks, x):
        return self.last(blocks[1], self.first(blocks[0], x).relu())


def test_a_users_module_on_blocks_runs_from_disk(tmp_path):
    made = folders.graph()
    made.ends = made.ends[:, made.ends[0] != made.ends[1]]
    model = hogzoo.adapt(TwoLayers, call="blocks")
    expected, run = (
        hogzoo.train(model, data, epochs=2, batch_size=32, device="cpu")
        for data in (hogzoo.load(folders.write_dgl(tmp_path, made)), on_disk(tmp_path, made))
    )
    torch.testing.assert_close(run.predict(), expected.predict(), atol=1e-4, rtol=0)


def test_a_worker_is_sent_paths_and_not_arrays(tmp_path):
    data = on_disk(tmp_path, folders.graph(width=1000))
    assert len(sent := pickle.dumps(data)) < 20_000
    nodes = torch.tensor([5, 2])
    assert pickle.loads(sent).features[nodes].equal(data.features[nodes])


def test_what_needs_the_whole_graph_says_so(tmp_path):
    run = hogzoo.train("hog-gcn", data := on_disk(tmp_path), **QUICK)
    for call in (
        run.graph,
        data.to_dgl,
        hogzoo.predict(run).pair_table,
        lambda: hogzoo.explain(run),
        lambda: hogzoo.predict_new(run, nodes=pd.DataFrame({"id": ["a"]}), edges=pd.DataFrame()),
        lambda: hogzoo.train("sage", data, batch_size=0),
        lambda: hogzoo.load(tmp_path, on_disk=True, inductive=True),
    ):
        with pytest.raises(SettingError, match="--in-memory"):
            call()
