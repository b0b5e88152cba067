"""Starting DistDGL's servers, connecting to them, and the tables that they hold."""

import atexit
import io
import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from functools import partial
from ipaddress import ip_address
from math import prod
from typing import Any

import dgl
import psutil
import torch
from dgl.distributed import DistEmbedding, DistTensor, dist_context, kvstore, role, rpc
from torch import Tensor

from hogzoo.data.partitioned import PartitionFolder, machines
from hogzoo.distributed.server import NODES, SHARED_MEMORY, Machine
from hogzoo.distributed.watch import Watch
from hogzoo.errors import SettingError, TrainingError
from hogzoo.kernels.memory import gigabytes
from hogzoo.training.processes import Processes, own_address

# The server and the client each hold further copies of an answer.
_BYTES_AT_ONCE = 1 << 23


def _unfilled(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Never written, so the server's copy of it into shared memory needs no second part."""
    return torch.empty(shape, dtype=dtype)


class Cluster:
    """Every method but ``pull`` is for all processes to call together."""

    def __init__(self, folder: PartitionFolder, relations: Mapping[str, list[int]]) -> None:
        """``relations`` has how many edges each part holds. Nothing starts until ``running``."""
        self.folder, self.processes = folder, Processes.current()
        _require_suited(folder, self.processes)
        self.processes.require_same("partitions", folder.record["checksums"])
        part, address = int(os.environ["GROUP_RANK"]), own_address()
        with socket.create_server((address, 0)) as free:
            mine = part, f"{address} {free.getsockname()[1]}", f"hogzoo-{secrets.token_hex(8)}-"
        everyone = self.processes.gather(mine)
        self.homes = [each[0] for each in everyone]
        """Each process's part."""
        firsts = [everyone[self.homes.index(each)] for each in range(folder.parts)]
        addresses = [first[1] for first in firsts]
        if len({ip_address(each.split()[0]).is_loopback for each in addresses}) > 1:
            raise SettingError(
                f"On one machine {os.environ['MASTER_ADDR']} means a loopback address, which the "
                "others cannot reach. Give --master-addr as the address that they use."
            )
        counts = {NODES: folder.node_counts, **relations}
        self.machine = Machine(part, self.processes.size, firsts[part][2], addresses, counts)
        self._is_first_here = self.homes.index(part) == self.processes.rank
        self._policies = self.machine.policies()
        self._tables: dict[str, DistTensor] = {}
        self._server: subprocess.Popen[bytes] | None = None
        self._is_connected = False
        self._lock = threading.Lock()  # DGL matches no answer to its request

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._is_first_here:
            module = "hogzoo.distributed.server"
            command = sys.executable, "-m", module, json.dumps(asdict(self.machine))
            self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        error = None
        try:
            watch = Watch(lambda: not self._server or self._server.poll() is None, self._stop)
            try:
                self._connect()
                yield
            except BaseException as caught:
                error = caught
                raise
            finally:
                watch.leave(error)
                self._disconnect()
        finally:
            self._stop()

    def _connect(self) -> None:
        if self._server and self._server.stdout:
            self._server.stdout.readline()
        self.processes.gather(None)
        self.machine.name_shared_memory()
        ip_config, os.environ["DGL_DIST_MODE"] = self.machine.ip_config(), "distributed"
        handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
        logging.getLogger("dgl-distributed-socket").setLevel(logging.ERROR)  # idle interfaces
        # The steps of DGL's ``initialize``, which would tell the machine from its address alone.
        with redirect_stdout(io.StringIO()):
            rpc.reset()
            dgl.distributed.connect_to_server(ip_config, 1)
        atexit.unregister(dist_context.exit_client)
        rpc.set_machine_id(self.machine.part)
        role.init_role("default")
        kvstore.init_kvstore(ip_config, 1, "default")
        self._is_connected = True
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)  # DGL's own ends the process as if all were well

    def _disconnect(self) -> None:
        with self._lock, redirect_stdout(io.StringIO()):
            if self._is_connected:
                self._is_connected = False
                dist_context.exit_client()
            self._tables.clear()

    def _stop(self) -> None:
        if self._server:
            self._server.kill()
            self._server.communicate()
        self.machine.unlink_shared_memory()

    def table(self, name: str, relation: str = NODES) -> DistTensor:
        """A file of each part, with a row for each node or for each of a relation's edges."""
        if name not in self._tables:
            table = self._created(name, self.folder.shape(name), self.folder.dtype(name), relation)
            fill = partial(self.folder.read, self.machine.part, name, table.local_partition)
            self.processes.each(fill if self._is_first_here else lambda: None)
        return self._tables[name]

    def embedding(self, name: str, relation: str) -> DistEmbedding:
        """A learned number for each edge, which its owner has yet to write."""
        shape = sum(self.machine.counts[relation]), 1
        if name not in self._tables:
            self._created(name, shape, torch.float32, relation)
        return DistEmbedding(*shape, name, part_policy=self._policies[relation])

    def _created(
        self, name: str, shape: tuple[int, ...], dtype: torch.dtype, relation: str
    ) -> DistTensor:
        rows = self.machine.counts[relation][self.machine.part]
        self.processes.each(lambda: _require_shared(rows * prod(shape[1:]) * dtype.itemsize))
        with self._lock:
            policy = self._policies[relation]
            self._tables[name] = DistTensor(shape, dtype, name, _unfilled, policy, persistent=True)
        self.machine.unlink_shared_memory()
        return self._tables[name]

    def pull(self, name: str, ids: Tensor) -> Tensor:
        with self.connection():
            table = self._tables[name]
            rows = torch.empty(len(ids), *table.shape[1:], dtype=table.dtype)
            count = max(1, _BYTES_AT_ONCE // (prod(table.shape[1:]) * table.dtype.itemsize))
            for first in range(0, len(ids), count):
                rows[first : first + count] = table[ids[first : first + count].contiguous()]
            return rows

    @contextmanager
    def connection(self) -> Iterator[Any]:
        with self._lock:
            if not self._is_connected:
                raise TrainingError(
                    "The servers that held this graph have ended with the training. "
                    "Save the run, and open it on one machine."
                )
            yield


def _require_suited(folder: PartitionFolder, processes: Processes) -> None:
    if processes.size == 1:
        raise SettingError("Initialise torch.distributed before training on several machines.")
    if machines() != folder.parts:
        raise SettingError(
            f"{folder.path} has {folder.parts} parts, and this job has {machines()} machines. "
            f"Use --nnodes {folder.parts}, or partition again with --parts {machines()}."
        )
    if sys.platform != "linux" or dgl.__version__.startswith(("1.", "2.0")):
        raise SettingError("Training on a partition needs Linux, and DGL 2.1 or later.")


def _require_shared(size: int) -> None:
    # Writing past its end would kill the server without a word.
    if size > (
        free := min(shutil.disk_usage(SHARED_MEMORY).free, psutil.virtual_memory().available)
    ):
        raise SettingError(
            f"A part needs {gigabytes(size)} more in {SHARED_MEMORY}, which has {gigabytes(free)} "
            "free. Make that larger (in Docker, with --shm-size), or use more machines."
        )
