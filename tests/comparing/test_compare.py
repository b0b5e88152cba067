import csv
import inspect
import json
import shutil
import subprocess
import sys
import threading
import zlib
from dataclasses import replace
from pathlib import Path

import filelock
import pytest
import torch
from click.testing import CliRunner

import hogzoo
from hogzoo.cli.main import main
from hogzoo.core.metrics import as_metric
from hogzoo.errors import RunError, SettingError
from hogzoo.models.presets import TEST_SETS, presets_for
from hogzoo.runs.runner import Runner
from tests.pages import read_page

FIXTURE = Path(__file__).parents[1] / "fixtures" / "comparison-v1"
QUICK = {"epochs": 3, "jobs": 0, "device": "cpu"}


@pytest.fixture(scope="module")
def data():
    return replace(hogzoo.generate(120, 3, num_features=8, num_splits=2), name="small")


@pytest.fixture
def trained(monkeypatch):
    """The name of each model that is trained. No reports are drawn."""
    names, trainer = [], Runner.trainer
    monkeypatch.setattr(
        Runner, "trainer", lambda runner, *a: names.append(runner.model.name) or trainer(runner, *a)
    )
    monkeypatch.setattr("hogzoo.reports.comparison_files.write_reports", lambda *_: None)
    return names


def test_cells_are_what_train_gives(data, capfd):
    models = {"narrow": ("mlp", {"hidden": 8}), "gcn": "gcn"}
    own = {("gcn", "small"): {"lr": 0.1}}
    comparison = hogzoo.compare(models, data, seeds=[0, 5], pair_settings=own, **QUICK)
    assert capfd.readouterr() == ("", "")
    assert len(comparison.cells) == 8
    for cell in comparison.cells[::3]:
        model, settings = {"narrow": models["narrow"], "gcn": ("gcn", {"lr": 0.1})}[cell.model]
        options = {"split": cell.split, "seed": cell.seed, "epochs": 3, "device": "cpu"}
        run = hogzoo.train(model, data, **options, **settings)
        assert (cell.val, cell.test) == (run.val_score, run.test_score)
        assert cell.settings == run.config.as_dict()
        assert cell.versions["hogzoo"] == hogzoo.__version__


def test_only_cells_that_are_missing_are_trained(data, tmp_path, trained):
    def new_cells(models, data, **options):
        trained.clear()
        comparison = hogzoo.compare(models, data, out=tmp_path, **QUICK | options)
        assert hogzoo.load_comparison(tmp_path) == comparison
        return trained

    assert new_cells({"a": "mlp", "b": "mlp"}, data, splits=[0]) == ["mlp"]
    next((tmp_path / "cells").iterdir()).write_text("{")
    assert new_cells(["mlp"], data) == ["mlp"] * 2
    assert new_cells(["mlp", "sgc"], data) == ["sgc"] * 2
    assert new_cells(["mlp"], data, lr="0.01") == []
    assert new_cells(["mlp"], data, lr=0.02) == ["mlp"] * 2
    assert new_cells(["mlp"], data, seeds=[0, 1]) == ["mlp"] * 2
    assert new_cells(["mlp"], data, batch_size=32) == ["mlp"] * 2
    assert new_cells(["mlp"], replace(data, features=data.features + 1)) == ["mlp"] * 2


def test_tuning_is_that_of_tune_and_is_not_repeated(data, tmp_path, trained):
    options = {"trials": 3, "tune_splits": [1], "out": tmp_path, **QUICK}
    comparison = hogzoo.compare(["sgc"], data, **options)
    assert len(trained) == 3 + 2
    assert hogzoo.compare(["sgc"], data, **options) == comparison
    assert len(trained) == 3 + 2
    tuning = hogzoo.tune("sgc", data, trials=3, splits=[1], epochs=3, device="cpu")
    assert comparison.cells[1].val == tuning.best.val
    assert tuning.settings.items() <= comparison.cells[0].settings.items()
    assert any("splits overlap" in note for note in comparison.notes)


def test_presets_are_off_unless_asked_for(data, monkeypatch):
    key, preset = next(iter(presets_for("gcn").items()))
    checksum = zlib.crc32(str([split.test.tolist() for split in data.splits]).encode())
    monkeypatch.setitem(TEST_SETS, key, checksum)
    named = replace(data, name=preset.data)
    off, on = (
        hogzoo.compare("gcn", named, splits=[0], presets=presets, **QUICK)
        for presets in (False, True)
    )
    assert off.cells[0].settings_source == "defaults, with epochs given"
    assert "presets are off" in off.notes[0]
    assert preset.source in on.cells[0].settings_source
    assert off.cells[0].settings != on.cells[0].settings
    assert "not equal" in on.notes[0]


def test_a_failure_is_a_marked_cell(data):
    models = {"huge": ("mlp", {"hidden": 10**7, "layers": 3}), "nan": ("mlp", {"lr": 1e30})}
    comparison = hogzoo.compare(models | {"mlp": "mlp"}, data, splits=[0], **QUICK)
    huge, nan, fine = comparison.cells
    assert "GB" in huge.error
    assert "NaN" in nan.error
    assert (huge.test, fine.error) == (None, None)
    assert comparison.mean_ranks == {"huge": 2.5, "nan": 2.5, "mlp": 1}


