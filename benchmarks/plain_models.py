"""The zoo's models written by hand on any of ``peers``' operations.

Each starts from the settings and weights of hogzoo's ``model``, and returns a list: the logits,
then in training those of any further heads.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers import dropout, input_dropout, spread_product
from hogzoo.models.hog_gcn import LABEL_FLOOR


class _Plain(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # hogzoo's layers only hold the parameters here, and are never called.
        self.config, self.convs = model.config, deepcopy(model.convs)

    def dense_parameters(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.named_parameters() if name != "log_t"]

    def activate(self, hidden: Tensor) -> Tensor:
        return dropout(hidden.relu_(), self.config.dropout * self.training)


class PlainStack(_Plain):
    """GCN, GraphSAGE or GAT."""

    def forward(self, hops: list[Any], x: Any, known: Tensor | None = None) -> list[Tensor]:
        x = input_dropout(x, self.config.input_dropout * self.training)
        for layer, (hop, conv) in enumerate(zip(hops, self.convs, strict=True)):
            x = self._convolve(hop, conv, self.activate(x) if layer else x)
        return [x]

    def _convolve(self, hop: Any, conv: Any, x: Any) -> Tensor:
        if hasattr(conv, "scorers"):
            values = x @ conv.weight
            scores = values @ torch.block_diag(*conv.scorers)
            ends, rate = scores.view(len(values), -1, 2).unbind(2), conv.dropout * self.training
            out = hop.attend(values.view(len(values), conv.heads, -1), *ends, rate)
            return out.flatten(1) + conv.bias
        if conv.root_weight is None:
            return spread_product(hop.sum, x, conv.weight).add_(conv.bias)
        return (x @ conv.root_weight).add_(spread_product(hop.sum, x, conv.weight)).add_(conv.bias)


class PlainHOGGCN(_Plain):
    """It keeps S and H on the k-hop edges only, and normalises once for both layers."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.mlp, self.log_t = deepcopy(model.mlp.layers), deepcopy(model.log_t)

    def forward(self, hops: list[Any], x: Any, known: Tensor | None = None) -> list[Tensor]:
        """``known`` has the one-hot training labels. Without it, no labels are propagated."""
        config, (first, second) = self.config, self.mlp
        x = input_dropout(x, config.input_dropout * self.training)
        hidden = self.activate((x @ first.weight).add_(first.bias))
        attribute_logits = torch.addmm(second.bias, hidden, second.weight)
        beliefs = attribute_logits.softmax(1)
        for layer, (hop, conv) in enumerate(zip(hops, self.convs, strict=True)):
            if layer == 0 or hop is not hops[0]:
                log_t = self.log_t
                if hop.ids is not None:
                    log_t = torch.gather(log_t, 0, hop.ids, sparse_grad=True)
                topology = log_t.exp()
                homophily = hop.dot(beliefs).add(topology, alpha=config.beta)
                spread = hop.mean_by(hop.weight * homophily)
                spread_labels = None if known is None else hop.mean_by(hop.weight * topology)
            x = self.activate(x) if layer else x
            own = x if hop.ids is None else x[: hop.num_dst]
            x = (own @ conv.ego_weight).add_(spread_product(spread, x, conv.neighbour_weight))
            if known is not None:
                known = spread_labels(known)
            beliefs = beliefs[: hop.num_dst]
        if known is None:
            return [x]
        return [x, attribute_logits[: len(x)], (known + LABEL_FLOOR).log()]
