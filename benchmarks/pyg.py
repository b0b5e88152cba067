"""PyG, for peers and tests, with what version 2.8 needs beside torch 2.16 and on Python 3.15."""

import sys
import typing
from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda scripted: scripted, create=True):
    from torch_geometric import data, datasets, inspector, io, nn, utils

if sys.version_info >= (3, 15):
    inspector.eval_type = lambda hint, names: typing._eval_type(
        typing.ForwardRef(hint) if isinstance(hint, str) else hint, names, None, ()
    )

__all__ = ["data", "datasets", "io", "nn", "utils"]
