import numpy as np
import pytest
import torch

import hogzoo
from hogzoo.data import on_disk
from hogzoo.disk import loops, structure
from hogzoo.disk.loops import IN
from hogzoo.errors import DataError, SettingError
from hogzoo.models import MODELS
from tests.disk import folders

NODES = torch.arange(300)


def in_edges(data):
    lists = data.graph.lists(IN)
    return {*zip(lists.ends.tolist(), np.arange(300).repeat(np.diff(lists.indptr)), strict=True)}


def assert_holds(data, made):
    assert in_edges(data) == {(u, v) for u, v in made.ends.T.tolist() if u != v}
    assert data.features[NODES].equal(torch.from_numpy(made.features.astype(np.float32)))
    for nodes, expected in zip(data.split(0).parts().values(), made.sets, strict=True):
        assert nodes.tolist() == sorted(expected)
        assert data.labels[nodes].tolist() == made.labels[nodes].tolist()
    assert (data.labels >= 0).sum() == 150


WRITERS = {
    "npy": folders.write_dgl,
    "csv and seeds": lambda *given: folders.write_dgl(*given, "csv", "seeds"),
    "ogb": folders.write_ogb,
    "compressed ogb": lambda *given: folders.write_ogb(*given, np.savez_compressed),
}


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "i1"])
@pytest.mark.parametrize("layout", WRITERS)
def test_each_layout_is_mapped_and_left_untouched(tmp_path, layout, dtype):
    made = folders.graph()
    made.features = np.asarray(made.features, dtype, order="F" if dtype == "f8" else "C")
    made.ends = np.asarray(made.ends, np.int32, order="F") if dtype == "f2" else made.ends
    before = sorted(WRITERS[layout](tmp_path, made).rglob("*"))
    assert_holds(data := hogzoo.load(tmp_path, on_disk=True), made)
    assert sorted(tmp_path.rglob("*")) == before
    whole = hogzoo.load(tmp_path)
    assert not whole.on_disk
    assert whole.labels.equal(data.labels)
    assert whole.features.to_dense().equal(data.features[NODES])


def test_size_decides_and_weights_keep_a_graph_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(on_disk, "LARGEST_READ_WHOLE", 1000)
    made = folders.graph()
    assert hogzoo.load(folders.write_dgl(tmp_path, made)).on_disk
    np.save(tmp_path / "w.npy", np.arange(1.0, 1 + made.ends.shape[1]))
    entry = {"domain": "edge", "name": "weight", "format": "numpy", "path": "w.npy"}
    folders.write_dgl(tmp_path, made, change=lambda given: given["feature_data"].append(entry))
    assert "weight" in hogzoo.load(tmp_path).graph.edata
    assert hogzoo.load(tmp_path, weight="none").on_disk
    with pytest.raises(SettingError, match="edge weights"):
        hogzoo.load(tmp_path, on_disk=True)


def test_several_types_are_read_into_memory(tmp_path):
    made = folders.graph()
    np.save(tmp_path / "writes.npy", [[0, 4], [7, 9]])

    def change(metadata):
        graph, writes = metadata["graph"], {"format": "numpy", "path": "writes.npy"}
        graph["nodes"] = [{"type": "author", "num": 5}, {"type": "paper", "num": 300}]
        graph["edges"][0]["type"] = "paper:cites:paper"
        graph["edges"].append(writes | {"type": "author:writes:paper"})
        sets = [metadata["tasks"][0][name] for name in ("train_set", "validation_set", "test_set")]
        for (entry,) in (metadata["feature_data"], *sets):
            entry["type"] = "paper"

    data = hogzoo.load(folders.write_dgl(tmp_path, made, change=change))
    assert data.node_types == ("author", "paper")
    assert data.graph.has_edges_between([0, 4], [12, 14]).all()
    assert (nodes := data.split(0).val - 5).tolist() == sorted(made.sets[1])
    assert data.labels[nodes + 5].tolist() == made.labels[nodes].tolist()
    with pytest.raises(SettingError, match="several types"):
        hogzoo.load(tmp_path, on_disk=True)


def test_rows_of_a_file_larger_than_memory_are_asked_for_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr("hogzoo.disk.features.total_memory", lambda: 1000)
    data = hogzoo.load(folders.write_ogb(tmp_path, made := folders.graph()), on_disk=True)
    assert data.features._is_paged
    mapping, start = data.features._mapped
    assert mapping[start : start + 48] == made.features[0].tobytes()
    assert_holds(data, made)


