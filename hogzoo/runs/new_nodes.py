"""Scoring a few nodes that are added to a run's graph, given only their rows and edges."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import dgl
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from hogzoo.data import Dataset
from hogzoo.data.inductive import with_fresh_structure
from hogzoo.data.merging import ADDED
from hogzoo.data.wording import listed
from hogzoo.errors import DataError, SettingError
from hogzoo.runs.matching import NEW, in_terms_of
from hogzoo.runs.nearby import nearby
from hogzoo.runs.prediction import Prediction, loaded_for
from hogzoo.runs.run import Run
from hogzoo.runs.store import one_run
from hogzoo.runs.transfer import Transfer, known_labels, moved_onto
from hogzoo.saving.files import Location
from hogzoo.training import Predictor, Preparer
from hogzoo.training.plan import DEFAULT_BATCH_SIZE

_ids: "WeakKeyDictionary[Dataset, tuple[list[str], dict[str, int]]]" = WeakKeyDictionary()


class _OfSomeNodes(Prediction):
    def __init__(self, run: Run, onto: Transfer) -> None:
        super().__init__(run)
        self._onto, self._predictor = onto, Predictor(onto.model, onto.problem, onto.plan)
        self._rows_with_a_target, ids = None, onto.data.node_ids or ()
        self.ids = [ids[row] for row in onto.rows.tolist()]
        self.notes = tuple(note for note in onto.notes if not note.startswith("Added "))

    def _for_nodes(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        return compute(self._onto.rows)

    def pair_table(self) -> Any:
        raise SettingError("For the pairs, give the whole tables to predict.")


class _ForUnlabelled(Preparer):
    def _form(self, transform: Any) -> Any:
        return getattr(transform, "for_unlabelled", transform)


def predict_new(
    run: Run | Location, *, nodes: Any, edges: Any = None, **reading: Any
) -> Prediction:
    """Score only ``nodes``, as :func:`hogzoo.predict` would on the tables with them added.

    ``nodes`` and ``edges`` are data frames or files. Each edge joins a new node to another, or to a
    node of the run's graph. The run is not changed, so a later call does not see these nodes.
    """
    run = one_run(run)
    run.require_data()
    old, needs = run.data, run.problem.needs
    old.require_in_memory()
    if needs.transductive:
        raise DataError(
            f"{run.model.name} learns something for each node, so it cannot score new ones."
        )
    tables = {"nodes": nodes, "edges": _no_edges(old) if edges is None else edges}
    given = loaded_for(run, None, tables | reading | {"unlisted": "add"})
    if old not in _ids:
        _ids[old] = (ids := old.listed_ids()), {id_: node for node, id_ in enumerate(ids)}
    known = torch.tensor([_ids[old][1].get(id_, NEW) for id_ in given.listed_ids()])
    is_row = ~given.graph.ndata.get(ADDED, torch.zeros(given.num_nodes, dtype=torch.bool))
    is_dropped = _checked(
        given, known, is_row, reading.get("unlisted", (old.encoding or {}).get("unlisted"))
    )
    if (types := given.graph.ndata.get(dgl.NTYPE)) is not None:
        types[(known != NEW) | is_dropped] = int(types[0])  # only new nodes' types matter
    given = in_terms_of(old, given, needs.uses_weights, needs.uses_types)

    kept = nearby(run, known[known != NEW])
    grown = _grown(old, kept, given, known, (known == NEW) & ~is_dropped)
    origin = functional.pad(kept, (0, grown.num_nodes - len(kept)), value=NEW)
    plan = run.plan
    if needs.layer_wise and not needs.whole_graph:  # then only the neighbourhood is computed
        plan = replace(plan, batch_size=plan.batch_size or DEFAULT_BATCH_SIZE)
    model, problem = moved_onto(
        run, _ForUnlabelled(grown), origin, known_labels(run, origin), plan, []
    )
    rows = len(kept) + torch.arange(int(is_row.sum()))
    return _OfSomeNodes(run, Transfer(model, problem, plan, grown, rows, given.notes))


def _no_edges(old: Dataset) -> pd.DataFrame:
    saved = old.encoding or {}
    names = [
        *(saved.get("ends") or ("source", "target")),
        saved.get("weight"),
        saved.get("edge_type"),
    ]
    return pd.DataFrame({name: pd.Series(dtype=str) for name in names if name})


def _checked(given: Dataset, known: Tensor, is_row: Tensor, unlisted: str | None) -> Tensor:
    """Which of the given nodes are left out, with their edges."""

    def refuse(mask: Tensor, problem: str) -> None:
        if mask.any():
            ids = [given.listed_ids()[node] for node in mask.nonzero()[:7, 0].tolist()]
            raise DataError(problem.format(listed(ids)))

    whole = "Give the whole tables to predict instead."
    refuse(is_row & (known != NEW), f"The run's graph already has the nodes {{}}. {whole}")
    sources, targets = given.graph.edges()
    joins_old = torch.zeros_like(is_row)
    joins_old[sources[(known[sources] != NEW) & (known[targets] != NEW)]] = True
    refuse(joins_old, f"Edges from {{}} join two nodes that the run's graph has. {whole}")
    is_unlisted = ~is_row & (known == NEW)
    if unlisted is None:
        refuse(
            is_unlisted,
            "The edges name {}, which neither the new rows nor the run's graph have. "
            'Pass unlisted="add" or unlisted="drop".',
        )
    return is_unlisted & (unlisted == "drop")


def _grown(old: Dataset, kept: Tensor, given: Dataset, known: Tensor, is_new: Tensor) -> Dataset:
    """The nodes ``kept`` of ``old``, followed by the given nodes that are new."""
    new, before, after = is_new.nonzero()[:, 0], old.graph, given.graph
    features, old_ids = old.features, _ids[old][0]
    if len(kept) < old.num_nodes:
        before = dgl.node_subgraph(before, kept.to(before.idtype), store_ids=False)
        features, old_ids = features.index_select(0, kept), [old_ids[i] for i in kept.tolist()]
    places = torch.searchsorted(kept, known).masked_fill_(known == NEW, NEW)
    places[new] = len(kept) + torch.arange(len(new))
    ends = places[torch.stack(after.edges())]
    stays = (ends != NEW).all(0)
    joined = (
        torch.cat([each, more[stays]]) for each, more in zip(before.edges(), ends, strict=True)
    )
    graph = dgl.graph(tuple(joined), num_nodes=len(kept) + len(new))
    for key, values in after.edata.items():
        graph.edata[key] = torch.cat([before.edata[key], values[stays]])
    for key, values in after.ndata.items():
        graph.ndata[key] = torch.cat([before.ndata[key], values[new]])
    rows = given.features.index_select(0, new).to_dense()
    features = torch.cat([features, rows.to_sparse() if features.is_sparse else rows])
    ids = given.listed_ids()
    data = replace(
        given,
        graph=graph,
        features=features.coalesce() if features.is_sparse else features,
        labels=torch.cat([old.labels[kept], given.labels[new]]),
        node_ids=[*old_ids, *(ids[node] for node in new.tolist())],
        notes=(),
    )
    return with_fresh_structure(data)
