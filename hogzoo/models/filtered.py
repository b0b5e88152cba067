"""The form MLP(f(A) MLP(X)), for any polynomial f."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from hogzoo.core import (
    OPTIMISER_SPACE,
    Count,
    Depth,
    Model,
    Needs,
    Output,
    Range,
    Rate,
    Relation,
    SearchSpace,
    Settings,
    Sizes,
    Source,
    State,
    Step,
)
from hogzoo.disk.forms import disk_form
from hogzoo.disk.inputs import DiskFiltered
from hogzoo.errors import SettingError
from hogzoo.graph import Neighbours
from hogzoo.kernels.memory import require_memory
from hogzoo.nn import MLP, dropout, weighted_sum

Layers = Annotated[int, Field(ge=0, le=256)]


@dataclass(frozen=True)
class FilteredFeatures:
    """``sum_k coefficients[k] P^k X``, where P is the ``operator``'s matrix."""

    operator: Callable[[Source], Relation]
    coefficients: tuple[float, ...]

    @property
    def uses_weights(self) -> bool:
        return getattr(self.operator, "uses_weights", False)

    @property
    def from_disk(self) -> Callable[[Source], DiskFiltered] | None:
        if (operator := disk_form(self.operator)) is None:
            return None
        return lambda source: DiskFiltered(operator(source), self.coefficients, source.features)

    def __call__(self, source: Source) -> Tensor:
        nodes, width = source.features.shape
        advice = "Set layers_before=1, which filters fewer columns."
        require_memory(3 * 4 * nodes * width, "Filtering every feature in advance", advice)
        edges, features = self.operator(source), source.features.to_dense()
        total = self.coefficients[-1] * features
        for coefficient in self.coefficients[-2::-1]:
            total = weighted_sum(edges.graph, total, edges.weight).add_(features, alpha=coefficient)
        return total


class Filtered(Model):
    """MLP(f(A) MLP(X)), where f(A) = c0 + c1 P + c2 P^2 + ... and P is a sparse matrix.

    A subclass gives the ``coefficients``. This one is a heat kernel::

        @register("heat")
        class Heat(Filtered):
            @classmethod
            def coefficients(cls, config):
                return [math.exp(-3) * 3**k / math.factorial(k) for k in range(config.hops + 1)]

    It may also set ``learns_coefficients``, replace the ``operator`` P, and add settings to
    ``Config``. With ``layers_before=0`` a fixed f(A) X is computed once, before training.
    """

    learns_coefficients: ClassVar[bool] = False
    """Whether the coefficients are only where training starts. They get no weight decay."""

    class Config(Settings):
        hops: Depth = 10
        norm: Literal["sym", "row"] = "sym"
        layers_before: Layers = 2
        layers_after: Layers = 0
        hidden: Count = 64
        dropout: Rate = 0.5
        input_dropout: Rate | None = None
        filter_dropout: Rate = 0.0
        """On what the first MLP hands to the filter."""

        @model_validator(mode="after")
        def _has_a_layer(self) -> Any:
            if not self.layers_before + self.layers_after:
                raise ValueError("The settings layers_before and layers_after cannot both be 0.")
            return self

    search_space: ClassVar[SearchSpace] = {
        **OPTIMISER_SPACE,
        "hops": [2, 5, 10],
        "hidden": [64, 256],
        "dropout": Range(0, 0.8),
        "input_dropout": Range(0, 0.8),
        "feature_norm": ["none", "l2"],
    }

    @classmethod
    def coefficients(cls, config: Any) -> Sequence[float]:
        """c0, c1, and so on."""
        raise NotImplementedError

    @classmethod
    def operator(cls, config: Any) -> Callable[[Source], Relation]:
        """The transform that builds P."""
        return Neighbours(config.norm, self_loops=True)

    @classmethod
    def needs(cls, config: Config) -> Needs:
        coefficients = tuple(map(float, cls.coefficients(config)))
        if len(coefficients) < 2:
            raise SettingError(f"A filter needs at least two coefficients, not {coefficients}.")
        floats = 3 * config.hidden * (config.layers_before + config.layers_after)
        if not (config.layers_before or cls.learns_coefficients):
            filtered = FilteredFeatures(cls.operator(config), coefficients)
            return Needs(0, node_inputs={"x": filtered}, node_floats=floats, feature_floats=2)
        edges = {"edges": cls.operator(config)}
        return Needs(len(coefficients) - 1, edges, node_floats=floats, class_floats=4)

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        width = config.hidden if config.layers_after else sizes.classes
        width = width if config.layers_before else sizes.features
        self.before = self._mlp(sizes.features, width, config.layers_before)
        self.after = self._mlp(width, sizes.classes, config.layers_after)
        values = [float(value) for value in self.coefficients(config)]
        self.filter = nn.Parameter(torch.tensor(values)) if self.learns_coefficients else values
        self.is_precomputed = not self.needs(config).steps

    def _mlp(self, inputs: int, outputs: int, layers: int) -> nn.Module:
        if not layers:
            return nn.Identity()
        return MLP(inputs, self.config.hidden, outputs, layers, self.config.dropout)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.filter], "weight_decay": 0.0}] if self.learns_coefficients else []

    def encode(self, inputs: State) -> State:
        x = dropout(inputs["x"], self.config.input_dropout, self.training)
        if self.is_precomputed:
            return {"x": x}
        signal = dropout(self.before(x), self.config.filter_dropout, self.training).to_dense()
        return {"signal": signal, "x": self.filter[-1] * signal}

    def step(self, index: int, step: Step, state: State) -> State:
        # Horner's rule, from the highest power down.
        signal, edges = step.dst(state["signal"]), step["edges"]
        term = self.filter[-2 - index] * signal
        return {
            "signal": signal,
            "x": weighted_sum(edges.graph, state["x"], edges.weight, start=term),
        }

    def decode(self, state: State) -> Output:
        return Output(self.after(state["x"]))
