"""The ids that DGL leaves on a subgraph or a converted heterograph, and matching nodes by them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dgl
import numpy as np

from hogzoo.data.dataset import Dataset

_FLOAT = re.compile(r"-?\d+\.0")


class _Ids(Sequence[str]):
    """``7`` or ``paper:7``, written out only when asked for."""

    def __init__(self, numbers: np.ndarray, kinds: Any = None, names: Sequence[str] = ()) -> None:
        self._numbers = numbers
        self._kinds = np.zeros(len(numbers), np.int8) if kinds is None else kinds
        self._prefixes = [f"{name}:" for name in names] or [""]

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        return f"{self._prefixes[self._kinds[index]]}{self._numbers[index]}"

    def __iter__(self) -> Iterator[str]:
        pairs = zip(self._kinds.tolist(), self._numbers.tolist(), strict=True)
        return (f"{self._prefixes[kind]}{number}" for kind, number in pairs)


def stored_ids(
    node_data: Mapping[str, np.ndarray], types: Sequence[str] | None, per_type: bool
) -> Sequence[str] | None:
    """From ``dgl.NID``; None where it is missing, repeats, or only counts from 0."""
    numbers, kinds = node_data.get(dgl.NID), node_data.get(dgl.NTYPE)
    if numbers is None or numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        return None
    numbers = numbers.astype(np.int64)
    if not per_type and len(np.unique(numbers)) == len(numbers):
        return None if (numbers == np.arange(len(numbers))).all() else _Ids(numbers)
    # After dgl.to_homogeneous, each type counts from 0.
    if kinds is None or not types or len(np.unique(numbers * len(types) + kinds)) < len(numbers):
        return None
    return _Ids(numbers, kinds, types)


def id_readings(old: Dataset, new: Dataset) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Ways to name the nodes of two graphs, of which the edges can tell the right one.

    A subgraph's ``dgl.NID`` holds positions in its parent, even if that has ids of its own.
    """
    yield old.listed_ids(), respelled_ids(old, new) or new.listed_ids()
    if dgl.NID in new.graph.ndata:
        for positions in _positions(new):
            yield old.listed_ids(), positions
    if dgl.NID in old.graph.ndata:
        for positions in _positions(old):
            yield positions, new.listed_ids()


def respelled_ids(old: Dataset, new: Dataset) -> list[str] | None:
    """The new ids as the old are written, if only one export wrote 7 as ``7.0``."""
    firsts = [data.node_ids[0] if data.node_ids else "" for data in (old, new)]
    was_float, is_float = (bool(_FLOAT.fullmatch(id_)) for id_ in firsts)
    if was_float == is_float:
        return None
    spellings = {id_.removesuffix(".0"): id_ for id_ in old.listed_ids()}
    ids = [spellings.get(id_.removesuffix(".0"), id_) for id_ in new.listed_ids()]
    return ids if len(spellings) == old.num_nodes and len({*ids}) == len(ids) else None


def _positions(data: Dataset) -> Iterator[Sequence[str]]:
    if data.node_ids is not None:
        yield [*_Ids(np.arange(data.num_nodes))]
    if data.node_types:
        kinds = data.graph.ndata[dgl.NTYPE].numpy()
        if (np.diff(kinds) >= 0).all():
            yield [*_Ids(np.arange(len(kinds)) - kinds.searchsorted(kinds), kinds, data.node_types)]
