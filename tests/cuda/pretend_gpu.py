"""A pretend ``cuda:0``, which finds misplaced tensors on a machine without a GPU.

Tensors stay on the CPU with their real values. A mark on the storage says which ones are on the
pretend GPU. Those report ``cuda:0``, and are refused wherever CUDA would refuse them.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
UNDECIDED = None
"""The place of a tensor that torch made for itself, where it would have known the device."""

aten = torch.ops.aten
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs a value, or the size of the result, and so waits for all that was launched.
NEED_AN_ANSWER = {
    aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount,
    aten._unique2, aten.unique_dim, aten.unique_consecutive, aten._coalesce,
}  # fmt: skip

WAIT, BLOCKING_COPY, OVERLAPPED_COPY = "wait", "blocking copy", "overlapped copy"
BYTES_COPIED = "bytes copied"


def storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def place(tensor):
    return getattr(storage(tensor), "pretend_device", CPU)


def put(tensor, device):
    storage(tensor).pretend_device = device
    if tensor.is_sparse:
        put(tensor._indices(), device)
    return tensor


def tensors_in(*trees):
    leaves = (leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor))
    return [leaf for leaf in leaves if leaf.layout in (torch.strided, torch.sparse_coo)]


def count_copy(counts, tensor, non_blocking=False):
    """CUDA copies in the background only from pinned memory."""
    is_overlapped = non_blocking and getattr(storage(tensor), "is_pretend_pinned", False)
    counts[OVERLAPPED_COPY if is_overlapped else BLOCKING_COPY] += 1
    counts[BYTES_COPIED] += (tensor._values() if tensor.is_sparse else tensor).nbytes


class Operations(TorchDispatchMode):
    """Refuses mixed devices, and puts each result where its inputs are."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            device = self._common_device(func, args, kwargs)
            self._count(func, args, kwargs or {}, device)
            if func.namespace == "hogzoo":
                if args[0] not in ("torch", "triton" if device == GPU else "numba"):
                    raise RuntimeError(f"{func} got {device} tensors for the {args[0]} back end")
                args = ("numba", *args[1:])  # the same values, much sooner than the interpreter
            out = func(*args, **(kwargs or {}))
            for tensor in tensors_in(out):
                put(tensor, device)
            return out

    def _count(self, func, args, kwargs, device):
        kind = func.overloadpacket
        if kind is aten.copy_ and {place(args[0]), place(args[1])} == {CPU, GPU}:
            count_copy(self.counts, args[1])
        if device != GPU:
            return
        self.counts[func.name()] += 1
        indices = tensors_in(args[1]) if kind in TAKE_CPU_INDICES else []
        for index in indices:
            if place(index) == CPU:
                count_copy(self.counts, index)
        self.counts[WAIT] += (
            kind in NEED_AN_ANSWER
            or any(index.dtype == torch.bool for index in indices)
            or (func is aten.repeat_interleave.Tensor and kwargs.get("output_size") is None)
        )

    @staticmethod
    def _common_device(func, args, kwargs):
        kind = func.overloadpacket
        if kind is aten.copy_:
            return place(args[0])
        if kind in TAKE_CPU_INDICES and place(args[0]) == GPU:
            args = (args[0], *args[2:])
        inputs = tensors_in(args, kwargs)
        written = inputs[0] if inputs and func._schema.is_mutable else None
        devices = {place(tensor) for tensor in inputs} - {UNDECIDED}
        # CUDA takes a CPU tensor with no dimensions as a number.
        if GPU in devices and any(place(t) == CPU and (t.dim() or t is written) for t in inputs):
            raise RuntimeError(f"Expected all tensors to be on the same device in {func}")
        return GPU if GPU in devices else CPU if devices else UNDECIDED


