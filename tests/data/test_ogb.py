import gzip
import os
import shutil
import sys
from dataclasses import replace
from importlib.resources import files

import dgl
import numpy as np
import pytest
import torch

from hogzoo.data import UNLABELLED, load, ogb_folder, ogb_named, storage
from hogzoo.data.dataset import _ogb_evaluator
from hogzoo.errors import DataError

EDGES = np.array([[0, 1], [2, 1], [7, 3]])
FEATURES = np.arange(16).reshape(8, 2) / 4
LABELS = np.array([0, 1, 2, 0, 1, 2, 0, np.nan])
SPLIT = {"train": np.array([2, 0, 1]), "valid": np.array([3, 4, 5]), "test": np.array([6])}


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(f"{path}.csv.gz", rows, fmt="%g", delimiter=",")


def write_folder(folder):
    tables = {"edge": EDGES, "node-feat": FEATURES, "node-label": LABELS}
    for stem, rows in (tables | {"num-node-list": [8], "num-edge-list": [3]}).items():
        write_table(folder / "raw" / stem, rows)
    for part, nodes in SPLIT.items():
        write_table(folder / "split/time" / part, nodes)
    return folder


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def assert_is_the_example(data):
    assert torch.stack(data.graph.edges(), 1).tolist() == EDGES.tolist()
    assert data.features.tolist() == FEATURES.tolist()
    assert data.labels.tolist() == [0, 1, 2, 0, 1, 2, 0, UNLABELLED]
    parts = [nodes.tolist() for nodes in data.splits[0].parts().values()]
    assert parts == [[0, 1, 2], [3, 4, 5], [6]]


@pytest.fixture
def folder(tmp_path, folders):
    return write_folder(tmp_path / "ogbn_arxiv")


@pytest.fixture
def published(server, tmp_path, monkeypatch):
    """The example, zipped as OGB does, with OGB's address pointing at the local server."""
    write_folder(tmp_path / "upstream/arxiv")
    shutil.make_archive(tmp_path / "arxiv", "zip", tmp_path / "upstream")
    server.files["/arxiv.zip"] = (tmp_path / "arxiv.zip").read_bytes()
    details = ogb_named.published_details("ogbn-arxiv") | {"url": f"{server.url}/arxiv.zip"}
    monkeypatch.setattr(ogb_named, "published_details", lambda _: details)


def test_a_folder_is_read_quietly_and_left_alone(folder, capsys):
    before = snapshot(folder)
    data = load(folder)
    assert_is_the_example(data)
    assert data.name == folder.name
    assert snapshot(folder) == before
    assert capsys.readouterr() == ("", "")


def test_the_second_load_parses_nothing(folder, monkeypatch):
    load(folder)
    monkeypatch.setattr(ogb_folder, "_read_csv", lambda _: pytest.fail("parsed again"))
    assert_is_the_example(load(folder))


def test_an_edit_replaces_the_cached_copy(folder, folders):
    load(folder)
    write_table(folder / "raw/node-feat", FEATURES[::-1])
    os.utime(folder / "raw/node-feat.csv.gz", (1, 1))  # some file systems count whole seconds
    assert load(folder).features.tolist() == FEATURES[::-1].tolist()
    assert len(list(folders.cache.rglob("*.npz"))) == 1


def test_a_damaged_cached_copy_is_rebuilt(folder, folders):
    load(folder)
    (cached,) = folders.cache.rglob("*.npz")
    cached.write_bytes(cached.read_bytes()[:300])
    assert_is_the_example(load(folder))


NEEDS_SAFE_PICKLES = pytest.mark.skipif(torch.__version__ < "2.6", reason="reads split_dict.pt")


@NEEDS_SAFE_PICKLES
def test_the_binary_layout_with_a_saved_split(tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "split/random").mkdir(parents=True)
    sizes = {"num_nodes_list": [8], "num_edges_list": [3]}
    np.savez(tmp_path / "raw/data.npz", edge_index=EDGES.T, node_feat=FEATURES, **sizes)
    np.savez(tmp_path / "raw/node-label.npz", node_label=LABELS[:, None])
    torch.save(SPLIT, tmp_path / "split/random/split_dict.pt")
    assert_is_the_example(load(tmp_path))


