import shutil

import dgl
import pytest
import torch

from hogzoo.data import list_datasets, load, pinned
from hogzoo.errors import DataError

# Nodes, undirected pairs without self-loops, features, classes.
PUBLISHED = {
    "texas": (183, 279, 1703, 5),
    "wisconsin": (251, 450, 1703, 5),
    "cornell-2020": (183, 277, 1703, 5),
    "cornell": (183, 277, 1703, 5),
    "film": (7600, 26659, 932, 5),
    "cora": (2708, 5278, 1433, 7),
    "citeseer": (3327, 4552, 3703, 6),
    "pubmed": (19717, 44324, 500, 3),
    "chameleon": (2277, 31371, 2325, 5),
    "squirrel": (5201, 198353, 2089, 5),
    "chameleon-filtered": (890, 8854, 2325, 5),
    "squirrel-filtered": (2223, 46998, 2089, 5),
    "minesweeper": (10000, 39402, 7, 2),
    "tolokers": (11758, 519000, 10, 2),
}
BINARY = {"minesweeper", "tolokers"}
BOTH_WAYS = {"cornell", "cora", "citeseer", "pubmed", *BINARY}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PUBLISHED)
def test_counts_match_the_published_ones(real_data, name, capsys):
    data = load(name)
    plain = dgl.remove_self_loop(data.graph)
    pairs = dgl.to_bidirected(plain).num_edges() // 2
    assert (data.num_nodes, pairs, data.num_features, data.num_classes) == PUBLISHED[name]
    assert (plain.num_edges() == 2 * pairs) == (name in BOTH_WAYS)
    assert not data.graph.is_multigraph
    assert (data.name, len(data.splits)) == (name, 10)
    assert data.metric == ("roc-auc" if name in BINARY else "accuracy")
    assert data.features.is_sparse == (name not in BINARY)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "reader", "folder"),
    [
        ("texas", "WebKB", "texas/raw"),
        ("wisconsin", "WebKB", "wisconsin/raw"),
        ("cornell-2020", "WebKB", "cornell/raw"),
        ("film", "Actor", "raw"),
        ("minesweeper", "HeterophilousGraphDataset", "minesweeper/raw"),
    ],
)
def test_agrees_with_pyg(real_data, name, reader, folder, tmp_path, monkeypatch, edge_set):
    reader = getattr(pytest.importorskip("benchmarks.pyg").datasets, reader)
    monkeypatch.setattr(reader, "download", lambda _: pytest.fail("PyG wants another file"))
    stem = name.removesuffix("-2020")
    (tmp_path / folder).mkdir(parents=True)
    for pattern in (f"*/new_data/{stem}/*", f"*/splits/{stem}_*", f"*/data/{stem}.npz"):
        for file in real_data.glob(pattern):
            shutil.copy(file, tmp_path / folder)
    expected = (reader(tmp_path) if name == "film" else reader(tmp_path, stem))[0]

    data = load(name)
    assert torch.equal(data.features.to_dense(), expected.x)
    assert torch.equal(data.labels, expected.y)
    assert edge_set(data.graph) == set(map(tuple, expected.edge_index.T.tolist()))
    for index, split in enumerate(data.splits):
        for part, nodes in split.parts().items():
            assert torch.equal(nodes, expected[f"{part}_mask"][:, index].nonzero()[:, 0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_planetoid_agrees_with_pyg(real_data, name, edge_set):
    if not (real_data / f"geom-gcn/data/ind.{name}.x").exists():
        pytest.skip("PyG reads two files that hogzoo does not need")
    io = pytest.importorskip("benchmarks.pyg").io
    expected = io.read_planetoid_data(str(real_data / "geom-gcn/data"), name)
    data = load(name)
    assert torch.equal(data.features.to_dense(), expected.x)
    assert torch.equal(data.labels, expected.y)
    without_loops = edge_set(dgl.remove_self_loop(data.graph))
    assert without_loops == set(map(tuple, expected.edge_index.T.tolist()))


def test_only_the_2020_cornell_copies_texas(real_data):
    texas, old = load("texas"), load("cornell-2020")
    assert torch.equal(old.labels, texas.labels)
    assert "Texas" in old.notes[0]
    assert not torch.equal(load("cornell").labels, texas.labels)


def test_fixed_splits_keep_their_partial_cover(real_data):
    def cover(name):
        return [sum(map(len, split.parts().values())) for split in load(name).splits]

    assert cover("cora") == [2485] * 10
    assert cover("citeseer") == [3327] * 4 + [2120] * 2 + [3327] * 4


def test_random_splits_can_replace_the_fixed_ones(real_data):
    split = load("cora", split_seed=0).splits[0]
    assert sum(map(len, split.parts().values())) == 2708


def test_every_checksum_belongs_to_a_pinned_origin():
    assert {path.split("/")[0] for path in pinned.checksums()} == set(pinned.ORIGINS)


def test_list_names_each_set_with_its_metric():
    metrics = {info.name: info.metric for info in list_datasets()}
    assert {*PUBLISHED, "demo", "roman-empire", "amazon-ratings", "ogbn-arxiv"} <= set(metrics)
    assert {name for name in metrics if metrics[name] == "roc-auc"} == {
        *BINARY,
        "questions",
        "ogbn-proteins",
    }


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("texsa", "Did you mean 'texas'"),
        ("Cora", "Did you mean 'cora'"),
        ("absent.npz", "no file or folder"),
        ("absent/folder", "no file or folder"),
        (__file__, "expected .*a folder in OGB's layout, or a folder of tables"),
        (3, "of type int"),
    ],
)
def test_wrong_sources_are_explained(source, message):
    with pytest.raises(DataError, match=message):
        load(source)
