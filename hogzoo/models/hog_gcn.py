from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import (
    Batch,
    Count,
    Depth,
    Edges,
    Head,
    Model,
    Needs,
    Output,
    Range,
    Rate,
    SearchSpace,
    Settings,
    Sizes,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.graph import KHop
from hogzoo.kernels import Features
from hogzoo.nn import (
    MLP,
    HOGConv,
    dropout,
    edge_dot,
    layer_widths,
    normalise_rows,
    relu_dropout,
    weighted_sum,
)
from hogzoo.nn.norms import softmax_rows

# Keeps the loss finite for a training node that its own class's labels do not reach.
LABEL_FLOOR = 1e-6
# With fewer unscored rows than this, calling the MLP on parts of them saves little.
THINNED_FROM = 8192


@dataclass(frozen=True, eq=False)
class _Gathered(Edges):
    values: Tensor = field(kw_only=True)

    def gather(self, table: Tensor) -> Tensor:
        return self.values


@register("hog-gcn")
class HOGGCN(Model):
    """Graph convolution weighted by a learned homophily degree for each pair within k hops.

    Wang, Wang, Jin, He and Huang, "Powerful Graph Convolutional Networks with Adaptive Propagation
    Mechanism for Homophily and Heterophily", AAAI 2022.

    This follows the paper's equations. The authors' code instead keeps a dense n x n T in each
    layer, propagates the MLP's predictions in place of labels, uses (A + I)^2, detaches the row
    sums, and scores with dropout on.
    """

    class Config(Settings):
        k: Depth = 2
        layers: Depth = 2
        hidden: Count = 256
        mlp_layers: Depth = 2
        mlp_hidden: Count = 512
        alpha: Weight = 1.0
        beta: Weight = 0.1
        mu: Weight = 1.0
        xi: Weight = 1.0
        lambda_: Weight = 1.0
        gamma: Weight = 1.0
        lp_steps: Depth = 2
        hide_labels: Rate = 0.0
        dropout: Rate | None = None
        input_dropout: Rate | None = None
        max_pairs: Annotated[int, Field(ge=0)] = 20_000_000
        pairs_per_node: Count = 32
        sampled_edge_share: Rate = 0.5
        pair_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
        gradient_parts: Count = 16
        """In a large sample, the MLP learns from the scored nodes and one part of the rest."""

        when_not_stored: ClassVar = {"gradient_parts": 1}

    search_space: ClassVar[SearchSpace] = {
        "lr": Range(3e-3, 3e-2, log=True),
        "weight_decay": Range(5e-5, 5e-2, log=True),
        "beta": Range(0.01, 1, log=True),
        "xi": Range(0.05, 2, log=True),
        "hide_labels": [0.0, 0.5],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        sampling = config.max_pairs, config.pairs_per_node, config.pair_seed
        pairs = KHop(config.k, *sampling, edge_share=config.sampled_edge_share, uses_weights=True)
        widths = 2 * config.mlp_hidden * config.mlp_layers + 3 * config.hidden * config.layers
        steps = max(config.layers, config.lp_steps)
        return Needs(
            steps,
            {"pairs": pairs},
            labels=True,
            node_floats=widths,
            edge_floats=10,
            class_floats=10,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        features, self.classes, rate = sizes.features, sizes.classes, config.dropout or 0.0
        self.mlp = MLP(features, config.mlp_hidden, self.classes, config.mlp_layers, rate)
        widths = layer_widths(features, config.hidden, self.classes, config.layers)
        self.convs = nn.ModuleList(HOGConv(*pair, mu=config.mu, xi=config.xi) for pair in widths)
        self.log_t = nn.Parameter(torch.zeros(sizes.edges["pairs"]))

    def predicts_from_labels(self) -> bool:
        return False

    def edge_parameters(self) -> dict[str, nn.Parameter]:
        return {"pairs": self.log_t}

    def states(self, batch: Batch) -> Iterator[State]:
        scored, parts = batch.steps[-1].num_dst, self.config.gradient_parts
        is_large = parts > 1 and batch.inputs["x"].shape[0] - scored >= THINNED_FROM
        if self.training and is_large and batch.steps[0]["pairs"].is_sample:
            batch = Batch(batch.inputs | {"scored": scored}, self._with_topology(batch.steps))
        return super().states(batch)

    def _with_topology(self, steps: Sequence[Step]) -> list[Step]:
        """T is read once for all the steps, because torch is slow to add sparse gradients."""
        pairs: list[Any] = [step["pairs"] for step in steps]
        every = replace(pairs[0], ids=torch.cat([each.ids for each in pairs])).gather(self.log_t)
        parts = every.split([len(each.ids) for each in pairs])
        return [
            Step({"pairs": _Gathered(each.graph, each.weight, values=part)}, step.num_dst)
            for step, each, part in zip(steps, pairs, parts, strict=True)
        ]

    def _attributes(self, x: Features, scored: int | None) -> tuple[Tensor, Tensor]:
        """The MLP's logits and beliefs, or with ``scored`` only so many rows' logits.

        The other rows are most of a sample, and each only weighs a few pairs. So the gradient of
        one random part of them stands for all.
        """
        logits = self.mlp(x if scored is None else x[:scored])
        if scored is None:
            return logits, softmax_rows(logits)
        count, others = self.config.gradient_parts, x.shape[0] - scored
        drawn = int(torch.randint(count, ()))
        first, last = (scored + others * part // count for part in (drawn, drawn + 1))
        with torch.no_grad():
            before, after = (
                softmax_rows(self.mlp.with_one_mask(rows)) for rows in (x[scored:first], x[last:])
            )
        part = softmax_rows(self.mlp(x[first:last]))
        amplified = part.detach().lerp(part, count)  # the same values
        return logits, torch.cat([softmax_rows(logits), before, amplified, after])

    def encode(self, inputs: State) -> State:
        x = dropout(inputs["x"], self.config.input_dropout, self.training)
        attribute_logits, beliefs = self._attributes(x, inputs.get("scored"))
        state = {"x": x, "B": beliefs}
        if self.training:
            labels = inputs["labels"]
            if self.config.hide_labels:
                hidden = torch.rand(labels.shape, device=labels.device) < self.config.hide_labels
                labels, state["hidden"] = labels.masked_fill(hidden, -1), hidden
            labels, one_hot = labels[:, None], torch.zeros_like(beliefs)
            one_hot.scatter_(1, labels.clamp(min=0), (labels >= 0).to(one_hot.dtype))
            state.update(Y=one_hot, attribute_logits=attribute_logits)
        return state

    def _topology(self, step: Step) -> Tensor:
        return step.shared("T", lambda: step["pairs"].gather(self.log_t).exp())

    def _homophily(self, step: Step, beliefs: Tensor, own: Tensor) -> Tensor:
        own = own if self.config.alpha == 1 else self.config.alpha * own
        attribute = edge_dot(step["pairs"].graph, beliefs, own).flatten()
        return attribute.add(self._topology(step), alpha=self.config.beta)

    def step(self, index: int, step: Step, state: State) -> State:
        config, graph, walks = self.config, step["pairs"].graph, step["pairs"].weight
        # Both the convolutions and the label propagation end at the last step.
        steps_left = max(config.layers, config.lp_steps) - index
        after = {"B": step.dst(state["B"])}
        if steps_left <= config.layers:
            layer, x = config.layers - steps_left, state["x"]
            if layer:
                x = relu_dropout(x, config.dropout, self.training)
            shares = step.shared(
                "rw(A * H)",
                lambda: normalise_rows(graph, self._homophily(step, state["B"], after["B"]), walks),
            )
            after["x"] = self.convs[layer].combine(graph, x, shares)
        if self.training and steps_left <= config.lp_steps:
            shares = step.shared(
                "rw(A * T)", lambda: normalise_rows(graph, self._topology(step), walks)
            )
            after["Y"] = weighted_sum(graph, state["Y"], shares)
        return {name: step.dst(rows) for name, rows in state.items() if name not in after} | after

    def decode(self, state: State) -> Output:
        if not self.training:
            return Output(state["x"])
        label_logits = (state["Y"] + LABEL_FLOOR).log()
        heads = {
            "attributes": Head(state["attribute_logits"], self.config.lambda_),
            "labels": Head(label_logits, self.config.gamma, state.get("hidden")),
        }
        return Output(state["x"], heads)

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        config = self.config
        is_last_hidden = config.layers > 1 and steps_done == max(config.layers, config.lp_steps) - 1
        return state["x"].relu() if is_last_hidden else None

    def edge_data(self, step: Step, state: State) -> dict[str, Tensor]:
        return {
            "A": step["pairs"].weight,
            "S": edge_dot(step["pairs"].graph, state["B"], step.dst(state["B"])).flatten(),
            "T": self._topology(step),
            "H": self._homophily(step, state["B"], step.dst(state["B"])),
        }
