import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import hogzoo
from hogzoo.data import load
from hogzoo.errors import DataError, SettingError

IDS = torch.arange(12)


def make(sources, targets, **edata):
    """Nodes 0 to 7 are labelled, and of the years 0, 0, 1, 1, ...; node 8 is of year 2."""
    graph = dgl.graph((sources, targets), num_nodes=12)
    years = (IDS // 2).double().index_fill(0, IDS[9:], torch.nan).index_fill(0, IDS[8], 2)
    graph.ndata.update(
        {"feat": torch.eye(12), "label": (IDS % 2).where(IDS < 8, -1), "year": years}
    )
    graph.edata.update({key: torch.tensor(values) for key, values in edata.items()})
    return graph


@pytest.mark.parametrize("built", [False, True])
def test_a_node_arrives_at_its_time_or_with_what_it_is_connected_to(built):
    graph = make([9, 10, 11, 11], [0, 9, 7, 1], year=[0, 2, 3, 3])
    source, protocol = load(graph) if built else graph, "time:year:50/25/25"
    data = load(source, protocol=protocol)
    assert data.splits[0].arrival.tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 1, 0, 1, 2]
    assert load(source, protocol=protocol, inductive=False).splits[0].arrival is None
    assert load(data, inductive=False).splits[0].arrival is None
    assert load(data, split_seed=1).splits[0].arrival is not None


def test_a_later_repeat_adds_nothing_to_an_earlier_edge():
    graph = make([0, 0, 0, 6, 6], [1, 1, 1, 7, 7], year=[0, 1, 3, 3, 3], weight=[1, 2, 4, 8, 16])
    assert load(graph, protocol="time:year:50/25/25").graph.edata["weight"].tolist() == [3, 24]


def test_times_in_other_units_are_refused():
    with pytest.raises(DataError, match="same units"):
        load(make([0], [1], year=[1.6e9]), protocol="time:year")


def tables(disturbed=False):
    """The class shows only in the edges, so features are made from them beside the columns."""
    rng, ids = np.random.default_rng(0), np.arange(300)
    nodes = pd.DataFrame({"id": ids, "label": ids % 3, "day": ids // 30, "size": rng.random(300)})
    nodes["colour"] = rng.choice(["red", "blue"], 300)
    nodes["split"] = np.array(["train", "val", "test"])[np.searchsorted([150, 240], ids, "right")]
    sources = np.repeat(ids, 6)
    targets = 3 * rng.integers(100, size=len(sources)) + sources % 3
    edges = pd.DataFrame({"source": sources, "target": targets})
    edges["day"] = np.maximum(sources, targets) // 30
    if disturbed:
        nodes.loc[240:, ["size", "colour"]] = 1e6, "green"
        new = {"source": [299, 298, 297], "target": [0, 1, 1000], "day": 9}
        edges = pd.concat([edges, pd.DataFrame(new)])
    return {"nodes": nodes, "edges": edges, "unlisted": "add", "directed": False}


def weights(data):
    run = hogzoo.train("gcn", data, epochs=3, device="cpu")
    return torch.cat([weight.flatten() for weight in run.model.parameters()])


@pytest.mark.parametrize("options", [{"inductive": True}, {"protocol": "time:day:50/30/20"}])
def test_held_out_rows_change_no_trained_weight(options):
    before, after = tables(), tables(disturbed=True)
    for each in before, after:
        each["edges"].loc[len(each["edges"]) + 9] = [0, 999, 0]  # both have a node of another type
    if "protocol" in options:
        after["edges"].loc[10**6] = [0, 1, 9]  # a later edge between training nodes
        for table in (each[role] for each in (before, after) for role in ("nodes", "edges")):
            table["day"] = [f"2020-01-1{day}" for day in table["day"]]
    one, other = load(**before, **options), load(**after, **options)
    assert one.encoding["structure"]
    assert torch.equal(weights(one), weights(other))
    assert load(**before).encoding != load(**after).encoding


def test_a_matrix_is_scaled_without_the_held_out_rows():
    graph = load("demo").to_dgl()
    graph.ndata["feat"] *= 1e6
    before = load(graph, inductive=True)
    graph.ndata["feat"][graph.ndata["test_mask"]] *= 5
    assert before.encoding == load(graph, inductive=True).encoding != load(graph).encoding
    assert len(load(graph, inductive=True, split_seed=2).splits) == 1
    with pytest.raises(SettingError, match="Load its source again"):
        load(load(graph), inductive=True)
