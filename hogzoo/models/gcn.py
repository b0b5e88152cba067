from typing import Literal

from hogzoo.core import Needs, register
from hogzoo.graph import Neighbours
from hogzoo.models.stack import Stack
from hogzoo.nn import WeightedConv


@register("gcn")
class GCN(Stack):
    """Graph convolution over the normalised adjacency with self-loops.

    Kipf and Welling, "Semi-Supervised Classification with Graph Convolutional Networks", ICLR 2017.

    The authors' code has width 16 and no biases, scales feature rows to sum to one, and decays only
    the first layer.
    """

    class Config(Stack.Config):
        adjacency: Literal["sym", "row"] = "sym"
        """Divides A + I by the square roots of both ends' degrees, or by the row's degree."""

    @classmethod
    def needs(cls, config: Config) -> Needs:
        edges = Neighbours(config.adjacency, self_loops=True)
        return Needs(config.layers, {"edges": edges}, node_floats=config.node_floats(4))

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> WeightedConv:
        return WeightedConv(in_feats, out_feats)