def test_torch_files_and_labels_among_the_features(tmp_path):
    made = folders.graph()
    torch.save(torch.from_numpy(made.features), tmp_path / "x.pt")
    np.save(tmp_path / "y.npy", made.labels)

    def change(metadata):
        metadata["feature_data"] = [
            {"domain": "node", "name": "label", "format": "numpy", "path": "y.npy"},
            {"domain": "node", "name": "feat", "format": "torch", "path": "x.pt"},
        ]
        for name in ("train_set", "validation_set", "test_set"):
            metadata["tasks"][0][name][0]["data"].pop()

    for mapped in (True, False):
        data = hogzoo.load(folders.write_dgl(tmp_path, made, change=change), on_disk=mapped)
        assert data.labels.tolist() == made.labels.tolist()
        assert data.split(0).val.tolist() == sorted(made.sets[1])
        assert data.features[NODES].equal(torch.from_numpy(made.features))


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_other_tasks_and_wild_columns_read_as_in_memory(tmp_path, task):
    made, rng = folders.graph(), np.random.default_rng(0)
    made.labels = rng.random(300) if task == "regression" else rng.integers(2, size=(300, 4))
    made.features[:, 3] *= 1e4
    folders.write_dgl(tmp_path / "data", made)
    memory, disk = (hogzoo.load(tmp_path / "data", on_disk=mapped) for mapped in (False, True))
    assert disk.task.name == task
    torch.testing.assert_close(disk.features[NODES], memory.features)
    settings = {"epochs": 1, "batch_size": 32, "device": "cpu"}
    settings |= MODELS["hog-plus"].Config.from_disk
    hogzoo.train("hog-plus", disk, out=tmp_path / "run", **settings)
    expected = hogzoo.train("hog-plus", memory, **settings).predict()
    torch.testing.assert_close(hogzoo.predict(tmp_path / "run").values, expected, atol=1e-3, rtol=0)


def test_structure_is_built_once_and_again_after_an_edit_or_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("HOGZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(structure, "SLOTS_AT_ONCE", 700)
    made, merge, calls = folders.graph(), loops.merge_keys, []
    folder = folders.write_dgl(tmp_path / "data", made)

    def interrupted_once(*given):
        calls.append(given)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return merge(*given)

    monkeypatch.setattr(loops, "merge_keys", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        hogzoo.load(folder, on_disk=True)
    assert_holds(hogzoo.load(folder, on_disk=True), made)
    built = len(calls)
    assert_holds(hogzoo.load(folder, on_disk=True), made)
    assert len(calls) == built

    (lists,) = (tmp_path / "cache").rglob("lists-300-directed")
    for damage in ((lists / "contents.json").unlink, lambda: (lists / "ends").write_bytes(b"1234")):
        damage()
        assert_holds(hogzoo.load(folder, on_disk=True), made)
    made.ends[:, 0] = 298, 299
    np.save(folder / "edges.npy", made.ends)
    assert_holds(hogzoo.load(folder, on_disk=True), made)
    assert not lists.exists()


def test_slots_past_two_to_the_31_are_read(tmp_path):
    from hogzoo.core import Needs
    from hogzoo.disk.relations import DiskNeighbours
    from hogzoo.graph import Neighbours
    from hogzoo.sampling.mapped import MappedProblem

    graph = hogzoo.load(folders.write_dgl(tmp_path, folders.graph()), on_disk=True).graph
    lists, skipped = graph.lists(), 2**32 + 5

    def drawn():
        relations = {"edges": DiskNeighbours(graph, Neighbours("sym"))}
        problem = MappedProblem(Needs(1), 300, {}, relations)
        sources, step = problem.step_into(NODES[:50], 3, np.random.default_rng(0))
        return sources, step["edges"].weight, problem.with_sources(NODES[:50])

    expected = drawn()
    ends = np.memmap(tmp_path / "holes", np.int32, "w+", shape=skipped + len(lists.ends))
    ends[skipped:] = lists.ends
    graph.lists = lambda *_: structure.Lists(lists.indptr + skipped, np.asarray(ends), lists.ways)
    torch.testing.assert_close(drawn(), expected)
    (tmp_path / "holes").unlink()


def _cut(path):
    path.write_bytes(path.read_bytes()[:500])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: np.save(f / "edges.npy", [[0], [300]]), "names node 300"),
        (lambda f: np.save(f / "edges.npy", np.zeros((5, 2), int)), r"shape \(2, edges\)"),
        (lambda f: np.save(f / "feat.npy", np.zeros((7, 2))), "7 rows for 300 nodes"),
        (lambda f: np.save(f / "test_set.npy", [-1]), "from 0 to 299"),
        (lambda f: np.save(f / "test_set-y.npy", [1]), "labels of shape"),
        (lambda f: _cut(f / "feat.npy"), "feat.npy is missing, truncated"),
        (lambda f: (f / "edges.npy").unlink(), "missing.*edges.npy"),
        (lambda f: (f / "metadata.yaml").write_text("graph: {}"), "graph.nodes is wrong"),
        (lambda f: (f / "metadata.yaml").write_text("a: ["), "Cannot read"),
    ],
)
def test_a_fault_is_named(tmp_path, spoil, message):
    spoil(folders.write_dgl(tmp_path, folders.graph()))
    with pytest.raises(DataError, match=message):
        hogzoo.load(tmp_path, on_disk=True)


def test_a_missing_value_is_named_when_it_is_read(tmp_path):
    made = folders.graph()
    made.features[17, 2] = np.nan
    data = hogzoo.load(folders.write_dgl(tmp_path, made), on_disk=True)
    with pytest.raises(DataError, match="node 17 are NaN"):
        data.features[NODES]
