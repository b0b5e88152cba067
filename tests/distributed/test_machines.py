"""Two machines, as network namespaces."""

import json
import shutil
import subprocess
import time

import dgl
import pytest
import torch

import hogzoo
from tests.disk import folders
from tests.distributed.machines import PORT, can_create, machines

pytestmark = [
    pytest.mark.skipif(dgl.__version__.startswith(("1.", "2.0")), reason="needs DGL 2.1"),
    pytest.mark.skipif(not can_create(), reason="cannot create network namespaces"),
]

# 96 training nodes in batches of 95 leave one process alone in the last step.
EXACT = {"dropout": 0, "input_dropout": 0, "device": "cpu", "batch_size": 95, "fanout": -1}
EXACT |= {"hidden": 16, "mlp_hidden": 16, "feature_norm": "l2", "max_grad_norm": 0.1, "epochs": 6}
WORKER = f"""
import sys, time, hogzoo
from pathlib import Path
from hogzoo.cli.main import main
from hogzoo.runs import checkpoint
from hogzoo.training import choose_device, launched_processes

folder, out, is_cut_short = sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "first"
checkpoint.SECONDS_BETWEEN = checkpoint.PAUSE_FOR_EACH_SECOND_WRITING = 0

def wait_to_be_killed(epoch):
    if is_cut_short and epoch.number == 4:
        (out.parent / "waiting").touch()
        time.sleep(600)

with launched_processes(choose_device("cpu")):
    hogzoo.train("hog-gcn", folder, out=out, resume=True, callbacks=[wait_to_be_killed], **{EXACT})
    main([*"train --model sage --epochs 2 --json --data".split(), folder], standalone_mode=False)
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def until(is_met, seconds=600):
    deadline = time.monotonic() + seconds
    while not is_met():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_job_that_loses_a_machine_resumes_and_learns_what_one_process_does(tmp_path):
    data = hogzoo.generate(200, 4, 0.7, 5, 8, num_splits=1)
    alone = hogzoo.train("hog-gcn", data, **EXACT)
    whole = hogzoo.partition(data, 2, tmp_path / "whole")
    (worker := tmp_path / "worker.py").write_text(WORKER)
    for part in (0, 1):  # a machine has no other's files
        shutil.copytree(
            whole, tmp_path / f"{part}", ignore=shutil.ignore_patterns(f"part{1 - part}")
        )

    with machines(2) as both:

        def start(attempt):
            arguments = tmp_path / "run", attempt
            return [m.torchrun(worker, tmp_path / f"{m.number}", *arguments, **PIPES) for m in both]

        def assert_nothing_is_left():
            until(lambda: not any(machine.processes() for machine in both), 30)
            assert not [file for machine in both for file in machine.shared.iterdir()]

        first, second = start("first")
        until(lambda: (tmp_path / "waiting").exists() or first.poll() is not None)
        assert first.poll() is None, first.stderr.read()
        for machine in both:
            ours = [each for each in machine.listening() if not each.endswith(f":{PORT}")]
            assert {each.rpartition(":")[0] for each in ours} == {machine.address}
        both[1].kill()
        second.communicate()
        assert "A machine of this job has failed" in first.communicate(timeout=120)[1]
        assert first.returncode > 0
        assert_nothing_is_left()

        jobs = start("second")
        outputs = [job.communicate(timeout=600) for job in jobs]
        assert [job.returncode for job in jobs] == [0, 0], outputs
        assert json.loads(outputs[0][0])["mode"] == "sampled"
        assert outputs[1][0] == ""
        assert_nothing_is_left()

    run = hogzoo.load_run(tmp_path / "run", data=whole)
    assert (run.best_epoch, run.epochs) == (alone.best_epoch, 6)
    assert run.best_epoch > 3
    for ours, expected in zip(run.history, alone.history, strict=True):
        assert (ours.loss, ours.val_loss) == pytest.approx((expected.loss, expected.val_loss), 1e-3)
    assert run.test_score == pytest.approx(alone.test_score)
    assert (run.model.log_t - alone.model.log_t).abs().mean() < alone.model.log_t.abs().mean() / 100
    assert torch.allclose(run.predict(), alone.predict(), atol=1e-3)


@pytest.mark.parametrize("model", ["hog-gcn", "cpgnn-mlp"])
def test_machines_that_sort_one_folder_on_disk_learn_what_one_process_does(tmp_path, model):
    folder, out = folders.write_dgl(tmp_path / "data", folders.graph()), tmp_path / "run"
    command = f"-m hogzoo train --model {model} --on-disk --device cpu --epochs 3 --batch-size 32"
    exact = "--fanout -1 --set dropout=0 --set input_dropout=0 --set hidden=16"
    with machines(2) as both:
        words = *command.split(), *exact.split(), "--data", folder, "--out", out
        jobs = [machine.torchrun(*words, **PIPES) for machine in both]
        outputs = [job.communicate(timeout=600) for job in jobs]
        assert [job.returncode for job in jobs] == [0, 0], outputs
    settings = {"dropout": 0, "input_dropout": 0, "hidden": 16, "epochs": 3, "batch_size": 32}
    data = hogzoo.load(folder, on_disk=False)
    alone, run = (
        hogzoo.train(model, data, fanout=-1, device="cpu", **settings),
        hogzoo.load_run(out),
    )
    assert run.data.on_disk
    assert torch.allclose(run.predict(), alone.predict(), atol=1e-3)
