import copy

import pytest
import torch

from hogzoo.training.optimiser import optimiser_for
from tests.graphs import GRAPHS, assert_close, labelled, trainer_for


def model_and_copy(**settings):
    data = labelled(GRAPHS["random"]())
    model = trainer_for("hog-gcn", data, lr=0.1, weight_decay=0.2, **settings).model
    torch.manual_seed(0)
    model.log_t.data.normal_()
    return model, copy.deepcopy(model)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("decoupled", [False, True])
def test_steps_equal_torchs_and_t_is_not_decayed(decoupled, dtype):
    model, twin = (each.to(dtype) for each in model_and_copy(decoupled_decay=decoupled))
    decayed = [parameter for parameter in twin.parameters() if parameter is not twin.log_t]
    groups = [{"params": decayed}, {"params": [twin.log_t], "weight_decay": 0}]
    theirs = (torch.optim.AdamW if decoupled else torch.optim.Adam)(groups, 0.1, weight_decay=0.2)
    ours = optimiser_for(model, model.config)
    for _ in range(5):
        for mine, other in zip(model.parameters(), twin.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        ours.step()
        theirs.step()
    for mine, other in zip(model.parameters(), twin.parameters(), strict=True):
        assert_close(mine, other)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sparse_steps_equal_torchs_and_move_only_sampled_entries(dtype):
    model, twin = (each.to(dtype) for each in model_and_copy())
    before, ours = model.log_t.detach().clone(), optimiser_for(model, model.config)
    theirs = torch.optim.SparseAdam([twin.log_t], 0.1)
    for _ in range(5):
        ids, values = torch.randint(30, (1, 20)), torch.randn(20, dtype=dtype)
        for table in (model.log_t, twin.log_t):
            table.grad = torch.sparse_coo_tensor(ids, values, table.shape, check_invariants=True)
        ours.step()
        theirs.step()
    assert_close(model.log_t, twin.log_t)
    assert torch.equal(model.log_t[30:], before[30:])
