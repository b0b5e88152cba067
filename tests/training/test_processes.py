"""Several processes, on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import hogzoo
from tests.graphs import assert_close

ENV = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
SMALL = {"hidden": 32, "mlp_hidden": 32}
TRAIN = ["-m", "hogzoo", "train", "--device", "cpu", "--json", "--batch-size", "64"]
TRAIN += [f"--set={key}={value}" for key, value in SMALL.items()]

# 480 training nodes in batches of 479 leave the second process nothing in the last step.
EXACT = {"input_dropout": 0, "dropout": 0, "epochs": 3, "device": "cpu", **SMALL}
CASES = {"uneven": {"batch_size": 479, "fanout": -1}, "full-batch": {"batch_size": 0}}
WORKER = f"""
import sys, torch, hogzoo
torch.distributed.init_process_group("gloo")
for name, options in {CASES}.items():
    run = hogzoo.train(**{EXACT}, **options)
    saved = run.model.state_dict(), run.val_score, run.test_score
    torch.save(saved, f"{{sys.argv[1]}}/{{name}}.{{torch.distributed.get_rank()}}")
torch.distributed.destroy_process_group()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [*launcher, *address, *arguments]
    done = subprocess.run(
        command, env=os.environ | ENV, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_reach_one_processs_accuracy_and_only_the_first_writes():
    done = torchrun(*TRAIN, "--epochs", "20", "--splits", "0,1", "--seeds", "0,1,2")
    alone = hogzoo.train_splits(
        splits=[0, 1], seeds=[0, 1, 2], epochs=20, batch_size=64, device="cpu", **SMALL
    )
    together = json.loads(done.stdout)
    assert done.stderr.count("in 2 processes") == 1
    assert "find_unused_parameters" not in done.stderr
    assert together["val_mean"] > max(alone.val_mean - 0.025, 0.7)
    assert together["test_mean"] > alone.test_mean - 0.03


def test_without_randomness_two_processes_learn_one_processs_weights(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun(str(tmp_path / "worker.py"), str(tmp_path))
    for name, options in CASES.items():
        alone = hogzoo.train(**EXACT, **options)
        first, second = (torch.load(tmp_path / f"{name}.{rank}") for rank in (0, 1))
        assert first[1:] == second[1:] == pytest.approx((alone.val_score, alone.test_score))
        for key, expected in alone.model.state_dict().items():
            assert torch.equal(first[0][key], second[0][key])
            assert_close(first[0][key], expected, 5e-3)


def test_a_worker_that_dies_ends_the_other_with_an_error():
    # Without torchrun, as on two machines, where no launcher sees both.
    processes = ENV | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    command = [sys.executable, *TRAIN, "--epochs", "100000", "--patience", "0"]
    first, second = (
        subprocess.Popen(
            command, env=os.environ | processes | {"RANK": rank}, stderr=subprocess.PIPE
        )
        for rank in "01"
    )
    try:
        assert any(b"Training" in line for line in first.stderr)
        second.kill()
        first.communicate(timeout=300)
        assert first.returncode > 0
    finally:
        for process in (first, second):
            process.kill()
            process.wait()
