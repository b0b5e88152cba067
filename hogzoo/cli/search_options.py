"""Search spaces, and settings for one model of several, on the command line."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from hogzoo.errors import SettingError, unknown_name


def _choice(text: str) -> Any:
    try:
        value = json.loads(text.lower())
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, int | float) else text


def _space(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    space: dict[str, Any] = {}
    for pair in pairs:
        from hogzoo.core import Range

        try:
            key, values = map(str.strip, pair.split("="))
            if ".." in values:
                low, high = map(float, values.removeprefix("log:").split(".."))
                space[key] = Range(low, high, values.startswith("log:"))
            else:
                space[key] = [_choice(part.strip()) for part in values.split(",")]
        except ValueError:
            raise click.BadParameter(
                f"expected KEY=A,B,C or KEY=LOW..HIGH or KEY=log:LOW..HIGH, not {pair!r}"
            ) from None
    return space or None


def space_option(metavar: str) -> Callable[..., Any]:
    return click.option(
        "--space",
        multiple=True,
        callback=_space,
        metavar=metavar,
        help="Search A,B,C or LOW..HIGH or log:LOW..HIGH, not the model's own space. Repeatable.",
    )


def by_model(given: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """By label, the values whose key is plain or starts ``MODEL:``, which win."""
    shared = {key: value for key, value in given.items() if ":" not in key}
    each = {label: dict(shared) for label in labels.values()}
    for key, value in given.items():
        model, colon, name = key.rpartition(":")
        if colon and model not in labels:
            raise SettingError(unknown_name("model", model, each))
        if colon:
            each[labels[model]][name] = value
    return each
