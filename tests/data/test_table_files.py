"""However a table was saved, it gives the same graph or an error that names the cause."""

import gzip
import re

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from hogzoo.data import load, load_for_prediction
from hogzoo.data.tables.table import emptied
from hogzoo.errors import DataError, SettingError
from tests.data.samples import EDGES, IDS, NODES, contents, edge_values, named_edges, reversed_rows

NUMBERED = "id,label\n1,a\n2,b\n3,a\n10,b\n"


def in_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def with_row_numbers(text):
    return "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines()))


SAME = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "quoted after spaces": lambda text: re.sub(r"[^,\n]+", r' "\g<0>"', text),
    "header case": in_header(lambda header: header.upper().replace(",", " , ")),
    "header as comment": in_header(lambda header: "# " + header),
    "title": lambda text: "My graph\n\n" + text,
    "padded title": lambda text: "My graph" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "comments": lambda text: "# made in 2020, by me\n" + text + "# the end\n",
    "empty rows": lambda text: text.replace("\n", "\n\n,\n", 2),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "trailing commas below the header": lambda text: text.replace("\n", ",\n").replace(
        ",\n", "\n", 1
    ),
    "reversed": reversed_rows,
    "row numbers": with_row_numbers,
}


@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_ordinary_files_read_like_clean_ones(files, change):
    clean = contents(load(**files(NODES, EDGES)))
    assert contents(load(**files(change(NODES), change(EDGES)))) == clean


def test_ids_and_classes_stay_as_typed(files):
    data = load(**files(NODES, EDGES))
    assert data.node_ids == IDS
    assert (data.node_ids[-1], data.node_ids[:2]) == ("new", ("007", "NA"))
    assert data.class_names == ("=1+1", "NA")
    assert data.labels.tolist() == [0, 1, 0, 1, 0, 1, -1]
    assert named_edges(data) == {tuple(line.split(",")) for line in EDGES.split()[1:]}


@pytest.mark.parametrize(
    "edges",
    ["1,2\n3,10\n", "1 2\r\n3 10", " 1   2\n3\t10 \n", "a,b\n1,2\n3,10\n", "to,from\n2,1\n10,3\n",
     "# Nodes: 4\n# FromNodeId\tToNodeId\n1\t2\n3\t10\n", "1 2 0.5\n3 10 1\n",
     ",0,1\n0,1,2\n1,3,10\n"],
)  # fmt: skip
def test_edge_lists(files, edges):
    assert named_edges(load(**files(NUMBERED, edges), directed=True)) == {("1", "2"), ("3", "10")}


def test_a_node_may_be_called_like_a_column(files):
    nodes = "id,label\na,x\nb,y\nto,x\nu,y\nv,x\n"
    data = load(**files(nodes, "a,b\nb,to\nu,v\n"), directed=True)
    assert named_edges(data) == {("a", "b"), ("b", "to"), ("u", "v")}


def test_headerless_nodes_have_the_id_first_and_the_class_last(files):
    data = load(**files("p 1 0 red\nq 0 1 blue\nr 1 1 red\ns 0 0 blue\n", "p q\nr s\n"))
    assert (data.node_ids, data.class_names) == (list("pqrs"), ("blue", "red"))
    assert data.features.tolist() == [[1, 0], [0, 1], [1, 1], [0, 0]]


def test_a_missing_last_cell_of_two_is_no_label(files):
    data = load(**files("node label\n1 0\n2 1\n3\n4 0\n5 1\n", "1 3\n"))
    assert data.labels.tolist() == [0, 1, -1, 0, 1]


def test_gzip_parquet_frames_and_folders(files, tmp_path):
    paths = files(NODES, EDGES)
    clean = contents(load(**paths))
    assert contents(load(tmp_path)) == clean
    as_typed = {"keep_default_na": False, "na_values": [""]}
    frames = {
        "nodes": pd.read_csv(paths["nodes"], **as_typed),
        "edges": pd.read_csv(paths["edges"], **as_typed),
    }
    assert contents(load(**frames)) == clean
    assert contents(load(nodes=frames["nodes"].set_index("id"), edges=frames["edges"])) == clean
    folder = tmp_path / "other"
    folder.mkdir()
    frames["nodes"].to_parquet(folder / "nodes.parquet")
    (folder / "my-edges.csv.gz").write_bytes(gzip.compress(EDGES.encode()))
    assert contents(load(folder)) == clean


