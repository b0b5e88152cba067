from collections import defaultdict

import dgl
import numpy as np
import pytest
import scipy.sparse as sp

from hogzoo.data import load
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError


def build(sources, targets, undirected=False, **columns):
    ends = np.array(sources, int), np.array(targets, int)
    data = {key: np.array(values) for key, values in columns.items()}
    raw = RawData("g", *ends, None, np.arange(6) % 2, undirected=undirected, edge_data=data)
    return raw.build().graph


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("count", [1, 20, 200])
def test_weights_and_types_against_a_dictionary(undirected, count):
    rng = np.random.default_rng(count)
    sources, targets, types = rng.integers([6, 6, 3], size=(count, 3)).T
    weights, wanted = rng.random(count), defaultdict(float)
    for *edge, weight in zip(sources, targets, types, weights, strict=True):
        wanted[tuple(edge)] += weight
    for (first, last, kind), weight in [*wanted.items()] * undirected:
        wanted[last, first, kind] = max(wanted[last, first, kind], weight)
    graph = build(sources, targets, undirected, weight=weights, **{dgl.ETYPE: types})
    edges = np.stack([*graph.edges(), graph.edata[dgl.ETYPE]], 1).tolist()
    assert len(edges) == len(wanted)
    found = dict(zip(map(tuple, edges), graph.edata["weight"].tolist(), strict=True))
    assert found == pytest.approx(dict(wanted))


def test_a_pair_listed_both_ways_and_a_loop_count_once():
    graph = build([0, 1, 2], [1, 0, 2], True, weight=[3, 3, 5])
    assert graph.edata["weight"].tolist() == [3, 3, 5]


def test_further_columns_merge_whatever_the_order():
    for step in 1, -1:
        columns = {"price": [1.0, np.nan, 4.0][::step], "day": [9, 7, 8][::step]}
        edata = build([0] * 3, [1] * 3, True, **columns).edata
        assert (edata["price"].tolist(), edata["day"].tolist()) == ([2.5, 2.5], [7, 7])


def test_weights_of_one_are_no_weights_even_on_repeats():
    assert not build([0, 0, 1], [1, 1, 2], weight=[1, 1, 1]).edata


def test_no_edges():
    assert build([], [], True, weight=[], price=[], **{dgl.ETYPE: []}).num_edges() == 0


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_says_what_to_do(weight):
    matrix = sp.coo_array(([2, weight], ([0, 1], [1, 2])), (6, 6))
    with pytest.raises(DataError, match=r"edge 2 of 2 has the weight .* --weight none"):
        load(matrix, labels=np.arange(6) % 2)
    graph = load(matrix, labels=np.arange(6) % 2, weight="none").graph
    assert (graph.num_edges(), dict(graph.edata)) == (2, {})


def test_weights_past_single_precision():
    with pytest.raises(DataError, match="Scale them down"):
        build([0], [1], weight=[1e39])
