"""A graph's neighbour lists, sorted once in bounded memory and then mapped."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NoReturn

import dgl
import numpy as np
import torch

from hogzoo.disk import loops
from hogzoo.disk.edges import EdgeList, Part
from hogzoo.disk.files import Append, Arrays, Cache, bar, scratch_file
from hogzoo.disk.loops import BOTH, IN, NODE_BITS, OUT
from hogzoo.errors import DataError, SettingError
from hogzoo.kernels.cpu.threads import ahead

SLOTS_AT_ONCE = 1 << 23
_BIN_BITS = 18
_MOST_THREADS = 4  # each holds a part
IN_MEMORY = "If the graph fits in memory, say --in-memory (on_disk=False)."


@dataclass(frozen=True, eq=False)
class Lists:
    """Each node's neighbours, and which way the edges to them go."""

    indptr: np.ndarray
    ends: np.ndarray
    ways: np.ndarray


def ranges(sizes: np.ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of ``sizes`` that each add up to about ``most``."""
    totals = np.cumsum(sizes, dtype=np.int64)
    cuts = np.searchsorted(totals, np.arange(most, totals[-1] if len(totals) else 0, most))
    return pairwise(np.unique([0, *cuts, len(sizes)]).tolist())


class DiskGraph:
    """Stands where a data set has its ``DGLGraph``. It has no self-loops, repeats or weights."""

    is_on_disk = True
    ndata: ClassVar[dict[str, Any]] = {}
    edata: ClassVar[dict[str, Any]] = {}

    def __init__(self, edges: EdgeList, nodes: int, undirected: bool = False) -> None:
        if not 0 < nodes < 1 << NODE_BITS:
            raise DataError(f"A graph has 1 to 2^{NODE_BITS} - 1 nodes, not {nodes:,}.")
        self._given, self._nodes = (edges, nodes, undirected), nodes
        self._cache = Cache(edges.stored.path)
        self._key = f"{nodes}-{'un' * undirected}directed"
        found = self.cached("lists", lambda append: _sort(edges, nodes, undirected, append))
        self._lists = {(BOTH, False, 0): Lists(found["indptr"], found["ends"], found["ways"])}
        self.degrees = {ways: found[f"degrees-{ways}"] for ways in (IN, OUT, BOTH)}
        self.digest = found["digest"].tobytes().hex()
        """A checksum of the structure, whatever the order or format of the file."""

    def __reduce__(self) -> Any:
        return DiskGraph, self._given

    def edges(self) -> NoReturn:
        raise SettingError(f"This needs the whole graph, which is on disk. {IN_MEMORY}")

    def local_var(self) -> "DiskGraph":
        return self

    def num_nodes(self) -> int:
        return self._nodes

    def num_edges(self) -> int:
        return self._edges

    @cached_property
    def _edges(self) -> int:
        return int(self.degrees[IN].sum(dtype=np.int64))

    @property
    def is_symmetric(self) -> bool:
        return self._edges == len(self.lists().ends)

    def read(self) -> dgl.DGLGraph:
        """The edges, in memory."""
        lists = self.lists(IN)
        targets = torch.arange(self._nodes).repeat_interleave(torch.tensor(np.diff(lists.indptr)))
        sources = torch.from_numpy(lists.ends.astype(np.int64))
        return dgl.graph((sources, targets), num_nodes=self._nodes)

    def cached(self, key: str, build: Callable[[Append], object]) -> Arrays:
        return self._cache.arrays(f"{key}-{self._key}", build)

    def in_parts(self, title: str) -> Iterator[tuple[int, int]]:
        """Ranges of all the nodes, with a progress bar."""
        with bar(title, self._nodes, "node") as progress:
            for first, last in ranges(self.degrees[BOTH] + 16, SLOTS_AT_ONCE):
                yield first, last
                progress.update(last - first)

    def lists(self, ways: int = BOTH, self_loops: bool = False, near: int = 0) -> Lists:
        """Neighbours by these ``ways``, in order of id, but those by the ways ``near`` first."""
        key = (BOTH if ways == BOTH or self.is_symmetric else ways), self_loops, near

        def build(append: Append) -> None:
            every, total = self.lists(), 0
            append("indptr", np.zeros(1, np.int64))
            for first, last in self.in_parts("Arranging edges"):
                rows = every.indptr[first : last + 1]
                ends, found = loops.arrange(rows, every.ends, every.ways, first, *key)
                sizes = self.degrees[ways][first:last] + self_loops
                append("indptr", total + sizes.cumsum(dtype=np.int64))
                append("ends", ends)
                append("ways", found)
                total += len(ends)

        if key not in self._lists:
            self._lists[key] = Lists(**self.cached("lists-{}-{:d}-{}".format(*key), build))
        return self._lists[key]


def _sort(edges: EdgeList, nodes: int, undirected: bool, append: Append) -> None:
    """Deal the edges into ranges of nodes, in a scratch file, and then sort each range."""
    shift = max((nodes - 1).bit_length() - _BIN_BITS, 0)
    counts = np.zeros(((nodes - 1) >> shift) + 1, np.int64)
    threads = min(torch.get_num_threads(), _MOST_THREADS)

    def counted(part: Part) -> tuple[np.ndarray, float]:
        loops.count_ends(*part[:2], shift, found := np.zeros_like(counts))
        return found, part[2]

    def dealt(part: Part) -> tuple[list[np.ndarray], float]:
        keys, bounds = loops.keys_by_bucket(*part[:2], shift, bucket_of, len(bins))
        return np.split(keys, bounds[1:-1]), part[2]

    def taken(bucket: int) -> tuple[int, np.ndarray]:
        keys = np.empty(sizes[bucket], np.int64)
        file.seek(starts[bucket])
        file.readinto(keys.data)  # type: ignore[attr-defined]
        file.truncate(starts[bucket])
        return bucket, keys

    def merged(given: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bucket, keys = given
        first, last = (min(bound << shift, nodes) for bound in bins[bucket])
        keys.sort()
        return loops.merge_keys(keys, first, last - first, BOTH * undirected)

    with bar("Sorting the edges, once", 3, "pass") as progress, scratch_file() as file:
        for found, share in ahead(counted, edges.parts(nodes), threads):
            counts += found
            progress.update(share)
        bins = list(ranges(counts + (2 << shift), SLOTS_AT_ONCE))
        sizes = np.array([counts[first:last].sum() for first, last in bins])
        bucket_of = np.repeat(np.arange(len(bins), dtype=np.int32), np.diff(bins).ravel())

        # The first bucket lies last, so that the file shrinks and the lists take over its pages.
        starts = 8 * (sizes.sum() - sizes.cumsum())
        places = starts.copy()
        for buckets, share in ahead(dealt, edges.parts(nodes), threads):
            for bucket, keys in enumerate(buckets):
                file.seek(places[bucket])
                places[bucket] += file.write(keys.data)
            progress.update(share)
        if (places != starts + 8 * sizes).any():
            raise DataError(f"{edges.stored} changed while it was being read.")

        append("indptr", np.zeros(1, np.int64))
        total, digests = 0, [hashlib.sha256() for _ in range(3)]
        for ends, ways, degrees in ahead(merged, map(taken, range(len(bins))), threads):
            indptr = total + degrees[BOTH - 1].cumsum(dtype=np.int64)
            parts = {"indptr": indptr, "ends": ends, "ways": ways}
            for (name, part), digest in zip(parts.items(), digests, strict=True):
                append(name, part)
                digest.update(part.data)
            for way, part in enumerate(degrees, 1):
                append(f"degrees-{way}", part)
            total += len(ends)
            progress.update(min(1 / len(bins), 3 - progress.n))
        append("digest", np.frombuffer(b"".join(d.digest() for d in digests), np.uint8))
