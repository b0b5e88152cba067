"""Every model's whole path with ``device="cuda"``, on a pretend GPU and on a real one."""

from contextlib import nullcontext
from math import isfinite

import pytest
import torch

import hogzoo
import hogzoo.models
from hogzoo.core import MODELS, Output
from tests.cuda.pretend_gpu import CPU, GPU, pretend_gpu

MODES = {"full-batch": {"batch_size": 0}, "sampled": {"batch_size": 16, "fanout": 3}}


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return pretend_gpu if request.param == "pretend" else nullcontext


def small(features="dense"):
    data = hogzoo.generate(40, 3, 0.3, 4, 8 if features == "dense" else 80, num_splits=1)
    if features == "sparse":
        data.features.masked_fill_(data.features < 1.5, 0)
    return data


@pytest.mark.parametrize("features", ["dense", "sparse"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("model", sorted(MODELS))
def test_training_and_inference(gpu, model, mode, features):
    data = small(features)
    with gpu():
        run = hogzoo.train(model, data, device="cuda", epochs=1, **MODES[mode])
        assert run.backend == "triton"
        assert all(weight.device == GPU for weight in run.model.state_dict().values())
        assert isfinite(run.history[0].loss)
        probabilities = run.predict()
        assert probabilities.device == CPU
        torch.testing.assert_close(probabilities.sum(1), torch.ones(data.num_nodes))
        if run.problem.relations:
            learned = run.graph().edata
            assert all(learned[name].device == CPU for name in learned)


def test_the_pretend_gpu_runs_both_passes_and_the_sparse_update():
    with pretend_gpu() as ran:
        hogzoo.train(
            "hog-gcn", small(), device="cuda", epochs=1, hide_labels=0.5, **MODES["sampled"]
        )
    kernels = {"spmm", "sddmm", "spmm_sddmm", "normalise", "normalise_backward"}
    assert {f"hogzoo::{name}" for name in kernels} <= set(ran)
    # The transpose that only a GPU uses, and Adam on the sampled entries of T.
    assert {"aten::sort.stable", "aten::_fused_adam_", "aten::index_copy_"} <= set(ran)


class CpuGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits):
        return logits.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * torch.ones(grad.shape)


MISTAKES = {
    "a new tensor": (lambda x: x + torch.zeros(x.shape), "same device"),
    "a new tensor in backward": (CpuGradient.apply, "same device"),
    "index_select": (lambda x: x.index_select(0, torch.arange(len(x))), "same device"),
    "a CPU table": (lambda x: x + torch.eye(3)[x.argmax(1)], "same device"),
    "numpy": (lambda x: x * x.detach().numpy().max(), "to numpy"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_misplaced_tensor_is_caught(mistake):
    spoil, message = MISTAKES[mistake]

    class Careless(MODELS["gcn"]):
        def decode(self, state):
            return Output(spoil(state["x"]))

    assert hogzoo.train(Careless, small(), device="cpu", epochs=1).epochs == 1
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match=message):
        hogzoo.train(Careless, small(), device="cuda", epochs=1)


def test_what_cuda_allows_is_allowed(gpu):
    with gpu():
        values = torch.arange(4.0, device="cuda")
        picked = values[torch.tensor([3, 1])] * torch.tensor(2.0)
        assert picked.is_cuda
        assert torch.empty(2).copy_(picked).numpy().tolist() == [6, 2]
        assert picked.cpu().numpy().tolist() == [6, 2]
