"""The contract between a model and the trainer."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hogzoo.core.batch import Batch, Output, State, Step
from hogzoo.core.needs import Needs, Relation, Sizes
from hogzoo.core.seeding import seeded
from hogzoo.core.settings import OPTIMISER_SPACE, SearchSpace, Settings
from hogzoo.core.task import Task
from hogzoo.errors import SettingError
from hogzoo.kernels.memory import CPU


@dataclass(frozen=True, eq=False)
class Examples:
    """The training or the validation nodes, in the graph that they are scored in, on the CPU."""

    nodes: Tensor
    targets: Tensor
    """Scaled."""
    class_weight: Tensor | None
    inputs: State
    """Of every node."""
    relations: Mapping[str, Relation]
    outputs_of: Callable[["Model"], Tensor]
    """For these nodes, of the model or of a part whose ``needs`` are among the model's."""


class Model(nn.Module):
    """A node classifier in three parts: ``encode``, some ``step``s, and ``decode``.

    Only ``step`` may mix different nodes' rows. That lets the one definition run on a whole graph,
    on sampled blocks, and layer by layer in bounded memory. A model never sees the data set, the
    test targets, the sampler or the optimiser.
    """

    name: ClassVar[str]
    Config: ClassVar[type[Settings]] = Settings
    search_space: ClassVar[SearchSpace] = OPTIMISER_SPACE
    needs_classes: ClassVar[bool | None] = None
    """Whether it suits classification only. By default, if it takes labels as input."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # An unregistered subclass must not pass for its parent in saved runs and presets.
        cls.name = vars(cls).get("name", cls.__name__)

    def __init__(self, config: Any, sizes: Sizes) -> None:
        super().__init__()
        self.config = config

    @classmethod
    def needs(cls, config: Any) -> Needs:
        raise NotImplementedError

    @classmethod
    def suits(cls, task: Task) -> bool:
        by_default = cls.needs_classes is None
        return task.has_classes or not (
            cls.needs(cls.Config()).labels if by_default else cls.needs_classes
        )

    @classmethod
    def runs_on(cls, device: torch.device) -> bool:
        return True

    @classmethod
    def restored(cls, config: Any, sizes: Sizes, weights: Mapping[str, Tensor | None]) -> "Model":
        """In evaluation mode, with these weights; one given as None keeps its initial value."""
        # Sizes first, so that wrong settings cannot ask for any amount of memory.
        with torch.device("meta"):
            shapes = {name: each.shape for name, each in cls(config, sizes).named_parameters()}
        for name, shape in shapes.items():
            if (given := weights.get(name)) is not None and given.shape != shape:
                raise SettingError(f"The weights do not fit {cls.name}: {name} has another size.")
        with seeded(CPU, 0):
            model = cls(config, sizes)
        initial = model.state_dict()
        try:
            model.load_state_dict({k: initial[k] if v is None else v for k, v in weights.items()})
        except RuntimeError as error:
            raise SettingError(f"The weights do not fit {cls.name}. {error}") from error
        return model.float().eval()

    def encode(self, inputs: State) -> State:
        return inputs

    def step(self, index: int, step: Step, state: State) -> State:
        """From the state of the step's source nodes to that of its destinations."""
        raise NotImplementedError

    def decode(self, state: State) -> Output:
        return Output(state["x"])

    def states(self, batch: Batch) -> Iterator[State]:
        """The state after ``encode`` and after each step."""
        # Copies, so that what the steps share lasts for this pass only.
        fresh = {step: Step(step.relations, step.num_dst) for step in batch.steps}
        yield (state := self.encode(dict(batch.inputs)))
        for index, step in enumerate(batch.steps):
            yield (state := self.step(index, fresh[step], state))

    def forward(self, batch: Batch) -> Output:
        return self.decode(deque(self.states(batch), maxlen=1)[0])

    def edge_parameters(self) -> dict[str, nn.Parameter]:
        """For a relation, the parameter that has an entry for each of its edges.

        Read it with ``Edges.gather``. It gets no weight decay, and only sampled entries move.
        """
        return {}

    def node_buffers(self) -> list[str]:
        """The names of buffers with a row for each node. A node of another graph gets zeros."""
        return []

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Parameters with their own ``lr`` or ``weight_decay``, as in ``torch.optim``."""
        return []

    def edge_data(self, step: Step, state: State) -> dict[str, Tensor]:
        """Learned values on the first relation's edges, given the encoded state."""
        return {}

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        """Each node's embedding, from the first state that holds it. Without one, the logits."""
        return None

    def predicts_from_labels(self) -> bool:
        """Whether training labels are an input when it predicts, and not only when it learns."""
        return self.needs(self.config).labels

    def backend_used(self, planned: str) -> str:
        """The back end that has done the sparse work."""
        return planned

    def report(self) -> dict[str, float]:
        """A few learned numbers to show after training."""
        return {}

    def warm_up(self) -> "Model | None":
        """A part of this model to train first, under the part's own ``config`` and ``needs``."""
        return None

    def after_warm_up(self, probabilities: Tensor, labels: Tensor, step: Step) -> None:
        """``step`` has every edge into the training nodes, on the CPU.

        The rows are its sources': that part's predictions, and the training labels (-1 elsewhere).
        """

    def after_training(self, train: Examples, guide: "Examples | Model") -> None:
        """Fit what gradients cannot, into buffers, if ``Needs.after_training`` says so.

        ``guide`` is for choices such as a number of rounds: the validation nodes, or in a refit,
        which has none, the model that made those choices before.
        """
