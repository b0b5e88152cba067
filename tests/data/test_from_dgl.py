import dgl
import pytest
import torch

from hogzoo.data import UNLABELLED, load
from hogzoo.data.node_ids import id_readings
from hogzoo.errors import DataError

IDS = torch.arange(12)
LABELS = IDS % 3
MASKS = {"train_mask": IDS < 6, "val_mask": (IDS >= 6) & (IDS < 9), "test_mask": IDS >= 9}
NO_MASKS = dict.fromkeys(MASKS)


def make(idtype=torch.int64, **changes):
    graph = dgl.graph(([3, 0, 0, 2], [1, 1, 1, 2]), num_nodes=12, idtype=idtype)
    fields = {"feat": torch.eye(12), "label": LABELS.clone(), **MASKS, **changes}
    graph.ndata.update({key: value for key, value in fields.items() if value is not None})
    return graph


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_direction_and_loops_stay_and_repeats_merge(idtype, edge_set):
    graph = load(make(idtype)).graph
    assert edge_set(graph) == {(3, 1), (0, 1), (2, 2)}
    assert (graph.num_edges(), graph.idtype, len(graph.ndata)) == (3, torch.int64, 0)


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
)
def test_features_become_float32(dtype):
    assert torch.equal(load(make(feat=torch.eye(12).to(dtype))).features, torch.eye(12))


def test_only_wide_and_mostly_zero_features_become_sparse():
    words = torch.eye(12, 200)
    features = load(make(feat=words)).features
    assert features.is_sparse
    assert torch.equal(features.to_dense(), words)
    assert not load(make(feat=words + 1)).features.is_sparse


def test_sparse_one_column_and_trainable_features():
    assert torch.equal(
        load(make(feat=torch.eye(12).to_sparse())).features.to_dense(), torch.eye(12)
    )
    assert load(make(feat=IDS)).features.shape == (12, 1)
    assert not load(make(feat=torch.eye(12).requires_grad_())).features.requires_grad


@pytest.mark.parametrize("labels", [LABELS[:, None], LABELS.float(), LABELS.to(torch.uint8)])
def test_label_forms(labels):
    assert torch.equal(load(make(label=labels)).labels, LABELS)


def test_unlabelled_nodes_are_in_no_split_and_the_graph_is_untouched():
    labels = LABELS.double()
    labels[:2] = torch.tensor([float("nan"), -100])
    graph = make(label=labels, **NO_MASKS)
    data = load(graph)
    assert data.labels[:3].tolist() == [UNLABELLED, UNLABELLED, 2]
    assert sorted(torch.cat([*data.splits[0].parts().values()]).tolist()) == list(range(2, 12))
    assert (set(graph.ndata), graph.num_edges()) == ({"feat", "label"}, 4)
    assert graph.ndata["label"][0].isnan()
    assert graph.ndata["label"][1] == -100


def test_later_changes_to_the_graph_do_not_reach_the_data():
    graph = make(year=IDS.clone(), label=IDS / 7.0)
    graph.edata["cost"] = torch.ones(4)
    data = load(graph)
    for values in graph.ndata["feat"], graph.ndata["year"], graph.ndata["label"]:
        values += 7
    graph.edata["cost"] += 7
    assert (data.features.max(), data.graph.ndata["year"][0], data.labels[0]) == (1, 0, 0)
    assert data.graph.edata["cost"].max() == 1


def test_masks_may_hold_several_splits():
    columns = {key: torch.stack([mask, mask.flip(0)], 1).byte() for key, mask in MASKS.items()}
    first, second = load(make(**columns)).splits
    assert (first.test.tolist(), second.test.tolist()) == ([9, 10, 11], [0, 1, 2])


def test_the_test_set_may_be_empty():
    assert len(load(make(test_mask=IDS < 0)).splits[0].test) == 0


