"""A comparison as one HTML page."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hogzoo.core.metrics import is_share, score_text
from hogzoo.reports.comparison import Comparison, Difference, Summary
from hogzoo.reports.comparison_tables import caption, marked, score_table
from hogzoo.reports.page import Page, Strong, literal, new_figure
from hogzoo.reports.statistics import CONFIDENCE

_BLUE, _GREY, _ORANGE = "#1f6fb2", "#8b949e", "#c8500a"
_PANELS_IN_A_ROW = 4


def comparison_page(comparison: Comparison) -> Page:
    page = Page("Model comparison")
    header, rows = score_table(comparison)
    page.table(header, rows)
    page.note(caption(comparison))
    page.figure(
        _panels(comparison, _draw_scores),
        "Test score: each split (on a single split, each seed), and their mean.",
    )
    _add_failures(page, comparison)
    page.heading("How it was run")
    for note in comparison.notes:
        page.paragraph(note)
    _add_differences(page, comparison)
    _add_costs(page, comparison)
    _add_provenance(page, comparison)
    return page


def _panels(comparison: Comparison, draw: Callable[[Axes, Comparison, str], None]) -> Figure:
    """A panel for each data set, with a line for each model."""
    count, models = len(comparison.datasets), comparison.models
    rows = -(-count // _PANELS_IN_A_ROW)
    columns = -(-count // rows)
    figure = new_figure(min(10, 3 + 3 * columns), rows * (0.9 + 0.24 * len(models)))
    for index, data in enumerate(comparison.datasets):
        axes = figure.add_subplot(rows, columns, index + 1)
        draw(axes, comparison, data)
        axes.set_title(literal(data), fontsize=10)
        labels = [literal(model) if index % columns == 0 else "" for model in models]
        axes.set_yticks(range(len(models)), labels)
        axes.set_ylim(len(models) - 0.5, -0.5)
        axes.tick_params(labelsize=9)
        axes.grid(axis="y", color="#e4e7eb")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        for line, model in enumerate(models):
            summary = comparison.summary[model, data]
            if summary.failed or summary.approximate:
                text = "failed" if summary.failed else "approximate"
                place = axes.get_yaxis_transform()
                axes.text(0.02, line, text, transform=place, va="center", color=_ORANGE, size=9)
    return figure


def _unit(comparison: Comparison, data: str) -> int:
    return 100 if is_share(comparison.metric(data)) else 1


def _signed(metric: str, difference: float) -> str:
    size = score_text(metric, abs(difference))
    return f"-{size}" if difference < 0 and float(size) else f"+{size}"


def _draw_scores(axes: Axes, comparison: Comparison, data: str) -> None:
    for line, model in enumerate(comparison.models):
        if scores := [_unit(comparison, data) * each for each in comparison.scores(model, data)]:
            axes.plot(scores, [line] * len(scores), "o", color=_BLUE, alpha=0.35, ms=5, mew=0)
            axes.plot(sum(scores) / len(scores), line, "|", color="black", ms=13, mew=2)


def _reference(comparison: Comparison, data: str) -> str:
    if comparison.baseline is not None:
        return comparison.baseline
    # Of equals the last, which is the one that all the others are subtracted from.
    return min(reversed(comparison.models), key=lambda model: comparison.summary[model, data].rank)


def _against_reference(comparison: Comparison, data: str) -> list[Difference]:
    reference = _reference(comparison, data)
    return [each for each in comparison.differences if (each.data, each.other) == (data, reference)]


def _draw_differences(axes: Axes, comparison: Comparison, data: str) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    unit = _unit(comparison, data)
    axes.set_xlabel(f"over {comparison.over(data)}", fontsize=9)
    if differences := _against_reference(comparison, data):
        axes.plot(0, comparison.models.index(differences[0].other), "D", color="black", ms=5)
    for each in differences:
        line, colour = comparison.models.index(each.model), _BLUE if each.is_significant else _GREY
        if each.low is not None and each.high is not None:
            axes.plot([unit * each.low, unit * each.high], [line, line], color=colour)
        axes.plot(unit * each.mean, line, "o", color=colour, ms=5)


def _add_differences(page: Page, comparison: Comparison) -> None:
    if not comparison.differences:
        return
    reference = comparison.baseline or "the model with the best mean"
    family = "all pairs of models" if comparison.baseline is None else "all the models"
    page.heading("Paired differences")
    page.paragraph(
        f"Each model minus {reference}, in the main table's units. Over splits, seeds are averaged "
        "and the test is Nadeau and Bengio's corrected resampled t, which allows for overlapping "
        "splits. Over seeds, where there is one split, it is the paired t: it covers the chance in "
        "training, and says nothing of other splits or test nodes. The intervals hold at "
        f"{CONFIDENCE:.0%} for {family} on one data set together (Bonferroni), as the p-values do. "
        "One that includes zero shows neither a difference nor equality."
    )
    page.figure(
        _panels(comparison, _draw_differences),
        "Differences from the model marked with a diamond. Blue intervals exclude zero.",
    )
    rows = []
    for data in comparison.datasets:
        metric = comparison.metric(data)
        for each in sorted(_against_reference(comparison, data), key=lambda each: -each.mean):
            mean = (Strong if each.is_significant else str)(_signed(metric, each.mean))
            interval = p = "-"
            if each.low is not None and each.high is not None and each.p_adjusted is not None:
                interval = f"{_signed(metric, each.low)} to {_signed(metric, each.high)}"
                p = "< 0.001" if each.p_adjusted < 0.001 else f"{each.p_adjusted:.3f}"
            pair = (
                marked(m, comparison.summary[m, data].approximate) for m in (each.model, each.other)
            )
            rows.append([data, *pair, each.over, mean, interval, p])
    page.table(["data", "model", "minus", "over", "difference", "interval", "adjusted p"], rows, 4)
    page.note("differences.csv has every pair that was tested.")


def _add_failures(page: Page, comparison: Comparison) -> None:
    failed = [cell for cell in comparison.cells if cell.error is not None]
    if causes := Counter((cell.model, cell.data, cell.error) for cell in failed):
        page.heading("Failed cells")
        rows = [[*cause, count] for cause, count in causes.items()]
        page.table(["model", "data", "cause", "cells"], rows, 3)


def _draw_times(axes: Axes, comparison: Comparison, data: str) -> None:
    times = [comparison.summary[model, data].epoch_seconds or 0 for model in comparison.models]
    axes.barh(range(len(times)), [1000 * seconds for seconds in times], 0.6, color=_BLUE)


def _add_costs(page: Page, comparison: Comparison) -> None:
    def cost(summary: Summary) -> str:
        if summary.epoch_seconds is None or summary.peak_memory is None:
            return "-"
        text = f"{1000 * summary.epoch_seconds:,.1f} / {summary.peak_memory / 1e6:,.0f}"
        return marked(text, summary.approximate)

    page.heading("Epoch time (ms) / peak memory (MB)")
    rows = [
        [model, *(cost(comparison.summary[model, data]) for data in comparison.datasets)]
        for model in comparison.models
    ]
    page.table(["model", *comparison.datasets], rows)
    page.note(
        "Medians over cells, which may have run side by side. An epoch includes validation. Memory "
        "is what training added to the data and its preprocessing: on a CPU, resident memory, "
        "sampled; on a GPU, torch's peak."
    )
    page.figure(_panels(comparison, _draw_times), "Milliseconds for an epoch.")


def _distinct(values: Iterable[Any], separator: str = ", ") -> str:
    return separator.join(dict.fromkeys(str(value) for value in values if value is not None))


def _listed(record: dict[str, Any], names: Sequence[str]) -> str:
    values = ((name, record[name]) for name in names if name in record)
    return ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in values)


def _add_provenance(page: Page, comparison: Comparison) -> None:
    page.heading("Data")
    rows = []
    for data in comparison.datasets:
        cells = comparison.groups[comparison.models[0], data]
        chosen = _distinct(c.split for c in cells), _distinct(c.seed for c in cells)
        rows.append([data, cells[0].metric, *chosen, cells[0].protocol, cells[0].checksum[:12]])
    page.table(["data", "metric", "splits", "seeds", "first split", "checksum"], rows, 6)

    page.heading("Settings")
    page.note("Rounded, and for the first split. cells.csv has each cell's in full.")
    for model in comparison.models:
        groups = [comparison.groups[model, data] for data in comparison.datasets]
        first = groups[0][0].settings
        names = list(dict.fromkeys(name for cells in groups for name in cells[0].settings))
        same = [n for n in names if all(c[0].settings.get(n) == first.get(n) for c in groups)]
        rows = [
            [
                cells[0].data,
                cells[0].settings_source,
                _distinct(c.mode and marked(c.mode, c.approximate) for c in cells),
                _listed(cells[0].settings, [name for name in names if name not in same]),
            ]
            for cells in groups
        ]
        page.heading(model, level=3)
        page.note(_listed(first, same))
        shown = 3 + (same != names)
        header = ["data", "source", "batches", "settings that differ"]
        page.table(header[:shown], (row[:shown] for row in rows), shown)

    page.heading("Software")
    setups = Counter(
        (cell.device, cell.backend, cell.threads, _listed(cell.versions, list(cell.versions)))
        for cell in comparison.cells
        if cell.error is None
    )
    rows = [[*map(str, setup), str(count)] for setup, count in setups.items()]
    page.table(["device", "backend", "threads", "versions", "cells"], rows, 4)
