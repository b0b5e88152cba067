import pytest
import torch

from hogzoo import HogzooError
from hogzoo.kernels import choose_backend, gpu_check, use_backend
from hogzoo.kernels.devices import choose_device, fallback_note
from hogzoo.kernels.gpu_check import Fault

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(gpu_check, "triton_fault", lambda device: None)


def test_the_current_device_is_taken_unless_torchrun_gives_one(monkeypatch):
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda", 1)
    assert fallback_note("auto") is None
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert choose_device("auto") == torch.device("cuda", 0)
    with pytest.raises(HogzooError, match="no CUDA device 2"):
        choose_device("cuda:2")


@pytest.mark.parametrize("backend", ["numba", "dgl"])
def test_a_back_end_for_the_cpu_means_the_cpu(backend):
    assert choose_device("auto", backend) == CPU
    with use_backend(backend):
        assert choose_device("auto") == CPU


@pytest.mark.parametrize("rank", ["0", "2"])
def test_more_processes_than_gpus_all_take_the_cpu(monkeypatch, rank):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", rank)
    assert choose_device("auto") == CPU
    assert "3 processes" in fallback_note("auto")
    with pytest.raises(HogzooError, match="Start fewer"):
        choose_device("cuda")


def test_auto_gives_way_to_torch_and_says_so(monkeypatch):
    gpu = choose_device("auto")
    assert choose_backend("auto", gpu) == "triton"
    monkeypatch.setattr(gpu_check, "triton_fault", lambda device: Fault("spmm failed", True))
    with pytest.warns(UserWarning, match="torch back end.*spmm failed"):
        assert choose_backend("auto", gpu) == "torch"
    assert "spmm failed" in fallback_note("auto")
    with pytest.raises(HogzooError, match=r"spmm failed|needs Triton"):
        choose_backend("triton", gpu)