def test_a_frame_without_ids_uses_its_index_and_whole_floats_lose_their_point():
    nodes = pd.DataFrame({"size": [0.5, 2, 3, 4, 9], "label": [1, 10, 1, 10, None]})
    data = load(nodes=nodes, edges=pd.DataFrame([[0, 4], [4, 0], [1, 2]]))
    assert (data.node_ids, data.class_names) == (list("01234"), ("1", "10"))
    assert named_edges(data) == {("0", "4"), ("4", "0"), ("1", "2")}


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        ("source,target\n1,2\n", {}, {"12", "21"}),
        ("source,target\n1,2\n", {"directed": True}, {"12"}),
        ("source,target\n1,2\n2,1\n2,3\n", {}, {"12", "21", "23"}),
        ("source,target\n1,2\n2,1\n2,3\n", {"directed": False}, {"12", "21", "23", "32"}),
        ("Source,Target,Type\n1,2,Directed\n", {}, {"12"}),
        ("Source,Target,Type\n1,2,Directed\n2,3,Undirected\n", {}, {"12", "23", "32"}),
        ("w,a,b\n3,1,2\n", {"ends": ["b", "a"], "directed": True}, {"21"}),
        ("source,target\n", {}, set()),
    ],
)
def test_direction_and_ends(files, edges, options, expected):
    assert set(map("".join, named_edges(load(**files(NUMBERED, edges), **options)))) == expected


def test_nothing_is_dropped_silently(files):
    nodes = "Report\n" + NUMBERED + "id,label\n"
    notes = " ".join(load(**files(nodes, "source,target,weight\n1,2,5\n1,2,6\n")).notes)
    for part in (
        "'Report'",
        "1 repeat of the header",
        "1 repeated edge",
        "'weight'",
        "Edge weights",
    ):
        assert part in notes
    assert "Without any edge: 2 nodes" in notes


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NUMBERED, "source,target\n1,2\n3,4\n", r"edges.csv, row 3: unknown node '4'"),
        (NUMBERED, "source,target\n1,2\n3,99\n", r"edges.csv, row 3: unknown node '99'"),
        (NUMBERED, "Title\nsource,target\n\n1,2\n3,010\n", r"edges.csv, row 5: unknown node '010'"),
        (NUMBERED, "source,target\n1,2\n01,2\n", r"row 3: unknown node '01'"),
        (NUMBERED, "5,6\n1,2\n", r"edges.csv, row 1: unknown node '5'"),
        (NUMBERED, ",2\n1,2\n", r"edges.csv, row 1: the edge has no node"),
        (NUMBERED, "source\n1\n", "two columns"),
        (NUMBERED + "2,a\n", "1,2\n", r"nodes.csv, row 6: the id '2' .* repeated from row 3"),
        (NODES + "NA,,,,,\n", EDGES, r"row 9: the id 'NA' .* repeated from row 3"),
        (NUMBERED + ",a\n", "1,2\n", r"nodes.csv, row 6: there is no id"),
        (NUMBERED + "Total,\n", "1,2\n", r"row 6: 'Total' looks like a row of totals"),
        (NUMBERED.replace(",b", ",a"), "1,2\n", r"nodes.csv, row 2: .* single class, 'a'"),
        (NODES.replace("41", "old"), EDGES, r"nodes.csv, row 4: 'old' in column 'age'"),
        (NODES.replace("41", "-inf"), EDGES, r"nodes.csv, row 4: .* infinite"),
        (NODES.replace("Ann", '"A\nnn"').replace("41", "1e99"), EDGES, r"row 5: .* too large"),
        (NODES.replace("Cy,", ""), EDGES, r"row 4: expected 6 cells .* found 5"),
        (NODES.replace("Cy", "C,y"), EDGES, r"row 4: expected 6 cells .* found 7"),
        (NODES.replace("Oslo,NA", 'Oslo,"NA'), EDGES, r"row 7: a quotation mark"),
        (NODES.replace("name", "city"), EDGES, "two columns are called 'city'"),
        (NODES.replace("Cy", "Cé").encode("latin-1"), EDGES, "row 4: this is not UTF-8"),
        (NODES.encode("utf-16-le"), EDGES, "not UTF-8"),
        ("", EDGES, "nodes.csv has no rows"),
        ("id,label\n", EDGES, "nodes.csv has no nodes"),
    ],
)
def test_errors_give_the_file_and_the_row(files, nodes, edges, message):
    with pytest.raises(DataError, match=message):
        load(**files(nodes, edges))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "both --nodes and --edges"),
        ({"nodes": "n.csv"}, "both --nodes and --edges"),
        ({"edges": "e.csv"}, "give --nodes too"),
        ({"source": "demo", "nodes": "n.csv", "edges": "e.csv"}, "either"),
        ({"source": "demo", "label": "x"}, "--label cannot apply"),
        ({"source": "demo", "labels": [0]}, "SciPy"),
        ({"source": "demo", "ends": ["a"]}, "two columns"),
    ],
)
def test_options_that_do_not_fit_together(options, message):
    with pytest.raises(SettingError, match=message):
        load(**options)


