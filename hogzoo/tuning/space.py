"""What is searched for a model: checked, as text, and in Optuna's terms."""

from collections.abc import Iterator, Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution
from pydantic import ValidationError

from hogzoo.core import Range, SearchSpace
from hogzoo.errors import SettingError
from hogzoo.models.adapter import Adapted
from hogzoo.models.signatures import role_of
from hogzoo.runs.request import Request

Values = Range | list[Any]


def _usual_settings(request: Request) -> Iterator[tuple[str, Values]]:
    """An adapted module's width, depth and dropout, over about the ranges of the zoo's models."""
    config = request.config.as_dict()
    for name, default in request.model.Config().as_dict().items():
        role = role_of(name)
        if name in Adapted.Config.model_fields or type(default) not in (int, float):
            continue
        if role == "dropout":
            yield name, Range(0, 0.8)
        elif role == "width" and default == int(default) > 0:
            yield name, sorted({default, 64, 256})
        # A fixed number of steps suits only one depth.
        elif role == "depth" and default == int(default) > 0 and config["steps"] is None:
            yield name, sorted({default, 2, 3, 5})


def free_space(request: Request, space: SearchSpace | None) -> dict[str, Values]:
    """The model's space, or ``space``, without the settings that are fixed."""
    if space is None:
        usual = _usual_settings(request) if issubclass(request.model, Adapted) else ()
        space = {**dict(usual), **request.model.search_space}
    whole = {name.removesuffix("_"): values for name, values in space.items()}
    for name, values in whole.items():
        try:
            _check(request, name, values)
        except (TypeError, ValueError) as error:
            raise SettingError(f"Cannot search {name} over {values!r}. {error}") from None
    return {name: values for name, values in whole.items() if name not in request.settings}


def _check(request: Request, name: str, values: Values) -> None:
    distribution_of(values)
    if isinstance(values, Range):
        values = [values.low, values.low + (values.high - values.low) / 2**0.5]
    for value in values:
        try:
            request.model.Config.model_validate({name: value})
        except ValidationError as error:
            # A value that clashes only with other settings may suit some trials.
            if any(problem["loc"][:1] == (name,) for problem in error.errors()):
                request.with_settings({name: value})  # raises, in a user's words


def contains(values: Values, value: Any) -> bool:
    if isinstance(values, Range):
        return value is not None and values.low <= value <= values.high
    return value in values


def first_trials(request: Request, space: SearchSpace) -> list[dict[str, Any]]:
    """The defaults, then those of the model's ``starting_points`` that lie in the space."""
    points: list[dict[str, Any]] = [{}]
    for point in getattr(request.model, "starting_points", ()):
        free = {name: value for name, value in point.items() if name not in request.settings}
        if free not in points and all(contains(space.get(n, []), v) for n, v in free.items()):
            points.append(free)
    return points


def space_from(stored: Mapping[str, Any]) -> dict[str, Values]:
    """From a study's record."""
    return {name: Range(**v) if isinstance(v, dict) else v for name, v in stored.items()}


def space_text(space: SearchSpace) -> str:
    """As ``--space`` takes it."""

    def text(values: Values) -> str:
        if isinstance(values, Range):
            return f"{'log:' * values.log}{values.low:g}..{values.high:g}"
        return ",".join("auto" if value is None else str(value) for value in values)

    return " ".join(f"{name}={text(values)}" for name, values in space.items())


def distribution_of(values: Values) -> FloatDistribution | CategoricalDistribution:
    if isinstance(values, Range):
        return FloatDistribution(values.low, values.high, values.log)
    if not isinstance(values, list):
        raise TypeError("Give a list of choices or a hogzoo.core.Range.")
    return CategoricalDistribution(values)


def draw(trial: optuna.Trial, name: str, values: Values) -> Any:
    if isinstance(values, Range):
        return trial.suggest_float(name, values.low, values.high, log=values.log)
    return trial.suggest_categorical(name, values)
