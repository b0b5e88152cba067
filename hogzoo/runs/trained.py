"""A trained model, with all that it was trained on and with."""

from dataclasses import dataclass, replace
from functools import cached_property

import dgl
from torch import Tensor

from hogzoo.core import MODELS, Model, Settings, Task
from hogzoo.core.needs import WEIGHT
from hogzoo.data import Dataset
from hogzoo.errors import SettingError
from hogzoo.models.presets import Preset
from hogzoo.runs.record import RunRecord
from hogzoo.sampling import Problem
from hogzoo.training import BatchPlan, Epoch, Predictor

REFIT_NOTE = "The model was then trained again, on every label. Its scores are from before that."


@dataclass(frozen=True, eq=False)
class Trained:
    """A ``Run`` without its methods to predict and save, for the modules that do those."""

    model: Model
    data: Dataset
    problem: Problem
    plan: BatchPlan
    record: RunRecord
    history: tuple[Epoch, ...]
    preset: Preset | None = None
    """The shipped settings that it started from."""

    @property
    def config(self) -> Settings:
        return self.model.config

    @cached_property
    def task(self) -> Task:
        """Fitted to this split's training nodes, with the threshold."""
        targets = self.data.labels[self.data.split(self.split).train]
        task = replace(self.data.task.fitted(targets), **self.record.fitted)  # type: ignore[arg-type]
        return task.with_threshold(self.record.threshold)

    @property
    def labelled(self) -> Tensor:
        """The nodes whose targets the weights have learned from."""
        return labelled_nodes(self.data, self.split, self.record.refit)

    @property
    def split(self) -> int:
        return self.record.split

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def best_epoch(self) -> int:
        return self.record.best_epoch

    @property
    def val_score(self) -> float:
        return self.record.val

    @property
    def test_score(self) -> float | None:
        return self.record.test

    @property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """``val`` and ``test`` by metric: the one that chose the epoch, then any further ones."""
        return {
            self.data.metric: {"val": self.val_score, "test": self.test_score}
        } | self.record.further

    @property
    def epochs(self) -> int:
        return len(self.history)

    @property
    def backend(self) -> str:
        return self.record.backend or self.plan.backend

    @property
    def notes(self) -> tuple[str, ...]:
        """How the data was read, where settings came from, and what the model sees of the edges."""
        found = (
            *self.data.notes,
            self.preset and self.preset.note,
            REFIT_NOTE * self.record.refit,
            *edge_notes(self.model.name, self.problem, self.data),
        )
        return tuple(note for note in found if note)

    def require_data(self) -> None:
        if not self.record.has_data:
            raise SettingError(
                "This run was saved without its data. It can only score data that you give it."
            )

    def graph(self) -> dgl.DGLGraph:
        """The graph that the model passes messages on, with what it learned there as edata.

        For HOG-GCN this is the k-hop graph, with ``A``, ``S``, ``T`` and ``H``.
        """
        self.require_data()
        if not self.problem.relations:
            raise SettingError(f"{self.model.name} passes no messages, so it has no graph.")
        self.data.require_in_memory()
        relation = next(iter(self.problem.relations.values()))
        graph = relation.graph.clone().astype(self.data.graph.idtype)
        graph.edata.update(Predictor(self.model, self.problem, self.plan).edge_data())
        if relation.adjacent is not None:
            graph.edata["adjacent"] = relation.adjacent.clone()
        return graph


def labelled_nodes(data: Dataset, split: int, refit: bool) -> Tensor:
    return data.task.known(data.labels).nonzero()[:, 0] if refit else data.split(split).train


def edge_notes(name: str, problem: Problem, data: Dataset) -> list[str]:
    """Whether the edges are a sample, and what the model does not see of them."""
    notes = [relation.note for relation in problem.relations.values() if relation.note]
    needs, types = problem.needs, len(data.edge_types or ())
    if needs.relations and WEIGHT in data.graph.edata and not needs.uses_weights:
        notes.append(f"{name} does not use the edge weights.")
    if needs.relations and types > 1 and not needs.uses_types:
        notes.append(
            f"{name} sees the {types} edge types merged into one graph; rgcn tells them apart."
        )
    if data.on_disk and name in MODELS and (off := MODELS[name].Config.from_disk):
        values = ", ".join(f"{setting}={value}" for setting, value in off.items())
        notes.append(f"From disk, {name} leaves out what needs the whole graph: {values}.")
    if problem.samples_validation:
        notes.append(
            "Epochs are compared on one fixed sample of neighbours, at the training fan-out. The "
            "final scores and predictions use every neighbour."
        )
    return notes
