"""A comparison's main table as text, and as Markdown and LaTeX."""

import re
from collections.abc import Sequence
from itertools import product

from hogzoo.core.metrics import ACCURACY, is_error, is_share, score_text
from hogzoo.reports.comparison import Comparison, Summary
from hogzoo.reports.page import Strong

_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def marked(text: str, approximate: bool) -> str:
    return f"{text} (approximate)" if approximate else text


def caption(comparison: Comparison) -> str:
    metrics = dict.fromkeys(summary.metric for summary in comparison.all_summaries)
    others = "; ".join(
        f"{metric} is not" + ", and lower is better" * is_error(metric)
        for metric in metrics
        if not is_share(metric)
    )
    units = f" ({others})" * bool(others)
    text = (
        f"Test score in percent{units}: the mean and population standard deviation "
        "over splits, with seeds averaged (on a single split, over seeds). The best mean is bold. "
        "A model with a failed cell has no score and ranks last."
    )
    if comparison.further:
        text += " Each data set's first metric chose the epochs and gives the ranks."
    if any(cell.approximate for cell in comparison.cells):
        text += (
            " An approximate model was trained or scored on subgraphs, which cut off part of each "
            "node's surroundings, so it is not on equal terms with the others."
        )
    return text


def _score(summary: Summary) -> str:
    if summary.test_mean is None:
        return f"failed ({summary.failed}/{summary.cells})"
    figures = (each for each in (summary.test_mean, summary.test_std) if each is not None)
    return marked(" ± ".join(score_text(summary.metric, f) for f in figures), summary.approximate)


def score_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, as plain text."""
    header, rows = ["model"], [[model] for model in comparison.models]
    for data, scored in product(comparison.datasets, (comparison, *comparison.further.values())):
        column = [scored.summary[model, data] for model in comparison.models]
        metric, top = column[0].metric, min(summary.rank for summary in column)
        header.append(
            data if metric == ACCURACY and not comparison.further else f"{data} ({metric})"
        )
        for row, summary in zip(rows, column, strict=True):
            is_best = summary.rank == top and not summary.failed
            row.append((Strong if is_best else str)(_score(summary)))
    for row in rows:
        row.append(f"{comparison.mean_ranks[row[0]]:.2f}")
    return [*header, "mean rank"], rows


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|~$#]", r"\\\g<0>", _one_line(text))


def markdown(comparison: Comparison) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (f"**{c}**" if isinstance(c, Strong) else _markdown_text(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    header, rows = score_table(comparison)
    table = [line(header), "|:--" + "|--:" * (len(header) - 1) + "|", *map(line, rows)]
    notes = [f"- {_markdown_text(note)}" for note in comparison.notes]
    return "\n".join([*table, "", caption(comparison), "", *notes, ""])


def latex(comparison: Comparison) -> str:
    """A ``tabular`` that needs the booktabs package."""

    def cell(text: str) -> str:
        escaped = _one_line(text).translate(_LATEX)
        return rf"\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped

    header, rows = score_table(comparison)
    first, *others = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    notes = [f"% {_one_line(note)}" for note in (caption(comparison), *comparison.notes)]
    opening = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    body = [r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    return "\n".join([*notes, opening, *body, r"\end{tabular}", ""])
