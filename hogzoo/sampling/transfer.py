"""Taking a batch to a GPU in one copy, which runs beside the GPU's earlier work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hogzoo.core import Batch, Edges, Step
from hogzoo.graph.bridge import cached_on, csr_of
from hogzoo.kernels import CSR, SparseRows
from hogzoo.kernels.memory import CPU

# As CUDA aligns its own allocations. Triton compiles a kernel again for another alignment.
_ALIGNMENT = 256


def _moved(batch: Batch, move: Callable[[Tensor], Tensor], device: torch.device) -> Batch:
    """With ``move`` of each tensor, in a fixed order. Each graph keeps its CSR for ``device``."""

    def structure(csr: CSR) -> CSR:
        order = None if csr.order is None else move(csr.order)
        return CSR(move(csr.indptr), move(csr.indices), csr.columns, order)

    def rows(values: Any) -> Any:
        if isinstance(values, SparseRows):
            return SparseRows(structure(values.csr), move(values.values))
        return move(values)

    def relation(edges: Edges) -> Edges:
        csr = structure(csr_of(edges.graph))
        cached_on(edges.graph, device, lambda: csr)
        if type(edges) is not Edges:  # it knows where its own parts belong
            return edges.to(device)
        ids = None if edges.ids is None else move(edges.ids)
        return replace(edges, weight=move(edges.weight), ids=ids)

    steps = {
        step: Step({name: relation(edges) for name, edges in step.relations.items()}, step.num_dst)
        for step in dict.fromkeys(batch.steps)
    }
    inputs = {name: rows(values) for name, values in batch.inputs.items()}
    return Batch(inputs, [steps[step] for step in batch.steps])


def _part(buffer: Tensor, start: int, like: Tensor) -> Tensor:
    # Views count their changes together, so changing one in place would make autograd refuse all.
    return buffer[start : start + like.nbytes].view(like.dtype).view(like.shape).data


@cache
def _copying_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class Parcel:
    """A batch with its tensors side by side in pinned memory. Any thread may pack one."""

    batch: Batch
    device: torch.device
    pinned: Tensor
    starts: list[int]

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> "Parcel":
        tensors: list[Tensor] = []

        def noted(tensor: Tensor) -> Tensor:
            tensors.append(tensor)
            return tensor

        _moved(batch, noted, CPU)
        sizes = (-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in tensors)
        *starts, size = accumulate(sizes, initial=0)
        with torch.cuda.device(device):  # or a new thread would take memory on the first GPU
            pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        for start, tensor in zip(starts, tensors, strict=True):
            _part(pinned, start, tensor).copy_(tensor)
        return cls(batch, device, pinned, starts)

    def delivered(self) -> Batch:
        """The batch on the device, for work on the current stream."""
        copying, working = _copying_stream(self.device), torch.cuda.current_stream(self.device)
        with torch.cuda.stream(copying):
            buffer = self.pinned.to(self.device, non_blocking=True)
        working.wait_stream(copying)
        buffer.record_stream(working)  # or a later copy could reuse it while kernels still read it
        starts = iter(self.starts)
        return _moved(self.batch, lambda like: _part(buffer, next(starts), like), self.device)


def send(batch: Batch, device: torch.device) -> Batch:
    """``batch.to(device)``, with its graphs' structure too. Not for the whole of a large graph."""
    return batch if device == CPU else Parcel.of(batch, device).delivered()
