"""Timing several sides of one job fairly, and reporting the result."""

import gc
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import torch
from tabulate import tabulate

OURS = "hogzoo"
STRONGEST = "strongest"


def race(
    sides: Mapping[str, Callable[[], object]], seconds: float = 1.0, rounds: int = 3
) -> dict[str, float]:
    """Median milliseconds for each side, after a warm-up call.

    Sides take turns for ``rounds`` rounds. In its turn a side runs for its share of ``seconds``,
    and at least once. A call ends when any GPU has finished its work.
    """
    times: dict[str, list[float]] = {name: [] for name in sides}
    for run in sides.values():
        run()
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    for _ in range(rounds):
        for name, run in sides.items():
            gc.collect()
            wait()
            turn_ends = perf_counter() + seconds / rounds
            while True:
                started = perf_counter()
                run()
                wait()
                times[name].append(perf_counter() - started)
                if perf_counter() > turn_ends:
                    break
    return {name: 1000 * median(values) for name, values in times.items()}


def with_strongest(times: dict[str, float]) -> dict[str, float]:
    return times | {STRONGEST: min(time for side, time in times.items() if side != OURS)}


def machine(packages: Iterable[str] = ("torch", "dgl", "torch_geometric", "numba")) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    vectors = torch.backends.cpu.get_cpu_capability()
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    if torch.cuda.is_initialized():
        processor = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}; {processor}"
    return f"{processor}, {vectors}, {torch.get_num_threads()} threads; {versions}"


def report(
    title: str, results: Mapping[str, Mapping[str, float]], peers: Sequence[str], where: str = ""
) -> None:
    """Print a Markdown table of milliseconds and speed-ups. A peer may be absent from a row."""

    def speed_ups(peer: str) -> list[float]:
        return [times[peer] / times[OURS] for times in results.values() if peer in times]

    rows = [
        [case]
        + [f"{times[side]:,.2f}" if side in times else "-" for side in (OURS, *peers)]
        + [f"{times[peer] / times[OURS]:.1f}x" if peer in times else "-" for peer in peers]
        for case, times in results.items()
    ]
    blanks = [""] * (1 + len(peers))
    for label, summarise in (("geometric mean", geometric_mean), ("lowest", min)):
        cells = [f"{summarise(speed_ups(peer)):.1f}x" if speed_ups(peer) else "-" for peer in peers]
        rows.append([label, *blanks, *cells])
    headers = ["", f"{OURS} ms", *(f"{peer} ms" for peer in peers), *(f"vs {p}" for p in peers)]
    table = tabulate(rows, headers, "github", disable_numparse=True)
    print(f"\n{title}\n{where or machine()}\n\n{table}", flush=True)
