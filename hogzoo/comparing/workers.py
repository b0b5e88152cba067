"""Making calls in processes that may die, each of which keeps one data set prepared."""

import os
import pickle
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil
import torch
from tqdm import tqdm

from hogzoo.data import Dataset
from hogzoo.errors import RunError
from hogzoo.kernels.memory import WORKERS, free_memory
from hogzoo.training import Preparer
from hogzoo.tuning.failure import describe_failure

Key = TypeVar("Key")
Call = Callable[[Preparer], Any]

_BYTES_PER_WORKER = 1 << 30
_SECONDS_TO_TIDY_UP = 10


@dataclass(frozen=True)
class Failure:
    message: str


def _cores() -> int:
    return min(loky.cpu_count(), torch.get_num_threads())


def default_workers(largest: Dataset) -> int:
    """One for each core, while memory allows: each holds the data and what is made from it."""
    size = 4 * largest.num_nodes * (largest.num_features + 1024) + 200 * largest.graph.num_edges()
    return max(1, min(_cores(), free_memory() // (_BYTES_PER_WORKER + 4 * size)))


@dataclass
class _Prepared:
    """The data set that a process last worked on."""

    data: Any = None
    preparer: Preparer | None = None

    def call(self, call: Call) -> Any:
        try:
            if self.preparer is None or self.preparer.data is not self.data:
                self.preparer = Preparer(self.data)
            return call(self.preparer)
        except RunError:  # the folder's fault, which all other calls would meet too
            raise
        except (Exception, SystemExit) as error:
            return Failure(describe_failure(error))
        finally:
            # Transforms pile up, and must not take the memory that the next call needs.
            if psutil.Process().memory_info().rss > free_memory():
                self.preparer = None


_IN_WORKER = _Prepared()


def _start_worker(threads: int, parent: int) -> None:
    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_TO_TIDY_UP)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on
    os.dup2(2, 1)  # what a user's model prints must not spoil the JSON on standard output
    sys.path.append(os.getcwd())  # where `module:Factory` may have been found
    torch.set_num_threads(threads)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process leaks
    # loky would take the data for a leak, and replace the process.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _call_in_worker(message: bytes) -> Any:
    try:
        call, new_data = pickle.loads(message)
    except Exception as error:
        raise pickle.PickleError from error
    _IN_WORKER.data = new_data or _IN_WORKER.data
    return _IN_WORKER.call(call)


class _Worker:
    """An executor of one process, since a death fails all that an executor has been given."""

    def __init__(self, workers: int) -> None:
        threads = max(1, _cores() // workers)
        pools = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
        self.executor = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=_start_worker,
            initargs=(threads, os.getpid()),
            env=dict.fromkeys(pools, str(threads)) | {WORKERS: str(workers)},
        )
        self.pid = self.executor.submit(os.getpid)
        self.data: Dataset | None = None

    def submit(self, data: Dataset, call: Call) -> "Future[Any]":
        future: Future[Any] = Future()
        try:
            message = cloudpickle.dumps((call, None if data is self.data else data))
            future, self.data = self.executor.submit(_call_in_worker, message), data
        except loky.BrokenProcessPool as error:
            future.set_exception(error)
        except Exception:
            future.set_exception(pickle.PickleError())
        return future


class Workers:
    """With no workers, or if it cannot be pickled, a call is made in this process."""

    def __init__(self, count: int) -> None:
        self._count, self._idle, self._here = count, list[_Worker](), _Prepared()
        self._busy: dict[Future[Any], tuple[_Worker, Any]] = {}

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        # Asked to stop rather than killed, so that no trial counts it as a death.
        asked = []
        for future, (worker, _key) in self._busy.items():
            if worker.pid.done() and not future.done():
                with suppress(OSError, loky.BrokenProcessPool):  # it has just died
                    os.kill(worker.pid.result(), signal.SIGTERM)
                asked.append(future)
        wait(asked, _SECONDS_TO_TIDY_UP)
        for worker in [*self._idle, *(worker for worker, _key in self._busy.values())]:
            worker.executor.shutdown(kill_workers=True)

    def run(
        self, calls: Mapping[Key, tuple[Dataset, Call]], retries: int = 0
    ) -> Iterator[tuple[Key, Any]]:
        """Each key as its call ends, with what that returned or a ``Failure``."""
        waiting, local = (deque(calls), []) if self._count else (deque(), list(calls))
        deaths = Counter[Key]()
        while waiting or self._busy:
            while waiting and len(self._busy) < self._count:
                worker = self._idle.pop() if self._idle else _Worker(self._count)
                key = waiting.popleft()
                self._busy[worker.submit(*calls[key])] = worker, key
            future = wait(self._busy, return_when=FIRST_COMPLETED).done.pop()
            (worker, key), error = self._busy.pop(future), future.exception()
            if isinstance(error, loky.BrokenProcessPool):
                worker.executor.shutdown(kill_workers=True)
                deaths[key] += 1
                if deaths[key] <= retries:
                    waiting.appendleft(key)
                elif "SIGKILL(" in str(error):
                    yield key, Failure("Its process was killed, perhaps out of memory.")
                else:
                    yield key, Failure("Its process crashed or was stopped.")
                continue
            self._idle.append(worker)
            if isinstance(error, pickle.PickleError):
                worker.data = None
                local.append(key)
            else:
                yield key, future.result()
        for key in local:
            self._here.data, call = calls[key]
            yield key, self._here.call(call)
