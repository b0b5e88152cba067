"""Which edges a table gives: their ends, weights and types, and nodes that only they name."""

import dgl
import numpy as np
import pandas as pd
import pytest

import hogzoo
from hogzoo.data import load, load_for_prediction
from hogzoo.data.direction import looks_directed
from hogzoo.data.merging import TIME
from hogzoo.errors import DataError
from tests.data.samples import edge_values, named_edges, node_types, reversed_rows

NODES = "id,size,label\n" + "".join(f"{n},{n / 7},{'ab'[n % 2]}\n" for n in range(6))
CUSTOMERS = NODES.replace("id,", "customer_id,")
TYPED = "source,target,weight,type,km,note\n0,1,2,road,5,x\n0,1,3,rail,,y\n2,3,,path,7,z\n"


def again(data, **source):
    return load_for_prediction(encoding=data.encoding, class_names=data.class_names, **source)


@pytest.mark.parametrize(
    "edges",
    [
        "month,from_user,to_user\n1,0,3\n2,4,5\n",
        "receiverId,count,senderId\n3,1,0\n5,2,4\n",
        "start_month,end_month,user_1,user_2\n1,2,0,3\n2,3,4,5\n",
        "cost,p,q\n0.5,0,3\n2,4,5\n",
        "weight,p,q\n1,0,3\n2,4,5\n",
        "p,q,year\n0,3,2020\n4,5,2021\n",
        ":START_ID(Person),calls:int,:END_ID(Person)\n0,1,3\n4,2,5\n",
        "source,target\n0.0,3\n4.0,5.00\n",
    ],
)
def test_ends_are_found_wherever_they_are(files, edges):
    assert named_edges(load(**files(NODES, edges), directed=True)) == {("0", "3"), ("4", "5")}


def test_ends_that_cells_chose_are_saved(files):
    data = load(**files(NODES, "p,q,year\n0,3,2020\n"), directed=True)
    assert named_edges(again(data, **files(NODES, "year,q,p\n1,3,0\n"))) == {("0", "3")}


def test_neo4j_ids_types_and_weights(files):
    nodes = "score:float,pid:ID(P),:LABEL\n" + "".join(
        f"{n}.5,{n},{'ab'[n % 2]}\n" for n in range(4)
    )
    edges = ":START_ID(P),:END_ID(P),:TYPE,weight:float\n0,1,KNOWS,2\n1,0,PAYS,3\n"
    data = load(**files(nodes, edges))
    assert edge_values(data) == {("0", "1", "KNOWS"): 2, ("1", "0", "PAYS"): 3}


def as_matrix(header, index):
    return pd.DataFrame(np.eye(6, k=1, dtype=int)).to_csv(header=header, index=index)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, "month,p,q\n1,0,3\n2,4,5\n", "any two of .* --ends"),
        *((NODES, as_matrix(h, i), "matrix") for h in (True, False) for i in (True, False)),
        (NODES, "0,1,2,3,4\n1,2,3,4,5\n", "transposed"),
        (NODES, ",0,1,2,3\n0,0,1,2,3\n1,1,2,3,4\n", "transposed"),
        ("Source,Target,Id\n0,1,0\n1,2,1\n2,0,2\n", "0,1\n", "is an edge table"),
        ("from,to\n0,1\n0,2\n", "0,1\n", "is an edge table"),
        (NODES, "source,target\n0,9\n", "--unlisted add .* --unlisted drop"),
        (CUSTOMERS, "customer_id,shop_id\n0,1\n", "another kind of thing .* --unlisted add"),
        (CUSTOMERS, "shopId,customerId,amount\n0,1,2.5\n", "'shopId' names another kind"),
        (NODES, "user_id,item_id\n0,1\n1,2\n", "two kinds of thing"),
        (NODES.replace("id", "n:ID(A)"), ":START_ID(A),:END_ID(B)\n0,1\n", "another kind"),
        (NODES, "source,target,weight\n0,1,1\n1,2,-2\n", "row 3: .* negative.* --weight none"),
        (NODES, "source,target,weight\n0,1,1\n1,2,2\n2,3,x\n", "row 4: 'x' .* --weight none"),
        (NODES, "source,target,weight\n0,1,900\n1,2,\n", "row 3: .* no weight.* --weight none"),
        (NODES, "source,target,weight\n0,1,heavy\n", "not numbers.* --weight none"),
    ],
)
def test_what_would_be_the_wrong_graph(files, nodes, edges, message):
    with pytest.raises(DataError, match=message):
        load(**files(nodes, edges))