def test_a_model_that_cannot_be_pickled_runs_in_this_process(data):
    lock = threading.Lock()

    class Locked(torch.nn.Linear):
        def __init__(self, features, classes):
            with lock:
                super().__init__(features, classes)

        def forward(self, graph, x):
            return super().forward(x)

    comparison = hogzoo.compare([Locked], data, **QUICK | {"jobs": 1})
    assert [cell.error for cell in comparison.cells] == [None, None]


SCRIPT = """
import json, os, torch, hogzoo

class Net(torch.nn.Linear):
    def __init__(self, features, classes, dies=False):
        super().__init__(features, classes)
        assert os.getpid() != FIRST
        if dies:
            os.kill(os.getpid(), 9)

    def forward(self, graph, x):
        return super().forward(x)

FIRST = os.getpid()
models = {"dies": (Net, {"dies": True}), "own": hogzoo.adapt(Net), "mlp": "mlp"}
data = hogzoo.generate(120, 3, num_features=8, num_splits=2)
comparison = hogzoo.compare(models, data, splits=[0], epochs=3, jobs=2, device="cpu")
print(json.dumps([[cell.error, cell.test] for cell in comparison.cells]))
"""


def test_workers_need_no_main_guard_and_may_die(data, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    dies, own, mlp = json.loads(done.stdout)
    assert "killed" in dies[0]
    assert own[0] is None
    assert mlp == [None, hogzoo.train("mlp", data, epochs=3, device="cpu").test_score]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": ["mlp", "mlp"]}, "more than one model"),
        ({"models": []}, "at least one model"),
        ({"k": 2}, "mlp: Unknown setting 'k'"),
        ({"refit": True}, "refit changes no score"),
        ({"spaces": {"mlp": {"hidden": [4]}}}, "only with trials"),
        ({"seeds": [1, 1]}, "each seed once"),
        ({"splits": [7]}, "no split 7"),
        ({"splits": {"large": [0]}}, "Unknown data set 'large'"),
        ({"baseline": "gcn"}, "Unknown model 'gcn'"),
        ({"pair_settings": {("gcn", "small"): {}}}, "Unknown model 'gcn'"),
        ({"presets": True, "trials": 2}, "presets or trials"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(data, tmp_path, options, cause):
    with pytest.raises(SettingError, match=cause):
        hogzoo.compare(**{"models": ["mlp"], "data": data, "out": tmp_path} | options)
    assert not list(tmp_path.iterdir())


def test_foreign_and_busy_folders_are_refused(data, tmp_path):
    with filelock.FileLock(tmp_path / ".hogzoo.lock"), pytest.raises(RunError, match="Another"):
        hogzoo.compare("mlp", data, out=tmp_path, **QUICK)
    (tmp_path / "table.md").write_text("mine")
    with pytest.raises(RunError, match="not a comparison folder"):
        hogzoo.compare("mlp", data, out=tmp_path, **QUICK)
    assert (tmp_path / "table.md").read_text() == "mine"


def test_version_1_still_opens_and_can_be_added_to(data, tmp_path, trained):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    old, (file,) = hogzoo.load_comparison(folder), (folder / "cells").iterdir()
    assert old.summary["mlp", "small"].test_mean == json.loads(file.read_text())["result"]["test"]
    assert hogzoo.compare("sgc", data, out=folder, **QUICK).models == ("sgc",)
    assert file.exists()
    (kept,) = (folder / "earlier").iterdir()
    assert hogzoo.load_comparison(kept) == old


def test_a_tuned_comparison_of_version_1_opens_whole():
    folder = FIXTURE.with_name("comparison-v1-tuned")
    old, record = (
        hogzoo.load_comparison(folder),
        json.loads((folder / "comparison.json").read_text()),
    )
    for cell, stored in zip(old.as_dict()["cells"], record["cells"], strict=True):
        assert stored.items() <= cell.items()
    assert (list(old.notes), old.baseline) == (record["notes"], "sgc")
    assert [cell.approximate for cell in old.cells] == [False, True, False]


@pytest.mark.parametrize(
    "damage",
    [
        {"cells": 3},
        {"cells": [[]]},
        {"notes": None},
        {"test": "high"},
        {"test": "0.5"},
        {"test": None},
        {"test": float("nan")},
        {"train_nodes": 0},
        {"data": "another"},
        {"settings": []},
    ],
)
def test_an_edited_comparison_gives_a_message(tmp_path, damage):
    record = json.loads((FIXTURE.with_name("comparison-v1-tuned") / "comparison.json").read_text())
    (record if damage.keys() <= record.keys() else record["cells"][0]).update(damage)
    (tmp_path / "comparison.json").write_text(json.dumps(record))
    with pytest.raises(RunError, match="damaged"):
        hogzoo.load_comparison(tmp_path)


@pytest.mark.parametrize("result", [[], {"val": "high"}, {"other": 1}, {}])
def test_an_edited_cell_is_trained_again(data, tmp_path, trained, result):
    hogzoo.compare("mlp", data, splits=[0], out=tmp_path, **QUICK)
    (file,) = (tmp_path / "cells").iterdir()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"result": result}))
    assert hogzoo.compare("mlp", data, splits=[0], out=tmp_path, **QUICK).cells[0].test > 0
    assert len(trained) == 2


