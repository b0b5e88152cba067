import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import filelock
import optuna
import pytest
import torch
from click.testing import CliRunner
from optuna.storages.journal import JournalFileBackend

import hogzoo
from hogzoo.cli.main import main
from hogzoo.data import UNLABELLED
from hogzoo.errors import RunError, SettingError, TrainingError
from hogzoo.models import find_model
from hogzoo.runs.runner import Runner
from hogzoo.saving.records import read_settings
from hogzoo.training import Preparer
from hogzoo.tuning.blinding import blind_preparer
from hogzoo.tuning.folder import open_storage
from hogzoo.tuning.trials import MOST_DEATHS, Trials

FIXTURE = Path(__file__).parents[1] / "fixtures" / "study-v1"
QUICK = {"epochs": 3, "hidden": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def data():
    return hogzoo.generate(120, 3, num_features=8, num_splits=3)


def test_each_split_is_tuned_with_its_test_labels_erased(data, monkeypatch):
    seen, trainer = [], Runner.trainer
    monkeypatch.setattr(
        Runner, "trainer", lambda runner, *a: seen.append(runner.data) or trainer(runner, *a)
    )
    hogzoo.tune("hog-gcn", data, trials=2, splits=[0, 2], mlp_hidden=8, **QUICK)
    for given, split in zip(seen, [0, 2, 0, 2], strict=True):
        assert (given.labels[data.splits[split].test] == UNLABELLED).all()
        (only,) = given.splits
        assert not len(only.test)
        assert torch.equal(only.val, data.splits[split].val)


def test_inductive_data_is_tuned_inductively_and_never_refitted(data):
    split = data.splits[0]
    arrival = torch.zeros(120, dtype=torch.int8).index_fill(0, split.val, 1)
    data = replace(data, splits=(replace(split, arrival=arrival.index_fill(0, split.test, 2)),))
    assert torch.equal(
        blind_preparer(Preparer(data), 0).data.splits[0].arrival, data.splits[0].arrival
    )
    tuning = hogzoo.tune("gcn", data, trials=1, **QUICK)
    assert tuning.best.val == hogzoo.train("gcn", data, **QUICK).val_score
    with pytest.raises(SettingError, match="refit"):
        hogzoo.tune("gcn", data, refit=True)


def test_other_test_labels_give_the_same_study(data, tmp_path):
    labels, test = data.labels.clone(), data.splits[0].test
    labels[test] = (labels[test] + 1) % 3
    first = hogzoo.tune("gcn", data, trials=3, out=tmp_path / "a", **QUICK)
    other = hogzoo.tune("gcn", replace(data, labels=labels), trials=3, out=tmp_path / "b", **QUICK)
    assert first == other
    assert (tmp_path / "a/study.json").read_text() == (tmp_path / "b/study.json").read_text()


def test_the_defaults_come_first_and_the_best_can_be_trained_again(data):
    def val(**settings):
        return hogzoo.train_splits("mlp", data, splits=[0, 1], seed=4, **settings).val_mean

    tuning = hogzoo.tune("mlp", data, trials=4, splits=[0, 1], seed=4, **QUICK)
    assert tuning.trials[0].val == val(**QUICK)
    assert tuning.best.val == max(trial.val for trial in tuning.trials)
    assert tuning.best.val == val(device="cpu", **tuning.settings)
    assert tuning.settings["hidden"] == 8
    assert all("hidden" not in trial.settings for trial in tuning.trials)


def test_an_interrupted_study_ends_as_an_unbroken_one_does(data, tmp_path, monkeypatch, capfd):
    options = {"trials": 9, "splits": [0, 1], **QUICK}
    whole = hogzoo.tune("mlp", data, **options)
    calls, finish = iter(range(100)), Runner.finish

    def interrupted(*arguments):
        if next(calls) in (1, 13):
            raise KeyboardInterrupt
        return finish(*arguments)

    monkeypatch.setattr(Runner, "finish", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            hogzoo.tune("mlp", data, out=tmp_path, **options)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('{"op_code": 5, "cut sho')
    assert hogzoo.tune("mlp", data, out=tmp_path, **options) == whole
    fewer = hogzoo.tune("mlp", data, out=tmp_path, **options | {"trials": 4})
    assert fewer.trials == whole.trials[:4]
    assert capfd.readouterr() == ("", "")


def test_poor_trials_are_pruned_unless_that_is_off(data):
    options = {"trials": 14, "splits": [0, 1], **QUICK}
    assert "pruned" in {trial.state for trial in hogzoo.tune("mlp", data, **options).trials}
    unpruned = hogzoo.tune("mlp", data, prune=False, **options)
    assert {trial.state for trial in unpruned.trials} == {"complete"}


def test_failed_trials_do_not_end_the_study(data):
    tuning = hogzoo.tune("mlp", data, trials=3, space={"lr": [1e30]}, **QUICK)
    assert [trial.state for trial in tuning.trials] == ["complete", "failed", "failed"]
    assert "NaN" in tuning.trials[1].error
    with pytest.raises(TrainingError, match=r"Every trial failed.*NaN"):
        hogzoo.tune("mlp", data, trials=2, lr=1e30, **QUICK)


def test_trials_of_dead_and_of_distant_processes_are_finished_once(tmp_path):
    trials, running = Trials(open_storage(tmp_path, None), "study", 5, seed=0), tmp_path / "running"
    running.mkdir()
    for _ in range(4):  # the first is on another machine, and the last is alive here
        trials.study.ask()
    for number, deaths in [(1, 1), (2, MOST_DEATHS), (3, MOST_DEATHS)]:
        (running / str(number)).write_text("x" * deaths)
    again = Trials(open_storage(tmp_path, None), "study", 5, seed=0)
    with filelock.FileLock(running / "3.lock"):
        ended = [(t.number, t.state.name) for t in again.run(lambda trial: 1.0, running)]
    assert ended == [
        (1, "COMPLETE"),
        (2, "FAIL"),
        (4, "COMPLETE"),
        (0, "COMPLETE"),
        (3, "COMPLETE"),
    ]
    assert len(trials.study.trials) == 5


@pytest.mark.parametrize("metric", ["rmse", "r2", "average-precision"])
def test_every_task_is_tuned_blind_and_towards_its_better_scores(data, metric):
    labels = data.features[:, 0].double() * 100
    if metric == "average-precision":
        labels = (data.features[:, :3] > 0).float()
    width = labels[0].numel()
    data = replace(data, labels=labels, num_classes=width, class_names=None, metric=metric)
    options = {"trials": 14, "splits": [0, 1], "space": {"lr": [1e-6, 0.01, 0.02, 0.05]}, **QUICK}
    tuning = hogzoo.tune("mlp", data, **options)
    scores = [trial.val for trial in tuning.trials if trial.val is not None]
    assert tuning.best.val == (min if metric == "rmse" else max)(scores)
    assert tuning.settings.get("lr") != 1e-6
    pruned = {trial.settings["lr"] for trial in tuning.trials if trial.state == "pruned"}
    assert tuning.settings.get("lr") not in pruned
    assert tuning.trials[0].val == hogzoo.train_splits("mlp", data, splits=[0, 1], **QUICK).val_mean
    assert blind_preparer(Preparer(data), 0).data.labels[data.splits[0].test].isnan().all()


TERMINATED = """
import os, pathlib, signal, sys, time, torch, hogzoo

class Net(torch.nn.Linear):
    def __init__(self, features, classes):
        super().__init__(features, classes)

    def forward(self, graph, x):
        if self.training:
            os.kill(FIRST, signal.SIGTERM)
            time.sleep(60)
        return super().forward(x)

FIRST = os.getpid()
hogzoo.{}(Net, hogzoo.generate(60, 2), trials=2, out=sys.argv[1])
"""


@pytest.mark.parametrize("command", ["tune", "compare"])
def test_sigterm_is_no_death_of_a_trial(tmp_path, command):
    script = [sys.executable, "-c", TERMINATED.format(command), tmp_path]
    done = subprocess.run(script, capture_output=True, text=True, timeout=55)
    assert done.returncode == -signal.SIGTERM, done.stderr
    assert "Traceback" not in done.stderr
    (deaths,) = tmp_path.rglob("running/0")
    assert deaths.stat().st_size == 0


def test_a_full_disk_gives_a_message_and_fails_no_trial(data, tmp_path, monkeypatch):
    append, calls = JournalFileBackend.append_logs, iter(range(1000))

    def sometimes_full(journal, logs):
        if next(calls) in (3, 5, 7, 9):
            with journal.path.open("a") as file:
                file.write('{"op_co')
            raise OSError(28, "No space left on device")
        append(journal, logs)

    monkeypatch.setattr(JournalFileBackend, "append_logs", sometimes_full)
    for _ in range(4):
        with pytest.raises(RunError, match="No space left"):
            hogzoo.tune("mlp", data, trials=2, out=tmp_path, **QUICK)
    resumed = hogzoo.tune("mlp", data, trials=2, out=tmp_path, **QUICK)
    assert resumed == hogzoo.tune("mlp", data, trials=2, **QUICK)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("journal.jsonl", '"values":[', '"values":null,"x":['),
        ("journal.jsonl", '{"op_code":4', '[]\n{"op_code":4'),
        ("journal.jsonl", '{"op_code":4', "[" * 100_000 + '\n{"op_code":4'),
        ("study.json", '"identity": {', '"identity": 1, "x": {'),
    ],
    ids=["no value", "no record", "nested", "no identity"],
)
def test_an_edited_study_gives_a_message(data, tmp_path, name, old, new):
    hogzoo.tune("mlp", data, trials=1, out=tmp_path, **QUICK)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(RunError, match="damaged"):
        hogzoo.tune("mlp", data, trials=2, out=tmp_path, **QUICK)


