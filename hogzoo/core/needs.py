"""What a model asks to have prepared before it is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor

from hogzoo.core.task import Classification, Task
from hogzoo.kernels import SparseRows

if TYPE_CHECKING:
    from dgl import DGLGraph

WEIGHT = "weight"
"""The key of edge weights in a data set's ``edata``."""
FOLD = "fold"
"""The input that has each training node's fold, and -1 for the other nodes."""
HIDDEN_FOLD = "hidden fold"
"""While one fold's nodes are scored, the input that has its number in every row."""


@dataclass(frozen=True, eq=False)
class Source:
    """All that a transform may see. It has no labels, so its result serves every split."""

    graph: DGLGraph
    """With the weights, types and further columns that ``Dataset.graph`` describes."""
    features: Tensor | SparseRows
    """After the scaling that the setting ``feature_norm`` asks for."""


@dataclass(frozen=True, eq=False)
class Relation:
    """One weighted set of edges over the whole graph, with edge ids in destination order."""

    graph: DGLGraph
    weight: Tensor
    """One for each edge, or channels x edges."""
    adjacent: Tensor | None = None
    """Edges that get half of the sampler's fan-out: the 1-hop ones, where others are not."""
    note: str | None = None
    """What the user should be told, such as that the edges are a sample."""
    types: Tensor | None = None
    """An int64 for each edge, which sampling carries along unscaled."""


@dataclass(frozen=True)
class Needs:
    """A model's inputs. Transforms are frozen dataclasses, so that equal ones are built once."""

    steps: int
    """Rounds of message passing, and so blocks in a mini-batch."""
    relations: Mapping[str, Callable[[Source], Relation]] = field(default_factory=dict)
    node_inputs: Mapping[str, Callable[[Source], Tensor | SparseRows]] = field(default_factory=dict)
    """Further rows for each node. One named ``x`` replaces the features, at the same width."""
    labels: bool = False
    """Whether the inputs have ``labels``: ``Task.scaled`` targets, known for training nodes."""
    whole_graph: bool = False
    """Whether a step needs a graph, not a block. Mini-batches are then induced subgraphs."""
    layer_wise: bool = True
    """False for a model that has only a ``forward``, which is then scored batch by batch."""
    transductive: bool = False
    """Whether the model is tied to its node set, and so cannot score another graph."""
    node_floats: int = 1024
    """About how many activations training holds for each node, for the memory estimate."""
    edge_floats: int = 4
    """The same for each edge."""
    label_inputs: Mapping[str, Callable[[Source, Tensor, Task], Tensor]] = field(
        default_factory=dict
    )
    """With ``labels``, further rows for each node, made from those and the task.

    One named ``FOLD`` has training nodes scored out of fold: see ``Problem.out_of_fold``.
    """
    class_floats: int = 0
    """For the memory estimate: further activations for each node and class."""
    feature_floats: int = 0
    """The same for each node and feature, even where those are sparse."""
    class_state: int = 1
    """For each class, how many values a node's state holds between steps, with its label inputs."""
    after_training: bool = False
    """Whether ``Model.after_training`` has work to do. That takes the whole graph in memory."""
    picks_features: bool = False
    """Whether a mini-batch's dense ``x`` may be ``Picked``, which only hogzoo's layers take."""

    @property
    def uses_weights(self) -> bool:
        """Whether the data's edge weights matter: a transform says so by this attribute."""
        return self._any_transform("uses_weights")

    @property
    def uses_types(self) -> bool:
        """The same for the types of edges and nodes. Other models see the merged graph."""
        return self._any_transform("uses_types")

    def _any_transform(self, attribute: str) -> bool:
        transforms = *self.relations.values(), *self.node_inputs.values()
        return any(getattr(transform, attribute, False) for transform in transforms)


@dataclass(frozen=True)
class Sizes:
    """What a model is built for."""

    features: int
    classes: int
    """The output width: classes, labels, or 1 for regression."""
    nodes: int
    edges: Mapping[str, int]
    """For each relation."""
    task: Task = None  # type: ignore[assignment]
    """By default, classification."""
    edge_types: int = 1
    node_types: int = 1
    density: float | None = None
    """The share of the features that is stored, if they are sparse."""
    graph: DGLGraph | None = field(default=None, compare=False, repr=False)
    """The data's, for a model that reads its ``ndata`` or ``edata``. An estimate has none."""

    def __post_init__(self) -> None:
        if self.task is None:
            object.__setattr__(self, "task", Classification(self.classes))
