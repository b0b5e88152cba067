"""A data set, and what was prepared from it, as named tensors and back."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import dgl
import torch
from torch import Tensor

from hogzoo.core import Relation
from hogzoo.data import Dataset, Split
from hogzoo.data.on_disk import files_digest
from hogzoo.graph.bridge import csr_of, to_dgl
from hogzoo.kernels import CSR, SparseRows
from hogzoo.sampling import Problem
from hogzoo.saving.tensors import Tensors, bytes_of, under, with_prefix


def _pack_rows(rows: Tensor | SparseRows) -> dict[str, Tensor]:
    if isinstance(rows, Tensor) and not rows.is_sparse:
        return {"dense": rows}
    sparse = SparseRows.from_tensor(rows) if isinstance(rows, Tensor) else rows
    csr, width = sparse.csr, torch.tensor(sparse.csr.columns)
    return {"indptr": csr.indptr, "indices": csr.indices, "values": sparse.values, "width": width}


def _checked_csr(tensors: Tensors, columns: int) -> CSR:
    """Kernels check no bounds, so structure from a file is checked here."""
    indptr, indices = tensors["indptr"].long(), tensors["indices"].int()
    spans = indptr[0] == 0 and indptr[-1] == len(indices) and (indptr.diff() >= 0).all()
    if not spans or ((indices < 0) | (indices >= columns)).any():
        raise ValueError("a sparse matrix points outside itself")
    return CSR(indptr, indices, columns)


def _unpack_rows(tensors: Tensors) -> Tensor | SparseRows:
    if "dense" in tensors:
        return tensors["dense"]
    csr = _checked_csr(tensors, int(tensors["width"]))
    return SparseRows(csr, tensors["values"].reshape(csr.entries))


def pack_data(data: Dataset) -> dict[str, Tensor]:
    if data.on_disk:
        labelled = data.task.known(data.labels).nonzero()[:, 0]
        return {"labelled": labelled, "labels": data.labels[labelled]} | _pack_splits(data)
    tensors = {"edges": torch.stack(data.graph.edges()).int(), "labels": data.labels}
    for kind, fields in (("ndata", data.graph.ndata), ("edata", data.graph.edata)):
        tensors |= with_prefix(kind, dict(sorted(fields.items())))
    return tensors | _pack_splits(data) | with_prefix("features", _pack_rows(data.features))


def _pack_splits(data: Dataset) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for index, split in enumerate(data.splits):
        tensors |= with_prefix(f"split/{index}", split.parts())
        if split.arrival is not None:
            tensors[f"split/{index}/arrival"] = split.arrival
    return tensors


def unpack_splits(record: Mapping[str, Any], tensors: Tensors) -> tuple[Split, ...]:
    return tuple(Split(**under(f"split/{i}", tensors)) for i in range(record["splits"]))


def fingerprint(data: Dataset) -> str:
    """A checksum of the graph and its fields, the features, targets, splits and all names.

    Of features on disk it has only a sample.
    """
    if data.reference and data.reference.fingerprint:
        return data.reference.fingerprint
    digest = hashlib.sha256(json.dumps(name_maps(data)).encode())
    if data.on_disk:
        digest.update(files_digest(data).encode())
    for name, tensor in pack_data(data).items():
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(bytes_of(tensor))
    return digest.hexdigest()


def name_maps(data: Dataset) -> dict[str, list[str] | None]:
    ids, classes = data.node_ids, data.class_names
    types = {"edge_types": data.edge_types, "node_types": data.node_types}
    return {
        "ids": None if ids is None else list(ids),
        "classes": None if classes is None else list(classes),
    } | {kind: list(names) for kind, names in types.items() if names}


def describe_data(data: Dataset) -> dict[str, Any]:
    place = data.reference and asdict(data.reference) | {"folder": str(data.reference.folder)}
    return ({"reference": place} if place else {}) | {
        "name": data.name,
        "fingerprint": fingerprint(data),
        "nodes": data.num_nodes,
        "classes": data.num_classes,
        "splits": len(data.splits),
        "metric": data.metric,
        "notes": list(data.notes),
    }


def unpack_data(record: Mapping[str, Any], names: Mapping[str, Any], tensors: Tensors) -> Dataset:
    features = _unpack_rows(under("features", tensors))
    if isinstance(features, SparseRows):
        entries = torch.stack([features.csr.slot_rows, features.csr.indices.long()])
        features = torch.sparse_coo_tensor(
            entries, features.values, features.shape, check_invariants=True
        ).coalesce()
    if record["nodes"] != len(tensors["labels"]):
        raise ValueError(f"the graph does not have {record['nodes']} nodes")
    if not all(isinstance(text, str) for text in (record["name"], *record["notes"])):
        raise ValueError("the data's name and notes must be text")
    graph = dgl.graph(tuple(tensors["edges"].long()), num_nodes=record["nodes"])
    graph.ndata.update(under("ndata", tensors))
    graph.edata.update(under("edata", tensors))
    return Dataset(
        name=record["name"],
        graph=graph,
        features=features,
        labels=tensors["labels"],
        num_classes=record["classes"],
        splits=unpack_splits(record, tensors),
        metric=record["metric"],
        notes=tuple(record["notes"]),
        node_ids=names["ids"],
        class_names=None if names["classes"] is None else tuple(names["classes"]),
        encoding=names["encoding"],
        edge_types=tuple(names.get("edge_types", ())) or None,
        node_types=tuple(names.get("node_types", ())) or None,
    )


def pack_problem(problem: Problem) -> dict[str, Tensor]:
    """Stored, not rebuilt: weights are tied to these very edges and rows, and some are sampled."""
    tensors: dict[str, Tensor] = {}
    for name, relation in problem.relations.items():
        csr = csr_of(relation.graph)
        parts = {"indptr": csr.indptr, "indices": csr.indices, "weight": relation.weight}
        optional = {"adjacent": relation.adjacent, "types": relation.types}
        parts |= {key: values for key, values in optional.items() if values is not None}
        tensors |= with_prefix(f"relation/{name}", parts)
    for name in problem.needs.node_inputs:
        tensors |= with_prefix(f"input/{name}", _pack_rows(problem.inputs[name]))
    return tensors


def unpack_relation(name: str, note: str | None, nodes: int, tensors: Tensors) -> Relation:
    parts = under(f"relation/{name}", tensors)
    csr = _checked_csr(parts, nodes)
    edge_values = [parts[key] for key in ("weight", "adjacent", "types") if key in parts]
    if csr.rows != nodes or any(values.shape[-1] != csr.entries for values in edge_values):
        raise ValueError(f"the relation {name} does not fit the graph")
    return Relation(to_dgl(csr), parts["weight"], parts.get("adjacent"), note, parts.get("types"))


def unpack_input(name: str, nodes: int, tensors: Tensors) -> Tensor | SparseRows:
    rows = _unpack_rows(under(f"input/{name}", tensors))
    if rows.shape[0] != nodes:
        raise ValueError(f"the input {name} does not fit the graph")
    return rows
