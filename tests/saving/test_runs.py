import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

import hogzoo
from hogzoo import HogzooError
from hogzoo.models import MODELS
from hogzoo.runs import checkpoint
from hogzoo.saving.folder import CHECKPOINT, RunFolder
from hogzoo.training import Trainer
from tests.graphs import GRAPHS, assert_close, labelled

SMALL = {"hidden": 8, "mlp_hidden": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def run():
    return hogzoo.train("hog-gcn", labelled(GRAPHS["random"]()), epochs=3, **SMALL)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("name", sorted(MODELS))
@pytest.mark.parametrize(("sparse", "batch_size"), [(False, 0), (True, 6)])
def test_every_model_predicts_the_same_after_loading(name, sparse, batch_size, tmp_path):
    graph = labelled(GRAPHS["random"](), sparse=sparse)
    saved = hogzoo.train(name, graph, epochs=2, batch_size=batch_size, device="cpu")
    saved.save(tmp_path)
    loaded = hogzoo.load_run(tmp_path, device="cpu")
    assert torch.equal(loaded.predict(), saved.predict())
    assert (loaded.history, loaded.test_score) == (saved.history, saved.test_score)
    assert loaded.config.as_dict() == saved.config.as_dict()
    assert len(hogzoo.predict(loaded).embeddings) == 24
    assert {file.suffix for file in tmp_path.glob("[!.]*")} == {".json", ".safetensors"}


def test_several_splits_share_a_folder(tmp_path):
    result = hogzoo.train_splits(splits=[4, 2], epochs=2, out=tmp_path, **SMALL)
    assert hogzoo.load_result(tmp_path, device="cpu").as_dict() == result.as_dict()
    assert hogzoo.load_run(tmp_path).split == 4
    assert_close(hogzoo.load_run(tmp_path, split=2).predict(), result.runs[1].predict())
    with pytest.raises(HogzooError, match=r"splits \[4, 2\], not 0"):
        hogzoo.load_run(tmp_path, split=0)


def test_a_finished_run_is_replaced_only_when_asked_and_other_files_stay(run, tmp_path):
    hogzoo.train("mlp", epochs=1, out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for replace in (lambda: run.save(tmp_path), lambda: hogzoo.train(out=tmp_path)):
        with pytest.raises(HogzooError, match="finished run"):
            replace()
    with pytest.raises(HogzooError, match="NaN"):
        hogzoo.train(lr=1e30, out=tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    run.save(tmp_path, overwrite=True)
    assert hogzoo.load_run(tmp_path).model.name == "hog-gcn"
    assert len(contents(tmp_path)) == len(before)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("file", ["thesis.tex", "run.json", "checkpoint.safetensors"])
def test_a_foreign_folder_or_file_is_never_written_to(run, tmp_path, file):
    (tmp_path / file).write_text("{}")
    for target in (tmp_path, tmp_path / file):
        with pytest.raises(HogzooError, match=r"not a run folder|not a hogzoo run|as a folder"):
            run.save(target, overwrite=True)
    assert contents(tmp_path) == {file: b"{}"}


def test_a_failed_write_leaves_the_old_run_whole(run, tmp_path, monkeypatch):
    hogzoo.train("mlp", epochs=1, out=tmp_path)
    write = Path.write_bytes

    def fill_the_disk(path, data):
        write(path, data[:5] if "run.json" in path.name else data)
        if "run.json" in path.name:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(HogzooError, match="No space left"):
        run.save(tmp_path, overwrite=True)
    assert hogzoo.load_run(tmp_path).model.name == "mlp"


def test_two_writers_do_not_share_a_folder(run, tmp_path):
    with RunFolder(tmp_path).writing(overwrite=False), pytest.raises(HogzooError, match="Another"):
        run.save(tmp_path)


@pytest.mark.parametrize("part", ["run", "graph", "nodes", "weights", "history"])
@pytest.mark.parametrize("damage", ["cut", "gone"])
def test_a_damaged_run_names_the_file(run, tmp_path, part, damage):
    run.save(tmp_path)
    (file,) = tmp_path.glob(f"{part}*")
    file.write_bytes(file.read_bytes()[:-9]) if damage == "cut" else file.unlink()
    with pytest.raises(HogzooError, match=file.name):
        hogzoo.load_run(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 3}, "version 3.*newer"), ({"runs": []}, "damaged"), ({"model": "os:x"}, "again")],
)
def test_an_edited_or_newer_manifest(run, tmp_path, change, cause):
    run.save(tmp_path)
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(HogzooError, match=cause):
        hogzoo.load_run(tmp_path)


