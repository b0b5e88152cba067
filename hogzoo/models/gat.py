from typing import ClassVar

from pydantic import model_validator
from torch import Tensor, nn

from hogzoo.core import Count, Needs, Range, Rate, SearchSpace, Step, register
from hogzoo.graph import Neighbours
from hogzoo.kernels import Features
from hogzoo.models.stack import Stack
from hogzoo.nn import AttentionConv


class Attending(Stack.Config):
    """The settings of a stack of attention layers."""

    heads: Count = 8
    """They divide ``hidden`` among them. A layer that gives logits has one."""
    attention_dropout: Rate = 0.0

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> "Attending":
        if self.hidden % self.heads:
            raise ValueError(f"hidden ({self.hidden}) must be a multiple of heads ({self.heads}).")
        return self

    @property
    def edge_floats(self) -> int:
        return self.heads * (2 * self.layers + 3)

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> AttentionConv:
        heads = 1 if gives_logits else self.heads
        return AttentionConv(in_feats, out_feats, heads, dropout=self.attention_dropout)


ATTENTION_SPACE: SearchSpace = {"heads": [1, 4, 8], "attention_dropout": Range(0, 0.6)}


@register("gat")
class GAT(Stack):
    """Each node attends to itself and its neighbours, with several heads.

    Velickovic, Cucurull, Casanova, Romero, Lio and Bengio, "Graph Attention Networks", ICLR 2018.

    The authors' code has ELU in place of ReLU, biases in the scores, and further dropout on the
    projected features.
    """

    class Config(Attending):
        pass

    search_space: ClassVar[SearchSpace] = {**Stack.search_space, **ATTENTION_SPACE}

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            config.layers,
            {"edges": Neighbours(self_loops=True)},
            node_floats=config.node_floats(6),
            edge_floats=config.edge_floats,
        )

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> AttentionConv:
        return self.config.make_conv(in_feats, out_feats, gives_logits)

    def convolve(self, conv: nn.Module, step: Step, x: Features) -> Tensor:
        # Sampling rescales all of a node's edges alike, which a softmax would cancel.
        return conv(step["edges"].graph, x)
