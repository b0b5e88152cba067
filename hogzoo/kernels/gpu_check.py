"""Whether the Triton kernels work on a GPU, found out by running them beside torch's operations.

Another process runs them, since a failing compiler or kernel can abort, or leave CUDA unusable.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from hogzoo.cache import cache_folder

_TIMEOUT_SECONDS = 600
_PROGRAM = "from hogzoo.kernels.gpu_check import compare_all; compare_all({!r})"
_STARTING = "checking "


class Fault(NamedTuple):
    text: str
    lasting: bool
    """False if the check could not tell, as on a full or busy GPU. Then it is not remembered."""


def compare_all(device: str) -> None:
    from hogzoo.kernels.examples import Example, calls, compare

    for name, arguments in calls(Example(torch.device(device))):
        print(_STARTING + name, flush=True)
        compare(name, arguments, "triton")


def _run(device: torch.device) -> Fault | None:
    # It imports from where this process does, and not from the working folder, which -c adds.
    command = [sys.executable, "-c", "import sys; del sys.path[0]\n" + _PROGRAM.format(str(device))]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command, env=env, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Fault(f"the check did not finish ({type(error).__name__})", False)
    if done.returncode == 0:
        return None
    started = [line for line in done.stdout.splitlines() if line.startswith(_STARTING)]
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    cause = next((line for line in reversed(lines) if "Error" in line.split(":")[0]), lines[-1])
    interrupted = done.returncode in (-2, -9, -15)  # SIGINT, SIGKILL, SIGTERM
    lacks_room = any(words in done.stderr for words in ("out of memory", "No space left"))
    what = started[-1].removeprefix(_STARTING) if started else "the check"
    return Fault(
        f"{what} failed ({cause[:200]})", bool(started) and not interrupted and not lacks_room
    )


def _record(device: torch.device, triton_file: Path) -> Path:
    """A file named after all that the result depends on."""
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "interpreter"
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    digest = hashlib.sha256(repr((card, torch.__version__, compiler, triton_file)).encode())
    driver = Path("/proc/driver/nvidia/version")
    for file in (driver, triton_file, *sorted(Path(__file__).parent.rglob("*.py"))):
        with suppress(OSError):
            digest.update(file.read_bytes())
    return cache_folder() / "gpu-checks" / digest.hexdigest()[:32]


def check_triton(device: torch.device, *, afresh: bool = False) -> Fault | None:
    """What is wrong, if anything. The answer is kept on disk."""
    from filelock import FileLock

    triton = find_spec("triton")
    if triton is None or triton.origin is None:
        return Fault("Triton is not installed", True)
    record = _record(device, Path(triton.origin))
    with ExitStack() as stack:
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            # Processes that start together wait for the first one's answer.
            stack.enter_context(FileLock(record.with_suffix(".lock")))
            if not afresh and (kept := record.read_text("utf-8")):
                return None if kept == "ok" else Fault(kept, True)
        fault = _run(device)
        if fault is None or fault.lasting:
            with suppress(OSError):
                record.write_text("ok" if fault is None else fault.text, "utf-8")
        return fault


@cache
def triton_fault(device: torch.device) -> Fault | None:
    return check_triton(device)
