from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from pydantic import Field
from torch import Tensor

from hogzoo.core import (
    Count,
    Examples,
    Model,
    Needs,
    Output,
    Range,
    SearchSpace,
    Settings,
    Sizes,
    State,
    Step,
    Weight,
    register,
)
from hogzoo.core.needs import FOLD
from hogzoo.graph import csr_of
from hogzoo.graph.channels import MOST_TYPES, TypedChannels
from hogzoo.graph.folds import Folds, present
from hogzoo.graph.roles import Roles
from hogzoo.kernels import CSR, Features, SparseRows, choose_backend, linear, spmm
from hogzoo.kernels.extremes import extreme
from hogzoo.nn.fitted import Fitted
from hogzoo.nn.forest import Forest
from hogzoo.nn.ridge import about_mean, ridge_by_fold

VOTING_FOLDS = Folds(10)
_KEPT, _COMPONENTS, _DETAILED = 64, 32, 24
_ROWS_FOR_COMPONENTS, _ROWS_FOR_SLOPES = 20_000, 2000
# Trees would split on rounding errors, which depend on the order of a sum.
_GRID = 2.0**14


class TreeSettings(Settings):
    tree_rounds: Count = 2000
    tree_patience: Annotated[int, Field(ge=0)] = 30
    tree_lr: Annotated[float, Field(gt=0, le=1)] = 0.1
    tree_leaves: Annotated[int, Field(ge=2, le=4096)] = 15
    tree_leaf_nodes: Count = 20
    tree_columns: Annotated[float, Field(gt=0, le=1)] = 0.3
    tree_penalty: Weight = 10.0
    directed: bool = True


