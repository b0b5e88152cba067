"""Ending every process when one machine fails. DGL's requests would wait for it for ever."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist

from hogzoo.errors import HogzooError

LOST = (
    "A machine of this job has failed or cannot be reached. "
    "If the job has --out, start it again with --resume."
)
# A dead process closes its sockets and is noticed at once; this is for a machine that is cut off.
_SILENCE_LIMIT = timedelta(minutes=1)
_SECONDS_BETWEEN = 0.5
# An error that all processes meet, such as a wrong setting, is left to be raised in each.
_ROUNDS_TO_FOLLOW = 10


class Watch:
    """A thread in each process, which asks the others twice a second how they are."""

    def __init__(self, is_serving: Callable[[], bool], clean_up: Callable[[], None]) -> None:
        self._group = dist.new_group(backend="gloo", timeout=_SILENCE_LIMIT)
        self._is_serving, self._clean_up = is_serving, clean_up
        self._left, self._error = False, None
        self._thread = threading.Thread(target=self._run, name="hogzoo-watch", daemon=True)
        self._thread.start()

    def leave(self, error: BaseException | None) -> None:
        """Returns once every process has left. If one cannot, this one is ended instead."""
        self._error, self._left = error, True  # type: ignore[assignment]
        self._thread.join()
        dist.destroy_process_group(self._group)

    def _run(self) -> None:
        rounds = 0
        while rounds < _ROUNDS_TO_FOLLOW and self._is_serving():
            counts = torch.tensor([self._left, self._error is not None], dtype=torch.int64)
            try:
                dist.all_reduce(counts, group=self._group)
            except RuntimeError:
                break
            if counts[0] == dist.get_world_size():
                return
            rounds += bool(counts[1])
            time.sleep(_SECONDS_BETWEEN)
        try:
            self._clean_up()
            error = self._error
            if rounds == _ROUNDS_TO_FOLLOW and error and not isinstance(error, HogzooError):
                traceback.print_exception(error)
            else:
                print(
                    f"Error: {error if isinstance(error, HogzooError) else LOST}", file=sys.stderr
                )
            sys.stderr.flush()
        finally:
            os._exit(1)
