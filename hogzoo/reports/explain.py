"""The page that explains a run. A section appears only if the run has what it shows."""

import numpy as np

from hogzoo.core.metrics import average_precision, is_share, score_text
from hogzoo.reports import explain_figures as figures
from hogzoo.reports.explain_record import ChosenNode, Explanation
from hogzoo.reports.page import Page

NOTHING = "\N{EN DASH}"
_PARTS = {"train": "training", "val": "validation", "test": "test", None: NOTHING}
_MEANINGS = {
    "H": "the homophily degree, which weights the messages",
    "S": "its estimate from the two nodes' features",
    "T": "its estimate from the topology, learned for each pair",
}


def explanation_page(explanation: Explanation) -> Page:
    page = Page(f"{explanation.model} on {explanation.data}")
    _summary(page, explanation)
    if explanation.learned:
        page.heading("Learned numbers")
        page.table(("Name", "Value"), ((k, f"{v:.4g}") for k, v in explanation.learned.items()))
    if explanation.pairs:
        _pairs(page, explanation)
    _embeddings(page, explanation)
    if len(explanation.history) > 1:
        page.heading("Learning curves")
        page.figure(
            figures.learning_figure(explanation),
            "The training loss is measured with dropout on, and includes any auxiliary terms.",
        )
    for picture in explanation.pictures:
        _SECTIONS[picture](page, explanation)
    _columns(page, explanation)
    _node(page, explanation.node)
    page.heading("Settings")
    page.note(", ".join(f"{name}={value}" for name, value in explanation.settings.items()))
    return page


