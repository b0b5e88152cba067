"""What the parameters of a user's factory and ``forward`` mean, by the names that DGL's users give.

A name that is not known here is never guessed: it is a setting, or an error.
"""

import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from inspect import Parameter
from typing import Any

import dgl
from torch import Tensor, nn
from torch.nn import functional

from hogzoo.core.needs import WEIGHT
from hogzoo.errors import SettingError
from hogzoo.models.own_graph import NORM

# In lower case, without underscores.
_OF_A_FACTORY = {
    "features": r"(in|input)(size|dim|feats?|features|channels)|(n|num)(feats?|features)|feat(s|ure)?(size|dim)",  # noqa: E501
    "classes": r"(n|num)?(class|classes|labels)",
    "outputs": r"(out|output)(size|dim|feats?|features|channels)",
    "nodes": r"(n|num)nodes",
    "edge_types": r"(n|num)(rels|relations|etypes|edgetypes)",
    "node_types": r"(n|num)(ntypes|nodetypes)",
    "graph": r"g|graph",
    "width": r"(n|num|dim)?(h|hid|hidden)(size|dim|feats|features|channels|units)?|width",
    "depth": r"(n|num)?(hidden|conv|gnn)?layers?|depth",
    "dropout": r"(?!.*edge).*drop(out)?(rate|prob|p)?",
    "activation": r"act|activation",
}
_OF_A_FORWARD = {
    "graph": r"g|graph|subgraph",
    "blocks": r"blocks|mfgs",
    "features": r"x|h|(in|node|n)?(feats?|features?)|inputs?",
    dgl.NID: r"(n|node)ids?",
    dgl.NTYPE: r"(n|node)types?",
    dgl.ETYPE: r"(e|edge)types?",
    WEIGHT: r"(e|edge)?weights?",
    NORM: r"(e|edge)?norm",
}
_SIZES = ("features", "classes", "nodes", "edge_types", "node_types")
STARRED = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
USUAL = {"width": 64, "depth": 2, "dropout": 0.5}
"""For such a parameter without a default: the zoo's values."""


def _meaning(name: str, patterns: dict[str, str]) -> str | None:
    plain = name.lower().replace("_", "")
    return next((role for role, form in patterns.items() if re.fullmatch(form, plain)), None)


def role_of(name: str) -> str | None:
    """Of a factory's parameter."""
    return _meaning(name, _OF_A_FACTORY)


def _named(signature: inspect.Signature) -> list[Parameter]:
    return [each for each in signature.parameters.values() if each.kind not in STARRED]


@dataclass(frozen=True)
class Constructor:
    sizes: dict[str, str]
    """For each parameter that the data fills, a field of ``Sizes``. Empty if by position."""
    others: list[Parameter]

    @classmethod
    def of(cls, name: str, factory: Callable[..., Any]) -> "Constructor":
        advice = f"Wrap it in a function that is called as {name}(in_feats, num_classes)."
        try:
            signature = inspect.signature(factory)
        except (TypeError, ValueError) as error:
            raise SettingError(f"{name} has no signature: {error}. {advice}") from None
        parameters = _named(signature)
        roles = {each.name: role_of(each.name) for each in parameters}
        first, second, *_ = [*map(role_of, signature.parameters), None, None]
        if first in (None, "features") and second in (None, "classes", "outputs"):
            with suppress(TypeError):
                signature.bind(1, 2)
                return cls({}, [*signature.parameters.values()][2:])
        if "classes" not in roles.values():
            roles = {key: "classes" if role == "outputs" else role for key, role in roles.items()}
        sizes = {key: role for key, role in roles.items() if role in _SIZES}
        found = [*sizes.values()]
        has_inputs = {"features", "nodes"} & {*found}
        if "classes" not in found or not has_inputs or len({*found}) < len(found):
            raise SettingError(
                f"The names in {name}({', '.join(roles)}) do not say which one is the number of "
                f"features, and which that of classes. {advice}"
            )
        if "graph" in roles.values():
            raise SettingError(f"{name} takes its graph when it is built. Move that to forward.")
        return cls(sizes, [each for each in parameters if each.name not in sizes])


def argument(name: str, value: Any) -> Any:
    """From a setting of no known type, which on the command line is text."""
    if not isinstance(value, str):
        return value
    if role_of(name) == "activation" and hasattr(functional, value):
        return getattr(functional, value)
    for text in (value.lower(), f"[{value}]"):
        with suppress(ValueError):
            return json.loads(text)
    return None if value == "none" else value


@lru_cache(maxsize=64)
def _forward_roles(forward: Callable[..., Any]) -> tuple[str, ...]:
    parameters = _named(inspect.signature(forward))[1:]
    roles = [_meaning(each.name, _OF_A_FORWARD) for each in parameters]
    required = sum(each.default is Parameter.empty for each in parameters)
    if roles == ["features"] or roles[:2] in (["features", "graph"], ["features", "blocks"]):
        lead = ["features", "graph"][: len(roles)]
    elif len(roles) == 1 or (roles[1:] and roles[1] not in (None, "features")):
        lead = ["graph"]
    else:
        lead = ["graph", "features"]
    rest = zip(parameters[len(lead) : required], roles[len(lead) :], strict=False)
    return (*lead, *(role or each.name for each, role in rest))


def logits_and_loss(result: Any) -> tuple[Any, Tensor | None]:
    """Only a scalar beside the logits is a loss: a pair of matrices stays whole, and is refused."""
    if isinstance(result, tuple) and len(result) == 2:
        logits, loss = result
        if loss is None or (isinstance(loss, Tensor) and not loss.dim()):
            return logits, loss
    return result, None


def names_blocks(module: nn.Module) -> bool:
    names = inspect.signature(module.forward).parameters
    return any(_meaning(name, _OF_A_FORWARD) == "blocks" for name in names)


def call(module: nn.Module, structure: Any, feat: Tensor) -> Any:
    """With a graph or a list of blocks, the features, and any fields that ``forward`` requires."""
    first = structure[0] if isinstance(structure, list) else structure
    first.srcdata["feat"] = feat

    def value(role: str) -> Any:
        if role in ("graph", "features"):
            return structure if role == "graph" else feat
        holders = [] if isinstance(structure, list) else [structure.ndata, structure.edata]
        if len(found := [fields[role] for fields in holders if role in fields]) != 1:
            raise TypeError(f"hogzoo cannot tell what to pass to forward as {role}")
        return found[0]

    return module(*map(value, _forward_roles(type(module).forward)))
