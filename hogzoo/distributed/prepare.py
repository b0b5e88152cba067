"""A model's problem from what ``hogzoo partition`` prepared."""

from typing import Any

import numpy as np
from torch import Tensor

from hogzoo.core import Model, Needs, Settings, Sizes
from hogzoo.data import Dataset
from hogzoo.data.partitioned import FEATURES, DividedDataset
from hogzoo.distributed.cluster import Cluster
from hogzoo.distributed.prepared import key_of, sizes_of
from hogzoo.distributed.problem import DividedProblem, DividedRelation, DividedRows
from hogzoo.distributed.processes import owners_bounds
from hogzoo.errors import SettingError
from hogzoo.sampling import Problem
from hogzoo.sampling.mapped import LARGEST_VALIDATED_WHOLE
from hogzoo.training import Preparer

# About how many nodes a sample reaches from one, at the default fan-out.
_REACHED = 128


class DividedPreparer(Preparer):
    """Builds nothing. A table is read into its server when a problem first needs it."""

    def __new__(cls, *arguments: Any) -> "DividedPreparer":
        return object.__new__(cls)

    def __init__(
        self, data: DividedDataset, model: type[Model], config: Settings, batch_size: int
    ) -> None:
        self.batch_size = batch_size
        self.data: Dataset = data
        self._folder, self._model, self._norm = data.partition, model, config.feature_norm
        needs = model.needs(config)
        self._keys = {name: self.key(make) for name, make in needs.relations.items()}
        for make in needs.node_inputs.values():
            self.key(make)
        counts = {key: data.partition.counts(f"{key}.ids.npy") for key in self._keys.values()}
        self.cluster = Cluster(data.partition, counts)
        self.for_own_share = False
        """Whether ``sizes`` counts only the edges that this process owns."""

    def key(self, transform: Any, labels: Tensor | None = None) -> str:
        if (key := key_of(transform, self._norm, labels)) not in self._folder.record["prepared"]:
            split = "" if labels is None else " for these training nodes"
            raise SettingError(
                f"{self._model.name} needs {transform}{split}, and {self._folder.path} was "
                f"prepared only for {', '.join(self._folder.record['models'])}, with the settings "
                f"given then. Partition again with --model {self._model.name} and the same --set"
                f"{' and --splits' * bool(split)}."
            )
        return key

    def _rows(self, name: str, norm: str = "none") -> DividedRows:
        self.cluster.table(name)
        return DividedRows(self.cluster, name, norm)

    def problem_with(self, model: type[Model], config: Settings, labels: Tensor) -> Problem:
        needs, inputs = model.needs(config), dict[str, Any]()
        keys = {name: self.key(make) for name, make in needs.node_inputs.items()}
        if needs.labels:
            inputs["labels"] = labels
            keys |= {name: self.key(make, labels) for name, make in needs.label_inputs.items()}
        inputs |= {name: self._rows(f"{key}.rows.npy") for name, key in keys.items()}
        if "x" not in inputs:
            inputs["x"] = self._rows(FEATURES, self._norm)
        prepared, relations = self._folder.record["prepared"], {}
        for name, key in self._keys.items():
            relations[name] = DividedRelation(self.cluster, key, **prepared[key])
            relations[name].serve()
        is_large = needs.steps > 0 and self._folder.record["edges"] > LARGEST_VALIDATED_WHOLE
        given = needs, self.data.num_nodes, inputs, relations, is_large
        return DividedProblem(*given, places=self._folder.nodes["places"])

    def sizes(self, problem: Problem) -> Sizes:
        rank, edges = self.cluster.processes.rank, {}
        for name, key in self._keys.items():
            bounds = owners_bounds(self.cluster, key)
            edges[name] = bounds[rank + 1] - bounds[rank] if self.for_own_share else bounds[-1]
        return sizes_of(self.data, self.data.num_nodes, edges)

    def estimated_sizes(self, needs: Needs) -> Sizes:
        """Of the largest share of edges, and of the nodes whose rows a process holds at once."""
        bounds = {name: owners_bounds(self.cluster, key) for name, key in self._keys.items()}
        edges = {name: int(np.diff(each).max()) for name, each in bounds.items()}
        nodes = _REACHED * -(-self.batch_size // self.cluster.processes.size)
        return sizes_of(self.data, min(nodes, self.data.num_nodes), edges)
