"""What sampled training keeps whole on its device, where there is room beside a batch."""

from dataclasses import replace
from math import prod

from torch import Tensor

from hogzoo.core import Model, Sizes, State
from hogzoo.kernels import SparseRows
from hogzoo.kernels.memory import CPU, free_memory
from hogzoo.sampling import Problem
from hogzoo.training.footprint import CHUNK_EDGES, Footprint
from hogzoo.training.inference import Predictor
from hogzoo.training.plan import FULL_BATCH, BatchPlan

# Of the free memory. Other programs use the host's too.
_OF_GPU, _OF_HOST = 0.8, 0.25
# Layer by layer, an edge costs about this many times what it does in one pass.
_LAYER_WISE_COST = 3


def _spare(model: Model, problem: Problem, plan: BatchPlan, width: int) -> tuple[float, float]:
    """The bytes left beside a training step and the inputs, and those that one pass would take."""
    x = problem.inputs["x"]
    edges = {name: relation.weight.shape[-1] for name, relation in problem.relations.items()}
    density = x.values.numel() / prod(x.shape) if isinstance(x, SparseRows) else None
    sizes = Sizes(x.shape[1], width, problem.num_nodes, edges, density=density)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    footprint = Footprint(problem.needs, sizes, parameters, True)
    one_pass = footprint.whole() / 2 + footprint.relations  # without gradients
    if plan.device == CPU:
        return _OF_HOST * free_memory(CPU), one_pass
    inputs = sum(
        2 * rows.values.nbytes if isinstance(rows, SparseRows) else rows.nbytes
        for rows in problem.inputs.values()
    )
    step = footprint.on_gpu(plan.batch_size, plan.fanouts)
    return _OF_GPU * free_memory(plan.device) - step - inputs, one_pass


def _reaches_much(problem: Problem, nodes: Tensor) -> bool:
    """Whether scoring ``nodes`` layer by layer would take longer than scoring all in one pass."""
    edges, read = int(problem.degrees.sum()), 0
    if edges <= CHUNK_EDGES:
        return False
    for _ in range(problem.needs.steps):
        read += int(problem.degrees[nodes].sum())
        nodes = problem.with_sources(nodes)
    return _LAYER_WISE_COST * read > problem.needs.steps * edges


def settle(
    model: Model, problem: Problem, plan: BatchPlan, val: Tensor, width: int, ranks: int
) -> tuple[Predictor, State]:
    """What scores nodes during training, and the dense inputs that stay on the device.

    Both give the same values wherever they are, so they may follow what is free at the moment.
    """
    predictor, needs = Predictor(model, problem, plan), problem.needs
    if plan.batch_size == FULL_BATCH or not problem.is_resident:
        return predictor, {}
    spare, one_pass = _spare(model, problem, plan, width)
    if spare < 0:
        return predictor, {}
    inputs = problem.inputs
    is_exact = needs.layer_wise and not (plan.approximate or problem.samples_validation)
    fits = is_exact and one_pass <= spare
    if fits and (plan.device != CPU or (ranks == 1 and _reaches_much(problem, val))):
        predictor = Predictor(model, problem, replace(plan, batch_size=FULL_BATCH, fanouts=()))
        inputs = predictor.whole.inputs
    # Taking sparse rows on a GPU would wait for it, to learn how many values they have.
    dense = {name: rows for name, rows in inputs.items() if isinstance(rows, Tensor)}
    return predictor, {name: rows.to(plan.device) for name, rows in dense.items()}
