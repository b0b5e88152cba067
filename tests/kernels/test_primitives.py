"""Every registered primitive, on each back end beside the ``torch`` one."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from hogzoo.kernels import ops
from hogzoo.kernels.examples import DEGREES, Example, calls, compare

CPU = torch.device("cpu")


@pytest.mark.parametrize("degrees", [DEGREES, (0, 0)], ids=["hub", "no edges"])
def test_numba_agrees_with_torch(degrees):
    tried = set()
    for name, arguments in calls(Example(CPU, degrees)):
        compare(name, arguments, "numba")
        tried.add(name)
    assert tried == set(ops.PRIMITIVES)


def test_the_shapes_that_a_compiler_sees_are_the_real_ones():
    for name, arguments in calls(Example(CPU)):
        operation = getattr(torch.ops.hogzoo, name)
        hollow = [each.to("meta") if torch.is_tensor(each) else each for each in arguments]
        real, described = (tree_leaves(operation("torch", *given)) for given in (arguments, hollow))
        assert [(t.shape, t.dtype) for t in real] == [(t.shape, t.dtype) for t in described], name