def test_a_study_of_version_1_opens_whole_and_is_extended(data, tmp_path, capfd):
    folder = shutil.copytree(FIXTURE, tmp_path / "study")
    old = hogzoo.load_tuning(folder)
    assert (old.data, len(old.trials), old.trials[0].settings) == ("small", 2, {})
    assert (old.settings, old.best.val) == (read_settings(folder)["settings"], 0.717948717948718)
    assert sorted(os.listdir(folder)) == sorted(os.listdir(FIXTURE))
    new = hogzoo.tune("mlp", data, trials=3, out=folder, progress=True, **QUICK)
    assert (new.trials[:2], new.trials[2].state, new.space) == (old.trials, "complete", old.space)
    assert "another version" in capfd.readouterr().err
    assert hogzoo.load_tuning(folder) == new
    for other in ({"hidden": 4}, {"lr": 0.01}, {"max_grad_norm": 1}, {"space": {"layers": [2]}}):
        with pytest.raises(RunError, match="other choices"):
            hogzoo.tune("mlp", data, trials=4, out=folder, **QUICK | other)


def test_an_old_study_whose_data_cannot_be_matched_is_left_whole(data, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "study")
    other = replace(data, name="small", features=data.features + 1)
    assert hogzoo.tune("mlp", other, trials=2, out=folder, **QUICK) == hogzoo.load_tuning(folder)
    for given, trials in ((other, 3), (replace(other, name="another"), 2)):
        with pytest.raises(RunError, match=r"another version of hogzoo.*load_tuning"):
            hogzoo.tune("mlp", given, trials=trials, out=folder, **QUICK)
    for file in FIXTURE.iterdir():
        assert (folder / file.name).read_bytes() == file.read_bytes()
    named = replace(data, name=read_settings(folder)["data"])
    (cell,) = hogzoo.compare("mlp", named, splits=[0], settings_files=[folder], jobs=0).cells
    assert read_settings(folder)["settings"].items() <= cell.settings.items()