def test_test_labels_change_nothing_else():
    scrambled = load(make(label=torch.where(IDS >= 9, 0, LABELS))).to_dgl().ndata
    for key, value in load(make()).to_dgl().ndata.items():
        rows = slice(9) if key == "label" else slice(None)
        assert torch.equal(scrambled[key][rows], value[rows])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": None}, r"missing ndata\['label'\]"),
        ({"feat": 1 / (IDS - 4.0)}, "features of node 4 are NaN, infinite"),
        ({"feat": torch.eye(12, 200).index_fill(0, IDS[7], torch.nan)}, "features of node 7"),
        ({"feat": torch.eye(12, dtype=torch.float64) * 1e300}, "too large for float32"),
        ({"feat": torch.ones(12, 2, 2)}, r"not shape \(12, 2, 2\)"),
        ({"feat": torch.ones(12, 0)}, "at least one column"),
        ({"label": torch.eye(12)}, "one-hot"),
        ({"label": LABELS * 0 + 1}, "at least two classes"),
        ({"label": LABELS * 0 - 1, **NO_MASKS}, "no node has a label"),
        ({"label": LABELS - 1}, "train set of split 0 includes unlabelled node 0"),
        ({"test_mask": IDS >= 8}, "overlaps another set, at node 8"),
        ({"val_mask": None}, "missing val_mask"),
        ({"train_mask": IDS < 0}, "train set of split 0 is empty"),
        ({"val_mask": IDS < 0}, "val set of split 0 is empty"),
        ({"train_mask": IDS}, "only true and false"),
        ({"train_mask": torch.zeros(12, 2)}, "different numbers of splits"),
    ],
)
def test_bad_fields_are_explained(changes, message):
    with pytest.raises(DataError, match=message):
        load(make(**changes))


def test_a_block_is_refused():
    with pytest.raises(DataError, match="block"):
        load(dgl.to_block(make()))


@pytest.mark.parametrize("form", ["csc", "csr"])
def test_a_graph_held_in_one_format(form, edge_set):
    assert edge_set(load(make().formats(form)).graph) == {(3, 1), (0, 1), (2, 2)}


def test_arrays_under_other_common_keys():
    others = {"x": torch.eye(12), "y": LABELS, "valid_mask": MASKS["val_mask"]}
    data = load(make(feat=None, label=None, val_mask=None, **others))
    assert torch.equal(data.features, torch.eye(12))
    assert torch.equal(data.labels, LABELS)
    assert (data.splits[0].val.tolist(), dict(data.graph.ndata)) == ([6, 7, 8], {})


def test_an_unused_matrix_is_not_passed_over():
    graph = make(feat=None, label=None, emb=torch.eye(12), topic=LABELS)
    with pytest.raises(DataError, match="no features, but there is a matrix 'emb'"):
        load(graph, label="topic")
    assert torch.equal(load(graph, label="topic", features="emb").features, torch.eye(12))
    data = load(graph, label="topic", features="none")
    assert (data.is_featureless, set(data.graph.ndata)) == (True, {"emb"})


def test_own_data_stays_with_its_nodes_and_edges_but_answers_never_do():
    answers = {"labels": LABELS, "soft_label": torch.rand(12, 3), "stopping_mask": IDS > 3}
    graph = dgl.remove_edges(make(pe=torch.rand(12, 2, 2), year=IDS.int(), **answers), 1)
    graph.edata.update({"w": torch.tensor([3.0, 0, 2]), "etype": torch.tensor([7, 7, 4])})
    data = load(graph)
    assert set(data.graph.ndata) == {"pe", "year"}
    for key, values in data.graph.ndata.items():
        torch.testing.assert_close(values, graph.ndata[key], rtol=0, atol=0)
    edata = data.graph.edata
    assert edata["w"].tolist() == data.graph.edges()[0].tolist()
    assert (edata["etype"].tolist(), edata[dgl.ETYPE].tolist()) == ([7, 4, 7], [1, 0, 1])
    assert (data.edge_types, "weight" in edata) == (("4", "7"), False)
    assert load(graph, weight="w").graph.edata["weight"].tolist() == [0, 2, 3]


def shop(users=6):
    graph = dgl.heterograph(
        {
            ("user", "buys", "item"): ([0, 1, 5], [0, 1, 1]),
            ("user", "rates", "item"): ([0], [0]),
            ("visit", "by", "user"): ([0], [2]),
        },
        {"item": 2, "user": users, "visit": 1},
    )
    graph.nodes["item"].data["feat"] = torch.tensor([[1.0, 2], [3, 4]])
    graph.nodes["user"].data.update({"x": torch.arange(users) + 5, "label": IDS[:users] % 2})
    graph.edges["rates"].data["weight"] = torch.tensor([4.0])
    return graph


