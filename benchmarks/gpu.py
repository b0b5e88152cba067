"""On a GPU: its tests, then ``weighted_sum`` and both gradients against cuSPARSE and PyG."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click
import dgl
import torch
from torch import Tensor

import hogzoo
from benchmarks import pyg
from benchmarks.kernel import Side, check_agreement, torch_sparse, with_gradients
from benchmarks.peers import ends_of
from benchmarks.timing import OURS, machine, race, report
from hogzoo.graph import k_hop_graph
from hogzoo.nn import weighted_sum

ROOT = Path(__file__).parents[1]
PEERS = ("cuSPARSE", "PyG")
NEEDED = ("pytest", "triton")


def _pyg(graph: dgl.DGLGraph, feat: Tensor, weight: Tensor, grad: Tensor) -> Side:
    layer, edges = pyg.nn.SimpleConv("sum"), ends_of(graph, feat.device)
    return with_gradients(lambda feat, weight: layer(feat, edges, weight), feat, weight, grad)


def _time(
    graph: dgl.DGLGraph, width: int, device: torch.device, seconds: float
) -> dict[str, float]:
    feat, grad = torch.randn(2, graph.num_nodes(), width, device=device)
    inputs = feat, torch.rand(graph.num_edges(), device=device), grad
    ours = with_gradients(lambda feat, weight: weighted_sum(graph, feat, weight, "triton"), *inputs)
    sides = {OURS: ours, "cuSPARSE": torch_sparse(graph, *inputs)}
    check_agreement(sides)
    # PyG holds several tensors of edges x width. Where those do not fit, the table has a gap.
    with suppress(torch.cuda.OutOfMemoryError):
        third = {"PyG": _pyg(graph, *inputs)}
        check_agreement({OURS: ours} | third)
        return race(sides | third, seconds)
    torch.cuda.empty_cache()
    return race(sides, seconds)


def compare(
    sizes: Iterable[int], widths: list[int], device: torch.device, seconds: float = 0.6
) -> None:
    """Print the table, for A + A^2 of a power-law graph with each number of nodes."""
    torch.manual_seed(0)
    results = {}
    for nodes in sizes:
        data = hogzoo.generate(nodes, degree=6, num_features=1, power_law=2.5, num_splits=1)
        graph = k_hop_graph(data.graph.int())
        for width in widths:
            case = f"{nodes:,} nodes, {graph.num_edges():,} pairs, width {width}"
            results[case] = _time(graph, width, device, seconds)
    where = machine(("torch", "triton", "torch_geometric"))
    report("Weighted sum, forward and both gradients", results, PEERS, where)


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


@click.command(help=__doc__)
@click.option("--nodes", type=_numbers, default="3000,20000,50000", metavar="N,...")
@click.option("--widths", type=_numbers, default="64,256", metavar="N,...")
@click.option("--tests/--no-tests", default=True, help="Run the GPU tests first.")
def main(nodes: list[int], widths: list[int], tests: bool) -> None:
    if not torch.cuda.is_available():
        raise click.ClickException(
            f"This needs a CUDA GPU, and torch {torch.__version__} sees none. "
            "Without one, `pytest tests/cuda` interprets and compiles the kernels."
        )
    if os.environ.get("TRITON_INTERPRET") == "1":
        raise click.ClickException("Unset TRITON_INTERPRET: it keeps the kernels off the GPU.")
    if missing := [name for name in NEEDED if find_spec(name) is None]:
        raise click.ClickException(f"This needs {', '.join(missing)}: pip install -e '.[test]'")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/cuda"]
    if tests and subprocess.run(command, cwd=ROOT).returncode:
        raise click.ClickException("The GPU tests failed, so nothing was timed.")
    compare(nodes, widths, torch.device("cuda", torch.cuda.current_device()))


if __name__ == "__main__":
    main()
