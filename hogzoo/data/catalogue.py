"""The named data sets."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from hogzoo.core.metrics import ACCURACY, ROC_AUC
from hogzoo.data.dataset import Dataset
from hogzoo.data.generator import generate
from hogzoo.data.geom_gcn import read_film, read_planetoid, read_webkb
from hogzoo.data.npz import read_published
from hogzoo.data.ogb_folder import METRICS
from hogzoo.data.ogb_named import read_ogb
from hogzoo.data.raw import RawData

Reader = Callable[[], RawData | Dataset]


@dataclass(frozen=True)
class DatasetInfo:
    name: str
    description: str
    credit: str
    metric: str


_ENTRIES: dict[str, tuple[DatasetInfo, Reader]] = {}


def list_datasets() -> list[DatasetInfo]:
    """Every data set that ``load`` knows by name. Nothing is read or downloaded."""
    return [info for info, _ in _ENTRIES.values()]


def is_named(name: str) -> bool:
    return name in _ENTRIES


def short_name(source: str) -> str:
    """An absolute path's last part, so that results do not show the user's folders."""
    if not os.path.isabs(source):
        return source
    name = os.path.basename(source) or source
    # Presets go by name, so a user's folder must not pass for a named data set.
    return f"./{name}" if is_named(name) else name


def read_named(name: str) -> RawData | Dataset:
    info, read = _ENTRIES[name]
    return replace(read(), name=name, metric=info.metric)


def _add(name: str, read: Reader, description: str, credit: str, metric: str = ACCURACY) -> None:
    _ENTRIES[name] = (DatasetInfo(name, description, credit, metric), read)


def _with_note(read: Callable[[str], RawData], stem: str, note: str) -> Reader:
    return lambda: replace(read(stem), notes=(note,))


_PEI = "splits by Pei et al. 2020"
_WEBKB = f"WebKB (CMU); {_PEI}"
_PLANETOID = f"Planetoid form by Yang et al. 2016; {_PEI}"
_PLATONOV = "Platonov et al. 2023"
_WIKIPEDIA = "Rozemberczki et al."
_OGB = "Open Graph Benchmark, Hu et al. 2020"

_add("demo", generate, "A generated heterophilous graph; needs no files", "hogzoo")
_add("texas", partial(read_webkb, "texas"), "University web pages", _WEBKB)
_add("wisconsin", partial(read_webkb, "wisconsin"), "University web pages", _WEBKB)
_add(
    "cornell",
    partial(read_published, "cornell"),
    "University web pages, corrected",
    f"WebKB (CMU); file from {_PLATONOV}",
)
_add(
    "cornell-2020",
    _with_note(
        read_webkb,
        "cornell",
        "This copy has Texas's features and labels, as in HOG-GCN's published results. "
        "The corrected graph is 'cornell'.",
    ),
    "Cornell as in HOG-GCN's paper, with Texas's features and labels",
    _WEBKB,
)
_add("film", read_film, "Actors who share a Wikipedia page", f"Tang et al. 2009; {_PEI}")
for _name, _authors in (
    ("cora", "Sen et al. 2008"),
    ("citeseer", "Sen et al. 2008"),
    ("pubmed", "Namata et al. 2012"),
):
    _add(_name, partial(read_planetoid, _name), "Citations", f"{_authors}; {_PLANETOID}")
for _name in ("chameleon", "squirrel"):
    _add(
        _name,
        _with_note(
            read_published,
            f"{_name}_directed",
            f"Duplicate nodes leak between the splits; '{_name}-filtered' has none.",
        ),
        "Wikipedia pages, with duplicate nodes",
        f"{_WIKIPEDIA}; file from {_PLATONOV}",
    )
    _add(
        f"{_name}-filtered",
        partial(read_published, f"{_name}_filtered_directed"),
        "Wikipedia pages, without the duplicates",
        f"{_WIKIPEDIA}; filtered by {_PLATONOV}",
    )
for _name, _description, _metric in (
    ("roman-empire", "Words of an article, by syntactic role", ACCURACY),
    ("amazon-ratings", "Products bought together, by rating", ACCURACY),
    ("minesweeper", "A grid with mines", ROC_AUC),
    ("tolokers", "Crowd workers who shared a task", ROC_AUC),
    ("questions", "Users of a question site", ROC_AUC),
):
    _add(_name, partial(read_published, _name.replace("-", "_")), _description, _PLATONOV, _metric)
for _name, _description in (
    ("ogbn-arxiv", "Citations, 169 thousand nodes"),
    ("ogbn-products", "Products bought together, 2.4 million nodes"),
    ("ogbn-mag", "Papers, authors, institutions and fields, 1.9 million nodes"),
    ("ogbn-proteins", "Proteins with 112 labels each, 40 million pairs"),
    ("ogbn-papers100M", "Citations, 111 million nodes; tens of gigabytes to download"),
):
    _add(_name, partial(read_ogb, _name), _description, _OGB, METRICS[_name[5:]])
