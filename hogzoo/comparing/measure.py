"""Training one cell of a comparison, with its time and memory."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from typing import Any

import psutil
import torch

from hogzoo.runs.progress import Progress
from hogzoo.runs.runner import Runner
from hogzoo.saving.versions import versions
from hogzoo.tuning.code import source_checksum

_SECONDS_BETWEEN_SAMPLES = 0.02


@contextmanager
def _peak_memory(device: torch.device) -> Iterator[Callable[[], int]]:
    """Yields a function that gives the most bytes held so far, beyond those at the start."""
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        yield lambda: torch.cuda.max_memory_allocated(device) - held
        return
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or what earlier cells freed would be reused unseen
    process, ended = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss

    def sample() -> int:
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return peak - start

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
            sample()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield sample
    finally:
        ended.set()


def measure(runner: Runner, split: int, seed: int) -> dict[str, Any]:
    nodes = runner.data.split(split)
    if nodes.arrival is None:  # shared between cells, so counted in none
        runner.preparer.problem(runner.model, runner.config_for(split), nodes.train)
    started = perf_counter()
    with _peak_memory(runner.plan.device) as peak:
        trainer = runner.trainer(split, seed)
        run = runner.finish(trainer, split, Progress(False))
        memory = peak()
    return {
        "val": run.val_score,
        "test": run.test_score,
        "further": {str(name): scores for name, scores in run.record.further.items()},
        "epochs": run.epochs,
        "best_epoch": run.best_epoch,
        "epoch_seconds": median(epoch.seconds for epoch in run.history),
        "seconds": perf_counter() - started,
        "peak_memory": memory,
        "mode": run.plan.mode,
        "approximate": run.plan.approximate,
        "device": run.plan.device.type,
        "backend": run.backend,
        "threads": torch.get_num_threads(),
        "settings": run.config.as_dict(),
        "versions": versions() | {"source": source_checksum("hogzoo")},
    }
