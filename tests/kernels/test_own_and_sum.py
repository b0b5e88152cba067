import pytest
import torch

from hogzoo.kernels import CSR, Picked, Rectified
from hogzoo.kernels.own_and_sum import own_and_sum
from tests.graphs import assert_close

ROWS, COLUMNS = 70, 200


def block():
    torch.manual_seed(0)
    indptr = torch.cat([torch.zeros(1).long(), torch.randint(12, (ROWS,)).cumsum(0)])
    return CSR(indptr, torch.randint(COLUMNS, (int(indptr[-1]),)).int(), COLUMNS)


def densely(csr, weights, active):
    ends = csr.slot_rows, csr.indices.long()
    matrix = torch.zeros(ROWS, COLUMNS).double().index_put(ends, weights.double(), accumulate=True)
    return torch.cat([active[:ROWS].double(), matrix @ active.double()], 1)


@pytest.mark.parametrize("rate", [None, 0.0, 0.4])
@pytest.mark.parametrize("width", [1, 64, 150])
def test_values_and_gradients_equal_the_dense_formula(width, rate):
    csr = block()
    weights = torch.randn(csr.entries, requires_grad=True)
    source = torch.randn(COLUMNS, width, requires_grad=True)
    features = source if rate is None else Rectified(source, rate, 7)
    found, expected = (
        own_and_sum(csr, weights, features),
        densely(csr, weights, features.to_dense()),
    )
    assert_close(found, expected)
    grad = torch.randn_like(found)
    ours = torch.autograd.grad(found, (weights, source), grad)
    theirs = torch.autograd.grad(expected, (weights, source), grad.double())
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair, 1e-3)


def test_picked_rows_are_read_from_their_table():
    csr = block()
    weights, table, rows = torch.randn(csr.entries), torch.randn(900, 70), torch.randperm(900)
    found = own_and_sum(csr, weights, Picked(table, rows[:COLUMNS]))
    assert_close(found, densely(csr, weights, table[rows[:COLUMNS]]))
