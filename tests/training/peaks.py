"""Prints, for each case given as JSON, the estimate and the measured peak of training, in bytes."""

import ctypes
import gc
import json
import re
import sys
from pathlib import Path

import dgl
import torch

from hogzoo.data import Dataset, Split
from hogzoo.runs.request import Request
from hogzoo.runs.runner import Runner
from hogzoo.training import Preparer, plan


def random_data(nodes, features, classes, sparse):
    torch.manual_seed(0)
    graph = dgl.to_bidirected(dgl.rand_graph(nodes, 4 * nodes))
    if sparse:
        rows = torch.arange(nodes).repeat(sparse)
        places = torch.stack([rows, torch.randint_like(rows, features)])
        ones, shape = torch.ones(len(rows)), (nodes, features)
        x = torch.sparse_coo_tensor(places, ones, shape, check_invariants=False).coalesce()
    else:
        x = torch.randn(nodes, features)
    split = Split(*torch.arange(nodes).tensor_split([6 * nodes // 10, 8 * nodes // 10]))
    return Dataset("random", graph, x, torch.arange(nodes) % classes, classes, (split,))


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(model, nodes, features=16, classes=4, sparse=0, **options):
    estimates = []
    plan.require_memory = lambda size, *rest: estimates.append(size)
    request = Request.of(model, {"device": "cpu", "batch_size": 0, **options})
    data = random_data(nodes, features, classes, sparse)
    runner = Runner(request, Preparer(data))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    trainer = runner.trainer()
    for _ in range(2):
        trainer.epoch()
    trainer.logits(torch.arange(nodes))
    return estimates[0], status("VmHWM") - before


if __name__ == "__main__":
    for case in json.loads(sys.argv[1]):
        measure(**case | {"nodes": 200, "features": 500, "classes": 70})  # loads the kernels
        print(json.dumps([*measure(**case), case]), flush=True)
