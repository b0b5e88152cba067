"""How much memory this process may have, how much is left, and refusing work that would not fit."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

import psutil
import torch

from hogzoo.errors import SettingError

CPU = torch.device("cpu")
WORKERS = "HOGZOO_WORKERS"
"""Set in each worker's environment: how many run side by side, as children of one process."""

_PROCESS = Path("/proc/self")
# By file system: a group's limit, its use, and the prefix in memory.stat that counts subgroups too.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
# Python and the libraries, before any data: bytes in memory, and of address space.
_PROGRAM, _PROGRAM_ADDRESSES = 500_000_000, 1_500_000_000


def _cgroups() -> Iterator[tuple[str, Path]]:
    """The folder of this process's control group, and of each group around it."""
    groups = (_PROCESS / "cgroup").read_text()
    mounts = (_PROCESS / "mountinfo").read_text()
    for kind, controllers in ("cgroup", r"[^:]*\bmemory\b[^:]*"), ("cgroup2", ""):
        for own in map(Path, re.findall(rf"^\d+:{controllers}:(.*)", groups, re.MULTILINE)):
            # A container mounts only its own part of the tree, from ``root`` down.
            for root, mount in re.findall(rf"\d+:\d+ (\S+) (\S+) .* - {kind} ", mounts):
                inside = own.relative_to(root) if own.is_relative_to(root) else Path()
                yield from ((kind, mount / group) for group in (inside, *inside.parents))


def _shared_limits() -> Iterator[tuple[int, int]]:
    """Each limit that other processes count towards too, with what is left under it."""
    machine = psutil.virtual_memory()
    yield machine.total, machine.available
    with suppress(OSError):  # only Linux has control groups
        for kind, folder in _cgroups():
            *names, prefix = _CGROUP_FILES[kind]
            with suppress(OSError, ValueError):  # no limit here, or "max"
                limit, used = (int((folder / name).read_text()) for name in names)
                stat = folder / "memory.stat"  # a sandbox may have only the limit and the use
                counts = stat.read_text() if stat.exists() else ""
                cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", counts, re.MULTILINE)
                yield limit, limit - used + sum(map(int, cached))


def _own_limits() -> Iterator[tuple[int, int]]:
    """The same for ``ulimit -v`` and ``ulimit -d``, less what the program itself takes."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, program, taken in (
        (psutil.RLIMIT_AS, _PROGRAM_ADDRESSES, used.vms),
        (psutil.RLIMIT_DATA, _PROGRAM, used.data),
    ):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - program, limit - taken


def _local_processes(device: torch.device) -> int:
    """How many of ``torchrun``'s processes use the device."""
    count = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return ceil(count / torch.cuda.device_count()) if device.type == "cuda" else count


def _sharers(device: torch.device) -> int:
    return _local_processes(device) * int(os.environ.get(WORKERS, "1"))


def _held_by_siblings() -> int:
    """With this process's own."""
    held, parent = 0, psutil.Process().parent()
    for sibling in parent.children() if parent else [psutil.Process()]:
        with suppress(psutil.Error):  # it has just ended
            held += sibling.memory_info().rss
    return held


def total_memory(device: torch.device = CPU) -> int:
    """Bytes that this process could have on an idle machine: the same from run to run.

    Workers do not divide it, because their number must not change a result.
    """
    processes = _local_processes(device)
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[1] // processes
    share = min(limit for limit, _ in _shared_limits()) // processes - _PROGRAM
    return max(0, min([share, *(limit for limit, _ in _own_limits())]))


def free_memory(device: torch.device = CPU) -> int:
    """Bytes that this process can still allocate, and leave its siblings an equal share."""
    sharers = _sharers(device)
    if device.type == "cuda":
        (free, total), used = torch.cuda.mem_get_info(device), torch.cuda.memory_allocated(device)
        return max(0, min(free + torch.cuda.memory_reserved(device), total // sharers) - used)
    free = min(left for _, left in _shared_limits())
    if sharers > 1:
        free = min(
            free, (free + _held_by_siblings()) // sharers - psutil.Process().memory_info().rss
        )
    return max(0, min([free, *(left for _, left in _own_limits())]))


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.0f} MB"


def require_memory(size: float, what: str, advice: str, device: torch.device = CPU) -> None:
    """Refuse, with the estimate and ``advice``, if ``size`` bytes are not free."""
    free = free_memory(device)
    if size > free:
        sharers = _sharers(device)
        shared = f" for each of {sharers} processes (fewer would have more)" * (sharers > 1)
        raise SettingError(
            f"{what} needs about {gigabytes(size)}, and {device} has {gigabytes(free)} free"
            f"{shared}. {advice}"
        )