def test_other_code_or_another_batch_mode_is_trained_again(data, tmp_path, trained, monkeypatch):
    def is_trained(model):
        trained.clear()
        (cell,) = hogzoo.compare(model, data, splits=[0], out=tmp_path, **QUICK).cells
        assert cell.error is None
        return bool(trained)

    def scaled_by(scale):
        class Net(torch.nn.Linear):
            def forward(self, graph, x):
                return super().forward(x) * (scale if isinstance(scale, int) else 1)

        return lambda features, classes: Net(features, classes)

    assert [is_trained(scaled_by(scale)) for scale in (1, 1, 2)] == [True, False, True]
    unknowable = scaled_by(threading.Lock())
    assert [is_trained(model) for model in (unknowable, unknowable, "mlp")] == [True] * 3
    assert not is_trained("mlp")
    monkeypatch.setattr("hogzoo.tuning.identity.source_checksum", lambda package: "upgraded")
    assert is_trained("mlp")
    monkeypatch.setattr("hogzoo.training.plan.LARGEST_FULL_BATCH", 100)
    assert is_trained("mlp")


def test_further_metrics_are_reported_and_own_functions_are_in_the_key(data, tmp_path):
    def compare(answer, optimiser):
        own = replace(data, metric=as_metric(lambda targets, values: answer))
        options = {"metrics": ["macro-f1"], "optimiser": optimiser, "out": tmp_path}
        return hogzoo.compare("mlp", own, splits=[0], **options, **QUICK)

    adam, sgd = torch.optim.Adam, torch.optim.SGD
    found = [compare(*each) for each in [(3, adam), (4, adam), (4, sgd), (4, sgd)]]
    assert [each.cells[0].test for each in found] == [3, 4, 4, 4]
    assert len(list((tmp_path / "cells").iterdir())) == 3
    f1 = found[-1].cells[0].further["macro-f1"]["test"]
    assert f"| mlp | **4** | **{100 * f1:.2f}** |" in (tmp_path / "table.md").read_text("utf-8")
    assert "macro-f1" in (tmp_path / "summary.csv").read_text()
    assert hogzoo.load_comparison(tmp_path) == found[-1]


class Own(torch.nn.Linear):
    def __init__(self, features, classes, n_hidden=8, num_layers=2, feat_drop=0, alpha=0.5):
        super().__init__(features, classes)

    def forward(self, graph, x):
        return super().forward(x)


def test_every_table_marks_approximate_models_and_states_each_space(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(f"import torch\n{inspect.getsource(Own)}")
    monkeypatch.syspath_prepend(tmp_path)
    out = tmp_path / "out"
    command = (
        "compare --models mine:Own,small=mlp --splits 0,1 --trials 2 --epochs 2 --jobs 0 "
        "--batch-size 512 --set small:hidden=8 --set mine:Own:alpha=0.1 "
        "--space small:lr=log:0.01..0.1 --space small:layers=2,3"
    )

    def run(*more):
        return CliRunner().invoke(main, [*command.split(), "--out", str(out), *more])

    texts = [run().stdout, *((out / name).read_text("utf-8") for name in ("table.md", "table.tex"))]
    spaces = "lr=log:0.01..0.1 layers=2,3", "=8,64,256 num"
    for text in texts:
        rows = [line for line in text.splitlines() if "±" in line or r"\pm" in line]
        assert ["(approximate)" in row for row in rows] == [True, False]
        assert all(space in text for space in spaces)
    page = read_page((out / "report.html").read_text("utf-8"))
    assert sum("(approximate)" in text for text in page.texts) == 4
    assert all(space in " ".join(page.texts) for space in spaces)
    record = json.loads(run("--json").stdout)
    for name in ("cells", "summary", "differences"):
        expected = [name == "differences" or row["model"] == "Own" for row in record[name]]
        assert [row["approximate"] for row in record[name]] == expected
        rows = csv.DictReader((out / f"{name}.csv").read_text().splitlines())
        assert [row["approximate"] == "true" for row in rows] == expected
    own, small = record["cells"][0], record["cells"][-1]
    assert own["space"].startswith("n_hidden=8,64,256 num_layers=2,3,5 feat_drop=0..0.8 lr=")
    assert (own["settings"]["alpha"], small["settings"]["hidden"]) == (0.1, 8)
    for mistake, cause in [
        ("--set=gcn:hidden=8", "Unknown model 'gcn'"),
        ("--space=small:layers=2..5", "cannot be"),
        ("--space=small:depth=2,3", "Unknown setting 'depth'"),
        ("--space=lr", "expected KEY=A,B,C"),
    ]:
        assert cause in run(mistake).stderr
