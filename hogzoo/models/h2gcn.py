from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Model,
    Needs,
    Output,
    Range,
    Rate,
    Relation,
    SearchSpace,
    Settings,
    Sizes,
    Source,
    State,
    Step,
    register,
)
from hogzoo.disk.pairs import DiskSecondNeighbours
from hogzoo.graph import KHop, Neighbours, csr_of, normalised, relation_from
from hogzoo.nn import Linear, dropout, weighted_sum


@dataclass(frozen=True)
class SecondNeighbours:
    """sym(A2) for the pairs exactly two hops apart, or a mean over a sample if they are many."""

    within_two_hops: KHop

    def estimate(self, source: Source) -> int:
        return self.within_two_hops.estimate(source)

    def from_disk(self, source: Source) -> DiskSecondNeighbours:
        return DiskSecondNeighbours(source.graph, self.within_two_hops)

    def __call__(self, source: Source) -> Relation:
        pairs = self.within_two_hops(source)
        csr, is_sample = csr_of(pairs.graph), pairs.note is not None
        assert pairs.adjacent is not None
        is_far = ~pairs.adjacent & (csr.indices != csr.slot_rows)
        weight = pairs.weight * is_far if is_sample else is_far.float()
        arrays = weight.numpy(), csr.indices.numpy(), csr.indptr.numpy().astype(np.int32)
        matrix = sp.csr_array(arrays, shape=(csr.rows, csr.rows), copy=True)
        matrix.eliminate_zeros()
        if not is_sample:
            return relation_from(normalised(matrix, "sym"))
        note = (
            f"More than max_pairs={self.within_two_hops.max_pairs:,} pairs are within two hops. "
            f"Each node averages over the ends of up to {self.within_two_hops.pairs_per_node} "
            f"sampled two-step walks instead: {matrix.nnz:,} pairs."
        )
        # A sample has no column degrees for the symmetric form.
        return replace(relation_from(normalised(matrix, "row")), note=note)


@register("h2gcn")
class H2GCN(Model):
    """Keeps a node, its neighbours and its second neighbours apart, and classifies from them all.

    Zhu, Yan, Zhao, Heimann, Akoglu and Koutra, "Beyond Homophily in Graph Neural Networks: Current
    Limitations and Effective Designs", NeurIPS 2020.

    The authors' code has no input dropout, and always uses every second neighbour. Here they are
    sampled, with a note, once more than ``max_pairs`` pairs are within two hops.
    """

    class Config(Settings):
        rounds: Annotated[int, Field(ge=1, le=8)] = 2
        """Each doubles the width."""
        hidden: Count = 64
        relu: bool = True
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        max_pairs: Annotated[int, Field(ge=0)] = 20_000_000
        pairs_per_node: Count = 32
        pair_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "rounds": [1, 2],
        "relu": [True, False],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l1", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        pairs = KHop(
            2, config.max_pairs, config.pairs_per_node, config.pair_seed, uses_weights=True
        )
        return Needs(
            config.rounds,
            {"first": Neighbours("sym"), "second": SecondNeighbours(pairs)},
            node_floats=4 * config.hidden * 2 ** (config.rounds + 1),
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.embed = Linear(sizes.features, config.hidden, bias=False)
        # One linear layer over all the rounds, in parts, so that they need not be joined.
        self.classifiers = nn.ModuleList(
            Linear(config.hidden * 2**index, sizes.classes, bias=False)
            for index in range(config.rounds + 1)
        )

    def _classify(self, index: int, x: Tensor) -> Tensor:
        return self.classifiers[index](dropout(x, self.config.dropout, self.training))

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state["x"] if steps_done == self.config.rounds else None

    def encode(self, inputs: State) -> State:
        x = self.embed(dropout(inputs["x"], self.config.input_dropout, self.training))
        return {"x": x.relu() if self.config.relu else x}

    def step(self, index: int, step: Step, state: State) -> State:
        logits = self._classify(index, step.dst(state["x"]))
        if index:
            logits = logits + step.dst(state["logits"])
        sums = [weighted_sum(e.graph, state["x"], e.weight) for e in step.relations.values()]
        return {"x": torch.cat(sums, 1), "logits": logits}

    def decode(self, state: State) -> Output:
        return Output(state["logits"] + self._classify(-1, state["x"]))
