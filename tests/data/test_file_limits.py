"""Files that are too large, too deep or damaged get a message."""

import gzip
import zipfile

import pytest

from hogzoo.data import load
from hogzoo.data.tables import contents
from hogzoo.errors import DataError, HogzooError
from hogzoo.kernels import memory
from tests.data.samples import EDGES, NODES

DEEP = 5000
BAD = {
    "deep.graphml": ("<graphml>" + "<a>" * DEEP + "</a>" * DEEP + "</graphml>", "100 levels"),
    "deep.gexf": ("<gexf>" + "<a>" * DEEP + "</a>" * DEEP + "</gexf>", "100 levels"),
    "deep.gml": ("graph [ " + "a [ " * DEEP + "]" * DEEP + "]", "100 levels"),
    "deep.json": ("[" * DEEP + "]" * DEEP, "100 levels"),
    "entity.graphml": ('<!DOCTYPE g [<!ENTITY a "b">]><graphml>&a;</graphml>', "entities"),
    "list.json": ("[1]", "node-link JSON: expected an object"),
    "other.json": ('{"nodes": []}', "lacks 'edges'"),
    "cut.json": ('{"nodes": [', "node-link JSON"),
    "other.gexf": ("<gexf/>", "as GEXF"),
    "cut.net": ("*Vertices 3\n1 a\n", "as Pajek"),
    "lists.net": ("*Vertices 3\n1 a\n2 b\n3 c\n*Arcslist\n1 2 3\n", "one of"),
    "mixed.net": ("*Vertices 2\n1 a\n2 b\n*Arcs\n1 2\n*Edges\n2 1\n", "one of"),
    "twins.net": ("*Vertices 2\n1 a\n2 a\n*Arcs\n1 2\n", "a label of its own"),
    "cut.gml.gz": ("not gzip", "cannot be read"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_graph_files(tmp_path, name):
    (tmp_path / name).write_text(BAD[name][0])
    with pytest.raises(DataError, match=BAD[name][1]):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ("a: " + "[" * DEEP + "]" * DEEP, "100 levels"),
        ("#" * 2**21, "limit of 1 MB"),
        ("node_data: [", "must be YAML"),
        ("node_data: []", "node_data"),
        ("separator: '::'", "separator"),
    ],
    ids=["deep", "long", "cut", "empty", "separator"],
)
def test_bad_meta_yaml(tmp_path, meta, message):
    (tmp_path / "meta.yaml").write_text(meta)
    with pytest.raises(DataError, match=message):
        load(tmp_path)


def test_files_that_expand_too_far(files, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "SMALL", 2**20)
    paths, rows = files(NODES, EDGES), b"7,7\n" * 2**20
    (packed := tmp_path / "e.csv.gz").write_bytes(gzip.compress(rows))
    with zipfile.ZipFile(book := tmp_path / "e.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", rows)
    for path in (packed, book):
        with pytest.raises(DataError, match="expands more than 250 times"):
            load(nodes=paths["nodes"], edges=path)


def test_a_file_too_large_for_the_memory(files, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda *_: 10**7)
    header = ",".join(["id", *map("c{}".format, range(9999))])
    with pytest.raises(HogzooError, match=r"Reading .*nodes.csv needs about"):
        load(**files(f"{header}\n{header}" + "\n" * 10**5, EDGES))


def test_too_many_columns(files):
    with pytest.raises(DataError, match="limit is 250,000"):
        load(**files("id" + ",1" * 250_000 + "\n", EDGES))


@pytest.mark.parametrize("name", ["e.xlsx", "e.mtx", "e.parquet"])
def test_damaged_tables(files, tmp_path, name):
    (tmp_path / name).write_text("neither this nor that")
    with pytest.raises(DataError, match="cannot be read as"):
        load(nodes=files(NODES, EDGES)["nodes"], edges=tmp_path / name)
