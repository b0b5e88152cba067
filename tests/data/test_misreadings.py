"""Tables that were once read wrongly without a word, or refused without need."""

import dgl
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import hogzoo
from hogzoo.data.tables.numbers import Numbers
from hogzoo.data.tables.table import Table, tidied
from hogzoo.errors import DataError

IDS = np.arange(12)
NEXT = (IDS + 1) % 12
NODES = {"id": IDS, "label": [*"abc"] * 4}
RING = {"source": IDS, "target": NEXT}
MATRIX = pd.DataFrame(np.eye(12, dtype=int)[NEXT])
TRANSPOSED = pd.DataFrame([IDS, NEXT], ["source", "target"])
BARE = {"index": False, "header": False}


@pytest.fixture
def load(files):
    def loaded(nodes=NODES, edges=RING, **options):
        texts = (
            x if isinstance(x, str) else pd.DataFrame(x).to_csv(index=False) for x in (nodes, edges)
        )
        return hogzoo.load(**files(*texts), **options)

    return loaded


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({"month": IDS % 6, "buyer": IDS, "shop": NEXT + 100}, "--ends"),
        ({"payer_id": IDS, "tip": IDS % 3, "shop_id": NEXT + 100}, "--ends"),
        ({"user": IDS, "movie": NEXT % 5}, "two kinds"),
        (MATRIX.add_prefix("V").to_csv(index=False), "adjacency matrix"),
        (MATRIX.iloc[:8, :8].to_csv(**BARE), "adjacency matrix"),
        ("0,1,1\n1,0,0\n1,0,0\n", "adjacency matrix"),
        (TRANSPOSED.to_csv(), "transposed"),
        (TRANSPOSED.to_csv(header=False), "transposed"),
        (pd.DataFrame([IDS, NEXT, IDS / 7]).to_csv(**BARE), "transposed"),
        ("11 11 2\n1 2 1\n2 3 1\n", "size line"),
    ],
)
def test_edges_that_would_give_another_graph_are_refused(load, edges, message):
    with pytest.raises(DataError, match=message):
        load(edges=edges, unlisted="add")


@pytest.mark.parametrize("ends", [("user_id", "user_group_id"), ("use_id", "club_id")])
def test_another_kind_is_told_under_a_related_name(load, ends):
    nodes = {"user_id": IDS, "label": NODES["label"]}
    assert load(nodes, dict(zip(ends, (IDS, IDS % 5), strict=True)), unlisted="add").num_nodes == 17


@pytest.mark.parametrize("ends", [("src", "dst"), ("from_user", "to_user")])
def test_an_end_of_an_edge_is_not_guessed_to_be_the_class(load, ends):
    with pytest.raises(DataError, match="is an edge table"):
        load({"id": IDS, ends[0]: IDS, ends[1]: IDS % 3})


def test_ends_as_numpy_saves_them(load, edge_set):
    text = "".join(f"{a:.18e} {b:.18e}\n" for a, b in zip(IDS, NEXT, strict=True))
    assert edge_set(load(edges=text).graph) == edge_set(load().graph)


def test_a_constant_neo4j_label_is_no_target_beside_added_nodes(load):
    nodes = {":ID": IDS, "segment": NODES["label"], ":LABEL": "Person"}
    data = load(nodes, {":START_ID": IDS, ":END_ID": IDS + 1}, unlisted="add")
    assert data.class_names == ("a", "b", "c")


AMOUNTS = np.random.default_rng(0).uniform(1, 9, 60).round(3)


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [*"ab"] * 6, "k": [7, 4] * 6},
        {"label": [*"aaab"] * 3, "label_code": [0, 0, 0, 1] * 3},
        {"label": [*"abc"] * 20, "k": [None] * 9 + [1, 2, 3] * 17},
        {"label": [*"abc"] * 20, "k": [None] * 9 + [*"xyz"] * 17},
        {"label": ["red", "tan", "ash"] * 20, "isRed": [1, 0, 0] * 20},
        {"label": AMOUNTS, "label_rounded": AMOUNTS.round()},
    ],
)
def test_a_copy_of_the_target_is_left_out(load, columns):
    count = len(columns["label"])
    data = load({"id": range(count), "size": AMOUNTS[::-1][:count], **columns})
    assert [item["name"] for item in data.encoding["features"]] == ["size"]


def test_true_is_one_class_in_any_capitals(load):
    assert load({"id": IDS, "label": ["True", "true", "FALSE", "False"] * 3}).num_classes == 2


