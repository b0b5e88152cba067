"""Which models to try on a graph, by rules of thumb."""

from hogzoo.data import Dataset
from hogzoo.models import MODELS

# Adjusted homophily from which smoothing helps, and informativeness or correlation worth using.
_HOMOPHILOUS = 0.4
_INFORMATIVE = 0.05
_CORRELATED = 0.2


def advice(
    data: Dataset, adjusted: float | None, informativeness: float | None, is_directed: bool
) -> str:
    if adjusted is None:
        return "Too few edges join labelled nodes with different targets to suggest a model."
    is_patterned = (
        abs(adjusted) >= _CORRELATED if informativeness is None else informativeness >= _INFORMATIVE
    )
    baseline, further = "", ", and dir-gcn for the direction" * is_directed
    if adjusted >= _HOMOPHILOUS:
        finding, further = "Neighbours tend to have like targets", ""
        names = ["label-prop", "linkx"] if data.is_featureless else ["gcn", "appnp"]
    elif is_patterned:
        finding = "Neighbours' targets often differ, but in a pattern"
        names = ["linkx"] if data.is_featureless else ["hog-gcn", "h2gcn"]
    else:
        finding = "A neighbour's target says little about a node's"
        names, baseline = (["linkx"], "") if data.is_featureless else (["sage"], " against mlp")
    if len(data.edge_types or ()) > 1:
        further += ", and rgcn for the edge types"
    *first, last = (name for name in ("hog-plus", *names) if MODELS[name].suits(data.task))
    return f"{finding}: try {', '.join(first)}{' or ' * bool(first)}{last}{baseline}{further}."
