import pytest
import torch

from hogzoo import HogzooError
from hogzoo.kernels import SparseRows, dropout, linear, relu_dropout, use_backend
from hogzoo.kernels.cpu.buffers import BufferPool, empty
from hogzoo.kernels.residual import add_normalised
from hogzoo.kernels.reuse import SharedProducts
from tests.graphs import assert_close
from tests.nn.test_functional import check


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "shape",
    [(7, 3, 2), (1001, 70, 130), (3001, 200, 18), (131, 1100, 65), (9000, 7, 77), (701, 21, 530)],
)
@pytest.mark.parametrize("bias_for_each_row", [False, True])
def test_linear(shape, bias_for_each_row):
    rows, inputs, outputs = shape
    bias = torch.randn(rows, outputs) if bias_for_each_row else torch.randn(outputs)
    x, weight = torch.randn(rows, inputs), torch.randn(inputs, outputs)
    check(linear, lambda x, weight, bias: x @ weight + bias, x, weight, bias, tolerance=3e-3)


@pytest.mark.parametrize("backend", ["numba", "dgl"])
@pytest.mark.parametrize("rows", [50, 4500])
def test_linear_on_sparse_rows(backend, rows):
    dense = torch.randn(rows, 90) * (torch.rand(rows, 90) < 0.1)
    dense[-1] = dense[0] = 0
    with use_backend(backend):
        check(
            lambda weight, bias: linear(SparseRows.from_tensor(dense), weight, bias),
            lambda weight, bias: dense.double() @ weight + bias,
            torch.randn(90, 70),
            torch.randn(70),
            tolerance=2e-4 if rows < 100 else 3e-3,
        )


def test_a_costly_sparse_product_is_shared_with_the_next_training_step():
    dense, weight = torch.randn(300, 6).relu(), torch.nn.Parameter(torch.randn(6, 4))
    features = SparseRows.from_tensor(dense)
    with SharedProducts(features).in_use():
        with torch.no_grad():
            scored = linear(features, weight)
        trained = linear(features, weight)
    assert trained.data_ptr() == scored.data_ptr()
    trained.sum().backward()
    assert_close(weight.grad, dense.T @ torch.ones(300, 4), 1e-3)


def test_sparse_rows_are_picked_and_stacked_like_dense_ones():
    dense = torch.randn(9, 20) * (torch.rand(9, 20) < 0.2)
    sparse, rows = SparseRows.from_tensor(dense), torch.tensor([7, 0, 7, 3])
    stacked = SparseRows.stack([sparse[rows], sparse[:2]])
    assert torch.equal(stacked.to_dense(), torch.cat([dense[rows], dense[:2]]))


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize(
    "shape", [(5, 3, 2), (700, 100, 7), (300, 256, 16), (51, 70, 39), (50, 70, 41)]
)
def test_relu_and_dropout_fused_into_a_linear_layer(rate, shape):
    rows, width, outputs = shape

    def rectify(hidden):
        with torch.random.fork_rng():
            torch.manual_seed(1)
            return relu_dropout(hidden, rate, training=True)

    kept = rectify(torch.ones(rows, width)).to_dense() > 0
    check(
        lambda hidden, weight: linear(rectify(hidden), weight),
        lambda hidden, weight: (hidden.relu() * kept / (1 - rate)) @ weight,
        torch.randn(rows, width),
        torch.randn(width, outputs),
        tolerance=1e-3,
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_dropout_keeps_independent_entries_at_the_right_rate(sparse):
    ones = torch.ones(600, 500)
    features = SparseRows.from_tensor(ones) if sparse else ones
    first, second = (dropout(features, 0.3, training=True).to_dense() for _ in range(2))
    assert_close(first.unique(), torch.tensor([0, 1 / 0.7]))
    assert abs(first.mean() - 1) < 0.005
    assert max((first.mean(axis) - 1).abs().max() for axis in (0, 1)) < 0.14
    for other in (second, first.roll(1, 0), first.roll(1, 1), first.roll(16, 1)):
        assert abs(((first - 1) * (other - 1)).mean()) < 0.005
    assert dropout(features, 0.3, training=False) is features


def test_dropout_passes_gradients_through_the_same_mask():
    x = torch.ones(40, 33, requires_grad=True)
    out = dropout(x, 0.5, training=True)
    out.sum().backward()
    assert torch.equal(x.grad, out)


def test_dropout_passes_gradients_to_sparse_values():
    ones = SparseRows.from_tensor(torch.ones(40, 33))
    out = dropout(SparseRows(ones.csr, ones.values.requires_grad_()), 0.5, training=True).to_dense()
    out.sum().backward()
    assert out.unique().tolist() == [0, 2]
    assert torch.equal(ones.values.grad.view(40, 33), out)


@pytest.mark.parametrize("function", [dropout, relu_dropout])
@pytest.mark.parametrize("rate", [-0.1, 1, 50, float("nan")])
def test_an_impossible_dropout_rate_is_refused(function, rate):
    with pytest.raises(HogzooError, match="dropout rate"):
        function(torch.ones(4, 4), rate, training=True)


def test_relu_does_not_hide_nan():
    hidden = torch.tensor([[float("nan"), -1.0]])
    assert linear(relu_dropout(hidden, 0, False), torch.ones(2, 1)).isnan().all()


def test_a_buffer_is_reused_only_when_no_view_of_it_is_left():
    with BufferPool().in_use():
        first = empty(1000, 100, dtype=torch.float32)
        address, view = first.data_ptr(), first[3:].numpy()
        del first
        second = empty(1000, 100, dtype=torch.float32)
        assert second.data_ptr() != address
        del view
        assert empty(1000, 100, dtype=torch.float32).data_ptr() == address


@pytest.mark.parametrize("backend", ["numba", "dgl"])
@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("shape", [(5, 3), (3000, 32), (700, 100), (0, 8)])
def test_layer_norm_relu_and_dropout_added_to_a_skip_connection(backend, rate, shape):
    def fused(*tensors):
        with torch.random.fork_rng(), use_backend(backend):
            torch.manual_seed(1)
            return add_normalised(*tensors, rate)

    def formula(skip, values, scale, shift):
        centred = values - values.mean(1, keepdim=True)
        unit = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
        return skip + (unit * scale + shift).relu() * kept / (1 - rate)

    nothing, width = torch.zeros(shape), shape[1]
    kept = fused(nothing, nothing, torch.zeros(width), torch.ones(width)) > 0
    assert kept.numel() < 1000 or abs(kept.float().mean() - (1 - rate)) < 0.01
    rows = torch.randn(shape), 5 + torch.randn(shape)
    check(fused, formula, *rows, torch.randn(width), torch.randn(width), tolerance=2e-3)
