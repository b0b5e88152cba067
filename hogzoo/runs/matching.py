"""Which nodes and edges of another graph are those that a model was trained on."""

from dataclasses import replace

import dgl
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hogzoo.core.needs import WEIGHT
from hogzoo.data import Dataset
from hogzoo.data.inductive import with_fresh_structure
from hogzoo.data.merging import TIME
from hogzoo.data.node_ids import id_readings, respelled_ids
from hogzoo.data.structure import STRUCTURE_PARTS
from hogzoo.errors import DataError

NEW = -1
_NO_INPUTS = {dgl.NID, dgl.EID, TIME}
_ROWS_COMPARED = 1000


def pair_keys(sources: Tensor, destinations: Tensor, nodes: int) -> Tensor:
    keys = destinations.long() * nodes + sources
    return keys.masked_fill_((sources == NEW) | (destinations == NEW), NEW)


def _edge_keys(data: Dataset, rename: Tensor, nodes: int) -> np.ndarray:
    sources, destinations = data.graph.edges()
    return pair_keys(rename[sources], rename[destinations], nodes).numpy()


def _links(data: Dataset, rename: Tensor, nodes: int) -> np.ndarray:
    """Without loops or direction, which people add and drop to suit a model."""
    one, other = (rename[ends] for ends in data.graph.edges())
    return pair_keys(one.minimum(other), one.maximum(other), nodes)[one != other].numpy()


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """``np.isin``, many times faster on millions of integers."""
    ordered = np.sort(np.append(others, np.iinfo(others.dtype).max))
    return ordered[np.searchsorted(ordered, keys)] == keys


def same_ids(old: Dataset, new: Dataset) -> Tensor:
    """For each new node, the old node with its id, or ``NEW``."""
    if old.node_ids is None and new.node_ids is None:
        positions = torch.arange(new.num_nodes)
        return positions.masked_fill_(positions >= old.num_nodes, NEW)
    found = [torch.from_numpy(pd.Index(a).get_indexer(b)).long() for a, b in id_readings(old, new)]
    if len(found) == 1:
        return found[0]
    edges = _links(old, torch.arange(old.num_nodes), old.num_nodes)
    return max(found, key=lambda each: _among(edges, _links(new, each, old.num_nodes)).sum())


