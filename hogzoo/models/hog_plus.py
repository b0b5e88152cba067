from dataclasses import replace
from math import ceil
from typing import Annotated, Any, ClassVar, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from hogzoo.core import (
    Count,
    Depth,
    Examples,
    Head,
    Model,
    Needs,
    Output,
    Positive,
    Range,
    Rate,
    SearchSpace,
    Sizes,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.core.needs import FOLD, HIDDEN_FOLD
from hogzoo.core.settings import is_wide
from hogzoo.graph.channels import Channels
from hogzoo.graph.folds import Folds, SpreadLabels, centred, neutral, present
from hogzoo.graph.roles import ROLE_WIDTH, Roles
from hogzoo.graph.rows import NodeNumbers
from hogzoo.kernels import linear
from hogzoo.kernels.residual import add_normalised
from hogzoo.models.boosted_trees import BoostedTrees, TreeSettings
from hogzoo.nn import HOGConv, Linear, dropout, propagate_linear, relu_dropout, weighted_sum
from hogzoo.nn.blend import best_blend
from hogzoo.nn.dense import uniform_parameter
from hogzoo.nn.ensemble import Enlarge, Ensemble
from hogzoo.nn.norms import NORMS, Norm
from hogzoo.nn.ridge import Links, about_mean

# Brings differences of probabilities to about the size of logits.
EVIDENCE_SCALE = 3.0
NETWORK, TREES, LINKS = range(3)
_MOST_LINK_WEIGHTS = 25_000_000
_OF_TREES = "trees: "


class Layer(HOGConv):
    """``Z + dropout(relu(norm(HOGConv(Z))))``, with further weights for the out-edges."""

    def __init__(self, hidden: int, norm: Norm, rate: float) -> None:
        super().__init__(hidden, hidden, bias=True)
        self.against_weight = uniform_parameter(hidden, hidden, hidden)
        self.norm, self.rate = NORMS[norm](hidden), rate

    def advance(self, step: Step, means: Tensor, hidden: Tensor, votes: Tensor | None) -> Tensor:
        graph, (inward, *outward) = step["edges"].graph, means
        norm, bias = self.norm, cast(Tensor, self.bias)
        if votes is not None and isinstance(norm, nn.LayerNorm):
            bias = votes + bias
        weight: Tensor = self.neighbour_weight
        if outward:
            bias = propagate_linear(graph, hidden, outward[0], self.against_weight, bias=bias)
        else:
            weight = weight + self.against_weight
        out = propagate_linear(graph, hidden, inward, weight, self.ego_weight, bias)
        skip = step.dst(hidden)
        if isinstance(norm, nn.LayerNorm):
            return add_normalised(skip, out, norm.weight, norm.bias, self.rate * self.training)
        # A batch's statistics mix its nodes' rows, so the votes stay out of them.
        out = norm(out) if votes is None else norm(out) + votes
        return skip + relu_dropout(out, self.rate, self.training).to_dense()


@register("hog-plus")
class HOGPlus(Model):
    """Weighs features, neighbours and labels by how well each predicts labels it has not seen.

    This project's own design; docs/hog-plus.md has the equations. It is stacked generalisation
    (Wolpert, Neural Networks 1992) within one training loop, with labels as masked input (as in
    "Masked Label Prediction", arXiv 2009.03509). Boosted trees and a regression on
    the adjacency are fitted afterwards, and the three are blended.
    """

    needs_classes = False
    blend: Tensor | None
    """The weights of the network, the trees and the links, where there is more than the first."""

    class Config(TreeSettings):
        lr: Positive | None = None  # type: ignore[assignment]
        patience: Annotated[int, Field(ge=0)] | None = None  # type: ignore[assignment]
        folds: Annotated[int, Field(ge=2, le=64)] = 5
        cross_fit: bool | None = None
        expert_hidden: Count = 16
        feature_gates: bool = True
        dropout: Rate | None = None
        input_dropout: Rate | None = None
        hops: Depth = 3
        label_hops: Depth = 3
        twins: bool = True
        label_weight: Weight = 1.0
        label_dropout: Rate = 0.2
        layers: Annotated[int, Field(ge=0, le=256)] = 2
        hidden: Count | None = None
        norm: Norm = "layer"
        graph_dropout: Rate = 0.3
        graph_decay: Weight = 5.0
        roles: bool = True
        raw_features: bool | None = None
        enlarge: bool | None = None
        residuals: bool = True
        trees: bool | None = None
        links: bool | None = None

        when_not_stored: ClassVar = dict.fromkeys(("enlarge", "residuals", "trees", "links"), False)
        from_disk: ClassVar = {"trees": False, "links": False}

        @property
        def votes(self) -> SpreadLabels:
            folds, scale = Folds(self.folds), EVIDENCE_SCALE * self.label_weight
            return SpreadLabels(folds, self.label_hops, self.twins, self.directed, scale)

        def automatic(self, features: int, classes: int, training_nodes: int) -> dict[str, Any]:
            wide = is_wide(features, training_nodes)
            # With few labels the validation nodes cannot weigh these, and with many they are slow.
            is_medium = training_nodes >= 500 and training_nodes * classes <= 1_000_000
            is_medium &= self.label_weight > 0
            has_trees = is_medium if self.trees is None else self.trees
            return super().automatic(features, classes, training_nodes) | {
                # Beside trees, the network's last small gains do not reach the blend.
                "patience": 30 if has_trees else 50,
                # With fewer labels, a fold's experts would often never have seen its classes.
                "cross_fit": training_nodes >= 4 * classes,
                "input_dropout": 0.3 * wide,
                "raw_features": not wide,
                "enlarge": wide and training_nodes < 500,
                "lr": 0.02 if 500 <= training_nodes < 20_000 else 0.01,
                "trees": is_medium,
                "links": is_medium,
                "hidden": 32 if training_nodes < 20_000 else 64,
            }

        def shortened(self, steps: int) -> dict[str, int]:
            usual = super().shortened(steps)
            if self.trees and steps > 1:
                usual["epochs"] = min(usual["epochs"], max(5, ceil(200 / steps)))
            return usual

    search_space: ClassVar[SearchSpace] = {
        "lr": Range(3e-3, 3e-2, log=True),
        "weight_decay": Range(5e-5, 2e-2, log=True),
        "input_dropout": Range(0, 0.7),
        "feature_gates": [False, True],
        "expert_hidden": [16, 32],
        "graph_dropout": Range(0, 0.6),
        "graph_decay": Range(0.3, 30, log=True),
        "layers": [1, 2, 4, 8],
        "norm": ["layer", "batch"],
        "directed": [False, True],
    }

    @classmethod
    def needs(cls, config: Config) -> Needs:
        experts = 8 * config.folds * config.expert_hidden
        numbers: dict[str, Any] = {"number": NodeNumbers()} if config.links else {}
        own = Needs(
            steps=max(config.hops, config.layers, 2 * bool(config.trees)),
            relations={"edges": Channels(config.directed)},
            node_inputs={"roles": Roles(config.directed)} | numbers,
            labels=True,
            label_inputs={FOLD: Folds(config.folds), "votes": config.votes},
            node_floats=experts + 8 * (config.hidden or 64) * (1 + config.layers),
            edge_floats=6,
            class_floats=(6 + 2 * config.hops) * config.folds + config.votes.sets + 12,
            class_state=3 + config.residuals + config.votes.sets,
            after_training=bool(config.trees or config.links),
        )
        if not config.trees:
            return own
        trees = BoostedTrees.needs(config)
        return replace(
            own,
            relations=trees.relations,
            label_inputs={**own.label_inputs, **trees.label_inputs},
            node_floats=max(own.node_floats, trees.node_floats),
            class_state=own.class_state + trees.class_state,
        )

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.task = sizes.task
        features, self.classes, hidden = sizes.features, sizes.classes, config.hidden or 64
        widths, rate = (features, config.expert_hidden, self.classes), config.dropout or 0.0
        self.enlarge = Enlarge() if config.enlarge else None
        self.experts = Ensemble(config.folds, 2, widths, rate, config.feature_gates)
        self.own_gain = nn.Parameter(torch.tensor(0.5))
        self.hop_gains = nn.Parameter(torch.zeros(config.hops, 2 + config.residuals))
        self.hop_gains.data[-1, 0] = 0.5
        self.vote_gains = nn.Parameter(torch.zeros(config.votes.sets))
        layers = (Layer(hidden, config.norm, config.graph_dropout) for _ in range(config.layers))
        self.layers = nn.ModuleList(layers)
        if config.layers:
            self.embed = Linear(2 * self.classes + ROLE_WIDTH * config.roles, hidden)
            self.raw = None if config.raw_features is False else Linear(features, hidden, False)
            self.read_votes = Linear(config.votes.sets * self.classes, hidden, False)
            self.correction = nn.Parameter(torch.zeros(hidden, self.classes))
        self.steps = self.needs(config).steps
        self.trees = BoostedTrees(config, sizes) if config.trees else None
        self.links = Links() if config.links else None
        has_parts = config.trees or config.links
        self.register_buffer("blend", torch.tensor([1.0, 0.0, 0.0]) if has_parts else None)

    def predicts_from_labels(self) -> bool:
        return self.config.label_weight > 0 or bool(self.config.trees)

    def node_buffers(self) -> list[str]:
        return ["links.weight"] if len(self.links.weight if self.links else ()) else []

    def _asks(self, part: int) -> bool:
        return not self.training and self.blend is not None and bool(self.blend[part] > 0)

    def after_training(self, train: Examples, guide: Examples | Model) -> None:
        assert self.blend is not None
        folds, earlier = train.inputs[FOLD][train.nodes], isinstance(guide, Model)
        wanted = guide.get_buffer("blend") if isinstance(guide, Model) else torch.ones(3)
        is_small = len(train.inputs[FOLD]) * self.config.folds * self.classes <= _MOST_LINK_WEIGHTS
        wanted = wanted * wanted.new_tensor([True, bool(self.trees), bool(self.links) and is_small])
        of_trees = None
        if self.trees and wanted[TREES]:
            of_trees = self.trees.fit(train, cast(Any, guide).trees if earlier else guide, folds)
        if self.links and wanted[LINKS]:
            rows = about_mean(self.task, train.targets)[0]
            means = self._means(train.relations["edges"].weight)
            self.links.fit(train, means, rows, folds, self.config.folds)
        if not isinstance(guide, Examples):
            self.blend.copy_(wanted)
            return
        parts = torch.zeros(len(guide.nodes), self.classes, len(wanted))
        if of_trees is not None:
            parts[:, :, TREES] = of_trees
        for part in (NETWORK, LINKS) if wanted[LINKS] else (NETWORK,):
            self.blend.copy_(wanted.diag()[part])
            parts[:, :, part] = guide.outputs_of(self)
        self.blend.copy_(best_blend(self.task, parts, guide))
        if self.links and not self.blend[LINKS]:
            self.links = Links().to(self.blend.device)

    def _means(self, weight: Tensor) -> Tensor:
        """Of the edge weights, the rows for in-edges and, if they differ, out-edges."""
        return weight[1:-1] if self.config.trees else weight[1:]

    def parameter_groups(self) -> list[dict[str, Any]]:
        config, experts = self.config, self.experts
        # The experts' loss is a mean over the folds, so their decay is shared out too.
        decay = config.weight_decay / config.folds
        gains = [self.own_gain, self.hop_gains, self.vote_gains]
        gates = [] if experts.gates is None else [experts.gates]
        graph_decay = config.weight_decay * config.graph_decay
        return [  # a later group overrides an earlier one
            {"params": self.parameters(), "weight_decay": graph_decay},
            {"params": gains, "lr": 3 * config.lr, "weight_decay": 0.0},
            {"params": experts.parameters(), "weight_decay": decay},
            {"params": gates, "lr": 5 * config.lr, "weight_decay": 0.3 * decay},
        ]

    def encode(self, inputs: State) -> State:
        config, x, folds = self.config, inputs["x"], inputs[FOLD]
        x = self.enlarge(x) if self.enlarge else x
        noisy = dropout(x, config.input_dropout, self.training)
        shown = (folds >= 0).to(self.own_gain.dtype) * config.label_weight
        state, fold = {}, int(inputs[HIDDEN_FOLD][0]) if HIDDEN_FOLD in inputs else None
        if self.training:
            fold = int(torch.randint(config.folds, ()))
            state = {"fold": folds, "held out": folds == fold}
            state["own members"], state["near members"] = self.experts(noisy).unbind(2)
        if fold is None:
            own, near = self.experts.mean(x).unbind(1)
        else:
            # The experts learn from their own loss alone.
            with torch.set_grad_enabled(torch.is_grad_enabled() and not self.training):
                own, near = self.experts.mean(x, slice(fold, fold + 1)).unbind(1)
            shown = dropout(shown * (folds != fold), config.label_dropout, self.training)
            shown = shown * (config.folds / (config.folds - 1))
        beliefs = self.task.rows_for(own) - neutral(self.task, own)
        hints = centred(self.task, inputs["labels"]) * shown[:, None]
        evidence = [near, EVIDENCE_SCALE * beliefs]
        if config.residuals:
            expected = beliefs * present(self.task, inputs["labels"]) * shown[:, None]
            evidence.append(EVIDENCE_SCALE * (hints - expected))
        state.update(logits=self.own_gain * own, near=torch.cat(evidence, 1), votes=inputs["votes"])
        if self._asks(TREES) or self._asks(LINKS):
            state["member"] = torch.full_like(folds, -1 if fold is None else fold)
        if self._asks(LINKS):
            state["number"] = inputs["number"]
        if self.trees and self._asks(TREES):
            state |= _marked(self.trees.encode(inputs))
        if config.layers:
            roles = [inputs["roles"]] if config.roles else []
            hidden = self.embed(torch.cat([beliefs, hints, *roles], 1))
            if self.raw is not None:
                hidden = linear(noisy, self.raw.weight, hidden)
            state["x"] = relu_dropout(hidden, config.graph_dropout, self.training).to_dense()
        return state

    def _add_scores(self, logits: Tensor, scores: Tensor, gains: Tensor) -> Tensor:
        """Add sets of class scores, which lie side by side, each times its gain."""
        if self.classes > 64:  # below that, a product with many zeros is faster
            return logits + (scores.unflatten(1, (len(gains), -1)) * gains[:, None]).sum(1)
        same_class = torch.eye(self.classes, dtype=gains.dtype, device=gains.device)
        return linear(scores, (gains[:, None, None] * same_class).flatten(0, 1), logits)

    def step(self, index: int, step: Step, state: State) -> State:
        config, edges, after = self.config, step["edges"], {}
        # Both the smoothing and the layers end at the last step.
        left, means = self.steps - index, self._means(edges.weight)
        if left <= config.hops:
            for name in ("near", "near members") if self.training else ("near",):
                after[name] = weighted_sum(edges.graph, state[name], edges.weight[0])
            logits = step.dst(state["logits"])
            after["logits"] = self._add_scores(logits, after["near"], self.hop_gains[-left])
        if left <= config.layers:
            # Any earlier than the last layer, the votes would carry a node's label back to it.
            votes = self.read_votes(step.dst(state["votes"])) if left == 1 else None
            after["x"] = cast(Layer, self.layers[-left]).advance(step, means, state["x"], votes)
        if left <= 2 and self.trees and self._asks(TREES):
            after |= _marked(self.trees.step(2 - left, step, _unmarked(state)))
            state = {name: rows for name, rows in state.items() if not name.startswith(_OF_TREES)}
        if left == 1 and self.links and self._asks(LINKS):
            after["links"] = self.links(edges, means, state["number"], int(state["member"][0]))
        return {name: step.dst(rows) for name, rows in state.items() if name not in after} | after

    def decode(self, state: State) -> Output:
        config = self.config
        logits = self._add_scores(state["logits"], state["votes"], self.vote_gains)
        if config.layers:
            logits = linear(state["x"], self.correction, logits)
        if self.blend is not None and not self.training:
            logits = self.blend[NETWORK] * logits + self.blend[LINKS] * state.get("links", 0)
            if self.trees and self._asks(TREES):
                trees = self.trees.decode(_unmarked(state), state["member"])
                logits = logits + self.blend[TREES] * trees.logits
        if not self.training:
            return Output(logits)
        learns = state["fold"][:, None] != torch.arange(config.folds, device=logits.device)
        heads = {
            name: Head(state[name].transpose(1, 2), mask=learns if config.cross_fit else None)
            for name in ("own members", "near members")
        }
        return Output(logits, heads, mask=state["held out"])

    def embedding(self, steps_done: int, state: State) -> Tensor | None:
        return state.get("x") if steps_done == self.steps else None

    def report(self) -> dict[str, float]:
        near, beliefs, *residuals = self.hop_gains.detach().sum(0).tolist()
        parts = "network", "trees", "links"
        blend = {} if self.blend is None else dict(zip(parts, self.blend.tolist(), strict=True))
        return {
            "gain on own features": self.own_gain.item(),
            "gain on neighbours' features": near,
            "gain on neighbours' beliefs": beliefs,
            "gain on other nodes' labels": self.vote_gains.sum().item() + sum(residuals),
        } | blend


def _marked(state: State) -> State:
    return {_OF_TREES + name: rows for name, rows in state.items()}


def _unmarked(state: State) -> State:
    return {
        name.removeprefix(_OF_TREES): state[name] for name in state if name.startswith(_OF_TREES)
    }
