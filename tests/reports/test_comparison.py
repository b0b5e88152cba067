import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hogzoo.reports.comparison import Cell, Comparison
from hogzoo.reports.comparison_files import write_reports
from hogzoo.reports.comparison_tables import markdown as markdown_of
from hogzoo.reports.statistics import corrected_t, ranks
from tests.pages import read_page

SCORES = np.random.default_rng(0).uniform(0.6, 0.7, (3, 10, 2)) + np.c_[[0, 0.02, 0.2]][..., None]


def comparison_of(scores, models="abc", data="graph", **options):
    """From an array of models x splits x seeds."""
    measured = {"val": 0.5, "epoch_seconds": 0.01, "peak_memory": 10**6}
    about = "accuracy", "0" * 64, "fixed", 48, 32, 20, "defaults"
    cells = (
        Cell(models[model], data, split, seed, *about, test=float(score), **measured)
        for (model, split, seed), score in np.ndenumerate(scores)
    )
    return Comparison(tuple(cells), **options)


@pytest.mark.parametrize("comparisons", [1, 6])
def test_without_overlap_it_is_scipys_paired_t_test(comparisons):
    a, b = SCORES[:2, :, 0]
    ours, theirs = corrected_t(list(a - b), 0, comparisons), stats.ttest_rel(a, b)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.p_adjusted == pytest.approx(min(1, comparisons * theirs.pvalue))
    assert ours[:2] == pytest.approx(tuple(theirs.confidence_interval(1 - 0.05 / comparisons)))


def test_overlap_widens_intervals_and_seeds_count_once():
    comparison, by_split = comparison_of(SCORES), SCORES.mean(2)
    assert [(d.model, d.other, d.is_significant) for d in comparison.differences] == [
        ("a", "b", False),
        ("a", "c", True),
        ("b", "c", True),
    ]
    for difference, (first, second) in zip(
        comparison.differences, [(0, 1), (0, 2), (1, 2)], strict=True
    ):
        gaps = by_split[first] - by_split[second]
        t = stats.t(9, gaps.mean(), stats.sem(gaps) * np.sqrt(1 + 10 * 20 / 48))
        assert (difference.low, difference.high) == pytest.approx(t.interval(1 - 0.05 / 3))
        assert difference.p == pytest.approx(2 * min(t.cdf(0), t.sf(0)))
    summary = comparison.summary["b", "graph"]
    assert (summary.test_mean, summary.test_std) == pytest.approx(stats.norm.fit(by_split[1]))


def test_a_baseline_makes_fewer_comparisons():
    differences = comparison_of(SCORES, baseline="a").differences
    assert [(d.model, d.other, d.comparisons) for d in differences] == [
        ("b", "a", 2),
        ("c", "a", 2),
    ]


def test_equal_models_and_single_splits_claim_nothing():
    (equal,) = comparison_of(SCORES[[0, 0]]).differences
    assert (equal.p, equal.is_significant) == (1, False)
    assert {(d.low, d.p) for d in comparison_of(SCORES[:, :1, :1]).differences} == {(None, None)}


def test_one_split_is_tested_over_seeds_and_says_so(tmp_path):
    by_seed = SCORES[:2, :, 0]
    comparison = comparison_of(by_seed[:, None], baseline="b")
    (ours,), theirs = comparison.differences, stats.ttest_rel(*by_seed)
    assert (ours.over, ours.splits) == ("seeds", 1)
    assert (ours.low, ours.high, ours.p) == pytest.approx(
        (*theirs.confidence_interval(), theirs.pvalue)
    )
    write_reports(comparison, tmp_path)
    assert ",seeds," in (tmp_path / "differences.csv").read_text()
    page = read_page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.texts[page.texts.index("adjusted p") + 4] == "seeds"


def test_errors_rank_lowest_first_in_their_own_units():
    cells = comparison_of(np.array([3, 1, 2]).reshape(3, 1, 1) * 1e-13).cells
    comparison = Comparison(tuple(replace(cell, metric="rmse") for cell in cells))
    assert comparison.mean_ranks == {"a": 3, "b": 1, "c": 2}
    assert "| b | **1e-13** | 1.00 |" in markdown_of(comparison)
    assert "lower is better" in markdown_of(comparison)
    pairs = [(d.model, d.other, round(d.mean * 1e13)) for d in comparison.differences]
    assert pairs == [("a", "c", 1), ("a", "b", 2), ("c", "b", 1)]


def test_ranks_are_scipys():
    expected = stats.rankdata([-0.3, -0.9, 0, -0.3, -0.1, 0]).tolist()
    assert ranks([0.3, 0.9, None, 0.1 + 0.2, 0.1, None]) == expected


def test_names_stay_text_in_every_output(tmp_path):
    models, data = ["_a_b & c", "<script>|x", "=SUM(A1)"], r"=d$\x$%"
    comparison = comparison_of(SCORES, models, data, notes=("<b>one\ntwo",))
    failed = replace(comparison.cells[0], error="<u>broke", test=None)
    write_reports(replace(comparison, cells=(failed, *comparison.cells[1:])), tmp_path)

    def read(name):
        return (tmp_path / name).read_text(encoding="utf-8")

    page = read_page(read("report.html"))
    assert {*models, data, "<u>broke", "failed (1/20)"} <= set(page.texts)
    assert len(page.images) == 3

    for name in ("cells.csv", "summary.csv", "differences.csv"):
        rows = list(csv.DictReader(read(name).splitlines()))
        assert {row["data"] for row in rows} == {f"'{data}"}
        assert {row["model"] for row in rows} <= {*models[:2], "'=SUM(A1)"}

    markdown = read("table.md")
    for text in (r"| \_a\_b \& c |", r"| \<script\>\|x |", r"| =d\$\\x\$% |", r"- \<b\>one two"):
        assert text in markdown

    latex = [line for line in read("table.tex").splitlines() if not line.startswith("%")]
    assert latex[0].startswith(r"\begin{tabular}")
    assert latex[2] == r"model & =d\$\textbackslash{}x\$\% & mean rank \\"
    assert latex[4] == r"\_a\_b \& c & failed (1/20) & 3.00 \\"
    assert latex[5].startswith(r"\textless{}script\textgreater{}\textbar{}x & ")
    assert latex[6].startswith(r"=SUM(A1) & \textbf{")
