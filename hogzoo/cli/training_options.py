"""The options that ``train``, ``tune`` and ``compare`` share."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hogzoo.data import Dataset


def _numbers(_: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or (text == "all" and option.name in ("splits", "tune_splits")):
        return text
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"expected whole numbers with commas, not {text!r}") from None


def _settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"expected KEY=VALUE, not {pair!r}")
    return {key.strip(): value.strip() for key, value in (pair.split("=", 1) for pair in pairs)}


NUMBERS: dict[str, Any] = {"callback": _numbers, "metavar": "0|0,1,2"}
SPLITS: dict[str, Any] = NUMBERS | {"metavar": "0|0,3,7|all"}
model_option = click.option(
    "--model",
    metavar="NAME",
    help="From `hogzoo list`, or module:Factory.  [default: hog-plus; hog-gcn on named data]",
)
seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0), help="For weights, dropout and sampling."
)
device_option = click.option(
    "--device", default="auto", metavar="auto|cpu|cuda", help="auto takes a GPU if there is one."
)
prune_option = click.option("--prune/--no-prune", default=True, help="Stop poor trials early.")
_OPTIONS = (
    click.option("--epochs", type=int, help="The most epochs."),
    click.option("--patience", type=int, help="Epochs without improvement; 0 never stops early."),
    click.option(
        "--set",
        "settings",
        multiple=True,
        callback=_settings,
        metavar="KEY=VALUE",
        help="Change a model or optimiser setting. Repeatable.",
    ),
    click.option(
        "--batch-size", type=int, help="Nodes in a step; 0 is full-batch.  [default: chosen]"
    ),
    click.option(
        "--fanout", callback=_numbers, metavar="10,10", help="Neighbours drawn; -1 is all."
    ),
    device_option,
    click.option(
        "--backend",
        default="auto",
        type=click.Choice(["auto", "dgl", "numba", "torch", "triton"]),
        help="auto is numba on a CPU and triton on a GPU.",
    ),
    click.option(
        "--metric",
        type=click.Choice(
            ["accuracy", "macro-f1", "roc-auc", "average-precision", "r2", "rmse", "mae"]
        ),
        help="In place of the data's own.",
    ),
    click.option(
        "--split-seed", type=click.IntRange(0), help="Ten random splits, not the data's own."
    ),
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. Epochs and patience join ``settings``; ``reading`` is for ``load``."""

    @wraps(command)
    def with_settings(*arguments: Any, settings: dict[str, Any], **options: Any) -> Any:
        for name in ("epochs", "patience"):
            if (value := options.pop(name)) is not None:
                settings[name] = value
        reading = {name: options.pop(name) for name in ("metric", "split_seed")}
        return command(*arguments, settings=settings, reading=reading, **options)

    for option in reversed(_OPTIONS):
        option(with_settings)
    return with_settings


def load_data(data: str | None, tables: dict[str, Any], reading: dict[str, Any]) -> "Dataset":
    from hogzoo.data import load

    return load(
        "demo" if data is None and not {"nodes", "edges"} & set(tables) else data,
        **tables,
        **reading,
    )
