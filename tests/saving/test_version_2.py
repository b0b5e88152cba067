"""What this release writes, kept for later ones to open."""

from pathlib import Path

import pandas as pd
import pytest

import hogzoo

KEPT = Path(__file__).parent / "version_2"


@pytest.mark.parametrize("folder", ["rare", "number"])
def test_a_run_opens_and_scores_new_nodes(folder):
    run = hogzoo.load_run(KEPT / folder / "run", device="cpu")
    for data, file in ((None, "predictions.csv"), (KEPT / "grown", "grown.csv")):
        actual = hogzoo.predict(run, data).table().to_frame()
        expected = pd.read_csv(KEPT / folder / file)
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)


def test_a_comparison_opens():
    comparison = hogzoo.load_comparison(KEPT / "comparison")
    assert [cell.test for cell in comparison.cells] == pytest.approx(
        [0.75, 0.8333, 1.0, 1.0], abs=1e-4
    )
    assert set(comparison.further) == {"macro-f1"}
