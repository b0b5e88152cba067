import json
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLED = {"batch_size": 512, "fanout": 2}
CASES = [
    {"model": "hog-plus", "nodes": 2000, "classes": 400},
    {"model": "hog-plus", "nodes": 6000, "classes": 200, "batch_size": 2048, "fanout": 1},
    {"model": "label-prop", "nodes": 5000, "classes": 2000},
    {"model": "label-prop", "nodes": 5000, "classes": 2000, **SAMPLED},
    {"model": "gcn", "nodes": 5000, "classes": 2000},
    {"model": "gcn", "nodes": 2000, "features": 10_000},
    {"model": "sage", "nodes": 3000, "features": 4000, **SAMPLED},
    {"model": "am-gcn", "nodes": 3000, "features": 100_000, "sparse": 20},
]


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_estimates_are_near_the_measured_peaks():
    # In a process of its own, whose heap other tests have not left full of holes.
    command = [sys.executable, "-m", "tests.training.peaks", json.dumps(CASES)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pairs = [json.loads(line)[:2] for line in done.stdout.splitlines()]
    ratios = {str(case): guess / peak for case, (guess, peak) in zip(CASES, pairs, strict=True)}
    assert not {case: ratio for case, ratio in ratios.items() if not 1 / 1.5 < ratio < 1.5}
