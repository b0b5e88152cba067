from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Needs,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Sizes,
    State,
    Step,
    register,
)
from hogzoo.graph import Neighbours
from hogzoo.graph.rows import AdjacencyRows
from hogzoo.kernels import Features, SparseRows, linear
from hogzoo.nn import Linear, dropout, layer_widths, relu_dropout, weighted_sum
from hogzoo.nn.dense import uniform_parameter


class ChannelMixing(nn.Module):
    """Low-pass, high-pass and identity channels, mixed in shares that each node chooses."""

    def __init__(
        self, in_feats: int, out_feats: int, config: "ACMGCN.Config", nodes: int, signed: bool
    ) -> None:
        super().__init__()
        self.relu_first, self.relu = config.relu_first, nn.Identity() if signed else nn.ReLU()
        heights = [in_feats] * 3 + [nodes] * config.structure
        self.weights = nn.ParameterList(
            uniform_parameter(out_feats, height, out_feats) for height in heights
        )
        norm = nn.LayerNorm if config.layer_norm else nn.Identity
        self.norms = nn.ModuleList(norm(out_feats) for _ in heights)
        self.scorers = uniform_parameter(1, len(heights), out_feats)
        self.mixer = uniform_parameter(len(heights), len(heights), len(heights))

    def forward(self, step: Step, x: Features, links: SparseRows | None) -> Tensor:
        """``links`` has the destinations' rows of the adjacency matrix, for a fourth channel."""
        graph, walk = step["edges"].graph, step["edges"].weight
        low, high = linear(x, self.weights[0]), linear(x, self.weights[1])
        if self.relu_first:
            low, high = self.relu(low), self.relu(high)
        low = weighted_sum(graph, low, walk)
        high = weighted_sum(graph, high, step.shared("-P", walk.neg), start=step.dst(high))
        channels = [low, high] if self.relu_first else [self.relu(low), self.relu(high)]
        channels.append(self.relu(linear(step.dst(x), self.weights[2])))
        if links is not None:
            channels.append(self.relu(linear(links, self.weights[3])))

        # A row for each channel: a softmax along rows of three would be several times slower.
        parts = zip(channels, self.norms, self.scorers, strict=True)
        scores = torch.stack([norm(channel) @ scorer for channel, norm, scorer in parts])
        shares = (self.mixer / len(channels) @ scores.sigmoid()).softmax(0)
        first, *others = (3 * shares if links is None else shares)[:, :, None]
        out = first * channels[0]
        for share, channel in zip(others, channels[1:], strict=True):
            out = out.addcmul(share, channel)
        return out


@register("acm-gcn")
class ACMGCN(Model):
    """Graph convolution in which each node mixes a low-pass, a high-pass and an identity filter.

    Luan, Hua, Lu, Zhu, Zhao, Zhang, Chang and Precup, "Revisiting Heterophily for Graph Neural
    Networks", NeurIPS 2022. ``relu_first`` gives ACMII-GCN. ``layer_norm``, with or without
    ``structure``, gives the + models, and ``input_skip`` as well the ++ models.

    ``layer_norm`` takes effect here; the authors' code for small graphs never reaches its own.
    That code has two layers, and one dropout rate for the input and the hidden layer. For
    labels and numbers, the last layer has no ReLU.
    """

    class Config(Settings):
        layers: Annotated[Depth, Field(ge=2)] = 2
        hidden: Count = 64
        relu_first: bool = False
        """ReLU before each filter, in place of after it."""
        layer_norm: bool = False
        """Normalise each channel before it is scored."""
        structure: bool = False
        """A fourth channel, from rows of the adjacency matrix."""
        input_skip: bool = False
        """Add a linear layer of the features to the first layer's output."""
        dropout: Rate = 0.5
        input_dropout: Rate | None = None

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "relu_first": [False, True],
        "layer_norm": [False, True],
        "structure": [False, True],
        "input_skip": [False, True],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            config.layers,
            {"edges": Neighbours("row", self_loops=True)},
            {"links": AdjacencyRows(Neighbours())} if config.structure else {},
            transductive=config.structure,
            node_floats=16 * config.hidden * (config.layers - 1),
            class_floats=6,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        widths = layer_widths(sizes.features, config.hidden, sizes.classes, config.layers)
        # Only a softmax can do without negative outputs.
        signed = [False] * (config.layers - 1) + [not sizes.task.has_classes]
        self.convs = nn.ModuleList(
            ChannelMixing(*pair, config, sizes.nodes, is_signed)
            for pair, is_signed in zip(widths, signed, strict=True)
        )
        self.skip = Linear(sizes.features, config.hidden) if config.input_skip else None

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state["x"] if 0 < steps_done == len(self.convs) - 1 else None

    def encode(self, inputs: State) -> State:
        return inputs | {"x": dropout(inputs["x"], self.config.input_dropout, self.training)}

    def _activate(self, hidden: Tensor) -> Features:
        return relu_dropout(hidden, self.config.dropout, self.training)

    def step(self, index: int, step: Step, state: State) -> State:
        after = {"links": step.dst(state["links"])} if self.config.structure else {}
        out = self.convs[index](step, state["x"], after.get("links"))
        if index == len(self.convs) - 1:
            return {"x": out}
        x = self._activate(out).to_dense()
        if self.skip and index == 0:
            x = x + self._activate(self.skip(step.dst(state["x"]))).to_dense()
        return after | {"x": x}
