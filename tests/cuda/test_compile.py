import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = {"_gather", "_row_dots", "_rescale", "_softmax_totals", "_softmax_edges"}


@pytest.mark.parametrize("architecture", [80, 90, 120])
def test_every_kernel_compiles_once_and_without_atomics(architecture, tmp_path):
    # Triton decides on import whether it interprets, so compiling takes a process of its own.
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    process = subprocess.run(
        [sys.executable, "-m", "tests.cuda.compile_kernels", str(architecture)],
        env=environment | {"TRITON_CACHE_DIR": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert {kernel["name"] for kernel in result["kernels"]} >= KERNELS
    assert result["recompiled"] == 0
    for kernel in result["kernels"]:
        assert kernel["cubin"] > 0
        assert re.search(rf"\.target sm_{architecture}a?\b", kernel["ptx"])
        assert not re.search(r"\s(atom|red)\.", kernel["ptx"])
