import pytest
import torch
from click.testing import CliRunner


@pytest.fixture
def benchmark_module():
    pytest.importorskip("benchmarks.pyg")
    from benchmarks import gpu

    return gpu


def test_the_sides_agree_and_fill_the_table(benchmark_module, device, capsys):
    benchmark_module.compare([12], [4], device, seconds=0)
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "12 nodes" in line)
    assert row.count("x ") == len(benchmark_module.PEERS)


def test_without_a_gpu_the_command_says_so(benchmark_module, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = CliRunner().invoke(benchmark_module.main)
    assert result.exit_code == 1
    assert "needs a CUDA GPU" in result.output
