"""Checking that an installation works, by running it."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def _version(package: str) -> str:
    return import_module(package).__version__


def _graphbolt() -> str:
    import dgl

    if not hasattr(dgl, "graphbolt"):
        return "not used by this DGL"
    if hasattr(dgl.graphbolt, "hogzoo_load_error"):
        return "left empty, as it cannot load beside this torch; hogzoo does not use it"
    return "loads"


def _gpu() -> str:
    import torch

    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return ", ".join(names) or "none"


def _processor() -> str:
    import torch

    from hogzoo.kernels.memory import free_memory, gigabytes

    vectors, free = torch.backends.cpu.get_cpu_capability(), gigabytes(free_memory())
    threads = torch.get_num_threads()
    return f"{threads} thread{'s' * (threads > 1)}, {vectors}, {free} free"


def _folders() -> str:
    from hogzoo.data import cache_folder, data_folder, is_offline

    downloads = "forbidden" if is_offline() else "allowed"
    return (
        f"HOGZOO_DATA {data_folder() or 'not set'}; cache {cache_folder()}; downloads {downloads}"
    )


def _backend(name: str, device: str) -> str:
    import dgl
    import torch

    from hogzoo.nn import weighted_sum

    graph = dgl.graph(([0, 1, 2], [2, 2, 0]))
    feat = torch.tensor([[1.0], [2.0], [3.0]], device=device)
    out = weighted_sum(graph, feat, torch.tensor([1.0, 10.0, 2.0], device=device), name)
    if out.flatten().tolist() != [6, 0, 21]:
        raise ArithmeticError(f"a weighted sum gave {out.flatten().tolist()}")
    return f"computes a weighted sum correctly on {device}"


def _triton(device: str) -> str:
    import torch

    from hogzoo.kernels.gpu_check import check_triton

    if fault := check_triton(torch.device(device), afresh=True):
        raise RuntimeError(f"on {device}, {fault.text}; auto uses the torch back end there")
    return f"every kernel agrees with torch on {device}"


def _check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name, True, probe())
    except Exception as error:  # whatever is broken is the finding
        return Check(name, False, f"{type(error).__name__}: {error}")


def doctor() -> list[Check]:
    """Versions, hardware and folders, and a small computation on each usable back end."""
    return list(_checks())


def _checks() -> Iterator[Check]:
    yield _check("python", platform.python_version)
    for package in ("hogzoo", "torch", "dgl", "numpy", "numba"):
        yield _check(package, partial(_version, package))
    yield _check("graphbolt", _graphbolt)
    yield _check("processor", _processor)
    yield (gpu := _check("gpu", _gpu))
    yield _check("data", _folders)
    for backend in ("dgl", "numba", "torch"):
        yield _check(f"back end {backend}", partial(_backend, backend, "cpu"))
    if gpu.ok and gpu.detail != "none":
        import torch

        for device in (f"cuda:{index}" for index in range(torch.cuda.device_count())):
            yield _check("back end torch", partial(_backend, "torch", device))
            yield _check("back end triton", partial(_triton, device))
