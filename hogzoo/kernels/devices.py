"""Which device a run takes."""

import os

import torch

from hogzoo.errors import SettingError
from hogzoo.kernels.backends import asked_for, why_not_triton

# DGL from PyPI has no CUDA.
_FOR_THE_CPU = ("numba", "dgl")


def _too_few_gpus() -> str | None:
    """NCCL refuses two of ``torchrun``'s processes on one GPU."""
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count()
    if 0 < gpus < processes:
        return f"{processes} processes need a GPU each, and this machine has {gpus}."
    return None


def choose_device(name: str | torch.device, backend: str = "auto") -> torch.device:
    """``auto`` is a GPU if the back end can use one, and there is one for each process.

    That is torch's current CUDA device, or under ``torchrun`` each process's own.
    """
    if name == "auto":
        suits = asked_for(backend) not in _FOR_THE_CPU and torch.cuda.is_available()
        name = "cuda" if suits and not _too_few_gpus() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise SettingError(f"Unknown device {name!r}. Known: auto, cpu, cuda, cuda:N.")
    if not number and (shortage := _too_few_gpus()):
        raise SettingError(f"{shortage} Start fewer, or use the device cpu.")
    count, number = torch.cuda.device_count(), number or os.environ.get("LOCAL_RANK", "")
    index = int(number) if number else torch.cuda.current_device() if count > 1 else 0
    if index >= count:
        raise SettingError(
            f"There is no CUDA device {index}: torch {torch.__version__} sees {count}. "
            "Use the device cpu."
        )
    return torch.device("cuda", index)


def fallback_note(name: str | torch.device, backend: str = "auto") -> str | None:
    """Why a request for ``auto`` gets less than the machine's GPU could give, if it does."""
    device, backend = choose_device(name, backend), asked_for(backend)
    if device.type == "cuda":
        return why_not_triton(device) if backend == "auto" else None
    if name == "auto" and backend not in _FOR_THE_CPU and (shortage := _too_few_gpus()):
        return f"Using the CPU: {shortage}"
    return None
