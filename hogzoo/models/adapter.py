"""A user's own DGL ``nn.Module`` as a hogzoo model."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

import dgl
import torch
from pydantic import create_model
from torch import Tensor, nn

from hogzoo.accelerating.hosted import NeedsCudaDGL, dgl_runs_on
from hogzoo.accelerating.sparse_features import SparseFeatures, written_out
from hogzoo.accelerating.switch import accelerate, noting_routes, through_backward
from hogzoo.core import (
    MODELS,
    OPTIMISER_SPACE,
    Batch,
    Depth,
    Model,
    Needs,
    Output,
    SearchSpace,
    Settings,
    Sizes,
)
from hogzoo.errors import SettingError
from hogzoo.graph import Neighbours
from hogzoo.graph.bridge import cached_on, csr_of
from hogzoo.kernels import SparseRows
from hogzoo.kernels.memory import CPU
from hogzoo.models.probing import Probe

Factory = Callable[..., nn.Module]

# These keywords never reach a model, so a factory's parameters of the same name keep their default.
_OPTIONS_OF_TRAIN = {
    "model",
    "data",
    "split",
    "splits",
    "seed",
    "seeds",
    "refit",
    "device",
    "backend",
    "batch_size",
    "fanout",
    "presets",
    "out",
    "resume",
    "overwrite",
    "progress",
    "callbacks",
    "optimiser",
    "scheduler",
    "metrics",
}


_USUAL_STEPS = 2


def _depth(probe: Probe, call: str) -> int | None:
    return probe.reach() if call == "graph" else probe.blocks_used()


def _for_a_module(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    def build() -> dgl.DGLGraph:
        wide = graph.long()
        cached_on(wide, CPU, lambda: csr_of(graph))
        return wide.to(device)

    # `long` returns an int64 graph itself, which must not keep itself alive.
    if graph.idtype == torch.int64:
        return graph.to(device).local_var()
    return cached_on(graph, ("for a module", device), build).local_var()


def _fresh(x: Tensor | SparseRows) -> Tensor:
    """Features that the module may overwrite."""
    if isinstance(x, SparseRows):
        return (
            SparseFeatures.of(x) if x.device == CPU and not x.values.requires_grad else x.to_dense()
        )
    return x.clone()


class Adapted(Model):
    factory: ClassVar[Factory]
    keywords: ClassVar[tuple[str, ...]]
    depths: ClassVar[dict[tuple[Any, ...], int]]

    class Config(Settings):
        call: Literal["graph", "blocks"] = "graph"
        steps: Depth | None = None
        """By default, the module's own depth."""
        self_loops: bool = True
        direction: Literal["both", "in", "out"] = "both"

    @classmethod
    def _build(cls, config: Config, features: int, classes: int) -> nn.Module:
        keywords = {name: getattr(config, name) for name in cls.keywords}
        return cls.factory(features, classes, **keywords)

    @classmethod
    def _probe(cls, config: Config, features: int = 16, classes: int = 4) -> Probe:
        return Probe(partial(cls._build, config, features, classes), features, config.self_loops)

    @classmethod
    def _steps(cls, config: Config) -> int:
        """Asked before the data's sizes are known, so ``_check_depth`` asks again with them."""
        key = tuple(getattr(config, name) for name in ("call", "self_loops", *cls.keywords))
        if config.steps is None and key not in cls.depths:
            cls.depths[key] = _depth(cls._probe(config), config.call) or _USUAL_STEPS
        return config.steps or cls.depths[key]

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(
            cls._steps(config),
            {"edges": Neighbours("none", config.self_loops, config.direction)},
            whole_graph=config.call == "graph",
            layer_wise=False,
            feature_floats=1,
        )

    @classmethod
    def runs_on(cls, device: torch.device) -> bool:
        if dgl_runs_on(device):
            return True
        with accelerate():
            return not cls._probe(cls.Config()).fails_only_on(device)

    def backend_used(self, planned: str) -> str:
        return planned if self._routes or not self._has_run else "dgl"

    def __init__(self, config: Config, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self.sizes, self._checked, self._has_run = sizes, False, False
        self._routes: set[Any] = set()
        if torch.empty(0).is_meta:
            return  # only counting parameters, which not every module survives
        self.module = self._build(config, sizes.features, sizes.classes)
        if not isinstance(self.module, nn.Module):
            raise SettingError(f"{self.name} must return a torch.nn.Module, not {self.module!r}.")
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise SettingError(f"{self.name} has a lazy layer. Give it its input size, in_feats.")

    def forward(self, batch: Batch) -> Output:
        x, graphs = batch.inputs["x"], [step["edges"].graph for step in batch.steps]
        if self.training and not self._checked:
            self._check_depth(graphs)
        logits, shape = self._call(graphs, x), (batch.steps[-1].num_dst, self.sizes.classes)
        if not isinstance(logits, Tensor) or logits.shape != shape:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SettingError(f"{self.name} must return logits of shape {shape}, not {found}.")
        self._has_run = True
        through_backward(logits)
        return Output(logits)

    def _call(self, graphs: list[dgl.DGLGraph], x: Tensor | SparseRows) -> Any:
        by_graph = self.config.call == "graph"
        try:
            with accelerate(), noting_routes(self._routes):
                given = [_for_a_module(graph, x.device) for graph in graphs[: by_graph or None]]
                return written_out(self.module(given[0] if by_graph else given, _fresh(x)))
        except NeedsCudaDGL as error:
            raise SettingError(f"{self.name} failed. {error} Or set the device to cpu.") from error
        except (
            dgl.DGLError,
            AttributeError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            taken = "a graph" if by_graph else f"a list of {len(graphs)} blocks"
            raise SettingError(
                f"{self.name} failed when called with {taken} and the features "
                f"({type(error).__name__}: {error}). The settings call=graph|blocks and steps=N "
                "say how it is called."
            ) from error

    def _check_depth(self, graphs: list[dgl.DGLGraph]) -> None:
        config, sizes, steps = self.config, self.sizes, len(graphs)
        if config.call == "graph" and (config.steps or graphs[0].num_nodes() == sizes.nodes):
            return  # the user chose how far subgraphs reach, or this is no subgraph
        self._checked, probe = True, self._probe(config, sizes.features, sizes.classes)
        if (depth := _depth(probe, config.call) or steps) > steps:
            raise SettingError(
                f"{self.name} passes messages {depth} times, so with {steps} steps it would lose "
                f"its last layers. Set steps={depth}."
            )
        if graphs[0].is_block and probe.differs_on_blocks(steps):
            warnings.warn(
                f"{self.name} gives other values on blocks than on the whole graph, as DGL's "
                "GraphConv does, so its sampled and full-batch scores are not comparable.",
                stacklevel=1,
            )


def adapt(
    factory: Factory,
    call: Literal["graph", "blocks"] = "graph",
    steps: int | None = None,
    *,
    name: str | None = None,
    search_space: SearchSpace | None = None,
) -> type[Model]:
    """Make a model of ``factory(in_feats, num_classes)``, which returns a fresh ``nn.Module``.

    The module returns logits. It is called as ``module(graph, feat)``, or with ``call="blocks"`` as
    ``module(blocks, feat)`` on a list of ``steps`` blocks: by default, as many as it uses.
    Parameters of ``factory`` that default to a number, a bool or text become settings.
    """
    name = name or getattr(factory, "__name__", "own-model")
    if name in MODELS:  # it must not pass for the zoo's model in presets and saved runs
        name = f"own-{name}"
    try:
        signature = inspect.signature(factory)
        signature.bind(1, 2)
    except (TypeError, ValueError) as error:
        raise SettingError(
            f"{name} must be callable as {name}(in_feats, num_classes), but: {error}. "
            "Wrap it in a function, or give its other parameters defaults."
        ) from None
    own: dict[str, Any] = {
        parameter.name: (_type_of(parameter), parameter.default)
        for parameter in list(signature.parameters.values())[2:]
        if type(parameter.default) in (bool, int, float, str)
        and parameter.name not in _OPTIONS_OF_TRAIN
        and not hasattr(Settings, parameter.name)
        and not parameter.name.startswith(("_", "model_"))
        and not parameter.name.endswith("_")
    }
    if clashes := sorted(own.keys() & Adapted.Config.model_fields.keys()):
        raise SettingError(
            f"{name} has the parameter {clashes[0]}, which is also a setting of hogzoo's. Rename "
            f"it, or pass lambda in_feats, num_classes: {name}(in_feats, num_classes)."
        )
    Adapted.Config.parse({"call": call, "steps": steps})
    style: dict[str, Any] = {
        "call": (Literal["graph", "blocks"], call),
        "steps": (Depth | None, steps),
    }
    members = {
        "__doc__": f"{name}, a DGL module of the user's own.",
        "name": name,
        "factory": staticmethod(factory),
        "keywords": tuple(own),
        "depths": {},
        "Config": create_model("Config", __base__=Adapted.Config, **style, **own),
        "search_space": {**OPTIMISER_SPACE, **(search_space or {})},
    }
    return type("Adapted", (Adapted,), members)


def _type_of(parameter: inspect.Parameter) -> Any:
    # `dropout=0` is an int only by accident.
    return int | float if type(parameter.default) is int else type(parameter.default)


def import_model(reference: str) -> Any:
    """What ``package.module:Factory`` names. The working folder is searched last."""
    sys.path.append(here := os.getcwd())
    try:
        return resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(f"Cannot import the model {reference}: {error}.") from error
    finally:
        if sys.path[-1] == here:
            sys.path.pop()
