import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(autouse=True, scope="session")
def private_cache_and_no_downloads(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOGZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HOGZOO_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def same_weights_whatever_ran_before():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HOGZOO_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set HOGZOO_DATA to a folder of real graphs")
    return Path(folder)