def test_scores_come_from_ogbs_evaluator_and_equal_ours(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "ogb.nodeproppred", None)  # as if a PyG there were broken
    _ogb_evaluator.cache_clear()
    data = load(folder)
    outputs, nodes = torch.eye(3)[[0, 1, 0]], data.splits[0].val
    ours = replace(data, ogb_evaluator=None).score(outputs, nodes)
    assert data.score(outputs, nodes) == ours == 2 / 3
    evaluator = type(_ogb_evaluator(data.ogb_evaluator))
    assert evaluator.eval.__code__.co_filename.startswith(str(files("ogb")))
    monkeypatch.setattr(evaluator, "eval", lambda *_: {"acc": 0.125})
    assert data.score(outputs, nodes) == 0.125


@pytest.mark.parametrize(
    ("table", "rows", "message"),
    [
        ("raw/node-label", np.ones((8, 3)) * 2, "0, 1"),
        ("raw/node-feat", FEATURES[:5], "a row for each of 8 nodes"),
        ("raw/num-edge-list", [], "malformed"),
        ("raw/triplet-type-list", [0], "missing, truncated"),
        ("split/time/test", [8], "outside 0 to 7"),
        ("split/time/test", [7], "unlabelled node 7"),
    ],
)
def test_bad_tables_are_explained(folder, table, rows, message):
    write_table(folder / table, rows)
    with pytest.raises(DataError, match=message):
        load(folder)


def test_missing_and_truncated_tables_are_explained(folder):
    table = folder / "raw/node-feat.csv.gz"
    table.write_bytes(table.read_bytes()[:-12])
    with pytest.raises(DataError, match="truncated"):
        load(folder)
    table.unlink()
    assert load(folder).is_featureless
    (folder / "raw/edge.csv.gz").unlink()
    with pytest.raises(DataError, match="missing raw/edge"):
        load(folder)


def test_names_are_found_in_the_data_folder(folders):
    write_folder(folders.data / "ogbn_arxiv")
    write_folder(folders.data / "ogbn_products")
    before = snapshot(folders.data)
    assert_is_the_example(load("ogbn-arxiv"))
    products = load("ogbn-products")
    assert (products.name, products.graph.num_edges()) == ("ogbn-products", 6)
    assert snapshot(folders.data) == before


def test_offline_gives_ogbs_address(folders):
    with pytest.raises(DataError, match=r"snap\.stanford\.edu.*arxiv\.zip.*ogbn_arxiv"):
        load("ogbn-arxiv")


def test_downloads_once(published, server, folders, capsys):
    load("ogbn-arxiv")
    assert_is_the_example(load("ogbn-arxiv"))
    assert server.requests == ["/arxiv.zip"]
    assert sorted(os.listdir(folders.cache)) == ["ogbn_arxiv", "parsed"]
    assert capsys.readouterr().out == ""


def test_another_process_may_finish_the_download_first(published, folders, monkeypatch):
    download = storage.download

    def lose_the_race(*arguments, **options):
        download(*arguments, **options)
        write_folder(folders.cache / "ogbn_arxiv")

    monkeypatch.setattr(storage, "download", lose_the_race)
    assert_is_the_example(load("ogbn-arxiv"))


@pytest.mark.parametrize("cut", [False, True])
def test_a_bad_download_leaves_nothing(published, server, folders, cut):
    server.cut = cut
    server.files["/arxiv.zip"] = server.files["/arxiv.zip"][:-40]
    with pytest.raises(DataError, match=f"Unzip {server.url}"):
        load("ogbn-arxiv")
    assert list(folders.cache.iterdir()) == []


