"""Which implementation runs the sparse operations."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec

import torch

from hogzoo.errors import SettingError, unknown_name
from hogzoo.kernels import gpu_check
from hogzoo.kernels.autograd import run_when_compiling

BACKENDS = ("auto", "dgl", "numba", "torch", "triton")

_preferred: ContextVar[str] = ContextVar("hogzoo_backend", default="auto")


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Within this block, ``auto`` means ``name``."""
    token = _preferred.set(name)
    try:
        yield
    finally:
        _preferred.reset(token)


def asked_for(name: str) -> str:
    """``name``, or for ``auto`` what ``use_backend`` has made it mean."""
    name = _preferred.get() if name == "auto" else name
    if name not in BACKENDS:
        raise SettingError(unknown_name("back end", name, BACKENDS))
    return name


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def why_not_triton(device: torch.device) -> str | None:
    """The note for a CUDA device on which ``auto`` means ``torch``."""
    fault = gpu_check.triton_fault(device)
    return fault and (
        f"Using the slower torch back end on {device}, not triton: {fault.text}. "
        "`hogzoo doctor` checks again."
    )


@run_when_compiling
def choose_backend(name: str, device: torch.device) -> str:
    """The back end for tensors on ``device``. One asked for by name never gives way to another."""
    name, kind = asked_for(name), device.type
    if name == "auto":
        if kind != "cuda":
            return "numba" if kind == "cpu" else "torch"
        if note := why_not_triton(device):
            warnings.warn(note, stacklevel=1)
        return "torch" if note else "triton"
    if name == "numba" and kind != "cpu":
        raise SettingError(f"The numba back end runs on the CPU, not on {device}.")
    if name == "triton":
        if kind != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
            raise SettingError("The triton back end needs a CUDA device, or TRITON_INTERPRET=1.")
        if not _has_triton():
            raise SettingError("The triton back end needs Triton: pip install triton")
        if kind == "cuda" and (fault := gpu_check.triton_fault(device)) and fault.lasting:
            raise SettingError(
                f"The triton back end does not work on {device}: {fault.text}. Use the torch back "
                "end. `hogzoo doctor` checks again."
            )
    return name
