"""Named tensors, as one safetensors file holds them."""

import hashlib
from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]


def serialised(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    apart, seen = {}, set[int]()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        # safetensors refuses tensors that share memory.
        apart[name] = tensor.clone() if storage in seen else tensor
        seen.add(storage)
    return safetensors.torch.save(apart, metadata)


def bytes_of(tensor: Tensor) -> memoryview:
    flat = tensor.detach().cpu().contiguous().reshape(-1)
    return flat.view(torch.uint8).numpy().data if len(flat) else memoryview(b"")


def checksum(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(bytes_of(tensors[name]))
    return digest.hexdigest()


def with_prefix(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    """The reverse of :func:`with_prefix`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}