@pytest.mark.parametrize(
    ("cells", "option"),
    [(["a", "b", "UNK"], "--unlabelled"), (["a,b", "b,a", "c,a"], "--task multilabel")],
)
def test_doubtful_classes_are_asked_about(load, cells, option):
    with pytest.raises(DataError, match=option):
        load({"id": IDS, "label": cells * 4})


@pytest.mark.parametrize(
    "form",
    [
        *("%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S +0000 %Y", "%A, %B %dth, %Y", "%Y/%m"),
        *("%m/%Y", "%Y%m%dT%H%M%S", "%d%b%Y", "%Y-%b-%d", "%Y-%m-%d %H:%M:%S,%f CET"),
    ],
)
def test_dates_keep_their_order(load, form):
    days = pd.date_range("2021-01-01", periods=12, freq="1001h")
    assert (load({**NODES, "day": days.strftime(form)}).features[:, 0].diff() > 0).all()


@pytest.mark.parametrize("form", ["{}|{}", "[[{}, {}]]", "['{}', '{}']", "{}, {}", "{};{};"])
def test_lists_of_fractions_in_other_spellings(load, form):
    rows = AMOUNTS[:24].reshape(12, 2)
    data = load({**NODES, "place": [form.format(*row) for row in rows]})
    assert np.allclose(data.features, rows)


def test_columns_read_in_blocks_equal_those_read_alone():

    kinds = [["1", "", "3"], ["0.5", "1.250", "2"], ["1.250", "2.500", "7"], ["1e3", "-2", "nan"]]
    columns = {f"c{i}": tidied(pa.array(kinds[i % 4])) for i in range(600)}
    table = Table("t", columns | {"mark": pa.array(["1,5", "2,5", "3,5"])}, range(3))
    together, alone = Numbers(table), Numbers(table)
    together.read_many(columns)
    assert [*map(together.has_read, ["c0", "c2"])] == [True, False]
    for name in columns:
        assert np.array_equal(together.find(name), alone.find(name), equal_nan=True)


@pytest.mark.parametrize("columns", [{}, {"size": AMOUNTS[:12]}])
@pytest.mark.parametrize("ids", [(IDS, IDS * 1.0), (IDS * 1.0, IDS)])
def test_ids_that_became_floats_are_the_same_nodes(load, files, ids, columns):
    before, after = ({**NODES, **columns, "id": each} for each in ids)
    run = hogzoo.train("label-prop", load(before), epochs=1)
    later = hogzoo.predict(
        run, **files(*(pd.DataFrame(x).to_csv(index=False) for x in (after, RING)))
    )
    assert later.ids[1] == str(ids[1][1])
    assert torch.equal(later.values, hogzoo.predict(run).values)


def test_only_a_model_that_uses_edge_types_needs_them_again(load):
    data = load(edges={**RING, "type": [*"uv"] * 6})
    tables = {"nodes": pd.DataFrame(NODES), "edges": pd.DataFrame(RING)}
    run = hogzoo.train("gcn", data, epochs=1)
    assert torch.allclose(hogzoo.predict(run, **tables).values, hogzoo.predict(run).values)
    with pytest.raises(DataError, match="edge types u, v"):
        hogzoo.predict(hogzoo.train("rgcn", data, epochs=1), **tables)


def test_loops_and_reverse_edges_do_not_hide_a_subgraphs_nodes():
    graph = dgl.graph((IDS, NEXT))
    graph.ndata["label"] = torch.tensor(IDS % 2)
    part = dgl.add_self_loop(dgl.add_reverse_edges(graph.subgraph(range(2, 12))))
    notes = hogzoo.predict(hogzoo.train("label-prop", part, epochs=1), graph).notes
    assert "10 of 12 nodes were in the training graph" in notes[-1]


@pytest.mark.parametrize("directed", [False, True])
def test_arrays_are_predicted_with_the_direction_of_training(tmp_path, directed):
    """Left alone, a DGLGraph keeps one-way edges, and an .npz file does not."""
    source = dgl.graph((IDS, NEXT))
    source.ndata["label"] = torch.tensor(IDS % 2)
    if directed:
        source = tmp_path / "ring.npz"
        np.savez(source, edges=np.column_stack([IDS, NEXT]), y=IDS % 2)
    run = hogzoo.train("gcn", hogzoo.load(source, directed=directed), epochs=1)
    assert torch.equal(hogzoo.predict(run, source).values, hogzoo.predict(run).values)
