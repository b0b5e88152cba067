"""Features that stay right on awkward columns, and on next week's table."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import QuantileTransformer

from hogzoo.data import load, load_for_prediction
from hogzoo.data.prediction import bounded, without_positions
from hogzoo.errors import DataError

EDGE = pd.DataFrame({"source": [0], "target": [1]})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(**columns):
    nodes = pd.DataFrame(columns)
    return nodes.assign(id=nodes.index, label=columns.get("label", nodes.index // 2 % 2))


def read(**columns):
    return load(nodes=table(**columns), edges=EDGE)


def like(trained, *source, **options):
    encoding = json.loads(json.dumps(trained.encoding))
    saved = {"class_names": trained.class_names, "num_classes": trained.num_classes}
    return load_for_prediction(*source, encoding=encoding, **saved, **options)


def later(trained, **columns):
    return like(trained, nodes=table(**columns), edges=EDGE)


def first(data):
    return data.features.to_dense()[:, 0].numpy()


def test_numbers_follow_scikit_learns_quantile_transform(rng):
    amounts = np.append(np.exp(3 * rng.normal(size=1999)), 1e30)
    expected = QuantileTransformer(output_distribution="normal").fit_transform(amounts[:, None])
    usual = np.abs(expected[:, 0]) < 2.5
    np.testing.assert_allclose(first(read(x=amounts))[usual], expected[usual, 0], atol=0.1)


@pytest.mark.parametrize("wild", [9999, -1e30])
def test_a_wild_cell_is_bounded_and_named(rng, wild):
    columns = {"x": rng.normal(size=100), "flag": rng.integers(0, 2, 100) * 1.0}
    trained = read(**columns)
    for name, values in columns.items():
        data = later(trained, **columns | {name: np.append(values[:-1], wild)})
        assert torch.equal(data.features[:-1], trained.features[:-1])
        assert data.features.abs().max() < 4
        assert f"in column {name!r}, row at position 99" in " ".join(data.notes)
    assert "Far outside" not in " ".join(trained.notes)


def test_a_value_beside_a_tie_does_not_jump(rng):
    values = np.concatenate([np.zeros(500), np.full(300, -1e-5), rng.uniform(0, 2, 200)])
    trained = read(x=values)
    for drifted in (values.round(2), values + 0.001, values - 0.001):
        assert np.abs(first(later(trained, x=drifted)) - first(trained))[:800].max() < 0.02


DAYS = pd.date_range("2023-12-25", periods=40, freq="37h")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.5Z", "%Y/%m/%d %H:%M", "%d.%m.%Y", "%m/%d/%y %I:%M %p"),
        *("%d-%b-%Y", "%B %d, %Y", None),
    ],
)
def test_dates_keep_their_order_into_next_week(form):
    def written(days):
        return days.strftime(form) if form else days

    trained = read(day=written(DAYS[:27]))
    assert (np.diff(first(later(trained, day=written(DAYS)))) > 0).all()
    # Alone, these two could have the day or the month first.
    assert (first(later(trained, day=written(DAYS[6:8]))) == first(trained)[6:8]).all()


def test_times_of_day_zones_and_gaps():
    cells = ["12:30 AM", "9:05", "13:00+02:00", "12:00 pm", "23:59:59", "NA"]
    features = read(at=cells).features
    assert (features[:5, 0].diff() > 0).all()
    assert features[:, 1].tolist() == [0, 0, 0, 0, 0, 1]


def test_doubtful_dates_are_errors():
    with pytest.raises(DataError, match="day or the month first"):
        read(day=["01/02/2024", "03/04/2024"] * 3)
    with pytest.raises(DataError, match=r"'2024-02-30' .* not a date"):
        read(day=[*DAYS.strftime("%Y-%m-%d"), "2024-02-30"])


@pytest.mark.parametrize(
    "form",
    [
        *("{};{}", "[np.float64({}), np.float64({})]", "tensor([{}, {}])", "({}, {})", "{{{},{}}}"),
        *("array([{}, {}], dtype=float32)", "[{} {}]"),
    ],
)
def test_spellings_of_lists(form):
    rows = np.arange(-4.5, 7).reshape(6, 2).tolist()
    assert read(v=[form.format(*row) for row in rows]).features.tolist() == rows


def test_a_copy_of_the_target_is_found_on_training_nodes_alone(rng):
    codes, split = rng.integers(0, 3, 60), ["train"] * 30 + ["val", "test"] * 15
    names = np.array(["red", "green", "blue"])
    columns = {"code": codes * 7, "shade": names[2 - codes], "is_red": codes == 0}
    columns |= {"warm": codes == 0, "split": split}
    data = read(label=names[codes], **columns)
    assert data.encoding["ignored"] == ["code", "shade", "is_red"]
    scrambled = read(label=names[np.append(codes[:30], rng.permutation(codes[30:]))], **columns)
    assert scrambled.encoding == data.encoding
    prices = rng.uniform(1, 9, 60)
    data = read(label=prices, log=np.log(prices), hint=prices + rng.normal(size=60))
    assert data.encoding["ignored"] == ["log"]


def test_text_is_scikit_learns_tf_idf(rng):
    words = ["the", "Graph", "node", "of", "kernel", "épée", "tree", "loss"]
    texts = [" ".join(rng.choice(words, 6)) + f", once{n}." for n in range(30)]
    oracle = TfidfVectorizer(min_df=2, stop_words="english", sublinear_tf=True).fit(texts)
    data = later(read(text=texts), text=[*texts, "An unseen graph", None])
    expected = oracle.transform([*texts, "An unseen graph", ""]).toarray()
    np.testing.assert_allclose(data.features.to_dense(), expected, atol=1e-6)


@pytest.mark.parametrize("written", ["|".join, "; ".join, ",".join, list, json.dumps])
@pytest.mark.parametrize("names", [["a b", "c", "d"], ["10", "200", "3000"]])
def test_tags(written, names):
    has = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]] * 2, bool)
    lists = [np.array(names)[row].tolist() for row in has]
    if written == ",".join and names[0] == "10":
        pytest.skip("10,200 is a number")
    assert (read(tags=[*map(written, lists)]).features > 0).tolist() == has.tolist()


def test_keys_are_categories():
    keys = {
        "zip": [10115, 80331, 20095] * 4,
        "shopId": [7, 9, 8] * 4,
        "area": ["0150", "5003", "0150"] * 4,
    }
    trained = read(**keys)
    assert [item["kind"] for item in trained.encoding["features"]] == ["category"] * 3
    assert torch.equal(
        later(trained, **keys | {"area": [150, 5003, 150] * 4}).features, trained.features
    )


def test_a_text_model(monkeypatch):
    library = pytest.importorskip("sentence_transformers")
    monkeypatch.delenv("HOGZOO_OFFLINE", raising=False)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = [f"the {animal} sleeps all day" for animal in ("cat", "dog", "owl", "fox", "bee")]
    trained = load(nodes=table(text=[*texts, None]), edges=EDGE, text_model=name)
    expected = library.SentenceTransformer(name).encode(texts, normalize_embeddings=True)
    np.testing.assert_allclose(later(trained, text=texts).features, expected, atol=1e-5)
    assert not trained.features[-1].any()


def test_a_very_wide_table_is_scaled_and_bounded(rng):
    values = rng.normal(size=(20, 1200)) * 1e4 + 1e6
    trained = read(**{f"g{index}": column for index, column in enumerate(values.T)})
    assert 0.5 < trained.features.std() < 2
    values[3, 5] = 1e30
    data = later(trained, **{f"g{index}": column for index, column in enumerate(values.T)})
    assert (data.features != trained.features).nonzero().tolist() == [[3, 5]]
    assert data.features.max() == 5


def test_few_columns_get_the_structure_where_it_helps(rng):
    graph = nx.planted_partition_graph(3, 100, 0.08, 0.004, seed=0)
    edges, blocks = nx.to_pandas_edgelist(graph), np.arange(300) // 100
    nodes = table(label=blocks, noise=rng.normal(size=300), split=["train", "val", "test"] * 100)
    data = load(nodes=nodes, edges=edges)
    assert torch.equal(
        data.features[:, 1:], load(nodes=nodes, edges=edges, ignore="noise").features
    )
    assert torch.equal(like(data, nodes=nodes, edges=edges).features, data.features)
    elsewhere = without_positions(data).features
    assert torch.equal(elsewhere[:, :9], data.features[:, :9])
    assert not elsewhere[:, 9:].any()
    held_out = nodes.assign(label=np.where(nodes.split == "train", blocks, rng.permutation(blocks)))
    assert torch.equal(load(nodes=held_out, edges=edges).features, data.features)
    assert load(nodes=nodes.assign(label=nodes.noise > 0), edges=edges).num_features == 1


def test_added_nodes_have_their_type_as_a_feature():
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 99]})
    nodes = table(colour=[*"rgb"] * 2)
    data = load(nodes=nodes, edges=edges, unlisted="add")
    assert data.features[-2:, 3:].tolist() == [[1, 0], [0, 1]]
    assert torch.equal(like(data, nodes=nodes, edges=EDGE).features, data.features[:6])


def matrix(features):
    return load(sp.eye(features.shape[0]), features=features, labels=np.arange(200) % 2)


def test_ordinary_matrices_stay_as_they_are(rng):
    counts = rng.poisson(0.05, (200, 300)) * rng.integers(1, 150, (200, 300))
    for features in (rng.normal(size=(200, 16)) * 5, rng.normal(size=(200, 128)) / 20, counts):
        data = matrix(features)
        assert data.encoding is None
        assert torch.equal(data.features.to_dense(), torch.tensor(features).float())


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("width", [3, 200])
def test_a_matrixs_wild_columns_are_rescaled(rng, form, width):
    features = (rng.random((200, width)) < 0.05) * 1.0
    features[:, 1], features[0, 2] = 1.6e9 + rng.permutation(200), 1e30
    trained = matrix(form(features))
    dense = trained.features.to_dense()
    assert dense.abs().max() < 9
    assert dense[:, 1].argsort().tolist() == features[:, 1].argsort().tolist()
    assert (dense[:, 0].tolist(), trained.features.is_sparse) == (
        [*features[:, 0]],
        width > 3 or form is not np.array,
    )
    features[7, :2] = -1e30
    data = bounded(like(trained, sp.eye(200), features=form(features)), trained)
    assert (data.features.to_dense() != dense).nonzero().tolist() == [[7, 0], [7, 1]]
    assert data.features.to_dense().abs().max() < 9
    assert "node 7" in " ".join(data.notes)


def test_a_wild_cell_in_an_ordinary_matrix_is_bounded(rng):
    features = rng.normal(size=(200, 8))
    trained = matrix(features)
    features[7, 2] = 1e30
    for other in (like(trained, sp.eye(200), features=features), like(trained, matrix(features))):
        data = bounded(other, trained)
        assert ((data.features - trained.features).abs() > 1e-3).nonzero().tolist() == [[7, 2]]
        assert data.features.max() < 9
