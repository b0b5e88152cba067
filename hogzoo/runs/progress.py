"""Messages and progress bars, on standard error."""

import sys
from functools import partial

from hogzoo.core.bars import Bar


class _Lines(Bar):
    """A bar for a log file: whole lines, where a terminal's is drawn over with carriage returns."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr, flush=True)

    def clear(self, nolock: bool = False) -> None:
        pass


class Progress:
    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._said: set[str] = set()

    def say(self, message: str) -> None:
        """Show a line, once."""
        if self.shown and message not in self._said:
            self._said.add(message)
            Bar.write(message, sys.stderr)

    def bar(self, title: str, epochs: int, batches_per_epoch: int) -> Bar:
        kind = Bar if sys.stderr.isatty() else partial(_Lines, mininterval=10, delay=10)
        return kind(
            desc=title,
            total=epochs * batches_per_epoch,
            unit="epoch" if batches_per_epoch == 1 else "batch",
            disable=not self.shown,
            leave=False,
        )
