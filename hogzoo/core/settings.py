"""Checked settings. Each model's ``Config`` adds its own to the optimiser's."""

from collections.abc import Mapping
from math import ceil
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from hogzoo.errors import SettingError, unknown_name

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Depth = Annotated[int, Field(ge=1, le=256)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]

S = TypeVar("S", bound="Settings")


class Range(NamedTuple):
    """Real values for a search to draw from."""

    low: float
    high: float
    log: bool = False


SearchSpace = Mapping[str, Range | list[Any]]
OPTIMISER_SPACE: SearchSpace = {
    "lr": Range(1e-3, 5e-2, log=True),
    "weight_decay": Range(1e-6, 5e-2, log=True),
}


def is_wide(features: int, training_nodes: int) -> bool:
    """Whether a network can learn the training labels by heart from the features."""
    return features >= 32 and 16 * features > training_nodes


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        # `lambda` is a keyword in Python, so its field is `lambda_`.
        alias_generator=lambda name: name.removesuffix("_"),
    )

    lr: Positive = 0.01
    lr_decay: bool | None = None
    """Lower lr in a straight line to zero at the last epoch. By default, if batches are sampled."""
    weight_decay: Weight | None = None
    """By default chosen by :meth:`fitted_to`."""
    decoupled_decay: bool = False
    """AdamW in place of Adam."""
    max_grad_norm: Positive | None = None
    """Clips the gradient of all parameters together to this length."""
    class_weight: Literal["balanced"] | tuple[Weight, ...] | None = None
    """In the training loss, for each class, or each label's positive nodes."""
    feature_norm: Literal["none", "l1", "l2"] = "none"
    """Scales each node's features to unit length."""
    epochs: Count = 500
    patience: Annotated[int, Field(ge=0)] = 100
    """Epochs without a better validation score before stopping; 0 never stops early."""

    when_not_stored: ClassVar[Mapping[str, Any]] = {}
    """For settings that runs of an earlier release lack, the values that such a run had."""
    from_disk: ClassVar[Mapping[str, Any]] = {}
    """Defaults for a graph that is not in one machine's memory."""

    @field_validator("class_weight", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if isinstance(given, str):
            return given.split(",") if "," in given else given
        return given.tolist() if hasattr(given, "tolist") else given

    @classmethod
    def parse(cls: type[S], given: Mapping[str, Any]) -> S:
        """From values or their text, with an error that names the setting at fault."""
        values = {name.removesuffix("_"): value for name, value in given.items()}
        known = {name.removesuffix("_"): field for name, field in cls.model_fields.items()}
        for name, value in values.items():
            if name not in known:
                raise SettingError(unknown_name("setting", name, list(known)))
            if value == "auto" and NoneType in get_args(known[name].annotation):
                values[name] = None
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingError(" ".join(map(_describe, error.errors()))) from None

    @classmethod
    def stored(cls: type[S], saved: Mapping[str, Any]) -> S:
        return cls.parse({**cls.when_not_stored, **saved})

    def fitted_to(self: S, features: int, classes: int, training_nodes: int) -> S:
        """With the :meth:`automatic` value for each setting left at ``None``."""
        rules = self.automatic(features, classes, training_nodes)
        unset = {name: value for name, value in rules.items() if getattr(self, name, 0) is None}
        return self.model_copy(update=unset)

    def automatic(self, features: int, classes: int, training_nodes: int) -> dict[str, Any]:
        """Defaults that depend on the data: more labels need less regularisation."""
        return {
            "weight_decay": min(1 / training_nodes, 0.005),
            "dropout": 0.5 if training_nodes < 20_000 else 0.25,
            "input_dropout": 0.5 * is_wide(features, training_nodes),
        }

    def shortened(self, steps: int) -> dict[str, int]:
        """Defaults count full-batch steps. These replace them where an epoch makes ``steps``."""
        return {
            name: min(default, max(least, ceil(default / steps)))
            for name, default, least in (
                ("epochs", self.epochs, 30),
                ("patience", self.patience, 5),
            )
        }

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


def _describe(problem: Any) -> str:
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not problem["loc"]:
        return message
    return f"The setting {problem['loc'][0]} cannot be {problem['input']!r}: {message}."
