"""Small graphs, written in the layouts that stay on disk."""

import gzip
from types import SimpleNamespace

import numpy as np
import yaml


def graph(nodes=300, edges=1500, width=12, classes=3, seed=0):
    """With hubs, repeats, self-loops, edges both ways, twins and isolated nodes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=nodes)
    sources = rng.integers(nodes - 20, size=edges)
    targets = ((nodes - 20) * rng.random(edges) ** 3).astype(np.int64)
    leaves = np.arange(nodes - 20, nodes - 5)
    ends = np.stack(
        [np.r_[sources, targets[:99], leaves], np.r_[targets, sources[:99], leaves % 2]]
    )
    features = rng.normal(size=(nodes, width)) + np.eye(classes, width)[labels] * 2
    sets = np.split(rng.permutation(nodes)[: nodes // 2], [nodes // 4, nodes * 3 // 8])
    return SimpleNamespace(
        nodes=nodes, ends=ends, features=features.astype(np.float32), labels=labels, sets=sets
    )


def write_dgl(folder, made, edges="numpy", seeds="seed_nodes", change=lambda metadata: None):
    folder.mkdir(exist_ok=True)

    def saved(name, array):
        np.save(folder / f"{name}.npy", array)
        return {"format": "numpy", "path": f"{name}.npy"}

    def saved_as(name, array, key):
        return saved(name, array) | {"name": key}

    def labelled(name, ids):
        return [
            {
                "data": [
                    saved_as(name, ids, seeds),
                    saved_as(f"{name}-y", made.labels[ids], "labels"),
                ]
            }
        ]

    listed = saved("edges", made.ends)
    if edges == "csv":
        np.savetxt(folder / "edges.csv", made.ends.T, "%d", ",")
        listed = {"format": "csv", "path": "edges.csv"}
    names = "train_set", "validation_set", "test_set"
    metadata = {
        "dataset_name": "made",
        "graph": {"nodes": [{"num": made.nodes}], "edges": [listed]},
        "feature_data": [saved_as("feat", made.features, "feat") | {"domain": "node"}],
        "tasks": [
            {"name": "task"}
            | {n: labelled(n, ids) for n, ids in zip(names, made.sets, strict=True)}
        ],
    }
    change(metadata)
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return folder


def write_ogb(folder, made, save=np.savez):
    (folder / "raw").mkdir(parents=True)
    (folder / "split" / "time").mkdir(parents=True)
    sizes = {"num_nodes_list": [made.nodes], "num_edges_list": [made.ends.shape[1]]}
    save(folder / "raw" / "data.npz", edge_index=made.ends, node_feat=made.features, **sizes)
    labels, known = np.full((made.nodes, 1), np.nan, np.float32), np.concatenate(made.sets)
    labels[known, 0] = made.labels[known]
    save(folder / "raw" / "node-label.npz", node_label=labels)
    for name, ids in zip(("train", "valid", "test"), made.sets, strict=True):
        with gzip.open(folder / "split" / "time" / f"{name}.csv.gz", "wt") as file:
            np.savetxt(file, ids, "%d")
    return folder