def test_a_node_table_may_have_a_source_and_a_target(files):
    nodes = "id,source,target\n" + "".join(f"{n},{'xy'[n < 2]},{n % 2}\n" for n in range(6))
    assert load(**files(nodes, "0,1\n")).class_names == ("0", "1")


@pytest.mark.parametrize("other", ["friend_id", "referring_customer_id", "target"])
def test_a_role_is_not_another_kind(files, other):
    data = load(**files(CUSTOMERS, f"customer_id,{other}\n0,1\n"), unlisted="add", directed=True)
    assert (data.num_nodes, named_edges(data)) == (6, {("0", "1")})


def test_another_kind_gets_its_own_nodes(files):
    paths = files(CUSTOMERS, "customer_id,shop_id\n0,1\n2,1\n7,0\n")
    data = load(**paths, unlisted="add", directed=True)
    assert named_edges(data) == {("0", "shop:1"), ("2", "shop:1"), ("7", "shop:0")}
    added = {"7": "unlisted", "shop:0": "shop", "shop:1": "shop"}
    assert node_types(data) == dict.fromkeys("012345", "node") | added
    assert data.labels[6:].tolist() == [-1] * 3
    assert named_edges(again(data, **paths)) == named_edges(data)
    with pytest.raises(DataError, match="another kind"):
        load(**paths, unlisted="drop")


def test_unlisted_nodes(files):
    edges = "source,target,weight\nz,0,5\n1,2,6\n9.0,y,7\n3,9,8\n"
    data = load(**files(NODES, edges), unlisted="add", directed=True)
    assert data.node_ids == [*"0123459yz"]
    assert edge_values(data) == {("z", "0"): 5, ("1", "2"): 6, ("9", "y"): 7, ("3", "9"): 8}
    assert load(**files(NODES, reversed_rows(edges)), unlisted="add").node_ids == data.node_ids
    data = load(**files(NODES, edges), unlisted="drop", directed=True)
    assert (data.num_nodes, edge_values(data)) == (6, {("1", "2"): 6})
    assert edge_values(again(data, **files(NODES, edges))) == {("1", "2"): 6}
    assert "Dropped 3 edges" in " ".join(data.notes)


@pytest.mark.parametrize("unlisted", ["add", "drop"])
def test_ids_that_never_match_are_not_unlisted_nodes(files, unlisted):
    with pytest.raises(DataError, match="No end of any edge"):
        load(**files(NODES, "source,target\nn0,n1\n"), unlisted=unlisted)


@pytest.mark.parametrize("as_frames", [False, True])
def test_weights_types_and_further_numbers(files, as_frames):
    paths = files(NODES, TYPED)
    if as_frames:
        paths = {role: pd.read_csv(path) for role, path in paths.items()}
    data = load(**paths, directed=True)
    assert edge_values(data) == {
        ("0", "1", "road"): 2,
        ("0", "1", "rail"): 3,
        ("2", "3", "path"): 1,
    }
    distances = edge_values(data, "km")
    assert (distances["2", "3", "path"], np.isnan(distances["0", "1", "rail"])) == (7, True)
    assert "not used: 'note'" in " ".join(data.notes)


