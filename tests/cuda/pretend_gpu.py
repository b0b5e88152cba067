"""A pretend ``cuda:0``, which finds misplaced tensors on a machine without a GPU.

Tensors stay on the CPU with their real values. A mark on the storage says which ones are on the
pretend GPU. Those report ``cuda:0``, and are refused wherever CUDA would refuse them.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
UNDECIDED = None
"""The place of a tensor that torch made for itself, where it would have known the device."""

aten = torch.ops.aten
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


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


class Operations(TorchDispatchMode):
    """Refuses mixed devices, and puts each result where its inputs are."""

    def __init__(self):
        super().__init__()
        self.on_gpu = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            device = self._common_device(func, args, kwargs)
            if device == GPU:
                self.on_gpu.add(func.name())
            if func.namespace == "hogzoo":
                if args[0] not in ("torch", "triton" if device == GPU else "numba"):
                    raise RuntimeError(f"{func} got {device} tensors for the {args[0]} back end")
                args = ("numba", *args[1:])  # the same values, much sooner than the interpreter
            out = func(*args, **(kwargs or {}))
            for tensor in tensors_in(out):
                put(tensor, device)
            return out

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

        wanted = place(args[0]) if name == "new_tensor" else None
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            wanted, kwargs["device"] = self._known(kwargs["device"]), CPU
        out = func(*args, **kwargs)
        if func in (torch.as_tensor, torch.asarray) and wanted not in (None, place(out)):
            out = out.clone()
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


@contextmanager
def pretend_gpu():
    """Yields the names of the operations that have run on the GPU."""
    one_idle_gpu = patch.multiple(
        torch.cuda,
        device_count=lambda: 1,
        current_device=lambda: 0,
        set_device=lambda device: None,
        init=lambda: None,
        default_generators=(torch.Generator(),),
        mem_get_info=lambda device: (2**34, 2**34),
        memory_reserved=lambda device: 0,
        memory_allocated=lambda device: 0,
    )
    passes_the_check = patch("hogzoo.kernels.gpu_check.triton_fault", lambda device: None)
    with one_idle_gpu, passes_the_check, Operations() as operations, Functions():
        yield operations.on_gpu
