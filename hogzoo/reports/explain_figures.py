"""The figures of an explanation. Each is a Matplotlib figure: ``.savefig("name.png")`` keeps it."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hogzoo.core.metrics import average_precision, is_share, precision_curve
from hogzoo.errors import SettingError, unknown_name
from hogzoo.reports.explain_record import Explanation, Scored
from hogzoo.reports.page import literal, new_figure

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8b949e"
BINS = 40
ROUND_STEPS = [1, 2, 5, 10]
MARKERS = "o^sP"
MOST_NAMED_CLASSES = 60
MOST_COUNTED_CLASSES = 20
MOST_CURVES = 10
MOST_POINTS = 20_000
CALIBRATION_BINS = 10


def figure_names(classes: Sequence[str]) -> list[str]:
    """Each class's name, or its number where the figures' font lacks one of its letters."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    return [
        name if all(ord(letter) in letters for letter in name) else f"#{number}"
        for number, name in enumerate(classes)
    ]


def pair_figure(explanation: Explanation, names: Sequence[str] | None = None) -> Figure:
    """Histograms on same-class and different-class pairs, of ``names`` or of all that it has."""
    pairs = explanation.pairs
    if not pairs:
        raise SettingError(f"This run of {explanation.model} has no values on held-out pairs.")
    names = list(names or pairs)
    for name in set(names) - set(pairs):
        raise SettingError(unknown_name("pair value", name, pairs))
    figure = new_figure(min(10, 5 * len(names)), 3.4)
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        values = pairs[name]
        bins = np.histogram_bin_edges(np.r_[values.same, values.different].astype(float), BINS)
        kinds = (values.same, "same class", BLUE), (values.different, "different class", ORANGE)
        for sample, kind, colour in kinds:
            shares = np.histogram(sample, bins)[0] / max(len(sample), 1)
            label = f"{kind} ({len(sample):,} pairs)"
            axes.stairs(shares, bins, fill=True, color=colour, alpha=0.5, label=label)
        auc = "" if values.auc is None else f": AUC {values.auc:.3f}"
        axes.set(title=literal(name) + auc, xlabel=literal(name))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("share of pairs")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def embedding_figure(explanation: Explanation) -> Figure:
    """The t-SNE, by true target. Beyond the 40 commonest, classes share one grey."""
    if (projection := explanation.projection) is None:
        raise SettingError("This run has too few different embeddings for a t-SNE.")
    if projection.labels.dtype.kind == "f":
        figure = new_figure(7.5, 5.6)
        low, high = np.percentile(projection.labels, [1, 99])
        x, y = projection.points.T
        drawn = figure.subplots().scatter(x, y, 14, projection.labels, vmin=low, vmax=high, lw=0)
        figure.axes[0].set(xticks=[], yticks=[])
        figure.colorbar(drawn, shrink=0.7, extend="both", label="true value")
        return figure
    colours, names = colormaps["tab10"](range(10)), figure_names(explanation.classes)
    present, counts = np.unique(projection.labels[projection.labels >= 0], return_counts=True)
    # Styles go by rank, so that the ten commonest classes all differ in colour.
    ranked = present[np.argsort(-counts, kind="stable")].tolist()[: len(colours) * len(MARKERS)]
    shown = sorted(ranked)
    columns = 1 + (len(shown) > 20)
    figure = new_figure(6 + 2 * columns, 5.6)
    axes, size = figure.subplots(), np.clip(16_000 / len(projection.labels), 10, 36)
    handles, labels = [], [literal(names[label]) for label in shown]
    for label in shown:
        shape, hue = divmod(ranked.index(label), len(colours))
        marker, colour = MARKERS[shape], colours[hue]
        x, y = projection.points[projection.labels == label].T
        handles.append(axes.scatter(x, y, size, color=colour, marker=marker, linewidths=0))
    if len(rest := projection.points[~np.isin(projection.labels, shown)]):
        handles.append(axes.scatter(rest[:, 0], rest[:, 1], size, "0.85", lw=0, zorder=0))
        labels.append("all others")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color(GREY)
    style = {"ncols": columns, "frameon": False, "fontsize": 9, "markerscale": (36 / size) ** 0.5}
    title = "rarest true label" if "labels" in explanation.pictures else "true class"
    figure.legend(handles, labels, loc="outside right upper", title=title, **style)
    return figure


