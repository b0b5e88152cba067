"""The options that say which saved run to open, and how."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hogzoo.cli.training_options import device_option

_OPTIONS = (
    click.argument("run", type=click.Path(path_type=Path)),
    click.option("--split", type=int, help="Which split's model.  [default: the first saved]"),
    click.option("--seed", type=int, help="Which seed's.  [default: the first saved]"),
    click.option("--model", metavar="package.module:Factory", help="Your own model, again."),
    device_option,
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add ``run``, and the keywords of ``load_run``."""
    for option in reversed(_OPTIONS):
        option(command)
    return command
