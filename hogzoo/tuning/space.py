"""A search space, in Optuna's terms."""

from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution

from hogzoo.core import Range, SearchSpace
from hogzoo.errors import SettingError
from hogzoo.runs.request import Request


def free_space(request: Request, space: SearchSpace | None) -> dict[str, Range | list[Any]]:
    """The model's space, or ``space``, without the settings that are fixed."""
    whole = request.model.search_space if space is None else space
    free = {name.removesuffix("_"): values for name, values in whole.items()}
    for name, values in free.items():
        try:
            distribution_of(values)
        except (TypeError, ValueError) as error:
            raise SettingError(f"Cannot search {name} over {values!r}: {error}") from None
        if name not in request.model.Config().as_dict():
            request.with_settings({name: None})  # raises, with the known names
    return {name: values for name, values in free.items() if name not in request.settings}


def distribution_of(values: Range | list[Any]) -> FloatDistribution | CategoricalDistribution:
    if isinstance(values, Range):
        return FloatDistribution(values.low, values.high, values.log)
    if not isinstance(values, list):
        raise TypeError("give a list of choices or a hogzoo.core.Range.")
    return CategoricalDistribution(values)


def draw(trial: optuna.Trial, name: str, values: Range | list[Any]) -> Any:
    if isinstance(values, Range):
        return trial.suggest_float(name, values.low, values.high, log=values.log)
    return trial.suggest_categorical(name, values)