def learning_figure(explanation: Explanation) -> Figure:
    """Losses and the validation score by epoch."""
    history, figure = explanation.history, new_figure(10, 3.2)
    losses, scores = figure.subplots(1, 2)
    epochs, marker = [epoch.number for epoch in history], "." if len(history) <= 30 else ""
    losses.plot(epochs, [e.loss for e in history], color=BLUE, marker=marker, label="training")
    for axes, values in (
        (losses, [epoch.val_loss for epoch in history]),
        (scores, [epoch.val_score for epoch in history]),
    ):
        axes.plot(epochs, values, color=ORANGE, marker=marker, label="validation")
        axes.axvline(explanation.best_epoch, color=GREY, linestyle="--", label="epoch kept")
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(steps=ROUND_STEPS, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    losses.set_ylabel("loss")
    scores.set_ylabel(f"validation {literal(explanation.metric)}")
    if is_share(explanation.metric):
        scores.yaxis.set_major_formatter(PercentFormatter(1))
    losses.legend(frameon=False)
    return figure


def confusion_figure(explanation: Explanation) -> Figure:
    """Shaded by the share of each true class, with the counts where they fit."""
    counts, classes = explanation.confusion, len(explanation.classes)
    if counts is None:
        raise SettingError("A confusion matrix needs held-out nodes, with one class each.")
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    labels = [literal(name) for name in figure_names(explanation.classes)]
    longest = max(map(len, labels))
    side = min(9, 3 + 0.3 * classes + 0.05 * longest)
    figure = new_figure(side + 1, side)
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    bar = figure.colorbar(image, shrink=0.7, format=PercentFormatter(1))
    bar.set_label("share of the true class")
    axes.set(xlabel="predicted class", ylabel="true class")
    if classes <= MOST_NAMED_CLASSES:
        size = 10 if classes <= MOST_COUNTED_CLASSES else 8
        axes.set_xticks(range(classes), labels, fontsize=size, rotation=90 * (longest > 2))
        axes.set_yticks(range(classes), labels, fontsize=size)
    if classes <= MOST_COUNTED_CLASSES:
        size = 9 if counts.max() < 10_000 and classes <= 10 else 7
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            count = str(counts[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour, size=size)
    return figure


def scored_for(picture: str, explanation: Explanation) -> Scored:
    if explanation.scored is None or picture not in explanation.pictures:
        raise SettingError(f"This run has no {picture} picture.")
    return explanation.scored


def _square_of_shares(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = new_figure(8, 4.6)
    axes = figure.subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect=1)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def precision_recall_figure(explanation: Explanation) -> Figure:
    """For the ten commonest classes or labels. A dot marks the run's own predictions."""
    scored, names = scored_for("precision-recall", explanation), figure_names(explanation.classes)
    (figure, axes), (has, given, both) = _square_of_shares("recall", "precision"), scored.counts()
    handles, labels = [], []
    for number in sorted(np.argsort(-has, kind="stable")[:MOST_CURVES]):
        if has[number]:
            _, precision, recall = precision_curve(*scored.column(number))
            handles += axes.step([*recall, 0], [*precision, precision[-1]], where="post")
            area = average_precision(*scored.column(number))
            labels.append(literal(names[number]) + f": {area:.1%}" * bool(np.isfinite(area)))
            if given[number]:
                point = both[number] / has[number], both[number] / given[number]
                axes.plot(*point, "o", color=handles[-1].get_color())
    style = {"title": "average precision", "frameon": False, "fontsize": 9}
    figure.legend(handles, labels, loc="outside right upper", **style)
    return figure


def calibration_figure(explanation: Explanation) -> Figure:
    """How often a class or label is true, by the probability that it was given."""
    scored = scored_for("calibration", explanation)
    if explanation.confusion is not None and len(explanation.classes) == 2:
        # Both together would mirror each other, and hide a bias.
        rare = int(scored.counts()[0].argmin())
        values, truth = scored.column(rare)
        name = literal(figure_names(explanation.classes)[rare])
    else:
        known = ~np.isnan(scored.truth)
        values, truth, name = scored.values[known], scored.truth[known], "a class or label"
    bins = np.minimum(values * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    x, y = (np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (values, truth))
    figure, axes = _square_of_shares(f"probability given to {name}", "how often it is true")
    axes.plot(x, y, "o-", color=BLUE)
    axes.plot([0, 1], [0, 1], "--", color=GREY, zorder=0)
    for count, *point in zip(counts[counts > 0], x, y, strict=True):
        axes.annotate(f"{count:,}", tuple(point), (5, -10), textcoords="offset points", size=8)
    return figure


def residual_figure(explanation: Explanation) -> Figure:
    """True values and residuals (true minus predicted) by prediction, and the residuals' spread."""
    scored, figure = scored_for("residuals", explanation), new_figure(10, 3.4)
    truth, predicted = scored.truth[:, 0], scored.values[:, 0]
    shown = np.random.default_rng(0).permutation(len(truth))[:MOST_POINTS]
    fit, errors, spread = panels = figure.subplots(1, 3)
    for axes, values, name in (fit, truth, "true"), (errors, truth - predicted, "residual"):
        axes.scatter(predicted[shown], values[shown], 10, BLUE, alpha=0.4, lw=0)
        axes.set(xlabel="predicted", ylabel=name)
    ends = [predicted.min(), predicted.max()]
    fit.plot(ends, ends, "--", color=GREY)
    errors.axhline(0, linestyle="--", color=GREY)
    spread.hist(truth - predicted, BINS, color=BLUE)
    spread.set(xlabel="residual", ylabel="nodes")
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.spines[["top", "right"]].set_visible(False)
    return figure
