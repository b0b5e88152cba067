"""A user's own DGL ``nn.Module`` as a hogzoo model."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

import dgl
import torch
from pydantic import JsonValue, create_model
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
    Source,
)
from hogzoo.errors import SettingError
from hogzoo.kernels import SparseRows
from hogzoo.kernels.memory import CPU
from hogzoo.models.own_graph import Direction, Fields, NodeIds, OwnEdges, for_a_module, type_columns
from hogzoo.models.probing import Probe
from hogzoo.models.signatures import (
    STARRED,
    USUAL,
    Constructor,
    argument,
    call,
    logits_and_loss,
    role_of,
)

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
_ANY_SIZES = Sizes(features=16, classes=4, nodes=0, edges={})
Call = Literal["graph", "blocks"]


def _depth(probe: Probe, call: Call) -> int | None:
    return probe.reach() if call == "graph" else probe.blocks_used()


def _fresh(x: Tensor | SparseRows) -> Tensor:
    """Features that the module may overwrite."""
    if isinstance(x, SparseRows):
        return (
            SparseFeatures.of(x) if x.device == CPU and not x.values.requires_grad else x.to_dense()
        )
    return x.clone()


@dataclass(frozen=True)
class _ReadsTypes:
    model: type["Adapted"]
    config: Any

    def __hash__(self) -> int:  # a setting may be a list
        return hash(self.model)

    def __call__(self, source: Source) -> bool:
        graph = source.graph
        counts: dict[str, Any] = {
            name: int(fields[key].max()) + 1
            for name, fields, key in (
                ("edge_types", graph.edata, dgl.ETYPE),
                ("node_types", graph.ndata, dgl.NTYPE),
            )
            if len(fields.get(key, ()))
        }
        sizes = replace(_ANY_SIZES, features=source.features.shape[1], graph=graph, **counts)
        call, steps = self.model._style(self.config)
        probe = self.model._probe(self.config, sizes)
        return probe.reads(type_columns(graph), steps if call == "blocks" else None)


class Adapted(Model):
    factory: ClassVar[Factory]
    constructor: ClassVar[Constructor]
    keywords: ClassVar[tuple[str, ...]]
    styles: ClassVar[dict[str, tuple[Call, int]]]

    class Config(Settings):
        call: Call | None = None
        """By default a graph, unless the module works only on a list."""
        steps: Depth | None = None
        """By default, the module's own depth."""
        self_loops: bool | None = None
        """By default on, unless the module reads the types of the data's edges."""
        direction: Direction | None = None
        """By default ``both``, or for such a module ``in``."""

    @classmethod
    def _build(cls, config: Config, sizes: Sizes) -> nn.Module:
        keywords = {name: getattr(config, name) for name in cls.keywords}
        for name, value in keywords.items():
            if value is None:
                raise SettingError(f"{cls.name} needs the setting {name}: --set {name}=VALUE.")
            if cls.Config.model_fields[name].default is None:
                keywords[name] = argument(name, value)
        if not cls.constructor.sizes:
            return cls.factory(sizes.features, sizes.classes, **keywords)
        if config.self_loops and sizes.graph is not None and dgl.ETYPE in sizes.graph.edata:
            sizes = replace(sizes, edge_types=sizes.edge_types + 1)
        filled = {name: getattr(sizes, size) for name, size in cls.constructor.sizes.items()}
        return cls.factory(**filled, **keywords)

    @classmethod
    def _probe(cls, config: Config, sizes: Sizes = _ANY_SIZES) -> Probe:
        def build(nodes: int) -> nn.Module:
            return cls._build(config, replace(sizes, nodes=nodes))

        return Probe(build, sizes.features, config.self_loops is not False, sizes.graph)

    @classmethod
    def _style(cls, config: Config) -> tuple[Call, int]:
        """Asked before the data's sizes are known, so ``_check_depth`` asks again with them."""
        key = repr([getattr(config, n) for n in ("call", "steps", "self_loops", *cls.keywords)])
        if key not in cls.styles:
            probe = cls._probe(config)
            call: Call = config.call or ("blocks" if probe.takes_blocks() else "graph")
            cls.styles[key] = call, config.steps or _depth(probe, call) or _USUAL_STEPS
        return cls.styles[key]

    @classmethod
    def needs(cls, config: Config) -> Needs:
        call, steps = cls._style(config)
        return Needs(
            steps,
            {"edges": OwnEdges(config.self_loops, config.direction, _ReadsTypes(cls, config))},
            {"ids": NodeIds()},
            whole_graph=call == "graph",
            layer_wise=False,
            transductive="nodes" in cls.constructor.sizes.values(),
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
        self.module = self._build(config, sizes)
        self._by_graph, graph = self._style(config)[0] == "graph", sizes.graph
        self._fields = graph and Fields.of(graph, sizes.edge_types, not self._by_graph)
        if not isinstance(self.module, nn.Module):
            raise SettingError(f"{self.name} must return a torch.nn.Module, not {self.module!r}.")
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise SettingError(f"{self.name} has a lazy layer. Give it its input size, in_feats.")

    def forward(self, batch: Batch) -> Output:
        if self.training and not self._checked:
            self._check_depth([step["edges"].graph for step in batch.steps])
        if self._by_graph and batch.steps[0]["edges"].ids is not None and self._counts_on_order:
            raise SettingError(
                f"{self.name} has something for each node, and does not read ndata[dgl.NID] to "
                "tell which ones a subgraph has. Train it full-batch: batch size 0."
            )
        logits, loss = logits_and_loss(self._call(batch))
        logits, shape = written_out(logits), (batch.steps[-1].num_dst, self.sizes.classes)
        if not isinstance(logits, Tensor) or logits.shape != shape:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise SettingError(
                f"{self.name} must return logits of shape {shape}, alone or with a scalar loss; "
                f"not {found}."
            )
        self._has_run = True
        through_backward(logits)
        if loss is None:
            return Output(logits)
        through_backward(loss)
        return Output(logits, penalties={"own": loss})

    @cached_property
    def _counts_on_order(self) -> bool:
        takes_nodes = "nodes" in self.constructor.sizes.values()
        return takes_nodes and not self._probe(self.config, self.sizes).reads([dgl.NID], None)

    def _graphs(self, batch: Batch) -> list[dgl.DGLGraph]:
        graphs, nodes = [], batch.inputs["ids"].cpu()
        for step in batch.steps[: self._by_graph or None]:
            graphs.append(for_a_module(step["edges"].graph, batch.inputs["x"].device))
            if self._fields is not None:
                self._fields.attach(graphs[-1], nodes, step["edges"])
        return graphs

    def _call(self, batch: Batch) -> Any:
        by_graph, graphs = self._by_graph, batch.steps
        try:
            with accelerate(), noting_routes(self._routes):
                given, feat = self._graphs(batch), _fresh(batch.inputs["x"])
                return call(self.module, given[0] if by_graph else given, feat)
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
                "say how it is called, and self_loops and direction which edges it gets."
            ) from error

    def _check_depth(self, graphs: list[dgl.DGLGraph]) -> None:
        config, sizes, steps = self.config, self.sizes, len(graphs)
        if self._by_graph and (config.steps or graphs[0].num_nodes() == sizes.nodes):
            return  # the user chose how far subgraphs reach, or this is no subgraph
        self._checked, probe = True, self._probe(config, sizes)
        if (depth := _depth(probe, self._style(config)[0]) or steps) > steps:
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
    call: Call | None = None,
    steps: int | None = None,
    *,
    name: str | None = None,
    search_space: SearchSpace | None = None,
) -> type[Model]:
    """Make a model of ``factory(in_feats, num_classes)``, which returns a fresh ``nn.Module``.

    The module returns logits, or those and a scalar to add to the loss. It is called as
    ``module(graph, feat)``, or with ``call="blocks"`` as ``module(blocks, feat)`` on a list of
    ``steps`` blocks: by default, as many as it uses. Other signatures are read by their names.
    Parameters of ``factory`` that default to a number, a bool or text become settings, as do those
    without a default.
    """
    name = name or getattr(factory, "__name__", "own-model")
    if name in MODELS:  # it must not pass for the zoo's model in presets and saved runs
        name = f"own-{name}"
    constructor = Constructor.of(name, factory)
    own: dict[str, Any] = {
        parameter.name: field
        for parameter in constructor.others
        if (field := _field_of(parameter))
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
        "call": (Call | None, call),
        "steps": (Depth | None, steps),
    }
    members = {
        "__doc__": f"{name}, a DGL module of the user's own.",
        "name": name,
        "factory": staticmethod(factory),
        "keywords": tuple(own),
        "constructor": constructor,
        "styles": {},
        "Config": create_model("Config", __base__=Adapted.Config, **style, **own),
        "search_space": {**OPTIMISER_SPACE, **(search_space or {})},
    }
    return type("Adapted", (Adapted,), members)


def _field_of(parameter: inspect.Parameter) -> tuple[Any, Any] | None:
    """A setting's type and default."""
    default = parameter.default
    if default is parameter.empty and parameter.kind not in STARRED:
        default = USUAL.get(role_of(parameter.name) or "")
        if default is None:
            return JsonValue, None
    if type(default) not in (bool, int, float, str):
        return None
    # `dropout=0` is an int only by accident.
    return int | float if type(default) is int else type(default), default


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
