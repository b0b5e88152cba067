import json
from dataclasses import replace

import dgl
import pytest
import torch
from click.testing import CliRunner

import hogzoo
from hogzoo.cli.main import main
from hogzoo.data.partitioned import PartitionFolder
from hogzoo.errors import DataError, RunError, SettingError
from hogzoo.saving.graphs import fingerprint


@pytest.fixture(scope="module")
def data():
    made = hogzoo.generate(200, 3, 0.7, 6, 8, directed=True, num_splits=2)
    made.graph.edata["weight"] = torch.linspace(1, 2, made.graph.num_edges())
    made.graph.edata["km/h"] = torch.arange(made.graph.num_edges()).double()
    ids = tuple(f"n{at}" for at in range(200))
    return replace(made, node_ids=ids, features=made.features.relu().to_sparse())


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    return hogzoo.partition(data, 3, tmp_path_factory.mktemp("parts"))


def test_dgl_reads_each_part(data, folder):
    order, nodes, edges = PartitionFolder(folder).nodes["places"].argsort(), [], set()
    for part in range(3):
        graph, ndata, *_ = dgl.distributed.load_partition(str(folder / "graph.json"), part)
        ids = order[graph.ndata[dgl.NID]]
        nodes.append(own := ids[graph.ndata["inner_node"].bool()])
        assert torch.equal(ndata["_N/feat"], data.features.to_dense()[own])
        edges |= set(zip(*(ids[end].tolist() for end in graph.edges()), strict=True))
    assert sorted(torch.cat(nodes).tolist()) == list(range(200))
    assert edges == set(zip(*(end.tolist() for end in data.graph.edges()), strict=True))


def test_one_machine_reads_the_data_that_was_partitioned(data, folder):
    assert fingerprint(hogzoo.load(folder)) == fingerprint(data)
    assert PartitionFolder(folder).record["fingerprint"] == fingerprint(data)


def test_the_command_writes_only_into_a_new_folder(tmp_path):
    command = ["partition", "--parts", "2", "--model", "sage", "--out", str(tmp_path / "parts")]
    assert "Wrote 2 parts" in CliRunner().invoke(main, command).output
    assert json.loads((tmp_path / "parts" / "graph.json").read_text())["num_parts"] == 2
    with pytest.raises(RunError, match="not empty"):
        hogzoo.partition("demo", 2, tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parts": 0}, "number of parts"),
        ({"parts": 5000}, "Ask for fewer"),
        ({"parts": 150}, "Ask for fewer"),
        ({"parts": 2, "models": "linkx"}, "for each node"),
        ({"parts": 2, "models": "gread"}, "on blocks"),
        ({"parts": 2, "models": "cpgnn-mlp"}, "warms up"),
    ],
)
def test_a_refusal_leaves_nothing(data, tmp_path, options, cause):
    with pytest.raises(hogzoo.HogzooError, match=cause):
        hogzoo.partition(data, out=tmp_path / "parts", **options)
    assert not list(tmp_path.iterdir())


def test_a_changed_part_is_named(data, tmp_path):
    file = hogzoo.partition(data, 2, tmp_path, models="mlp") / "part1" / "node_feat.dgl"
    file.write_bytes(file.read_bytes()[:-4] + b"hog!")
    with pytest.raises(DataError, match=r"part1/node_feat\.dgl is missing, damaged"):
        hogzoo.load(tmp_path)


@pytest.mark.parametrize(
    ("model", "reading", "options", "cause"),
    [
        ("hog-gcn", {}, {"k": 3}, "k=3.*Partition again with --model hog-gcn"),
        ("sage", {}, {"batch_size": 0}, "cannot be full-batch"),
        ("sage", {"split_seed": 1}, {}, "its own splits"),
    ],
)
def test_what_the_folder_cannot_serve_is_refused(
    folder, monkeypatch, model, reading, options, cause
):
    monkeypatch.setenv("GROUP_WORLD_SIZE", "3")
    with pytest.raises(SettingError, match=cause):
        hogzoo.train(model, hogzoo.load(folder, **reading), **options)
