"""Checks of the arguments that training, tuning and comparing take."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from operator import index
from typing import Any

from hogzoo.data import Dataset
from hogzoo.errors import SettingError, unknown_name


def whole_number(what: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise SettingError(f"{what} is a whole number from {least} up, not {value!r}.")
    return int(value)


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in set(names).difference(known := list(known)):
        raise SettingError(unknown_name(kind, str(name), known))


def choose_splits(data: Dataset, splits: Sequence[int] | str) -> list[int]:
    is_all = isinstance(splits, str) and splits == "all"
    try:
        chosen = [*map(index, range(len(data.splits)) if is_all else splits)]  # type: ignore[arg-type]
    except TypeError:
        chosen = []
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"Name each split once, in a list, or say 'all'; not {splits!r}.")
    for split in chosen:
        data.split(split)
    return chosen


def choose_seeds(seeds: Sequence[int]) -> list[int]:
    listed = seeds if isinstance(seeds, Sequence) else ()
    chosen = [whole_number("A seed", seed, 0) for seed in listed]
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"Name each seed once, in a list; not {seeds!r}.")
    return chosen
