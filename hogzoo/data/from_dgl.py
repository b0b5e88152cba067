"""A user's ``DGLGraph``, which is only read, or a file that DGL saved."""

from pathlib import Path

import dgl
import numpy as np
import torch
from torch import Tensor

from hogzoo.data.dataset import UNLABELLED
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.data.splits import splits_from_fields
from hogzoo.data.wording import NO_WEIGHTS, listed
from hogzoo.errors import DataError

MASK_KEYS = ("train_mask", "val_mask", "test_mask")


def read_graph(graph: dgl.DGLGraph, options: ReadOptions, name: str = "DGLGraph") -> RawData:
    if graph.is_block:
        raise DataError(f"{name}: this is a block. Pass the graph that it was sampled from.")
    if not graph.is_homogeneous:
        raise DataError(
            f"{name}: this graph has several node or edge types. "
            "Convert it with dgl.to_homogeneous."
        )
    fields = graph.ndata
    if "label" not in fields and options.needs_labels:
        raise DataError(
            f"{name}: missing ndata['label']. It has: {', '.join(fields) or 'no ndata'}."
        )
    count = graph.num_nodes()
    masks = {key: to_array(fields[key]).T for key in MASK_KEYS if key in fields}
    unused = [f"ndata[{key}]" for key in fields if key not in ("feat", "label", *MASK_KEYS)]
    unused += [f"edata[{key}]" for key in graph.edata]
    note = f"Not used: {listed(unused)}." + f" {NO_WEIGHTS}" * bool(graph.edata)
    sources, targets = graph.edges()
    return RawData(
        name=name,
        sources=to_array(sources),
        targets=to_array(targets),
        features=to_features(fields["feat"]) if "feat" in fields else None,
        labels=to_array(fields["label"]) if "label" in fields else np.full(count, UNLABELLED),
        splits=None if options.predicting else splits_from_fields(name, masks, MASK_KEYS, count),
        notes=(note,) if unused else (),
    )


def read_bin(path: Path, options: ReadOptions) -> RawData:
    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise DataError(f"{path} is truncated, or was not written by dgl.save_graphs.") from error
    if len(graphs) != 1:
        raise DataError(f"{path}: expected one graph, and there are {len(graphs)}.")
    return read_graph(graphs[0], options, str(path))


def to_features(tensor: Tensor) -> np.ndarray | Tensor:
    tensor = tensor.detach().cpu()
    return to_array(tensor) if tensor.layout == torch.strided else tensor.to_sparse_coo()


def to_array(tensor: Tensor) -> np.ndarray:
    # NumPy has no bfloat16.
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