def test_options_choose_the_columns_and_are_applied_again(files):
    paths = files(NODES, TYPED)
    data = load(**paths, weight="KM", edge_type="note", directed=True)
    expected = {("0", "1", "x"): 5, ("0", "1", "y"): 1, ("2", "3", "z"): 7}
    assert edge_values(data) == edge_values(again(data, **paths)) == expected
    for options in ({"ignore": ["weight", "type"]}, {"weight": "none", "edge_type": "none"}):
        plain = load(**paths, **options)
        assert set(plain.graph.edata) == set(again(plain, **paths).graph.edata) == {"km"}
    run = hogzoo.train("gcn", data, epochs=1)
    with pytest.raises(DataError, match="trained on weighted edges"):
        hogzoo.predict(run, **files(NODES, "source,target\n0,1\n"))


def test_a_run_of_the_first_release_ignores_weights_and_types(files):
    saved = {"version": 1, "id": "id", "label": "label", "directed": True, "features": []}
    paths = files(NODES.replace("size", "type"), TYPED)
    data = load_for_prediction(encoding=saved, class_names=("a", "b"), **paths)
    assert (data.graph.num_edges(), data.graph.edata, data.node_types) == (2, {}, None)


def test_gephi_type_is_a_direction(files):
    edges = (
        "Source,Target,Type,Id,Weight\n0,1,Directed,0,2\n2,3,Undirected,1,3\n4,4,Undirected,2,4\n"
    )
    data = load(**files(NODES, edges))
    assert edge_values(data) == {("0", "1"): 2, ("2", "3"): 3, ("3", "2"): 3, ("4", "4"): 4}
    assert set(data.graph.edata) == {"weight"}


def test_node_types_with_their_own_columns(files):
    nodes = "id,type,age,price,label\n" + "".join(
        f"u{n},user,{20 + n * n},,{'ab'[n % 2]}\n" for n in range(4)
    )
    paths = files(nodes + "i0,item,,2.5,\ni1,item,,9,\n", "source,target\nu0,i1\n")
    data = load(**paths)
    expected = {f"u{n}": "user" for n in range(4)} | {"i0": "item", "i1": "item"}
    assert node_types(data) == node_types(again(data, **paths)) == expected
    assert dgl.NTYPE not in load(**paths, node_type="none").graph.ndata
    with pytest.raises(DataError, match="two roles"):
        load(**paths, node_type="label", label="label")


def test_a_type_that_is_the_class_or_its_copy_is_no_node_type(files):
    rows = [f"{n},{'xy'[n % 2]}" for n in range(40)]
    assert load(**files("\n".join(["id,type", *rows]), "0,1\n")).node_types is None
    rows = [f"{row},{'ab'[n % 2]}" for n, row in enumerate(rows)]
    assert load(**files("\n".join(["id,type,label", *rows]), "0,1\n")).node_types is None


@pytest.mark.parametrize("count", [3000, 600_000])
@pytest.mark.parametrize(
    ("share", "expected"), [(0, False), (0.004, False), (0.006, True), (1, True)]
)
def test_a_few_pairs_listed_both_ways_give_no_direction(count, share, expected):
    sources, back = np.arange(count), 1 + int(share * count)
    targets = sources + np.random.default_rng(0).integers(1, 1000, count)
    ends = np.append(sources, targets[:back]), np.append(targets, sources[:back])
    assert looks_directed(*ends, count + 1000) == expected


def test_one_reciprocal_pair_leaves_a_table_undirected():
    nodes = pd.DataFrame({"id": range(2001), "label": np.arange(2001) % 2})
    edges = pd.DataFrame({"source": [*range(2000), 1], "target": [*range(1, 2001), 0]})
    assert load(nodes=nodes, edges=edges).graph.num_edges() == 4000


def test_edges_have_times_under_a_split_by_time(files):
    rows = [f"{n},2020-01-{n + 1:02},{'ab'[n % 2]}" for n in range(20)]
    paths = files("\n".join(["id,day,label", *rows]), "source,target,day\n0,1,2020-01-08\n")
    graph = load(**paths, protocol="time:day", directed=True).graph
    assert graph.edata[TIME].tolist() == [graph.ndata[TIME][7]]
