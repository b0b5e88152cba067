"""A build back end that gives DGL's own wheel for Python 3.12 the tags of any Python 3.

DGL publishes none for later versions. Only its Cython binding is tied to 3.12, and where that does
not load, DGL calls the same library through ctypes.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def _run(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with TemporaryDirectory() as folder:
        for_312 = "--python-version=3.12", "--only-binary=:all:"
        _run("pip", "download", "dgl>=2.1", "--no-deps", *for_312, "--dest", folder)
        (wheel,) = Path(folder).iterdir()
        _run("wheel", "tags", "--python-tag=py3", "--abi-tag=none", "--remove", str(wheel))
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
    return wheel.name
