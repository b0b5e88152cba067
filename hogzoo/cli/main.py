"""The ``hogzoo`` command."""

import errno
from typing import Any

import click

from hogzoo import HogzooError, __version__
from hogzoo.cli import about, compare, explain, inspect, partition, predict, share, train, tune


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HogzooError as error:
            raise Refusal(str(error)) from error
        except MemoryError as error:
            raise Refusal(f"Out of memory. {error}".strip()) from error
        except OSError as error:
            # Any library may meet these, as Numba does when it keeps a compiled kernel.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise Refusal(
                f"Cannot write {error.filename or 'a file'}: {error.strerror}."
            ) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Graph neural networks for node classification and regression, on DGL."""


for command in (
    train.train,
    predict.predict,
    share.share,
    inspect.inspect,
    partition.partition,
    tune.tune,
    compare.compare,
    explain.explain,
    about.list_,
    about.doctor,
):
    main.add_command(command)