class Table(Fitted, Model):
    """What the trees read of each node: its columns and degrees, and its neighbours' aggregates.

    Each set of edges (all, and those of each type) gives means over one hop and two, of columns
    and of training labels. A training node sees no label of its own fold.
    """

    projection: Tensor
    """From the features to the columns."""
    prior: Tensor
    ridge: Tensor
    """Features x folds x outputs, with the folds' mean last."""

    def __init__(self, config: TreeSettings, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.task = sizes.task
        self.types = min(sizes.edge_types, MOST_TYPES) * (sizes.edge_types > 1)
        self.register_buffer("projection", torch.zeros(sizes.features, 0))
        self.register_buffer("prior", torch.zeros(0))
        self.register_buffer("ridge", torch.zeros(0, 0, 0))

    @classmethod
    def needs(cls, config: TreeSettings) -> Needs:
        return Needs(
            steps=2,
            relations={"edges": TypedChannels(config.directed)},
            node_inputs={"roles": Roles(config.directed)},
            labels=True,
            label_inputs={"voting fold": VOTING_FOLDS},
            node_floats=12 * (_KEPT + _COMPONENTS),
            edge_floats=8,
            class_floats=3 * VOTING_FOLDS.count,
            class_state=VOTING_FOLDS.count + 5,
            after_training=True,
        )

    def fit(self, train: Examples) -> None:
        rows, prior = about_mean(self.task, train.targets)
        x = _as_matrix(train.inputs["x"])
        sample = x[np.random.default_rng(0).permutation(x.shape[0])[:_ROWS_FOR_COMPONENTS]]
        known, squares = x[train.nodes.numpy()], (sample * sample).mean(0)
        spread = np.sqrt(np.maximum(squares - sample.mean(0) ** 2, 0))
        spread[spread <= 1e-3 * np.sqrt(squares)] = np.inf
        is_rare = (sample != 0).mean(0) < 0.25
        telling = np.linalg.norm(known.T @ rows.numpy(), axis=1) / spread
        projection = _projection(sample, np.lexsort((-telling, is_rare)), spread, is_rare)

        # The common features and the rare ones each give a row of about length 1.
        common = 1 / (spread * max((~is_rare).sum(), 1) ** 0.5)
        scale = np.where(is_rare, (squares[is_rare].sum() or 1) ** -0.5, common).astype(np.float32)
        count = getattr(self.config, "folds", VOTING_FOLDS.count)
        folds = _ridge_folds(train.inputs)[train.nodes]
        ridge = ridge_by_fold(known @ sp.diags(scale), rows, folds, count)
        ridge = (
            torch.cat([ridge, ridge.mean(1, keepdim=True)], 1) * torch.tensor(scale)[:, None, None]
        )
        self.projection, self.prior, self.ridge = (
            torch.as_tensor(each).to(self.prior) for each in (projection, prior, ridge)
        )

    def encode(self, inputs: State) -> State:
        x, labels, folds = inputs["x"], inputs["labels"], _ridge_folds(inputs)
        columns, known = linear(x, self.projection), present(self.task, labels)
        guesses = linear(x, self.ridge.flatten(1)).unflatten(1, self.ridge.shape[1:])
        guess = guesses[torch.arange(len(folds), device=folds.device), folds]
        rows, voted = (self.task.rows(labels) - self.prior) * known, known.any(1, keepdim=True)
        state = {
            "columns": columns,
            "table": torch.cat([columns, guess, inputs["roles"]], 1),
            "ballots": torch.cat([rows, voted], 1).to(columns.dtype),
            "voting fold": inputs["voting fold"],
        }
        # With many features, a neighbour's guess would have learned this node's label by heart.
        if len(self.projection) <= _KEPT + _COMPONENTS:
            state["residuals"] = torch.cat([rows - guess * known, voted], 1)
        return state

    def step(self, index: int, step: Step, state: State) -> State:
        hop = self._second_hop if index else self._first_hop
        after, parts = State(), [step.dst(state["table"])]
        for number, (csr, weight) in enumerate(self._edge_sets(step)):
            parts += hop(number, csr, weight, state, after)
        if not index:
            edges = step["edges"]
            csr = csr_of(edges.graph, edges.weight.device)
            for way in (edges.weight[1], edges.weight[-2]) if self.config.directed else ():
                parts.append(_shares(_sums(csr, way, state["ballots"])))
            if "residuals" in state:
                errors = _shares(_sums(csr, edges.weight[-1], state["residuals"]))[:, :-1]
                guess = parts[0][:, self.projection.shape[1] :][:, : self.task.width]
                parts += [errors, guess + errors]
            after |= {name: step.dst(state[name]) for name in ("columns", "voting fold")}
        return after | {"table": torch.cat(parts, 1)}

    def _edge_sets(self, step: Step) -> Iterator[tuple[CSR, Tensor]]:
        """All edges, then those of each type, with the weights of a mean."""
        edges = step["edges"]
        weight = edges.weight[-1]
        csr, is_edge = csr_of(edges.graph, weight.device), weight != 0
        types = weight.new_ones(len(weight)).long() if edges.types is None else edges.types
        for bit in (None, *range(self.types)):
            kept = is_edge if bit is None else is_edge & (types.to(weight.device) >> bit & 1 == 1)
            before = torch.nn.functional.pad(kept.cumsum(0), (1, 0))
            slots = kept.nonzero()[:, 0]
            part = CSR(before[csr.indptr], csr.indices.index_select(0, slots), csr.columns)
            shares = weight.index_select(0, slots)
            if bit is not None:
                totals = _sums(part, shares, weight.new_ones(csr.columns, 1))
                shares = shares / totals[part.slot_rows, 0]
            yield part, shares

    def _first_hop(
        self, number: int, csr: CSR, weight: Tensor, state: State, after: State
    ) -> list[Tensor]:
        columns, ballots, folds = state["columns"], state["ballots"], VOTING_FOLDS.count
        detailed = columns[:, :_DETAILED].contiguous()
        mean = _sums(csr, weight, columns)
        near = torch.cat([mean, csr.indptr.diff()[:, None].to(mean.dtype).log1p()], 1)
        most, least = (_extremes(csr, detailed, sign) for sign in (1, -1))
        # A node's votes for each fold that may ask, and last for a node that is in none.
        askers = torch.arange(folds + 1, device=ballots.device)
        is_shown = (state["voting fold"][:, None] != askers)[:, :, None]
        votes = _sums(csr, weight, (ballots[:, None] * is_shown).flatten(1))
        after |= {f"near {number}": near, f"votes {number}": votes}
        after[f"extremes {number}"] = torch.cat([most, -least], 1)
        unlike = detailed[: csr.rows] - mean[:, :_DETAILED]
        return [near, most, least, unlike, _shares(votes[:, -ballots.shape[1] :])]

    def _second_hop(
        self, number: int, csr: CSR, weight: Tensor, state: State, after: State
    ) -> list[Tensor]:
        own, askers = state["columns"][: csr.rows, :_DETAILED], VOTING_FOLDS.count + 1
        far = _sums(csr, weight, state[f"near {number}"])
        parts = [far, own - far[:, : own.shape[1]]]
        if number:  # one type often leads to things without columns, and back to the node's like
            extremes = _extremes(csr, state[f"extremes {number}"], 1)
            parts.append(extremes - torch.cat([own, -own], 1))
        fold = state["voting fold"][: csr.rows]
        by_asker = csr.indices * askers + (fold % askers).int().index_select(0, csr.slot_rows)
        ballots = state[f"votes {number}"].reshape(csr.columns * askers, -1)
        votes = _sums(CSR(csr.indptr, by_asker, len(ballots)), weight, ballots)
        votes *= torch.where(fold < 0, 1, VOTING_FOLDS.count / (VOTING_FOLDS.count - 1))[:, None]
        return [*parts, _shares(votes)]

    def decode(self, state: State) -> Output:
        table = state["table"]
        rounded = (table.detach() * _GRID).round_().div_(_GRID)
        return Output(rounded + (table - table.detach()) if table.requires_grad else rounded)


def _projection(sample: Any, order: np.ndarray, spread: np.ndarray, is_rare: np.ndarray) -> Any:
    """All of a few features, or else the first in ``order`` and the others' main components."""
    kept = order if len(order) <= _KEPT + _COMPONENTS else order[:_KEPT]
    projection = np.zeros((len(order), len(kept)))
    projection[kept, np.arange(len(kept))] = 1 / spread[kept]
    if len(kept) == len(order):
        return projection
    from sklearn.utils.extmath import randomized_svd

    rest = np.setdiff1d(order, kept[~is_rare[kept]])
    _, sizes, axes = randomized_svd(sample[:, rest], _COMPONENTS, n_iter=3, random_state=0)
    summary = np.zeros((len(order), len(axes)))
    summary[rest] = axes.T * sample.shape[0] ** 0.5 / (sizes[0] or 1)
    return np.hstack([projection, summary])


def _ridge_folds(inputs: State) -> Tensor:
    """Those of a model that this is a part of, which then scores training nodes out of fold."""
    return inputs[FOLD if FOLD in inputs else "voting fold"]


def _backend(rows: Tensor) -> str:
    backend = choose_backend("auto", rows.device)
    return "torch" if backend == "dgl" else backend  # these edges are no DGL graph


def _sums(csr: CSR, weight: Tensor, rows: Tensor) -> Tensor:
    return spmm(_backend(rows), csr, weight, rows)


def _extremes(csr: CSR, rows: Tensor, sign: int) -> Tensor:
    return extreme(_backend(rows), csr, rows, sign, True)


def _shares(votes: Tensor) -> Tensor:
    """The mean vote, and the share of the neighbours that voted."""
    mass = votes[:, -1:]
    return torch.cat([votes[:, :-1] / mass.clamp(min=1e-12), mass], 1)


def _as_matrix(x: Features) -> Any:
    if isinstance(x, SparseRows):
        arrays = x.values.numpy(), x.csr.indices.numpy(), x.csr.indptr.numpy()
        return sp.csr_array(arrays, x.shape)
    return x.to_dense().numpy()


@register("boosted-trees")
class BoostedTrees(Fitted, Model):
    """LightGBM on a node's columns, its degrees, and its neighbours' columns and labels.

    Ke, Meng, Finley, Wang, Chen, Ma, Ye and Liu, "LightGBM: A Highly Efficient Gradient Boosting
    Decision Tree", NeurIPS 2017; with aggregates as in GADBench (arXiv 2306.12251).

    It has no epochs: the validation loss chooses the number of rounds. Trees have no gradient, so
    ``explain`` takes a node's influence from a linear fit to their outputs.
    """

    needs_classes = False
    slopes: Tensor

    class Config(TreeSettings):
        epochs: Count = 1
        tree_lr: Annotated[float, Field(gt=0, le=1)] = 0.05

    search_space: ClassVar[SearchSpace] = {
        "tree_lr": Range(0.02, 0.15, log=True),
        "tree_leaves": [7, 15, 31, 63],
        "tree_leaf_nodes": [3, 10, 20, 50],
        "tree_columns": Range(0.1, 0.8),
        "tree_penalty": Range(0.1, 100, log=True),
    }

    @classmethod
    def needs(cls, config: TreeSettings) -> Needs:
        return Table.needs(config)

    def __init__(self, config: TreeSettings, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.task, self.table, self.forest = sizes.task, Table(config, sizes), Forest(sizes.task)
        self.register_buffer("slopes", torch.zeros(0, sizes.classes))

    @property
    def is_fitted(self) -> bool:
        return len(self.slopes) > 0

    def after_training(self, train: Examples, guide: "Examples | Model") -> None:
        self.fit(train, guide)

    def fit(
        self, train: Examples, guide: "Examples | Model", folds: Tensor | None = None
    ) -> Tensor | None:
        """With ``folds``, a set of trees without each. Returns the validation nodes' outputs."""
        config, device = self.config, self.slopes.device
        self.table.fit(train)
        table = train.outputs_of(self.table)
        options = {
            "learning_rate": config.tree_lr,
            "num_leaves": config.tree_leaves,
            "min_data_in_leaf": min(config.tree_leaf_nodes, 1 + len(table) // 20),
            "feature_fraction": config.tree_columns,
            "lambda_l2": config.tree_penalty,
            "max_bin": 63,
            "seed": int(torch.randint(2**31 - 1, ())),
        }
        stopping: dict[str, Any] = {"rounds": config.tree_rounds, "patience": config.tree_patience}
        if isinstance(guide, Examples):
            stopping["validation"] = guide.outputs_of(self.table), guide.targets
        else:
            stopping = {"rounds": guide.get_submodule("forest").rounds}
        self.forest.fit(
            table, train.targets, options, folds=folds, weights=train.class_weight, **stopping
        )
        sample = table[torch.randperm(len(table))[:_ROWS_FOR_SLOPES]]
        self.slopes = _slopes(sample, self.forest(sample))
        outputs = self.forest(stopping["validation"][0]) if "validation" in stopping else None
        self.to(device)
        return outputs

    def encode(self, inputs: State) -> State:
        if self.is_fitted:
            return self.table.encode(inputs)
        return {"table": inputs["roles"]}

    def step(self, index: int, step: Step, state: State) -> State:
        if self.is_fitted:
            return self.table.step(index, step, state)
        return {"table": step.dst(state["table"])}

    def decode(self, state: State, members: Tensor | None = None) -> Output:
        if not self.is_fitted:
            return Output(state["table"].new_zeros(len(state["table"]), self.task.width))
        table = self.table.decode(state).logits
        logits = self.forest(table, members)
        if table.requires_grad:
            logits = logits + (table - table.detach()) @ self.slopes
        return Output(logits)

    def report(self) -> dict[str, float]:
        return {"rounds": self.forest.rounds}


def _slopes(table: Tensor, outputs: Tensor) -> Tensor:
    """Of a ridge regression."""
    spread = table.std(0, correction=0).clamp(min=1e-2)
    scaled = (table - table.mean(0)) / spread
    gram = scaled.T @ scaled + 0.1 * len(table) * torch.eye(len(spread))
    return torch.linalg.solve(gram, scaled.T @ outputs) / spread[:, None]