def _percent(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else NOTHING


def _summary(page: Page, explanation: Explanation) -> None:
    metric, test = explanation.metric, explanation.test_score
    unit = "%" * is_share(metric)
    cells = {
        "Split": explanation.split,
        "Seed": explanation.seed,
        "Epoch kept": f"{explanation.best_epoch} of {len(explanation.history)}",
        f"Validation {metric}": score_text(metric, explanation.val_score) + unit,
        f"Test {metric}": NOTHING if test is None else score_text(metric, test) + unit,
    }
    page.table(list(cells), [list(cells.values())], text_columns=0)
    for note in explanation.notes:
        page.note(note)


def _pairs(page: Page, explanation: Explanation) -> None:
    def mean(values: np.ndarray) -> str:
        return f"{values.mean(dtype=float):.3f}" if len(values) else NOTHING

    page.heading("Same-class and different-class pairs")
    page.paragraph(
        "These are the pairs that the model passes messages between, where both nodes are held "
        "out (validation or test). Each direction counts once, and a node's pair with itself is "
        "left out. The AUC is the chance that a same-class pair has a higher value than a "
        "different-class pair: 0.5 tells them apart no better than chance, and less than that "
        "ranks them the wrong way round."
    )
    page.figure(figures.pair_figure(explanation), "Each colour sums to 100%.")
    rows = []
    for name, values in explanation.pairs.items():
        auc = NOTHING if values.auc is None else f"{values.auc:.3f}"
        rows.append((name, _MEANINGS.get(name, ""), auc, mean(values.same), mean(values.different)))
    page.table(("Value", "Meaning", "AUC", "Same-class mean", "Different-class mean"), rows, 2)


def _embeddings(page: Page, explanation: Explanation) -> None:
    if (projection := explanation.projection) is None:
        return
    shown, population = len(projection.ids), projection.population
    which = "all" if shown == population else f"a seeded sample of {shown:,} of the"
    page.heading("Embeddings")
    page.figure(
        figures.embedding_figure(explanation),
        f"t-SNE of {which} {population:,} held-out nodes, from the model's last hidden state, or "
        "its logits if it names none. The sizes of clusters and the gaps between them mean little.",
    )


def _scored_nodes(explanation: Explanation) -> str:
    assert explanation.scored
    part = "validation" if explanation.test_score is None else "test"
    return f"The {len(explanation.scored.truth):,} {part} nodes."


def _names(explanation: Explanation) -> list[str]:
    """With the number that stands for it in figures, if one does."""
    pairs = zip(explanation.classes, figures.figure_names(explanation.classes), strict=True)
    return [name if drawn == name else f"{name} ({drawn})" for name, drawn in pairs]


def _confusion(page: Page, explanation: Explanation) -> None:
    counts, classes = explanation.confusion, explanation.classes
    assert counts is not None
    page.heading("Confusion matrix")
    page.figure(figures.confusion_figure(explanation), _scored_nodes(explanation))
    rows = []
    for number, name in enumerate(_names(explanation)):
        row, right = counts[number], counts[number, number]
        wrong = np.where(np.arange(len(row)) == number, 0, row)
        mistake = classes[wrong.argmax()] if wrong.any() else NOTHING
        scores = _percent(right, row.sum()), _percent(right, counts[:, number].sum())
        rows.append((name, mistake, f"{wrong.max():,}", f"{row.sum():,}", *scores))
    page.table(("Class", "Most often taken for", "Times", "Nodes", "Recall", "Precision"), rows, 2)


def _labels(page: Page, explanation: Explanation) -> None:
    scored = figures.scored_for("labels", explanation)
    rows, (has, given, both) = [], scored.counts()
    for number, name in enumerate(_names(explanation)):
        area = average_precision(*scored.column(number))
        scores = _percent(both[number], has[number]), _percent(both[number], given[number])
        rows.append((name, f"{has[number]:,}", *scores, _percent(area, np.isfinite(area))))
    page.heading("Labels")
    page.note(_scored_nodes(explanation))
    page.table(("Label", "Nodes", "Recall", "Precision", "Average precision"), rows)


def _precision_recall(page: Page, explanation: Explanation) -> None:
    page.heading("Precision and recall")
    page.figure(
        figures.precision_recall_figure(explanation),
        f"At every threshold, for the {figures.MOST_CURVES} commonest classes or labels at most. "
        "A dot marks the run's own predictions.",
    )


def _calibration(page: Page, explanation: Explanation) -> None:
    page.heading("Calibration")
    page.figure(
        figures.calibration_figure(explanation),
        "Probabilities in steps of ten points, with how many fell in each. On the dashed line, "
        "they can be taken at face value.",
    )


def _residuals(page: Page, explanation: Explanation) -> None:
    page.heading("Residuals")
    page.note(_scored_nodes(explanation))
    page.figure(figures.residual_figure(explanation), "A residual is true minus predicted.")
    scored = figures.scored_for("residuals", explanation)
    errors = scored.truth - scored.values
    sizes = errors.mean(), abs(errors).mean(), np.square(errors).mean() ** 0.5, abs(errors).max()
    header = "Mean", "Mean size (mae)", "Root mean square (rmse)", "Largest size"
    page.table(header, [[f"{size:.4g}" for size in sizes]], text_columns=0)


_SECTIONS = {
    "confusion": _confusion,
    "labels": _labels,
    "precision-recall": _precision_recall,
    "calibration": _calibration,
    "residuals": _residuals,
}


def _columns(page: Page, explanation: Explanation) -> None:
    if (columns := explanation.columns) is None:
        return
    page.heading("Columns")
    page.paragraph(
        "Each column in turn is blanked on every node. The table has the mean change in the "
        "predicted probabilities or numbers, what the score loses, and what the column adds to "
        f"the prediction for node {explanation.node.id}. Columns that repeat each other can each "
        "look unimportant."
    )
    if len(columns.effects) < columns.total:
        page.note(
            f"These {len(columns.effects)} of {columns.total:,} vary most with the predictions."
        )
    metric = explanation.metric
    rows = [
        (each.name, f"{each.change:.3g}", score_text(metric, each.score), f"{each.node:+.3g}")
        for each in columns.effects
    ]
    page.table(("Column", "Mean change", f"Loss of {metric}", "For this node"), rows)


def _node(page: Page, node: ChosenNode) -> None:
    page.heading(f"Node {node.id}")
    cells = {"True": node.label or NOTHING, "Predicted": node.prediction, "Set": _PARTS[node.part]}
    if node.probability is not None:
        cells["Probability"] = _percent(node.probability)
    page.table([*cells, "Neighbours"], [(*cells.values(), f"{node.degree:,}")], 3)
    if (influences := node.influences) is None:
        page.note("This model passes no messages, so no influence can be traced to a neighbour.")
        return
    page.heading("Most influential neighbours", level=3)
    page.paragraph(
        f"Influence is gradient times input: the rate of change in {influences.on}, on scaling up "
        f"one node's {influences.of}. An influence of +0.5 means that scaling by 1% raises it by "
        "0.005. It is a local slope with the edges held fixed, not the effect of deleting the node."
    )
    if not influences.exact:
        page.note("These are estimates, measured on a seeded sample of the node's surroundings.")
    if influences.neighbours:
        rows = [
            (n.id, n.label or NOTHING, _PARTS[n.part], n.hops or NOTHING, f"{n.influence:+.4g}")
            for n in influences.neighbours
        ]
        page.table(("Node", "True", "Set", "Hops away", "Influence"), rows, 3)
    else:
        page.paragraph("No other node has any influence on it.")
    page.paragraph(
        f"The node's own influence is {influences.own:+.4g}, and that of all other nodes together "
        f"is {influences.others:+.4g}."
    )