class Functions(TorchFunctionMode):
    """Answers questions about devices, and carries out requests for one."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, *args)
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as):
            return self._move(name, args, kwargs)
        if func is Tensor.backward:
            return self._backward(*args)
        if name in ("numpy", "__array__") and place(args[0]) == GPU and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

        if name in ("tolist", "numpy") and place(args[0]) == GPU:
            count_copy(self.counts, args[0])

        wanted = place(args[0]) if name == "new_tensor" else None
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            wanted, kwargs["device"] = self._known(kwargs["device"]), CPU
        out = func(*args, **kwargs)
        if func in (torch.as_tensor, torch.asarray) and wanted not in (None, place(out)):
            out = out.clone()
        if name in ("tensor", "as_tensor", "asarray", "new_tensor") and wanted == GPU != place(out):
            count_copy(self.counts, out)
        for tensor in tensors_in(out):
            is_new = place(tensor) is UNDECIDED and not tensors_in(args)
            if wanted or is_new:
                put(tensor, wanted or CPU)
        return out

    @staticmethod
    def _known(device):
        return GPU if torch.device(device).type == "cuda" else CPU

    @staticmethod
    def _attribute(getter, tensor):
        answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        return answers[name] if name in answers and place(tensor) != CPU else getter(tensor)

    def _move(self, name, args, kwargs):
        tensor, *rest = args
        if name in ("cpu", "cuda"):
            device, dtype = name, None
        elif rest and isinstance(rest[0], Tensor):
            device, dtype = place(rest[0]), rest[0].dtype
        else:
            options = {key: value for key, value in kwargs.items() if key != "copy"}
            device, dtype, *_ = torch._C._nn._parse_to(*rest, **options)
        tensor = tensor.to(dtype or tensor.dtype, copy=kwargs.get("copy", False))
        if device is None or self._known(device) == place(tensor):
            return tensor
        count_copy(self.counts, tensor, kwargs.get("non_blocking", False))
        return _Transfer.apply(tensor, self._known(device))

    def _backward(self, loss):
        # Going through Tensor.backward would leave this mode off in custom backward functions.
        seed = torch.ones_like(loss)
        with self:
            torch.autograd.graph._engine_run_backward(
                (loss,), (seed,), False, False, (), allow_unreachable=True, accumulate_grad=True
            )


class _Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, device):
        ctx.origin = place(tensor)
        return put(tensor.clone(), device)

    @staticmethod
    def backward(ctx, grad):
        return put(grad.clone(), ctx.origin), None


def _pinning(empty):
    """Not in a mode, since those are for one thread and any thread may pin."""
    _device_constructors()  # torch.device("meta") must go on knowing the real function

    def pinning_empty(*args, pin_memory=False, **kwargs):
        out = empty(*args, **kwargs)
        if pin_memory:
            storage(out).is_pretend_pinned = True
        return out

    return patch("torch.empty", pinning_empty)


@contextmanager
def pretend_gpu():
    """Yields a count of each operation that has run on the GPU, and of copies and waits."""
    counts, stream = Counter(), Mock(spec=["wait_stream"])
    one_idle_gpu = patch.multiple(
        torch.cuda,
        device_count=lambda: 1,
        current_device=lambda: 0,
        set_device=lambda device: None,
        device=nullcontext,
        Stream=lambda device: stream,
        current_stream=lambda device: stream,
        stream=nullcontext,
        init=lambda: None,
        default_generators=(torch.Generator(),),
        mem_get_info=lambda device: (2**34, 2**34),
        memory_reserved=lambda device: 0,
        memory_allocated=lambda device: 0,
    )
    no_allocator = patch.object(Tensor, "record_stream", lambda tensor, stream: None)
    passes_the_check = patch("hogzoo.kernels.gpu_check.triton_fault", lambda device: None)
    with (
        one_idle_gpu,
        no_allocator,
        torch.backends.cudnn.flags(enabled=False),  # a CUDA build of torch would call it
        passes_the_check,
        _pinning(torch.empty),
        Operations(counts),
        Functions(counts),
    ):
        yield counts
