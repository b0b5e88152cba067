from hogzoo.core import Needs, register
from hogzoo.graph import Neighbours
from hogzoo.models.stack import Stack
from hogzoo.nn import WeightedConv


@register("sage")
class GraphSAGE(Stack):
    """Separate weights for a node and for the mean of its neighbours.

    Hamilton, Ying and Leskovec, "Inductive Representation Learning on Large Graphs", NeurIPS 2017.

    As in DGL and PyG, the two terms are added; the authors' code concatenates them, and scales the
    last layer's rows to unit length.
    """

    class Config(Stack.Config):
        self_loops: bool = False
        """Whether the mean includes the node itself."""

    @classmethod
    def needs(cls, config: Config) -> Needs:
        edges = Neighbours("row", config.self_loops)
        floats, has_own_layers = config.node_floats(5), cls is GraphSAGE
        return Needs(
            config.layers, {"edges": edges}, node_floats=floats, picks_features=has_own_layers
        )

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> WeightedConv:
        return WeightedConv(in_feats, out_feats, root=True)
