"""Compile what the launchers launch, for the architecture given, and print the results as JSON.

The launchers run on CPU tensors, with a driver that only names a target. Triton thus derives each
signature, constant and alignment as it would on that GPU, calls ``triton.compile``, and stops.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.runtime import jit

from hogzoo.kernels import examples, ops
from hogzoo.kernels.cuda import attention, sparse


def name_a_target(architecture):
    if triton.__version__.startswith("2."):
        from triton.compiler import compiler

        jit.get_current_device = jit.set_current_device = jit.get_cuda_stream = lambda *_: 0
        jit.JITFunction._conclude_device_type = lambda *_: "cuda"
        compiler.get_cuda_capability = lambda _: architecture
        compiler.get_current_device = lambda: 0
        compiler.make_stub = lambda *_, **__: None
        compiler.CompiledKernel = lambda function, _, metadata, asm: SimpleNamespace(asm=asm)
        return
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    triton.runtime.driver.set_active(driver)


def compile_in_place_of_launching():
    kernels, run = {}, jit.JITFunction.run

    def compile_only(function, *arguments, warmup=False, **options):
        kernel = run(function, *arguments, warmup=True, **options)
        kernels[id(kernel)] = function.__name__, kernel.asm

    jit.JITFunction.run = compile_only
    return kernels


def launch_everything(rows, entries):
    indptr, indices = torch.zeros(rows + 1, dtype=torch.int64), torch.zeros(entries).int()
    # Each operation meets each type, both orders, and narrow, padded, full and several tiles.
    for dtype, width, order, has_start in (
        (torch.float32, 5, None, True),
        (torch.float32, 256, indices, True),
        (torch.float16, 40, None, False),
        (torch.bfloat16, 1000, indices, True),
        (torch.float64, 1, indices, False),
    ):
        nodes = torch.empty(rows, width, dtype=dtype)
        edges = torch.empty(entries, dtype=torch.promote_types(dtype, torch.float32))
        start = nodes.as_strided(nodes.shape, (0, 1)) if has_start else None
        sparse.spmm(indptr, indices, order, edges, nodes, start)
        sparse.sddmm(indptr, indices, order, nodes, nodes)
        sparse.spmm_sddmm(indptr, indices, order, edges, nodes, nodes)
        shares, inverse = sparse.normalise(indptr, edges, edges)
        sparse.normalise_backward(indptr, edges, shares, edges, inverse)
    for dtype, heads, width, order, scores_ends in (
        (torch.float32, 1, 7, indices, False),
        (torch.float16, 8, 8, None, True),
        (torch.float64, 40, 3, indices, True),
    ):
        nodes = torch.empty(rows, heads * width, dtype=dtype)
        edges = torch.empty(entries, heads, dtype=torch.promote_types(dtype, torch.float32))
        own = edges.new_empty(rows, heads) if scores_ends else None
        attention.softmax(indptr, indices, order, own if scores_ends else edges, own, 0.2)
        attention.softmax_backward(indptr, indices, order, own, own, 0.2, edges, edges)
        attention.spmm_heads(indptr, indices, order, edges, nodes)
        attention.spmm_sddmm_heads(indptr, indices, order, edges, nodes, nodes)


if __name__ == "__main__":
    name_a_target(int(sys.argv[1]))
    kernels = compile_in_place_of_launching()
    for name, arguments in examples.calls(examples.Example(torch.device("cpu"))):
        ops.implementation("triton", name)(*arguments)
    launch_everything(rows=37, entries=1001)
    variants = len(kernels)
    # Unless told otherwise, Triton compiles apart for integers that are 1 or multiples of 16.
    for rows, entries in ((1, 1), (48, 4096), (5, 0)):
        launch_everything(rows, entries)
    compiled = [
        {"name": name, "cubin": len(asm["cubin"]), "ptx": asm["ptx"]}
        for name, asm in kernels.values()
    ]
    print(json.dumps({"kernels": compiled, "recompiled": len(kernels) - variants}))
