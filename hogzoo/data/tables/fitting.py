"""Deciding what kind of feature each column is. Row order plays no part."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from hogzoo.data.encoding import (
    Category,
    Feature,
    Flags,
    Gaps,
    Quantiles,
    Time,
    Vector,
    Wide,
    column_names,
)
from hogzoo.data.matrices import is_sparse_enough
from hogzoo.data.scaling import fit_curve, fit_wide
from hogzoo.data.tables import text
from hogzoo.data.tables.copies import CopyFinder
from hogzoo.data.tables.lists import list_text
from hogzoo.data.tables.numbers import (
    Numbers,
    holds_fractions,
    holds_vectors,
    read_vectors,
    vector_lengths,
)
from hogzoo.data.tables.table import Column, coded, is_text
from hogzoo.data.tables.times import read_times
from hogzoo.data.wild_columns import LARGEST_COUNT, fit_wild_columns, limits_of, rescaled
from hogzoo.data.wording import counted, listed, spelling_notes

NAME_SHARE = 0.9
"""Text with this many distinct values for each filled cell names its rows."""
MOST_CATEGORIES = 1000
MOST_CURVES = 1000
"""With more columns of numbers, their knots would take more room than the table."""
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index)$|^unnamed: 0$|^column 1$)|[a-z]I[dD]$")
_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|code|zip5?|plz|fips|sku|(zip|post|postal)_?code)$)"
    r"|[a-z](I[dD]|Key|Code)$"
)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_NAMES = "having a different value on nearly every row"
_COPY = "only repeating the target"
_KINDS = {
    "quantiles": "Numbers, scaled by their quantiles",
    "wide": "Numbers, scaled about their medians",
    "time": "Dates or times, in their order",
    "flags": "True or false",
    "category": "Categories, one feature for each value",
    "vector": "Lists of numbers",
    "terms": "Words or tags, counted",
    "embedded": "Text, through the text model",
    "gaps": "With one more feature, which marks a gap",
}


@dataclass(frozen=True)
class Fitter:
    numbers: Numbers
    categorical: Collection[str]
    text_model: str | None
    copies: CopyFinder

    def features(self, names: Sequence[str]) -> tuple[list[Feature], list[str]]:
        """The features that these columns give, and notes on all of the columns."""
        numeric: dict[str, np.ndarray] = {}
        others: dict[str, Feature] = {}
        unused: dict[str, list[str]] = {}
        for name in names:
            found = self._classify(name)
            if isinstance(found, str):
                unused.setdefault(found, []).append(name)
            elif isinstance(found, np.ndarray):
                numeric[name] = found
            else:
                others[name] = found
        if not others and all(np.ptp(values) == 0 for values in numeric.values()):
            unused.setdefault("having one value", []).extend(numeric)
            numeric = {}
        features = _in_order(names, numeric, others, len(self.numbers.table))
        notes = [f"Not features, {why}: {listed(which)}." for why, which in unused.items() if which]
        for item in others.values():
            if isinstance(item, Category):
                notes += spelling_notes(item.name, item.categories)
        return features, _describe(features) + notes

    def _classify(self, name: str) -> np.ndarray | Feature | str:
        """The column's numbers, its feature, or why it has none."""
        table = self.numbers.table
        column = table.columns[name]
        if column.null_count == len(column):
            return "having no values"
        if name in self.categorical:
            return self._category(name, table.text(name))
        if not (self.numbers.has_read(name) or _PLAIN_NUMBER.fullmatch(str(column[0].as_py()))):
            if holds_vectors(column):
                return self._vector(name)
            if times := read_times(table, name):
                curve, has_gaps = fit_curve(times[0], evenly=True), np.isnan(times[0]).any()
                return Time(name=name, curve=curve, day_first=times[1], marks_gaps=bool(has_gaps))
        if self._is_key(name, column):
            return self._text(name, table.text(name))
        if (values := self.numbers.find(name)) is None:
            return self._vector(name) if holds_fractions(column) else self._text(name, column)
        if np.isnan(values).all():
            return "having no values"
        if self.copies.is_copy(name, values):
            return _COPY
        return _NAMES if _numbers_rows(name, values) else values

    def _is_key(self, name: str, column: Column) -> bool:
        """Whether these may look like numbers, but are not amounts."""
        if _KEY_NAME.search(name):
            cells = self.numbers.table.text(name)
            is_amount = pc.any(pc.match_substring_regex(cells, r"^-?\d*[.,]\d*[1-9]")).as_py()
            return not is_amount and not {*cells.unique().drop_null().to_pylist()} <= {"0", "1"}
        if not is_text(column) or len(self.numbers.table.columns) > MOST_CURVES:
            return False
        return bool(pc.any(pc.match_substring_regex(column, r"^0\d{3,}$")).as_py())

    def _vector(self, name: str) -> Feature | str:
        table = self.numbers.table
        cells = list_text(table, name) if _is_ragged(table.columns[name]) else None
        if cells and not pc.any(pc.match_substring(cells, ".")).as_py():  # numbered tags
            separator = ";" if pc.any(pc.match_substring(cells, ";")).as_py() else ","
            return text.fit_terms(name, cells, separator) or _NAMES
        rows = read_vectors(table, name)
        if not rows.shape[1]:
            return "having no values"
        curves = fit_wild_columns(rows) if np.abs(rows).max() > LARGEST_COUNT else {}
        rows = rescaled(rows, curves)
        limits = limits_of(float(rows.min()), float(rows.max()))
        return Vector(name=name, width=rows.shape[1], curves=[*curves.items()], limits=limits)

    def _text(self, name: str, column: Column) -> Feature | str:
        values, codes = coded(column)
        filled = len(column) - column.null_count
        if self.copies.is_copy(name, np.where(codes < 0, np.nan, codes)):
            return _COPY
        if len(values) > 2 and (separator := text.tag_separator(column, values)):
            return text.fit_terms(name, column, separator) or _NAMES
        if len(values) > min(filled / 2, MOST_CATEGORIES) and text.is_free_text(column):
            if self.text_model:
                return text.fit_embedded(name, self.text_model)
            if words := text.fit_terms(name, column, None):
                return words
        return _NAMES if len(values) >= NAME_SHARE * filled > 1 else self._category(name, column)

    def _category(self, name: str, column: Column) -> Category | str:
        values, codes = coded(column)
        counts = np.bincount(codes[codes >= 0])
        if counts[0] == len(column):
            return "having one value"
        commonest = sorted(zip((-counts).tolist(), values, strict=True))[:MOST_CATEGORIES]
        return Category(name=name, categories=sorted(value for _, value in commonest))


