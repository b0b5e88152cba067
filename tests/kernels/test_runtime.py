import os
import shutil
import subprocess
import sys
from pathlib import Path

import hogzoo

PROGRAM = """
import torch, hogzoo
from hogzoo.kernels import CSR
turned = CSR(torch.tensor([0, 1, 2]), torch.tensor([1, 0], dtype=torch.int32), 2).transposed
print(hogzoo.__file__, turned.order.tolist())
"""


def test_kernels_run_where_neither_the_package_nor_home_can_be_written(tmp_path):
    package, home, scratch = (tmp_path / name for name in ("hogzoo", "home", "scratch"))
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hogzoo.__file__).parent, package, ignore=ignore)
    # Files in the folders' places, because permissions do not stop root.
    (package / "kernels" / "cpu" / "__pycache__").touch()
    home.touch()
    scratch.mkdir()
    env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "TMPDIR": str(scratch)}
    env.pop("NUMBA_CACHE_DIR", None)
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout == f"{package / '__init__.py'} [1, 0]\n", done.stderr
    assert "NUMBA_CACHE_DIR" in done.stderr
    assert not list(scratch.iterdir())


def test_only_the_run_that_compiles_says_so(tmp_path):
    command = [sys.executable, "-m", "hogzoo", "train", "--model", "mlp", "--epochs", "1"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    logs = [
        subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    ]
    assert [log.count("Compiling kernels") for log in logs] == [1, 0]


def test_threads_may_share_numbas_workqueue_layer():
    program = """
from concurrent.futures import ThreadPoolExecutor
import dgl, torch
from hogzoo.nn import HOGConv
graph, feat, conv = dgl.rand_graph(2000, 100_000), torch.randn(2000, 64), HOGConv(64, 64)
with ThreadPoolExecutor(4) as pool:
    first, *others = pool.map(lambda _: conv(graph, feat), range(100))
assert all(torch.allclose(first, other, atol=1e-5) for other in others)
"""
    env = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