def interrupted(monkeypatch, after_epochs, **options):
    epochs, epoch = iter(range(after_epochs)), Trainer.epoch

    def epoch_or_ctrl_c(*arguments):
        if next(epochs, None) is None:
            raise KeyboardInterrupt
        return epoch(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
        patch.setattr(checkpoint, "PAUSE_FOR_EACH_SECOND_WRITING", 0)
        patch.setattr(Trainer, "epoch", epoch_or_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            hogzoo.train_splits(**options)


def assert_same_runs(first, second):
    for one, other in zip(first.runs, second.runs, strict=True):
        assert [epoch.loss for epoch in one.history] == [epoch.loss for epoch in other.history]
        assert torch.equal(one.predict(), other.predict())


@pytest.mark.parametrize("after_epochs", [0, 3, 5, 7])
@pytest.mark.parametrize("batch_size", [0, 200])
def test_resuming_gives_the_uninterrupted_result(after_epochs, batch_size, tmp_path, monkeypatch):
    options = {"splits": [0, 1], "epochs": 5, "batch_size": batch_size, **SMALL}
    interrupted(monkeypatch, after_epochs, out=tmp_path, **options)
    expected = hogzoo.train_splits(**options)
    assert_same_runs(hogzoo.train_splits(out=tmp_path, resume=True, **options), expected)
    finished = contents(tmp_path)
    assert CHECKPOINT not in finished
    assert_same_runs(hogzoo.train_splits(out=tmp_path, resume=True, **options), expected)
    assert contents(tmp_path) == finished


def test_a_checkpoint_is_not_mixed_with_other_choices(tmp_path, monkeypatch):
    options = {"splits": [0], "epochs": 5, "out": tmp_path, **SMALL}
    interrupted(monkeypatch, 2, **options)
    before = contents(tmp_path)
    for change, cause in [
        ({}, "unfinished run"),
        ({"resume": True, "lr": 0.5}, r"lr \(it was"),
        ({"resume": True, "seed": 1}, "choices: seed"),
        ({"resume": True, "batch_size": 9}, "batch size"),
        ({"resume": True, "model": "hog-gcn", "data": hogzoo.generate(seed=5)}, "choices: data"),
    ]:
        with pytest.raises(HogzooError, match=cause):
            hogzoo.train_splits(**options | change)
    with pytest.raises(HogzooError, match="unfinished"):
        hogzoo.load_run(tmp_path)
    assert contents(tmp_path) == before
    (tmp_path / CHECKPOINT).write_bytes(before[CHECKPOINT][:-4] + b"oops")
    with pytest.raises(HogzooError, match="damaged"):
        hogzoo.train_splits(resume=True, **options)


def test_a_killed_process_resumes(tmp_path):
    options = {"splits": [0], "epochs": 300, "patience": 0, "out": str(tmp_path), **SMALL}
    code = (
        "import hogzoo, hogzoo.runs.checkpoint as c; c.SECONDS_BETWEEN = 0\n"
        f"hogzoo.train_splits(**{options})"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not (tmp_path / CHECKPOINT).exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = hogzoo.train_splits(resume=True, **options)
    assert_same_runs(resumed, hogzoo.train_splits(**options | {"out": None}))


@pytest.mark.parametrize("folder", [".", "hog-plus"])
def test_a_version_1_run_still_opens_and_scores_new_nodes(folder, tmp_path):
    kept = Path(shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "kept"))
    loaded = hogzoo.load_run(kept / folder / "run")
    for data, file in ((None, "predictions.csv"), (kept / "grown", "grown.csv")):
        expected = pd.read_csv(kept / folder / file, dtype={"id": str}, keep_default_na=False)
        actual = hogzoo.predict(loaded, data).table().to_frame()
        if loaded.model.predicts_from_labels():  # it gave a training node its own label
            training = {loaded.data.node_ids[node] for node in loaded.data.splits[0].train}
            actual, expected = (each[~each["id"].isin(training)] for each in (actual, expected))
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-5)


def test_a_version_1_checkpoint_resumes(tmp_path):
    kept = shutil.copytree(Path(__file__).parent / "version_1" / "unfinished", tmp_path / "kept")
    options = {"splits": [0, 1], "epochs": 4, "hidden": 2, "dropout": 0, "input_dropout": 0}
    data = hogzoo.generate(40, 2, num_features=3, num_splits=2)
    result = hogzoo.train_splits("gcn", data, out=kept, resume=True, device="cpu", **options)
    losses = [epoch.loss for epoch in result.runs[1].history]
    assert losses == pytest.approx([0.74139, 0.73763, 0.73405, 0.73056], abs=2e-5)


def test_a_run_is_not_resumed_under_another_metric(tmp_path):
    data, options = hogzoo.generate(100, 2), {"epochs": 1, "out": tmp_path}
    hogzoo.train("mlp", data, **options)
    with pytest.raises(HogzooError, match="choices: metric"):
        hogzoo.train("mlp", hogzoo.load(data, metric="roc-auc"), resume=True, **options)
