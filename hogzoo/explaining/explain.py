"""Measuring what a trained run has learned, for a page of pictures."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from hogzoo.core.metrics import roc_auc
from hogzoo.errors import SettingError
from hogzoo.explaining.by_task import VIEWS
from hogzoo.explaining.columns import column_effects
from hogzoo.explaining.influence import influence_on
from hogzoo.graph import adjacency, csr_of
from hogzoo.reports.explain import explanation_page
from hogzoo.reports.explain_record import (
    ChosenNode,
    Explanation,
    Influences,
    Neighbour,
    PairValues,
    Projection,
    Scored,
)
from hogzoo.reports.page import check_replaceable
from hogzoo.runs.checks import whole_number
from hogzoo.runs.run import Run
from hogzoo.runs.store import one_run
from hogzoo.saving.files import Location
from hogzoo.training import Predictor

PAGE = "explain.html"
LISTED_NEIGHBOURS = 10
SMALLEST_INFLUENCE = 1e-5
"""Less than this is float32's rounding."""
FEWEST_POINTS = 5
_APPROXIMATE = "These results are approximate: the model was trained and scored on subgraphs."


def explain(
    run: Run | Location,
    out: Location | None = None,
    *,
    node: str | int | None = None,
    points: int = 2000,
    columns: int | None = None,
) -> Explanation:
    """Measure a run, or a run's folder, and write ``explain.html`` into the folder ``out``.

    ``node`` is an id as in ``predictions.csv``; by default, a test node of median degree.
    ``points`` is the most nodes in the t-SNE, and ``columns`` the most columns to measure; 0
    skips either. Without ``out`` nothing is written.
    """
    if not isinstance(points, int) or points < 0:
        raise SettingError(f"points is a number of nodes, or 0 for no t-SNE; not {points!r}.")
    if columns is not None:
        whole_number("columns", columns, 0)
    path = None if out is None else Path(out).expanduser() / PAGE
    if path:
        check_replaceable(path)
    run = one_run(run)
    run.require_data()
    measurer = _Measurer(run)
    chosen = measurer.typical_node() if node is None else measurer.find(str(node))
    scored, values = measurer.predictions(chosen)
    held_out = not run.record.refit
    explanation = Explanation(
        model=run.model.name,
        data=run.data.name,
        split=run.split,
        seed=run.seed,
        metric=run.data.metric,
        val_score=run.val_score,
        test_score=run.test_score,
        settings=run.config.as_dict(),
        notes=(*run.notes, *[_APPROXIMATE] * run.plan.approximate),
        classes=measurer.classes,
        history=run.history,
        best_epoch=run.best_epoch,
        learned=run.model.report(),
        pairs=measurer.pairs() if held_out else {},
        projection=measurer.projection(points * held_out),
        scored=scored if held_out else None,
        confusion=_confusion(scored) if held_out and run.task.has_classes else None,
        pictures=measurer.view.pictures if held_out else (),
        columns=None
        if columns == 0
        else column_effects(run, measurer.scored, chosen, measurer.output(values), columns),
        node=measurer.describe(chosen, values),
        path=path,
    )
    if path:
        explanation_page(explanation).write(path)
    return explanation