@pytest.mark.parametrize(
    ("nodes", "edges", "expected"),
    [
        ("polbooks/political-books-nodes.csv", "polbooks/political-books-edges.csv", (105, 882, 3)),
        (
            "polbooks/political-books-nodes.csv",
            "polbooks/political-books-network.graphml",
            (105, 882, 3),
        ),
        ("cora-linqs/cora.content", "cora-linqs/cora.cites", (2708, 5429, 7)),
        (
            "usa-airports/labels-usa-airports.txt",
            "usa-airports/usa-airports.edgelist",
            (1190, 27198, 4),
        ),
    ],
)
def test_real_files_need_no_options(real_data, nodes, edges, expected):
    folder = real_data / "own-files"
    if not folder.exists():
        pytest.skip("no own-files under HOGZOO_DATA")
    data = load(nodes=folder / nodes, edges=folder / edges)
    assert (data.num_nodes, data.graph.num_edges(), data.num_classes) == expected
    assert data.is_featureless or (data.features.is_sparse and data.num_features == 1433)
    assert len(" ".join(data.notes)) < 1000


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_passed_on_and_saved(files, encoding):
    nodes = NODES.replace("new", "né")
    paths = files(nodes.encode(encoding), EDGES.replace("new", "né").encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        load(**paths)
    data = load(**paths, encoding=encoding)
    later = load_for_prediction(**paths, encoding=data.encoding, class_names=data.class_names)
    assert data.node_ids[-1] == later.node_ids[-1] == "né"


def test_a_workbook_with_titles_and_two_sheets(files, tmp_path):
    book = openpyxl.Workbook()
    for name, text in (("Nodes", NODES.replace("=", "")), ("Edges", EDGES.replace("=", ""))):
        sheet = book.create_sheet(name)
        for line in ["My graph", "", *text.splitlines()]:
            sheet.append([float(c) if "." in c else c or None for c in line.split(",")])
    book.save(path := tmp_path / "graph.xlsx")
    clean = load(**files(NODES.replace("=", ""), EDGES.replace("=", "")))
    assert contents(load(nodes=path, edges=path)) == contents(clean)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market(files, tmp_path, first, symmetry):
    nodes = "id,label\n" + "".join(f"{n + first},{'ab'[n % 2]}\n" for n in range(4))
    text = f"%%MatrixMarket matrix coordinate real {symmetry}\n%\n4 4 2\n2 1 0.5\n3 2 4\n"
    paths = files(nodes, text)
    with pytest.raises(DataError, match=r"ending in \.mtx"):
        load(**paths)
    a, b, c = (str(n + first) for n in range(3))
    expected = {(b, a): 0.5, (c, b): 4}
    expected |= {(a, b): 0.5, (b, c): 4} if symmetry == "symmetric" else {}
    data = load(nodes=paths["nodes"], edges=paths["edges"].rename(tmp_path / "g.mtx"))
    assert edge_values(data) == expected


def test_linqs_files_have_the_class_last(files, tmp_path):
    paths = files("".join(f"{n}\t{n // 3}\t{n % 3 // 2}\t{n % 2}\n" for n in range(6)), "0\t1\n")
    data = load(nodes=paths["nodes"].rename(tmp_path / "g.content"), edges=paths["edges"])
    assert data.labels.tolist() == [0, 1] * 3


def test_rows_of_several_lines_among_odd_rows_keep_their_order_and_line(files):
    nodes = 'id,label\n"a\nb",x,,\n# note\nc,y\nd\n"e\r\nf",x\ng,y, \n'
    assert load(**files(nodes, "c,d\n")).node_ids == ["a\nb", "c", "d", "e\r\nf", "g"]
    with pytest.raises(DataError, match=r"row 10: the id 'd' .* from row 6"):
        load(**files(nodes + "d,x\n", "c,d\n"))


def test_r_leaves_its_row_names_unnamed(files):
    nodes = '"size" "label"\n' + "".join(f'"n {n}" {n}.5 "{"ab"[n % 2]}"\n' for n in range(4))
    assert named_edges(load(**files(nodes, '"n 0"  "n 3"\n'), directed=True)) == {("n 0", "n 3")}


def test_gaps_are_put_in_a_slice_without_moving_its_text():
    column = pa.array(["header", "a", "-1", "bb", "ccc"])[1:]
    assert emptied(column, pa.array([False, True, False, None])).to_pylist() == [
        "a",
        None,
        "bb",
        "ccc",
    ]


def test_a_wide_table_is_read_in_batches_of_columns(files, monkeypatch):
    paths = files(NODES.replace("Rome,NA\n", "Rome,NA,,\n# note\n"), EDGES)
    clean = contents(load(**paths))
    monkeypatch.setattr("hogzoo.data.tables.delimited._COLUMNS_AT_ONCE", 4)
    assert contents(load(**paths)) == clean
