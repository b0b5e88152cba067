"""From a data set and a model's needs to the problem that the model reads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from torch import Tensor
from torch.nn import functional

from hogzoo.core import Model, Needs, Settings, Sizes, Source, Task
from hogzoo.data import Dataset
from hogzoo.disk.features import DiskFeatures
from hogzoo.disk.forms import disk_form
from hogzoo.disk.inputs import ForScored
from hogzoo.disk.pairs import LEAST_LEARNED
from hogzoo.kernels import SparseRows
from hogzoo.sampling import Problem
from hogzoo.sampling.mapped import LARGEST_VALIDATED_WHOLE, MappedProblem
from hogzoo.training.footprint import MappedSizes

# Sparse products win below about this density, once rows are wide enough to matter.
_SPARSE_BELOW = 0.15
_SPARSE_FROM_WIDTH = 64


def _fastest_form(features: Tensor) -> Tensor | SparseRows:
    if features.shape[1] >= _SPARSE_FROM_WIDTH:
        filled = features.values().numel() if features.is_sparse else features.count_nonzero()
        if filled < _SPARSE_BELOW * features.numel():
            return SparseRows.from_tensor(features)
    return features.to_dense().detach().contiguous()


def _unit_rows(features: Any, power: int) -> Any:
    if isinstance(features, DiskFeatures):
        return features.then(partial(functional.normalize, p=power))
    if isinstance(features, Tensor):
        return functional.normalize(features, power)
    rows, values = features.csr.slot_rows, features.values
    lengths = values.new_zeros(features.csr.rows).index_add_(0, rows, values.abs() ** power)
    return SparseRows(features.csr, values / (lengths ** (1 / power)).clamp(min=1e-12)[rows])


class Preparer:
    """Builds each transform of one data set once, for all its splits, seeds and models."""

    def __new__(cls, data: Dataset) -> "Preparer":
        return super().__new__(DiskPreparer if cls is Preparer and data.on_disk else cls)

    def __getnewargs__(self) -> tuple[Dataset]:
        return (self.data,)

    def __init__(self, data: Dataset) -> None:
        self.data = data
        features = data.features if data.on_disk else _fastest_form(data.features)
        self._sources = {"none": Source(data.graph, features)}
        self._built: dict[tuple[Callable[[Source], Any], str], Any] = {}

    def _source(self, norm: str) -> Source:
        if norm not in self._sources:
            features = _unit_rows(self._sources["none"].features, {"l1": 1, "l2": 2}[norm])
            self._sources[norm] = Source(self.data.graph, features)
        return self._sources[norm]

    def _build(self, transform: Callable[[Source], Any], norm: str) -> Any:
        if (transform, norm) not in self._built:
            self._built[transform, norm] = self._form(transform)(self._source(norm))
        return self._built[transform, norm]

    def _form(self, transform: Callable[..., Any]) -> Any:
        return transform

    def adopt(self, transform: Callable[[Source], Any], norm: str, result: Any) -> None:
        """Take a transform's result from a saved run."""
        self._built[transform, norm] = result

    def task(self, labelled: Tensor) -> Task:
        """The data's task, fitted to these nodes."""
        return self.data.task.fitted(self.data.labels[labelled])

    def problem(
        self, model: type[Model], config: Settings, labelled: Tensor, task: Task | None = None
    ) -> Problem:
        """Of the targets, the result holds only those of the nodes ``labelled``."""
        task = task or self.task(labelled)
        return self.problem_with(model, config, task.scaled(task.only(self.data.labels, labelled)))

    def problem_with(self, model: type[Model], config: Settings, labels: Tensor) -> Problem:
        """The same, given scaled targets that are known for the training nodes only."""
        needs, norm = model.needs(config), config.feature_norm
        inputs = {"x": self._source(norm).features}
        inputs |= {name: self._build(make, norm) for name, make in needs.node_inputs.items()}
        if needs.labels:
            inputs["labels"], given = labels, (self._source(norm), labels, self.data.task)
            inputs |= {name: self._form(make)(*given) for name, make in needs.label_inputs.items()}
        relations = {name: self._build(make, norm) for name, make in needs.relations.items()}
        return Problem(needs, self.data.num_nodes, inputs, relations)

    def sizes(self, problem: Problem) -> Sizes:
        edges = {name: relation.weight.shape[-1] for name, relation in problem.relations.items()}
        return replace(self._sizes(edges), graph=self.data.graph)

    def stored_sizes(self, needs: Needs, norm: str) -> Sizes:
        """Sizes from the relations alone, which a saved run has."""
        built = {name: self._build(make, norm) for name, make in needs.relations.items()}
        return self._sizes({name: relation.weight.shape[-1] for name, relation in built.items()})

    def estimated_sizes(self, needs: Needs) -> Sizes:
        """Sizes before anything is built. A relation that can be large has an ``estimate``."""
        data, source = self.data, self._source("none")
        usual = 2 * data.graph.num_edges() + data.num_nodes
        edges = {
            name: make.estimate(source) if hasattr(make, "estimate") else usual
            for name, make in needs.relations.items()
        }
        return self._sizes(edges)

    def _sizes(self, edges: dict[str, int]) -> Sizes:
        data = self.data
        x = self._source("none").features
        density = x.values.numel() / prod(x.shape) if isinstance(x, SparseRows) else None
        types = len(data.edge_types or [None]), len(data.node_types or [None])
        return Sizes(
            data.num_features, data.num_classes, data.num_nodes, edges, data.task, *types, density
        )


class DiskPreparer(Preparer):
    """What ``Preparer`` gives for data on disk."""

    def _form(self, transform: Callable[..., Any]) -> Any:
        return disk_form(transform)

    def problem_with(self, model: type[Model], config: Settings, labels: Tensor) -> Problem:
        plain: Any = super().problem_with(model, config, labels)
        needs, relations = plain.needs, plain.relations
        training = self.data.task.known(labels).nonzero()[:, 0].numpy()
        if model.edge_parameters is not Model.edge_parameters:
            relations = {
                k: each.reached_from(training, needs.steps) for k, each in relations.items()
            }
        is_large = needs.steps > 0 and len(self.data.graph.lists().ends) > LARGEST_VALIDATED_WHOLE
        for_scored = {
            name: ForScored(rows.rows_of, training)
            for name, rows in plain.inputs.items()
            if hasattr(rows, "rows_of")
        }
        inputs = plain.inputs | for_scored
        return MappedProblem(needs, plain.num_nodes, inputs, relations, is_large, for_scored)

    def sizes(self, problem: Problem) -> Sizes:
        return self._sizes({name: each.size for name, each in problem.relations.items()})  # type: ignore[attr-defined]

    def stored_sizes(self, needs: Needs, norm: str) -> Sizes:
        return self.estimated_sizes(needs)

    def estimated_sizes(self, needs: Needs) -> Sizes:
        nodes, edges = self.data.num_nodes, {}
        for name, make in needs.relations.items():
            edges[name] = len(self.data.graph.lists().ends) + nodes
            if hasattr(make, "max_pairs"):
                edges[name] = min(max(make.max_pairs or 0, LEAST_LEARNED), nodes**2)
        return self._sizes(edges)

    def _sizes(self, edges: dict[str, int]) -> Sizes:
        return MappedSizes(**vars(super()._sizes(edges)))
