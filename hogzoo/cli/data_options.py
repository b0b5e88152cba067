"""The options that say how to read and split the data."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click


def _names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()] or None


def _cells(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """An empty text is an empty list, which differs from not giving the option."""
    return (_names(context, option, texts) or []) if texts else None


NAMES: dict[str, Any] = {"multiple": True, "callback": _names}
"""For an option that takes a list with commas, or is repeated."""
data_option = click.option(
    "--data", metavar="DATA", help="A name from `hogzoo list`, a file or a folder.  [default: demo]"
)

_COLUMNS = NAMES | {"metavar": "COL,COL"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--nodes": {"metavar": "FILE", "help": "A table with a row for each node."},
    "--edges": {"metavar": "FILE", "help": "A table with a row for each edge, or a graph file."},
    "--id": {"metavar": "COL", "help": "The column of node ids."},
    "--label": {
        "metavar": "COL",
        "multiple": True,
        "callback": lambda _, __, names: names or None,
        "help": "The target's column, empty where unknown; or several, as COL,COL.",
    },
    "--task": {
        "type": click.Choice(["classification", "multilabel", "regression"]),
        "help": "What the target is, if its cells leave that open.",
    },
    "--unlabelled": {
        "metavar": "A,B",
        "multiple": True,
        "callback": _cells,
        "help": "Target cells that mean no label.",
    },
    "--ignore": {**_COLUMNS, "help": "Columns of nodes or edges to leave out."},
    "--categorical": {**_COLUMNS, "help": "Columns to read as categories, whatever they hold."},
    "--ends": {**_COLUMNS, "help": "The edge table's source and target columns."},
    "--decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "--directed/--undirected": {"help": "Whether an edge goes one way or both."},
    "--weight": {"metavar": "COL", "help": "The column of edge weights, or none."},
    "--edge-type": {"metavar": "COL", "help": "The column of edge types, or none."},
    "--node-type": {"metavar": "COL", "help": "The column of node types, or none."},
    "--unlisted": {
        "type": click.Choice(["add", "drop"]),
        "help": "Add the nodes that only the edges name, or drop those edges.",
    },
    "--features": {"metavar": "KEY", "help": "The features' key in a file of arrays, or none."},
    "--protocol": {
        "metavar": "NAME",
        "help": "Other splits: public, 20-per-class, shares such as 10/10/80, or time:COL.",
    },
    "--inductive/--transductive": {
        "help": "Whether training sees no validation or test node. By default, if split by time."
    },
    "--on-disk/--in-memory": {
        "help": "Whether DGL's or OGB's arrays stay on disk. By default, if over 32 MB."
    },
    "--encoding": {"metavar": "NAME", "help": "Of text files, if it is not UTF-8."},
    "--text-model": {"metavar": "NAME", "help": "A sentence-transformers model for text columns."},
}


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass those that were given as ``tables``, for ``load(**tables)``."""

    @wraps(command)
    def with_tables(*arguments: Any, **options: Any) -> Any:
        names = [flag.removeprefix("--").partition("/")[0].replace("-", "_") for flag in _OPTIONS]
        tables = {name: value for name in names if (value := options.pop(name)) is not None}
        return command(*arguments, tables=tables, **options)

    for flag, settings in reversed(_OPTIONS.items()):
        default = {} if settings.get("multiple") else {"default": None}
        click.option(flag, show_default=False, **default, **settings)(with_tables)
    return with_tables
