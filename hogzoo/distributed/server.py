"""One machine's DistDGL server. It starts empty, and its trainers fill its shared memory."""

import json
import os
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dgl._ffi.ndarray import empty_shared_mem
from dgl.distributed import KVServer, ServerState, kvstore
from dgl.distributed.graph_partition_book import (
    EdgePartitionPolicy,
    NodePartitionPolicy,
    PartitionPolicy,
    RangePartitionBook,
)
from dgl.distributed.rpc_server import start_server

NODES = "nodes"
SHARED_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Machine:
    """What a server and its trainers agree on."""

    part: int
    trainers: int
    """In the whole job."""
    prefix: str
    """Of this machine's shared memory."""
    addresses: list[str]
    """Each server's address and port, as DGL's ``ip_config`` has them."""
    counts: dict[str, list[int]]
    """For the nodes and for each relation's edges, how many each part has."""

    def policies(self) -> dict[str, PartitionPolicy]:
        def book(name: str) -> RangePartitionBook:
            edges = "_N", name, "_N"
            ranges = {"_N": _ranges(self.counts[NODES])}, {edges: _ranges(self.counts[name])}
            return RangePartitionBook(
                self.part, len(self.addresses), *ranges, {"_N": 0}, {edges: 0}
            )

        return {
            name: NodePartitionPolicy(book(name))
            if name == NODES
            else EdgePartitionPolicy(book(name), ("_N", name, "_N"))
            for name in self.counts
        }

    def ip_config(self) -> str:
        """A file that ends with this process."""
        with tempfile.TemporaryFile("w") as file:
            file.write("\n".join(self.addresses))
            return f"/proc/self/fd/{os.dup(file.fileno())}"

    def name_shared_memory(self) -> None:
        # DGL names it after the tensor alone, so two servers on one host would write over each
        # other.
        kvstore.empty_shared_mem = partial(_prefixed, self.prefix)

    def unlink_shared_memory(self) -> None:
        """It then lasts only as long as the processes that have mapped it, however they end."""
        for file in SHARED_MEMORY.glob(f"{self.prefix}*"):
            with suppress(FileNotFoundError):
                file.unlink()


def _prefixed(prefix: str, name: str, *arguments: Any) -> Any:
    return empty_shared_mem(prefix + name, *arguments)


def _ranges(counts: list[int]) -> np.ndarray:
    ends = np.cumsum(counts)
    return np.stack([ends - counts, ends], 1)


def serve(machine: Machine) -> None:
    def end_with_the_trainer() -> None:
        sys.stdin.read()
        machine.unlink_shared_memory()
        os._exit(0)

    (waiting := threading.Thread(target=end_with_the_trainer, daemon=True)).start()
    machine.name_shared_memory()
    ip_config = machine.ip_config()
    store = KVServer(machine.part, ip_config, 1, machine.trainers)
    for policy in machine.policies().values():
        store.add_part_policy(policy)
    print(flush=True)  # tells the trainer to connect
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    start_server(machine.part, ip_config, 1, machine.trainers, ServerState(store, None, None))
    waiting.join()


if __name__ == "__main__":
    serve(Machine(**json.loads(sys.argv[1])))