def test_a_database_is_shared_by_folders(data, tmp_path):
    url = f"sqlite:///{tmp_path / 'shared.db'}"
    first = hogzoo.tune("mlp", data, trials=2, out=tmp_path / "a", storage=url, **QUICK)
    second = hogzoo.tune("mlp", data, trials=3, out=tmp_path / "b", storage=url, **QUICK)
    assert second.trials[:2] == first.trials
    assert [summary.n_trials for summary in optuna.get_all_study_summaries(url)] == [3]
    with pytest.raises(SettingError, match="Cannot open the storage"):
        hogzoo.tune("mlp", data, storage="no url")


def test_other_searches_and_foreign_folders_are_refused(data, tmp_path):
    hogzoo.tune("mlp", data, trials=1, out=tmp_path / "study", **QUICK)
    with pytest.raises(RunError, match="other choices: settings"):
        hogzoo.tune("mlp", data, trials=1, out=tmp_path / "study", **QUICK | {"epochs": 4})
    with pytest.raises(RunError, match="not a study folder"):
        hogzoo.tune("mlp", data, trials=1, out=tmp_path, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["study"]


def test_train_and_compare_take_the_file_that_tune_writes(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)

    tuned = run("tune", "--model", "gcn", "--trials", 3, "--epochs", 3, "--out", tmp_path / "s")
    best, file = json.loads(tuned.stdout)["best"]["val"], tmp_path / "s" / "settings.json"
    trained = json.loads(run("train", "--settings", file).stdout)
    assert (trained["model"], trained["val_mean"]) == ("gcn", best)
    options = "--splits", 0, "--jobs", 0, "--out", tmp_path / "c", "--settings", file
    compared = json.loads(run("compare", "--models", "gcn", *options).stdout)
    assert compared["cells"][0]["test"] == trained["test_mean"]
    for refused in (
        run("train", "--model", "mlp", "--settings", file),
        run("compare", "--models", "mlp", *options),
    ):
        assert refused.exit_code == 2
        assert "is for gcn" in refused.stderr


def test_version_1_still_opens_and_a_later_one_is_refused(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "study")
    record = read_settings(folder)
    assert (record["model"], record["settings"]["epochs"]) == ("mlp", 3)
    (study,) = optuna.get_all_study_summaries(open_storage(folder, None))
    assert study.n_trials == 2
    file = folder / "settings.json"
    file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(RunError, match="newer hogzoo"):
        read_settings(file)


def test_starting_points_follow_the_defaults_where_the_space_has_them(data):
    def tried(**options):
        return [t.settings for t in hogzoo.tune("gcn", data, trials=2, epochs=2, **options).trials]

    deep = find_model("gcn").starting_points[0]
    assert tried() == [{}, deep]
    assert tried(hidden=8)[1] == {name: deep[name] for name in deep.keys() - {"hidden"}}
    assert tried(space={"layers": [1, 12]})[1].keys() == {"layers"}
