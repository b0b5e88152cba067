"""Deciding what kind of feature each column is. Labels and row order play no part."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from hogzoo.data.encoding import Category, Feature, Flags, Number, Vector
from hogzoo.data.matrices import is_sparse_enough
from hogzoo.data.tables.numbers import Numbers, holds_vectors, read_vectors
from hogzoo.data.tables.table import Table, coded
from hogzoo.data.wording import counted, listed, spelling_notes

NAME_SHARE = 0.9
"""Text with this many distinct values for each filled cell names its rows."""
MOST_CATEGORIES = 1000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index)$|^unnamed: 0$|^column 1$)|[a-z]I[dD]$")
_NAMES = "a different value on nearly every row"


def fit_features(
    numbers: Numbers, names: Sequence[str], categorical: Collection[str]
) -> tuple[list[Feature], list[str]]:
    """The features that these columns give, and notes on the columns that give none."""
    table = numbers.table
    numeric: dict[str, np.ndarray] = {}
    others: dict[str, Feature] = {}
    unused: dict[str, list[str]] = {}
    for name in names:
        found = _classify(numbers, name, name in categorical)
        if isinstance(found, str):
            unused.setdefault(found, []).append(name)
        elif isinstance(found, np.ndarray):
            numeric[name] = found
        else:
            others[name] = found
    if not others and all(np.ptp(values) == 0 for values in numeric.values()):
        unused.setdefault("one value", []).extend(numeric)
        numeric = {}
    filled = sum(np.count_nonzero(values) for values in numeric.values())
    keep_zeros = is_sparse_enough(filled, (len(table), len(numeric)))
    features: list[Feature] = []
    for name in names:
        if name in others:
            features.append(others[name])
        elif name in numeric:
            values = numeric[name][~np.isnan(numeric[name])]
            if not ((values == 0) | (values == 1)).all():
                features.append(_scaled(name, values, keep_zeros))
            elif features and isinstance(features[-1], Flags):
                features[-1].names.append(name)
            else:
                features.append(Flags(names=[name]))
    notes = [
        f"Not features, having {why}: {listed(which)}." for why, which in unused.items() if which
    ]
    for item in others.values():
        if isinstance(item, Category):
            notes += spelling_notes(item.name, item.categories)
    return features, _describe(features, keep_zeros) + notes


def _classify(numbers: Numbers, name: str, is_category: bool) -> np.ndarray | Feature | str:
    """The column's numbers, its feature, or why it has none."""
    table = numbers.table
    column = table.columns[name]
    if column.null_count == len(column):
        return "no values"
    if not is_category:
        if holds_vectors(column):
            width = read_vectors(table, name).shape[1]
            return Vector(name=name, width=width) if width else "no values"
        if (values := numbers.find(name)) is not None:
            if np.isnan(values).all():
                return "no values"
            return _NAMES if _numbers_rows(name, values) else values
    return _category(table, name, is_category)


def _numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether these are ids or row numbers. A measurement may differ on every row, too."""
    counts_up = len(values) > 10 and np.ptp(values) == len(values) - 1 and values.min() in (0, 1)
    if not (counts_up or _ID_NAME.search(name)):
        return False
    values = values[~np.isnan(values)]
    return bool((values % 1 == 0).all()) and len(np.unique(values)) >= NAME_SHARE * len(values) > 1


def _category(table: Table, name: str, is_category: bool) -> Category | str:
    values, codes = coded(table.text(name))
    counts = np.bincount(codes[codes >= 0])
    if not is_category and len(values) >= NAME_SHARE * counts.sum() > 1:
        return _NAMES
    if counts[0] == len(table):
        return "one value"
    commonest = sorted(zip((-counts).tolist(), values, strict=True))[:MOST_CATEGORIES]
    return Category(name=name, categories=sorted(value for _, value in commonest))


def _scaled(name: str, values: np.ndarray, keep_zeros: bool) -> Number:
    if keep_zeros:
        return Number(name=name, offset=0, scale=float(np.abs(values).max()), fill=0)
    values = np.sort(values)  # so that rounding does not depend on the order of the rows
    scale = float(values.std()) if values[0] < values[-1] else 1
    return Number(name=name, offset=values.mean(), scale=scale or 1, fill=float(np.median(values)))


def _describe(features: list[Feature], keep_zeros: bool) -> list[str]:
    scaling = "divided by their largest" if keep_zeros else "scaled to mean 0 and deviation 1"
    kinds = {
        f"Numbers, {scaling}": [item.name for item in features if isinstance(item, Number)],
        "True or false": [
            name for item in features if isinstance(item, Flags) for name in item.names
        ],
        "Categories, one feature for each value": [
            item.name for item in features if isinstance(item, Category)
        ],
        "Lists of numbers, used as they are": [
            item.name for item in features if isinstance(item, Vector)
        ],
    }
    return [
        f"{kind} ({counted(len(names), 'column')}): {listed(names, 12 if len(names) <= 12 else 4)}."
        for kind, names in kinds.items()
        if names
    ]
