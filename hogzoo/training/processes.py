"""The processes that train one model together. There may be only one."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from hogzoo.errors import HogzooError, SettingError

T = TypeVar("T")

# A dead process closes its sockets and is noticed at once; this is for one that hangs.
_SILENCE_LIMIT = timedelta(minutes=10)


def own_address() -> str:
    """This machine's address on the way to the job's ``--master-addr``."""
    master = os.environ["MASTER_ADDR"]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((master, 1))  # finds the route, and sends nothing
        except OSError as error:
            raise SettingError(f"There is no IPv4 route to {master}: {error}.") from error
        return probe.getsockname()[0]


def _listen_on_the_jobs_network() -> None:
    """Gloo would take the address of the host's name, which is often loopback or a public one."""
    with suppress(SettingError):  # gloo can also use IPv6
        address = own_address()
        for interface, found in psutil.net_if_addrs().items():
            if any(each.address == address for each in found):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


@contextmanager
def launched_processes(device: torch.device) -> Iterator[None]:
    """Join the other processes, if ``torchrun`` started this one."""
    if (
        int(os.environ.get("WORLD_SIZE", "1")) == 1
        or "RANK" not in os.environ
        or dist.is_initialized()
    ):
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    _listen_on_the_jobs_network()
    dist.init_process_group(backend, timeout=_SILENCE_LIMIT)
    yield
    # Not after an error: that could wait for a process which is gone.
    dist.destroy_process_group()


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Processes":
        """The default process group, if there is one."""
        if dist.is_available() and dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size())
        return cls()

    def sum(self, tensor: Tensor) -> Tensor:
        """Add up all processes' tensors, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, action: Callable[[], T]) -> T:
        """Run ``action`` in the first process only. All get its result, or its error."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [action()]
            except HogzooError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], HogzooError):
            raise outcome[0]
        return outcome[0]

    def each(self, action: Callable[[], object]) -> None:
        """Run ``action`` in every process. If it is refused in one, all get that error."""
        outcome = None
        try:
            action()
        except HogzooError as error:
            outcome = error
        for found in filter(None, self.gather(outcome)):
            raise found

    def require_same(self, what: str, value: Any) -> None:
        if any(other != value for other in self.gather(value)):
            raise SettingError(f"The processes were given different {what}.")

    def follow_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors with those of the first process."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), 0)

    def wrap(self, module: nn.Module, edge_parameters: Iterable[nn.Parameter]) -> nn.Module:
        """``module`` with its gradients averaged, except for those that ``average`` handles."""
        apart = set(edge_parameters)
        shared = [parameter for parameter in module.parameters() if parameter not in apart]
        if self.size == 1 or not shared:
            return module
        # A user's module may skip parameters, so DDP must look for them. If it finds none it
        # prints a warning from C++, which no filter reaches.
        module.register_parameter("never_used", nn.Parameter(shared[0].new_zeros(1)))
        names = [name for name, parameter in module.named_parameters() if parameter in apart]
        DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(module, names)
        return DistributedDataParallel(module, find_unused_parameters=True)

    def average(self, parameter: nn.Parameter) -> None:
        """Average an edge parameter's gradient, sending only the entries that were sampled."""
        grad = parameter.grad
        if self.size == 1 or grad is None:
            return
        if not grad.is_sparse:
            self.sum(grad).div_(self.size)
            return
        ids, values = grad._indices()[0], grad._values()
        counts = self.sum(
            ids.new_zeros(self.size).index_fill_(0, ids.new_tensor(self.rank), len(ids))
        )
        ids, values = (self._concatenate(part, counts.tolist()) for part in (ids, values))
        parameter.grad = torch.sparse_coo_tensor(
            ids[None], values / self.size, grad.shape, check_invariants=False
        )

    # Here every process holds all of an edge parameter. On a partition it holds a share.

    def whole_norm(self, parameter: nn.Parameter, norm: Tensor) -> Tensor:
        """The norm of a parameter's gradient, from that of this process's share."""
        return norm

    def after_step(self) -> None:
        """The weights have changed, and the gradients are still there."""

    def collected(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Weights and moments by name, which in the first process are whole."""
        return dict(tensors)

    def divided(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This process's share of those."""
        return dict(tensors)

    def _concatenate(self, mine: Tensor, counts: list[int]) -> Tensor:
        padded = functional.pad(mine, (0, max(counts) - len(mine)))
        parts = [torch.empty_like(padded) for _ in counts]
        dist.all_gather(parts, padded)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