def test_proteins(folders):
    raw = write_folder(folders.data / "ogbn_proteins") / "raw"
    labels = np.stack([np.arange(8) % 2, np.arange(8) // 2 % 2], 1)
    tables = {"node-label": labels, "edge-feat": [[1, 2], [3, 6], [5, 5]], "node_species": range(8)}
    for stem, rows in tables.items():
        write_table(raw / stem, rows)
    write_table(raw.parent / "split/time/valid", [3, 4])
    write_table(raw.parent / "split/time/test", [5, 6, 7])
    (raw / "node-feat.csv.gz").unlink()
    before = snapshot(folders.data)
    for _ in "parsed", "cached":
        data = load("ogbn-proteins")
        assert (data.task.name, data.labels.tolist()) == ("multilabel", labels.tolist())
        assert data.features[:5].tolist() == [[1, 2], [2, 4], [3, 6], [5, 5], [0, 0]]
        graph = data.graph
        assert graph.edata["feat"][graph.edge_ids([2, 1], [1, 2])].tolist() == [[3, 6]] * 2
        assert graph.ndata["species"].tolist() == [*range(8)]
    assert load(raw.parent).metric == load("ogbn-proteins").metric == "roc-auc"
    assert snapshot(folders.data) == before


def test_a_folder_of_numbers_and_weights(tmp_path, folders):
    folder = write_folder(tmp_path / "prices")
    write_table(folder / "raw/node-label", np.arange(8) / 2 - 1)
    write_table(folder / "raw/edge_weight", [2, 3, 4])
    write_table(folder / "split/time/test", [6, 7])
    data = load(folder)
    assert (data.metric, data.labels[:2].tolist()) == ("r2", [-1, -0.5])
    assert data.graph.edata["weight"].tolist() == [2, 3, 4]


@pytest.mark.parametrize("binary", [False, pytest.param(True, marks=NEEDS_SAFE_PICKLES)])
def test_mag(folders, monkeypatch, binary):
    """OGB's own writer gives the layout."""
    from ogb.io import DatasetSaver

    writes, cites = ("author", "writes", "paper"), ("paper", "cites", "paper")
    monkeypatch.chdir(folders.cache)
    saver = DatasetSaver("ogbn-mag", is_hetero=True, version=2)
    saver.save_graph_list(
        [
            {
                "num_nodes_dict": {"author": 2, "paper": 8},
                "edge_index_dict": {writes: np.array([[1], [4]]), cites: EDGES.T},
                "node_feat_dict": {"paper": FEATURES},
                "edge_feat_dict": {writes: np.array([[9.0]])},
                "node_year": {"paper": np.arange(2001, 2009)[:, None]},
            }
        ]
    )
    saver.save_target_labels({"paper": LABELS[:, None]})
    saver.save_split({part: {"paper": ids} for part, ids in SPLIT.items()}, "time")
    folder = shutil.move(saver.dataset_dir, folders.data / "ogbn_mag")
    if not binary:
        write_typed_tables(folder, writes, cites)
    data = load("ogbn-mag")
    assert (data.node_types, data.edge_types) == (("author", "paper"), ("writes", "cites"))
    rows = torch.stack([*data.graph.edges(), data.graph.edata[dgl.ETYPE]], 1).tolist()
    assert rows == [[1, 6, 0], [2, 3, 1], [4, 3, 1], [9, 5, 1]]
    assert data.graph.edata["feat"].flatten().tolist() == [9, 0, 0, 0]
    assert data.features[[0, 3]].tolist() == [[0, 0, 1, 0], [0.5, 0.75, 0, 1]]
    assert data.labels.tolist() == [-1, -1, 0, 1, 2, 0, 1, 2, 0, -1]
    assert (data.splits[0].val.tolist(), data.node_ids[2]) == ([5, 6, 7], "paper:0")
    assert load("ogbn-mag", protocol="time:year").splits[0].train.tolist() == [2, 3, 4]


def write_typed_tables(folder, writes, cites):
    """The same graph as CSV files, as ogbn-mag is published."""
    shutil.rmtree(folder)
    tables = {
        "raw/node-feat/paper/node-feat": FEATURES,
        "raw/node-feat/paper/node_year": range(2001, 2009),
        "raw/node-label/paper/node-label": LABELS,
        f"raw/relations/{'___'.join(writes)}/edge-feat": [9],
        **{f"split/time/paper/{part}": ids for part, ids in SPLIT.items()},
    }
    for number, (relation, ends) in enumerate({writes: [[1, 4]], cites: EDGES}.items()):
        own = {"edge": ends, "num-edge-list": [len(ends)], "edge_reltype": [number] * len(ends)}
        tables |= {f"raw/relations/{'___'.join(relation)}/{k}": rows for k, rows in own.items()}
    for path, rows in tables.items():
        write_table(folder / path, rows)
    for path, text in {
        "raw/num-node-dict": "author,paper\n2,8\n",
        "raw/triplet-type-list": "author,writes,paper\npaper,cites,paper\n",
        "raw/nodetype-has-label": "author,paper\nFalse,True\n",
        "split/time/nodetype-has-split": "author,paper\nFalse,True\n",
    }.items():
        (folder / f"{path}.csv.gz").write_bytes(gzip.compress(text.encode()))