def _is_ragged(column: Column) -> bool:
    """Whether the lists differ in length by design, and not by a slip."""
    lengths = vector_lengths(column)
    return bool(3 * np.bincount(lengths).max() <= 2 * len(lengths))


def _numbers_rows(name: str, values: np.ndarray) -> bool:
    """Whether these are ids or row numbers. A measurement may differ on every row, too."""
    values = values[values == values]
    start = values.max() - len(values) + 1
    counts_up = len(values) > 10 and start in (0, 1) and values.min() == start
    if not (counts_up or _ID_NAME.search(name)):
        return False
    return bool((values % 1 == 0).all()) and len(np.unique(values)) >= NAME_SHARE * len(values) > 1


def _in_order(
    names: Sequence[str], numeric: dict[str, np.ndarray], others: dict[str, Feature], rows: int
) -> list[Feature]:
    filled = {name: np.count_nonzero(values) for name, values in numeric.items()}
    is_bag = is_sparse_enough(sum(filled.values()), (rows, len(numeric)))
    flags = {name for name, x in numeric.items() if ((x == 0) | (x == 1) | np.isnan(x)).all()}
    with_gaps = [name for name, values in numeric.items() if np.isnan(values).any()]
    is_vast = len(numeric) > MOST_CURVES
    wide = [name for name in numeric if is_vast or (is_bag and 2 * filled[name] < rows)]
    wide = [] if flags.issuperset(wide) else wide
    features: list[Feature] = []
    in_block = {*wide}
    for name in names:
        if name in others:
            features.append(others[name])
        elif name not in numeric or name in in_block:
            continue
        elif name not in flags:
            features.append(Quantiles(name=name, curve=fit_curve(numeric[name])))
        elif features and isinstance(features[-1], Flags):
            features[-1].names.append(name)
        else:
            features.append(Flags(names=[name]))
    for start in range(0, len(wide), MOST_CURVES):  # in blocks, to keep temporaries small
        block = wide[start : start + MOST_CURVES]
        offsets, scales = fit_wide(np.array([numeric[name] for name in block]))
        features.append(Wide(names=block, offsets=offsets.tolist(), scales=scales.tolist()))
    return [*features, Gaps(names=with_gaps)] if with_gaps else features


def _describe(features: list[Feature]) -> list[str]:
    kinds: dict[str, list[str]] = {kind: [] for kind in _KINDS}
    for item in features:
        kinds[item.kind] += column_names(item)
    return [
        f"{_KINDS[kind]} ({counted(len(names), 'column')}): "
        f"{listed(names, 12 if len(names) <= 12 else 4)}."
        for kind, names in kinds.items()
        if names
    ]