class _Measurer:
    def __init__(self, run: Run) -> None:
        self.run, self.predictor = run, Predictor(run.model, run.problem, run.plan)
        data, self.split = run.data, run.data.split(run.split)
        self.ids, self.labels = data.listed_ids(), data.labels.numpy()
        self.task, self.view = run.task, VIEWS[run.task.name]
        self.classes = data.listed_classes()
        self.held_out = torch.cat([self.split.val, self.split.test]).sort().values
        self.scored = self.split.test if len(self.split.test) else self.split.val
        self.links: sp.csr_array = adjacency(data.graph)
        self.degrees = np.diff(self.links.indptr)

    def find(self, node: str) -> int:
        if node not in self.ids:
            examples = ", ".join(map(repr, self.ids[:3]))
            raise SettingError(
                f"{self.run.data.name} has no node with the id {node!r}. Its ids start {examples}."
            )
        return self.ids.index(node)

    def typical_node(self) -> int:
        nodes = self.scored.numpy()
        nodes = nodes[np.argsort(self.degrees[nodes], kind="stable")]
        isolated = np.count_nonzero(self.degrees[nodes] == 0)
        return int(nodes[(isolated + len(nodes) - 1) // 2 if isolated < len(nodes) else 0])

    def pairs(self) -> dict[str, PairValues]:
        relations = list(self.run.problem.relations.values())
        values = self.predictor.edge_data() if relations and self.task.has_classes else {}
        values.pop("A", None)  # the walk counts are given, not learned
        if not values:
            return {}
        csr = csr_of(relations[0].graph)
        sources, targets = csr.indices.numpy(), csr.slot_rows.numpy()
        is_held_out = np.zeros(len(self.labels), bool)
        is_held_out[self.held_out] = True
        kept = np.flatnonzero(is_held_out[sources] & is_held_out[targets] & (sources != targets))
        is_same = self.labels[sources[kept]] == self.labels[targets[kept]]
        names = sorted(values) if len(kept) else []
        return {name: _by_kind(values[name].numpy()[kept], is_same) for name in names}

    def projection(self, points: int) -> Projection | None:
        order = np.random.default_rng(0).permutation(len(self.held_out))
        nodes = self.held_out[np.sort(order[:points])]
        if len(nodes) < FEWEST_POINTS:
            return None
        embeddings = self.predictor.embeddings(nodes).flatten(1)
        if (embeddings == embeddings[0]).all():
            return None
        ids = tuple(self.ids[node] for node in nodes.tolist())
        colours = self.view.colours(self.run.data.labels[nodes])
        return Projection(ids, _tsne(embeddings), colours, len(order))

    def predictions(self, node: int) -> tuple[Scored, Tensor]:
        """Those of the scored nodes and ``node``'s row, from one pass of the model."""
        nodes, rows = torch.cat([self.scored, torch.tensor([node])]).unique(return_inverse=True)
        task, targets = self.task, self.run.data.labels[self.scored]
        values = task.values(self.predictor.logits(nodes)[rows].double())
        truth = task.rows(targets).where(~targets.reshape(len(targets), -1).isnan(), torch.nan)
        decided = task.rows(task.decide(values[:-1]))
        return Scored(truth.numpy(), values[:-1].numpy(), decided.numpy()), values[-1:]

    def output(self, values: Tensor) -> int:
        """The column of one node's ``values`` that is explained."""
        return int(self.task.decide(values) if self.task.has_classes else values.argmax())

    def describe(self, node: int, values: Tensor) -> ChosenNode:
        task, column = self.task, self.output(values)
        return ChosenNode(
            id=self.ids[node],
            label=self._label(node),
            part=self._part(node),
            degree=int(self.degrees[node]),
            prediction=self._text(values),
            probability=float(values[0, column])
            if task.probabilities(values, self.classes)
            else None,
            influences=self._influences(node, column) if self.run.problem.needs.steps else None,
        )

    def _influences(self, node: int, column: int) -> Influences:
        slopes = influence_on(self.run, node, column)
        others = slopes.values.index_fill(0, torch.tensor(node), 0)
        strongest = others.abs().argsort(descending=True, stable=True)[:LISTED_NEIGHBOURS]
        unit = getattr(self.task, "scale", 1)
        hops = dijkstra(self.links, indices=node, unweighted=True)
        neighbours = tuple(
            Neighbour(
                id=self.ids[other],
                influence=float(others[other]),
                hops=int(hops[other]) if np.isfinite(hops[other]) else None,
                label=self._label(other),
                part=self._part(other),
            )
            for other in strongest.tolist()
            if abs(others[other]) >= SMALLEST_INFLUENCE * unit
        )
        own, on = float(slopes.values[node]), self.view.quantity.format(self.classes[column])
        return Influences(slopes.of, on, neighbours, own, float(others.sum()), slopes.exact)

    def _text(self, values: Tensor) -> str:
        (named,) = self.task.named(values, self.classes)
        return (named or "no label") if isinstance(named, str) else f"{named:.6g}"

    def _label(self, node: int) -> str | None:
        target = self.run.data.labels[node : node + 1]
        return self._text(self.task.rows(target)) if self.task.known(target) else None

    def _part(self, node: int) -> str | None:
        if self.run.record.refit and self._label(node) is not None:
            return "train"
        return next((part for part, nodes in self.split.parts().items() if node in nodes), None)


def _confusion(scored: Scored) -> np.ndarray:
    counts = np.zeros((scored.truth.shape[1],) * 2, np.int64)
    np.add.at(counts, (scored.truth.argmax(1), scored.decided.argmax(1)), 1)
    return counts


def _by_kind(values: np.ndarray, is_same: np.ndarray) -> PairValues:
    auc = roc_auc(values, is_same)
    return PairValues(values[is_same], values[~is_same], None if np.isnan(auc) else auc)


def _tsne(embeddings: Tensor) -> np.ndarray:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(embeddings) - 1) / 3)
    # The start is a projection on two principal axes, which one column would not have.
    rows = torch.nn.functional.pad(embeddings, (0, 1)).numpy()
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(rows)
