"""Running tasks in processes that may die, each of which keeps one data set prepared."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle
import loky
import psutil
import torch
from loky.backend import get_context
from tqdm import tqdm

from hogzoo.data import Dataset
from hogzoo.kernels.memory import free_memory
from hogzoo.training import Preparer
from hogzoo.tuning.failure import describe_failure

_BYTES_PER_WORKER = 1 << 30


@dataclass(frozen=True)
class Failure:
    message: str
    died: bool = False


@dataclass(frozen=True, eq=False)
class Work:
    data: Dataset
    group: Hashable
    """Tasks of a group need the same transforms, so a worker stays with it."""
    work: Callable[[Preparer], Any]
    done: Callable[[Any], object]
    """Called in the first process, with what ``work`` returned or a ``Failure``."""


class _NotPortable(Exception):
    """The task cannot be rebuilt in another process."""


def cores() -> int:
    return min(loky.cpu_count(), torch.get_num_threads())


def default_workers(largest: Dataset) -> int:
    """One for each core, while memory allows: each holds the data and what is made from it."""
    size = 4 * largest.num_nodes * (largest.num_features + 1024) + 200 * largest.graph.num_edges()
    return max(1, min(cores(), free_memory() // (_BYTES_PER_WORKER + 4 * size)))


class _Bench:
    """Where a process does its tasks."""

    def __init__(self) -> None:
        self._preparer: Preparer | None = None

    def do(self, work: Callable[[Preparer], Any], data: Dataset) -> Any:
        try:
            if self._preparer is None or self._preparer.data is not data:
                self._preparer = Preparer(data)
            return work(self._preparer)
        except Exception as error:
            return Failure(describe_failure(error))
        finally:
            # Transforms pile up, and must not take the memory that the next task needs.
            if psutil.Process().memory_info().rss > free_memory():
                self._preparer = None


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


def _serve(connection: Connection, threads: int, parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    os.dup2(2, 1)  # what a user's model prints must not spoil the JSON on standard output
    sys.path.append(os.getcwd())  # where `module:Factory` may have been found
    torch.set_num_threads(threads)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process leaks
    bench = _Bench()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            message = connection.recv_bytes()
            try:
                work, new_data = pickle.loads(message)
            except Exception:
                connection.send(_NotPortable())
                continue
            if new_data is not None:
                data = new_data
            del message
            connection.send(bench.do(work, data))


class _Worker:
    def __init__(self, threads: int) -> None:
        # Unlike multiprocessing's, these processes do not run the user's script again.
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(
            target=_serve,
            args=(theirs, threads, os.getpid()),
            env=dict.fromkeys(
                ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
            ),
        )
        self.process.start()
        theirs.close()
        self.data: Dataset | None = None
        self.group: Hashable = None
        self.task: Work | None = None

    def begin(self, task: Work) -> None:
        try:
            message = cloudpickle.dumps((task.work, None if task.data is self.data else task.data))
        except Exception as error:
            raise _NotPortable from error
        self.task, self.group, self.data = task, task.group, task.data
        with suppress(ConnectionError):  # its death shows when the answer is read
            self.connection.send_bytes(message)

    def answer(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode
            cause = "was killed, perhaps out of memory" if code == -9 else f"died with code {code}"
            return Failure(f"Its process {cause}.", died=True)

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
        self.connection.close()


class Pool:
    """Tasks may add tasks. With no workers, or if a task cannot be pickled, it runs here."""

    def __init__(self, workers: int) -> None:
        self.waiting: list[Work] = []
        self._size, self._workers = workers, list[_Worker]()
        self._local: list[Work] = []

    def run(self) -> None:
        bench = _Bench()
        while self.waiting:
            if self._size:
                self._run_in_workers()
            local, self._local, self.waiting = self._local + self.waiting, [], []
            for task in sorted(local, key=lambda task: id(task.data)):
                task.done(bench.do(task.work, task.data))

    def _run_in_workers(self) -> None:
        try:
            while True:
                self._hand_out()
                busy = {worker.connection: worker for worker in self._workers if worker.task}
                if not busy:
                    return
                for connection in wait(list(busy)):
                    self._collect(busy[connection])  # type: ignore[index]
        finally:
            while self._workers:
                self._workers.pop().stop()

    def _hand_out(self) -> None:
        pending = len(self.waiting) + sum(worker.task is not None for worker in self._workers)
        while len(self._workers) < min(self._size, pending):
            self._workers.append(_Worker(max(1, cores() // self._size)))
        for worker in self._workers:
            while worker.task is None and self.waiting:
                self.waiting.remove(task := self._choose_for(worker))
                try:
                    worker.begin(task)
                except _NotPortable:
                    self._local.append(task)

    def _choose_for(self, worker: _Worker) -> Work:
        taken = {other.group for other in self._workers}
        return min(self.waiting, key=lambda t: (t.group != worker.group, t.group in taken))

    def _collect(self, worker: _Worker) -> None:
        task, answer, worker.task = worker.task, worker.answer(), None
        assert task is not None
        if isinstance(answer, _NotPortable):
            worker.data = None
            self._local.append(task)
            return
        if isinstance(answer, Failure) and answer.died:
            self._workers.remove(worker)
            worker.stop()
        task.done(answer)
