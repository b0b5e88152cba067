"""Everything that a comparison is written as."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from hogzoo.reports.comparison import Cell, Comparison, Difference, Summary
from hogzoo.reports.comparison_page import comparison_page
from hogzoo.reports.comparison_tables import latex, markdown
from hogzoo.saving.files import write_text
from hogzoo.saving.tables import write_table


def _columns(kind: Any, records: Sequence[Any]) -> dict[str, list[Any]]:
    def flat(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, dict) else value

    return {field.name: [flat(getattr(r, field.name)) for r in records] for field in fields(kind)}


def write_reports(comparison: Comparison, folder: Path) -> None:
    summary, scored = comparison.all_summaries, (comparison, *comparison.further.values())
    mean_ranks = [each.mean_ranks[model] for each in scored for model, _ in each.summary]
    tables = {
        "cells.csv": _columns(Cell, comparison.cells),
        "summary.csv": _columns(Summary, summary) | {"mean_rank": mean_ranks},
        "differences.csv": _columns(Difference, comparison.differences),
    }
    for name, columns in tables.items():
        write_table(folder / name, columns, overwrite=True)
    write_text(folder / "table.md", markdown(comparison))
    write_text(folder / "table.tex", latex(comparison))
    comparison_page(comparison).write(folder / "report.html")
