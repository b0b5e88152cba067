import os
import subprocess
import sys
from importlib import import_module, invalidate_caches

import pytest

import hogzoo
from hogzoo.tuning.code import code_checksum, source_checksum

NOTEBOOK = """
import dataclasses, enum, functools, logging, dgl, torch
from torch.nn import functional as F

class Kind(enum.Enum):
    A = 1

@dataclasses.dataclass
class Options:
    width: int = 11
    names: set = dataclasses.field(default_factory=lambda: {"a", "b", "c"})

@functools.lru_cache
def depth():
    return 12

@torch.no_grad()
def reset(layer):
    return 13

class Base(torch.nn.Module):
    @property
    def gain(self):
        return 14

    @staticmethod
    def act(x):
        return F.relu(x) * 15

class Net(Base):
    def __init__(self, features, classes, rate=16):
        super().__init__()
        self.layers = [dgl.nn.SAGEConv(features, classes, "mean") for _ in range(depth())]
        reset(LOG, TABLE, OPTIONS, Kind.A)

def make(scale):
    return functools.partial(lambda f, c, extra: Net(f, c * scale), extra=17)

LOG, TABLE, OPTIONS = logging.getLogger("net"), torch.full((3,), 18), Options()
factory = make(19)
unrelated = 20
"""


def checksum_of_cell(source):
    exec(source, namespace := {"__name__": "__main__"})
    return code_checksum(hogzoo.adapt(namespace["factory"]))


@pytest.mark.parametrize("number", range(11, 21))
def test_code_without_a_file_is_known_by_all_that_it_reaches(number):
    before, after = map(checksum_of_cell, (NOTEBOOK, NOTEBOOK.replace(str(number), "99")))
    assert None not in (before, after)
    assert (before == after) == (number == 20)


def test_another_process_gets_the_same_checksum():
    ending = "import hogzoo.tuning.code as c, hogzoo; print(c.code_checksum(hogzoo.adapt(factory)))"
    options = {"env": os.environ | {"PYTHONHASHSEED": "1"}, "text": True}
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK + ending], **options)
    assert printed.strip() == checksum_of_cell(NOTEBOOK)


@pytest.mark.parametrize(
    "body",
    ["eval('Net')", "globals()['Net']", "importlib.import_module('a')", "sys.modules['a']", "LOCK"],
)
def test_code_that_hides_what_it_runs_is_unknown(body):
    source = (
        f"import importlib, sys, threading; LOCK = threading.Lock()\nfactory = lambda f, c: {body}"
    )
    assert checksum_of_cell(source) is None


@pytest.mark.parametrize(
    "source",
    [
        "from own.middle import size\ndef factory(): return size()",
        "import own.middle\ndef factory(): return getattr(own.middle, 'size')()",
        "def factory():\n    from . import middle\n    return middle.size()",
    ],
)
def test_helper_modules_count_as_loaded_and_as_saved(tmp_path, monkeypatch, source):
    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "own"]:
            del sys.modules[name]
        invalidate_caches()

    def checksum():
        return code_checksum(import_module("own.top").factory)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (own := tmp_path / "own").mkdir()
    files = {"__init__": "", "top": source, "middle": "from own.low import size"}
    for name, text in (files | {"low": "def size(): return 1"}).items():
        (own / f"{name}.py").write_text(text)
    first, again, package = checksum(), checksum(), source_checksum.__wrapped__("own")
    (own / "low.py").write_text("def size(): return 2")
    not_reloaded = checksum()
    forget()
    assert first == again
    assert len({None, first, not_reloaded, checksum()}) == 4
    assert source_checksum.__wrapped__("own") != package
    forget()
