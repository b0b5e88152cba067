from types import SimpleNamespace

import psutil
import pytest
import torch

from hogzoo import HogzooError
from hogzoo.kernels import memory
from hogzoo.kernels.memory import free_memory, require_memory, total_memory

GB = 10**9
pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="these limits are Linux's")


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """64 GB with 40 free, and no control group until a test writes one."""
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    sizes = SimpleNamespace(total=64 * GB, available=40 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: sizes)
    return sizes


VERSION_1 = "4:cpu,memory:", "cgroup", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
VERSION_2 = "0::", "cgroup2", "memory.max", "memory.current", ""


@pytest.mark.parametrize("root", ["", "/docker/abc"])
@pytest.mark.parametrize(("version", "unlimited"), [(VERSION_1, 2**63 - 4096), (VERSION_2, "max")])
def test_the_tightest_of_nested_groups_holds(tmp_path, version, unlimited, root):
    line, kind, limit_file, use_file, prefix = version
    (tmp_path / "cgroup").write_text(f"5:pids:/\n{line}{root}/user/job/step\n")
    mount = f"40 36 0:36 {root or '/'} {tmp_path}/fs rw shared:9 - {kind} cgroup rw,memory\n"
    (tmp_path / "mountinfo").write_text("1 0 8:1 / / rw - ext4 /dev/sda rw\n" + mount)
    for group, limit, used in [
        ("user", 9 * GB, 8 * GB),
        ("user/job", 4 * GB, GB),
        ("user/job/step", unlimited, GB),
    ]:
        (folder := tmp_path / "fs" / group).mkdir(parents=True)
        (folder / limit_file).write_text(f"{limit}\n")
        (folder / use_file).write_text(f"{used}\n")
        cached = f"{prefix}active_file {GB // 4}\n{prefix}inactive_file {GB // 4}\n"
        (folder / "memory.stat").write_text("anon 7\n" + cached)
    assert 3 * GB < total_memory() < 4 * GB
    assert free_memory() == 1.5 * GB  # the outer group's: cached files give way


@pytest.mark.parametrize(("kind", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_holds(kind, counted):
    process, kind = psutil.Process(), getattr(psutil, kind)
    before, limit = process.rlimit(kind), getattr(process.memory_info(), counted) + GB
    process.rlimit(kind, (limit, before[1]))
    try:
        free, total = free_memory(), total_memory()
    finally:
        process.rlimit(kind, before)
    assert free == pytest.approx(GB, rel=0.1)
    assert total < limit


@pytest.mark.parametrize(("variable", "total"), [("LOCAL_WORLD_SIZE", 16), (memory.WORKERS, 64)])
def test_siblings_share_equally_whoever_allocates_first(monkeypatch, machine, variable, total):
    monkeypatch.setenv(variable, "4")
    own = psutil.Process().memory_info().rss
    for held in 0, 30 * GB:
        machine.available = 40 * GB - held
        monkeypatch.setattr(memory, "_held_by_siblings", lambda held=held: held)
        assert free_memory() == pytest.approx(10 * GB - own, rel=0.01)
    assert total - 1 < total_memory() / GB < total
    with pytest.raises(HogzooError, match="for each of 4 processes"):
        require_memory(11 * GB, "This", "")


def test_more_processes_than_gpus_share_each(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (70 * GB, 80 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 10 * GB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 5 * GB)
    gpu = torch.device("cuda", 0)
    assert (total_memory(gpu), free_memory(gpu)) == (40 * GB, 35 * GB)