def test_a_heterograph_is_numbered_as_dgl_numbers_it(tmp_path):
    dgl.save_graphs(str(tmp_path / "g.bin"), [shop()])
    theirs = dgl.to_homogeneous(shop())
    for data in load(shop()), load(tmp_path / "g.bin"):
        ours = data.graph
        found, wanted = (
            sorted(torch.stack([*g.edges(), g.edata[dgl.ETYPE]], 1).tolist())
            for g in (ours, theirs)
        )
        assert found == wanted
        for key in dgl.NTYPE, dgl.NID:
            assert torch.equal(ours.ndata[key], theirs.ndata[key])
        assert data.edge_types == ("buys", "rates", "by")
        assert ours.edata["weight"].tolist() == [1, 4, 1, 1, 1]
        assert data.labels.tolist() == [-1, -1, 0, 1, 0, 1, 0, 1, -1]
        rows = [[3, 4, 0, 1, 0, 0], [0, 0, 5, 0, 1, 0], [0, 0, 0, 0, 0, 1]]
        assert data.features[[1, 2, 8]].tolist() == rows


def test_a_grown_heterograph_keeps_its_ids():
    before, after = load(shop()).listed_ids(), load(shop(8)).listed_ids()
    assert (before[2], before[8], after[10]) == ("user:0", "visit:0", "visit:0")
    assert set(after) - set(before) == {"user:6", "user:7"}


def flattened(users=6):
    graph = dgl.to_homogeneous(shop(users))
    graph.ndata["label"] = torch.arange(graph.num_nodes()) % 2
    return graph


def test_ids_come_from_dgls_own():
    assert load(make()).node_ids is None
    assert load(make(**NO_MASKS).subgraph(IDS.flip(0)[:9])).listed_ids()[:2] == ["11", "10"]
    assert load(flattened()).listed_ids()[1:4] == ["0:1", "1:0", "1:1"]
    assert load(flattened()).edge_types == ("0", "1", "2")
    part = make(**NO_MASKS).subgraph(IDS[3:])
    assert load(dgl.batch([part, part])).node_ids is None


def test_a_subgraph_can_be_matched_to_its_parent_whatever_ids_that_has():
    keep = torch.tensor([8, 7, 5, 4, 3, 2])
    for parent in make(**NO_MASKS).subgraph(IDS.flip(0)), flattened():
        readings = id_readings(load(parent.subgraph(keep)), load(parent))
        assert keep.tolist() in [[new.index(i) for i in old if i in new] for old, new in readings]


class Karate(dgl.data.DGLDataset):
    def __init__(self, *graphs):
        self.graphs = graphs
        super().__init__("cora")

    def process(self):
        pass

    def __getitem__(self, index):
        return self.graphs[index]

    def __len__(self):
        return len(self.graphs)


def test_a_dgl_dataset():
    data = load(Karate(make()))
    assert (data.name, data.splits[0].val.tolist()) == ("Karate", [6, 7, 8])
    split = load(Karate(make(val_mask=None))).splits[0]
    assert (len(split.val), sorted([*split.train, *split.val])) == (2, [*range(6)])
    with pytest.raises(DataError, match="one graph, and there are 2"):
        load(Karate(make(), make()))


def test_labels_and_a_split_kept_beside_the_graph_as_ogb_keeps_them():
    dataset = Karate((make(label=None, **NO_MASKS), LABELS[:, None]))
    dataset.get_idx_split = lambda: {"train": IDS[4:], "valid": IDS[1:4], "test": IDS[:1]}
    data = load(dataset)
    assert (data.labels.tolist(), data.splits[0].val.tolist()) == (LABELS.tolist(), [1, 2, 3])


def test_pyg(edge_set):
    pyg = pytest.importorskip("benchmarks.pyg").data
    ends = torch.stack([IDS, IDS.roll(1)])  # as many edges as nodes
    extras = {"edge_weight": IDS + 1.0, "edge_attr": torch.rand(12, 2), "pos": torch.rand(12, 2)}
    data = load(pyg.Data(torch.eye(12), ends, y=LABELS, **MASKS, **extras))
    assert edge_set(data.graph) == {*map(tuple, ends.T.tolist())}
    assert torch.equal(data.graph.edata["weight"], IDS + 1.0)
    assert torch.equal(data.graph.edata["edge_attr"], extras["edge_attr"])
    assert (set(data.graph.ndata), data.splits[0].val.tolist()) == ({"pos"}, [6, 7, 8])
    assert torch.equal(data.features, torch.eye(12))

    typed = pyg.HeteroData()
    typed["user"].x, typed["user"].y, typed["item"].num_nodes = torch.eye(12), LABELS, 2
    typed["user", "buys", "item"].edge_index = torch.tensor([[3], [1]])
    data = load(typed)
    assert (edge_set(data.graph), data.node_ids[5]) == ({(5, 1)}, "user:3")