def same_nodes(old: Dataset, new: Dataset, origin: Tensor) -> Tensor:
    """``origin``, from :func:`same_ids`, without the matches that are an accident of numbering.

    An id that the user gave is the node. A position, or an id that only counts the rows, is the
    node unless both its edges and its features say otherwise.
    """
    by_position = old.node_ids is None or new.node_ids is None
    if not (by_position or (_counts_rows(old) and _counts_rows(new))):
        return origin
    nodes, is_known = old.num_nodes, origin != NEW
    edges, present = _links(old, torch.arange(nodes), nodes), np.zeros(nodes, bool)
    present[origin[is_known]] = True
    edges = edges[present[edges // nodes] & present[edges % nodes]]
    votes = np.where(_among(edges, _links(new, origin, nodes)), 1, -1)
    if votes.sum() < 0 and not _features_follow(old, new, origin):
        return torch.full_like(origin, NEW)
    if not by_position:
        return origin
    # Removing a node shifts the positions after it.
    ends = np.concatenate([edges // nodes, edges % nodes])
    keeps_edges = torch.from_numpy(np.bincount(ends, np.tile(votes, 2), nodes) >= 0)[origin]
    keeps_features = _unchanged(old, new, origin) & (not old.is_featureless)
    return origin.where(keeps_edges | keeps_features, NEW)


def _counts_rows(data: Dataset) -> bool:
    ids = data.listed_ids()
    return dgl.NID in data.graph.ndata or all(
        id_.isascii() and id_.isdigit() and len(id_) < 19 and int(id_) <= len(ids) for id_ in ids
    )


def _features_follow(old: Dataset, new: Dataset, origin: Tensor) -> bool:
    """Whether nodes are much nearer their own old features than another node's, drift aside."""
    known = (origin != NEW).nonzero()[:, 0]
    rows = known[
        torch.from_numpy(np.random.default_rng(0).permutation(len(known)))[:_ROWS_COMPARED]
    ]
    rows = rows[: max(2, 10**7 // old.num_features)]
    width = _own_width(old)
    before, after = (
        (part := data.features.index_select(0, at).to_dense()[:, :width]) - part.mean(0)
        for data, at in ((old, origin[rows]), (new, rows))
    )
    own, other = ((after - each).abs().sum() for each in (before, before.roll(1, 0)))
    return bool(2 * own < other)


def _own_width(data: Dataset) -> int:
    """The first features, which do not come from the edges."""
    appended = STRUCTURE_PARTS.get((data.encoding or {}).get("structure") or "", 0)
    return 0 if data.is_featureless else data.num_features - appended


def _unchanged(old: Dataset, new: Dataset, origin: Tensor) -> Tensor:
    """For each new node, whether it was in the old graph, with the same features."""
    is_same = origin != NEW
    if old.is_featureless:  # they follow from the edges and ids
        return is_same
    before, after = old.features.index_select(0, origin.clamp(min=0)), new.features
    if before.is_sparse != after.is_sparse:
        before, after = before.to_dense(), after.to_dense()
    difference, width = before - after, _own_width(old)
    if not difference.is_sparse:
        return is_same & (difference[:, :width].abs() <= 1e-6).all(1)
    rows, columns = (difference := difference.coalesce()).indices()
    return is_same.index_fill(
        0, rows[(difference.values().abs() > 1e-6) & (columns < width)], False
    )


def is_same_graph(old: Dataset, new: Dataset, origin: Tensor) -> bool:
    """Whether only the order of the rows differs."""
    before, after, nodes = old.graph, new.graph, old.num_nodes
    if (nodes, before.num_edges()) != (new.num_nodes, after.num_edges()) or (origin == NEW).any():
        return False

    edge_fields, node_fields = (set(each) - _NO_INPUTS for each in (before.edata, before.ndata))
    if not (edge_fields <= set(after.edata) and node_fields <= set(after.ndata)):
        return False

    def edges_of(data: Dataset, rename: Tensor) -> list[Tensor]:
        keys = torch.from_numpy(_edge_keys(data, rename, nodes))
        if not edge_fields:
            return [torch.from_numpy(np.sort(keys))]
        types = data.graph.edata.get(dgl.ETYPE, keys)
        order = torch.from_numpy(np.lexsort((types.numpy(), keys.numpy())))
        return [keys[order], *(data.graph.edata[name][order] for name in sorted(edge_fields))]

    pairs = [*zip(edges_of(old, torch.arange(nodes)), edges_of(new, origin), strict=True)]
    pairs += [(before.ndata[name][origin], after.ndata[name]) for name in node_fields]
    return all(_equal(*pair) for pair in pairs) and bool(_unchanged(old, new, origin).all())


def _equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool(((one == other) | (one.isnan() & other.isnan())).all())


def in_terms_of(old: Dataset, new: Dataset, weights_matter: bool, types_matter: bool) -> Dataset:
    """``new`` with only the weights, types and columns that ``old`` has, numbered as there."""
    if ids := respelled_ids(old, new):  # positions are hashed from the ids
        new = replace(with_fresh_structure(replace(new, node_ids=ids)), node_ids=new.node_ids)
    graph = new.graph.local_var()
    for kind, fields, before, key, known, names in (
        ("edge", graph.edata, old.graph.edata, dgl.ETYPE, old.edge_types, new.edge_types),
        ("node", graph.ndata, old.graph.ndata, dgl.NTYPE, old.node_types, new.node_types),
    ):
        for name in set(fields) - set(before):
            del fields[name]
        if not known or key not in before:
            continue
        numbers = torch.from_numpy(pd.Index(known).get_indexer(names or ())).long()
        if key in fields and (numbers[fields[key]] != NEW).all():
            fields[key] = numbers[fields[key]]
        elif types_matter and (key in fields or len(known) > 1):
            found = ", ".join(names or ()) or "none"
            raise DataError(
                f"The model was trained on the {kind} types {', '.join(known)}, and {new.name} has "
                f"{found}. Give the same types, or train again."
            )
        else:
            fields.pop(key, None)
    if weights_matter and WEIGHT in old.graph.edata and WEIGHT not in graph.edata:
        raise DataError(
            f"The model was trained on weighted edges, and those of {new.name} have no weights. "
            "Give them (--weight COL), or train again with --weight none."
        )
    edge_types = old.edge_types if dgl.ETYPE in graph.edata else None
    node_types = old.node_types if dgl.NTYPE in graph.ndata else None
    return replace(new, graph=graph, edge_types=edge_types, node_types=node_types)
