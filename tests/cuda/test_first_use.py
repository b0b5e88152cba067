"""The check of the Triton kernels on a device's first use."""

import pytest
import torch

from hogzoo.inspecting.doctor import doctor
from hogzoo.kernels import gpu_check
from hogzoo.kernels.gpu_check import Fault, check_triton

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("HOGZOO_CACHE", str(tmp_path))


def test_the_kernels_pass_and_that_is_remembered(device, monkeypatch):
    assert check_triton(device) is None
    monkeypatch.setattr(gpu_check, "_PROGRAM", "raise SystemExit(1)")
    assert check_triton(device) is None


def test_a_new_primitive_that_disagrees_is_found(monkeypatch):
    program = """
from hogzoo.kernels import gpu_check, ops
ops.PRIMITIVES.clear()
ops.register("twice", "Tensor x", "Tensor", None, examples=lambda s: [(s.rows(),)])
ops.implementation = lambda backend, name: lambda x: x * (2 if backend == "torch" else 2.1)
gpu_check.compare_all({!r})
"""
    monkeypatch.setattr(gpu_check, "_PROGRAM", program)
    fault = check_triton(CPU)
    assert fault.lasting
    assert fault.text.startswith("twice failed (AssertionError")


@pytest.mark.parametrize(
    ("ending", "cause", "lasting"),
    [
        ("import os; os.abort()", "exit status -6", True),
        ("raise RuntimeError('Failed to find C compiler.')", "C compiler", True),
        ("raise RuntimeError('CUDA error: out of memory')", "out of memory", False),
    ],
)
def test_only_a_lasting_fault_is_remembered(monkeypatch, ending, cause, lasting):
    monkeypatch.setattr(gpu_check, "_PROGRAM", f"print('checking spmm', flush=True); {ending}")
    fault = check_triton(CPU)
    assert cause in fault.text
    monkeypatch.setattr(gpu_check, "_PROGRAM", "pass")
    assert check_triton(CPU) == (fault if lasting else None)
    assert check_triton(CPU, afresh=True) is None
    assert check_triton(CPU) is None


def test_it_needs_no_cache_folder(monkeypatch, tmp_path):
    (tmp_path / "gpu-checks").touch()
    monkeypatch.setattr(gpu_check, "_PROGRAM", "pass")
    assert check_triton(CPU) is None


def test_a_missing_triton_is_named(monkeypatch):
    monkeypatch.setattr(gpu_check, "find_spec", lambda name: None)
    assert "not installed" in check_triton(CPU).text


def test_doctor_runs_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a card")
    monkeypatch.setattr(gpu_check, "_run", lambda device: Fault("spmm failed", True))
    (check,) = (check for check in doctor() if check.name == "back end triton")
    assert not check.ok
    assert "spmm failed" in check.detail
