from dataclasses import astuple, dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Model,
    Needs,
    Output,
    Positive,
    SearchSpace,
    Settings,
    Sizes,
    Source,
    State,
    register,
)
from hogzoo.disk.files import Append, scratch
from hogzoo.disk.inputs import MappedRows
from hogzoo.graph import adjacency
from hogzoo.kernels.memory import require_memory
from hogzoo.nn import Linear


@dataclass(frozen=True)
class WalkEmbedding:
    """A vector for each node, learned from random walks alone."""

    width: int
    walks: int
    walk_length: int
    window: int
    negatives: int
    seed: int

    def __call__(self, source: Source) -> Tensor:
        from hogzoo.graph.skipgram import embed_walks

        size = 3 * 4 * source.graph.num_nodes() * self.width
        require_memory(size, f"An embedding with hidden={self.width}", "Lower hidden.")
        matrix = adjacency(source.graph)
        return torch.from_numpy(embed_walks(matrix.indptr, matrix.indices, *astuple(self)))

    def from_disk(self, source: Source) -> MappedRows:
        from hogzoo.graph.skipgram import embed_walks

        lists, settings = source.graph.lists(), astuple(self)

        def build(append: Append) -> None:
            append("rows", embed_walks(lists.indptr, lists.ends, *settings, room=scratch))

        found = source.graph.cached("-".join(map(str, ("deepwalk", *settings))), build)
        return MappedRows(found["rows"].reshape(-1, self.width))


@register("deepwalk")
class DeepWalk(Model):
    """Logistic regression on vectors learned from random walks, without the features.

    Perozzi, Al-Rfou and Skiena, "DeepWalk: Online Learning of Social Representations", KDD 2014.

    The vectors depend on ``walk_seed`` and on no label, so they serve every split. The authors'
    code uses a hierarchical softmax in place of negative sampling, and fits each class against the
    rest.
    """

    class Config(Settings):
        lr: Positive = 0.05
        hidden: Count = 64
        walks: Count = 10
        """From each node."""
        walk_length: Annotated[int, Field(ge=2, le=10_000)] = 40
        window: Annotated[int, Field(ge=1, le=100)] = 5
        negatives: Annotated[int, Field(ge=1, le=100)] = 5
        walk_seed: Annotated[int, Field(ge=0)] = 0

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "hidden": [64, 128],
        "window": [2, 5, 10],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        walks = config.walks, config.walk_length, config.window, config.negatives, config.walk_seed
        inputs = {"embedding": WalkEmbedding(config.hidden, *walks)}
        return Needs(0, node_inputs=inputs, transductive=True, node_floats=config.hidden)

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.classifier = Linear(config.hidden, sizes.classes)

    def encode(self, inputs: State) -> State:
        return {"x": inputs["embedding"]}

    def embedding(self, steps_done: int, state: State) -> Tensor:
        return state["x"]

    def decode(self, state: State) -> Output:
        return Output(self.classifier(state["x"]))
