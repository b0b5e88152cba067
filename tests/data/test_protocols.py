import os

import dgl
import pytest
import torch

from hogzoo.data import load
from hogzoo.data.merging import TIME
from hogzoo.errors import DataError, SettingError

IDS = torch.arange(300)


def make(**ndata):
    graph = dgl.graph((IDS[:-1], IDS[1:]))
    graph.ndata.update({"feat": torch.ones(300, 1), "label": IDS // 100} | ndata)
    return graph


def class_sizes(data, index=0):
    parts = data.splits[index].parts().values()
    return [data.labels[nodes].bincount(minlength=3).tolist() for nodes in parts]


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [
        ("20-per-class", (20, 30, 50)),
        ("80-per-class", (80, 10, 10)),
        ("10/10/80", (10, 10, 80)),
        (".6/.2/.2", (60, 20, 20)),
        ("75/25/0", (75, 25, 0)),
    ],
)
def test_random_protocols(protocol, sizes):
    data = load(make(train_mask=IDS < 5), protocol=protocol)
    assert class_sizes(data) == class_sizes(data, 9) == [[size] * 3 for size in sizes]
    again, other = (load(load(make()), protocol=protocol, split_seed=seed) for seed in (0, 1))
    assert torch.equal(again.splits[3].train, data.splits[3].train)
    assert len({tuple(s.train.tolist()) for s in data.splits + other.splits}) == 20


def test_small_classes_and_unlabelled_nodes():
    labels = torch.tensor([0] * 3 + [1] * 8 + [2] * 189 + [-1] * 100)
    data = load(make(label=labels), protocol="5-per-class", metric="accuracy")
    assert class_sizes(data) == [[3, 5, 5], [0, 2, 30], [0, 1, 154]]


def test_numbers_take_shares_but_no_count_for_each_class():
    graph = make(label=IDS / 7)
    assert len(load(graph, protocol="10/10/80").splits[0].test) == 240
    with pytest.raises(SettingError, match="no classes"):
        load(graph, protocol="20-per-class")


@pytest.mark.parametrize("built", [False, True])
def test_time_keeps_each_moment_together(built):
    years = (2000.0 + IDS % 10).index_fill(0, IDS[0], torch.nan)
    graph = make(year=years)
    graph.edata["year"] = IDS[1:]
    source = load(graph) if built else graph
    data = load(source, protocol="time:year:60/20/20")
    (split,) = data.splits
    found = [years[nodes].unique().tolist() for nodes in split.parts().values()]
    assert found == [[*range(2000, 2006)], [2006, 2007], [2008, 2009]]
    assert data.graph.edata[TIME].tolist() == IDS[1:].tolist()
    assert TIME not in (source.graph if built else source).ndata
    assert years[load(source, protocol="time:year").splits[0].train].max() == 2004


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "twenty"}, "Unknown protocol"),
        ({"protocol": "10/10/10"}, "add up to 100"),
        ({"protocol": "public"}, "Only cora, citeseer, pubmed"),
        ({"protocol": "time:day"}, "no column 'day'"),
        ({"protocol": "time:year"}, "2 values of 'year'"),
        ({"protocol": "time:year", "split_seed": 1}, "not random"),
    ],
)
def test_faults_are_explained(options, message):
    with pytest.raises((DataError, SettingError), match=message):
        load(make(year=IDS % 2), **options)


@pytest.mark.skipif(not os.environ.get("HOGZOO_DATA"), reason="needs the real graphs")
@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_the_public_split_has_the_published_sizes(name):
    data = load(name, protocol="public")
    (split,) = data.splits
    assert data.labels[split.train].bincount().tolist() == [20] * data.num_classes
    assert (len(split.val), len(split.test)) == (500, 1000)
    assert data.features.to_dense()[split.test].any(1).all()
