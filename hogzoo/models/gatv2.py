from dataclasses import replace

from hogzoo.core import Needs, register
from hogzoo.models.gat import GAT
from hogzoo.nn.pairs import DynamicAttentionConv


@register("gatv2")
class GATv2(GAT):
    """GAT whose ranking of a node's neighbours can depend on the node.

    Brody, Alon and Yahav, "How Attentive are Graph Attention Networks?", ICLR 2022.

    The two ends of an edge have their own weights, which the authors' experiments share. The bias
    follows the sum, and the activation is ReLU, as in this zoo's GAT.
    """

    @classmethod
    def needs(cls, config: GAT.Config) -> Needs:
        return replace(super().needs(config), node_floats=config.node_floats(8))

    def make_conv(self, in_feats: int, out_feats: int, gives_logits: bool) -> DynamicAttentionConv:  # type: ignore[override]
        heads, rate = 1 if gives_logits else self.config.heads, self.config.attention_dropout
        return DynamicAttentionConv(in_feats, out_feats, heads, dropout=rate)
