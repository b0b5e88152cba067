"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables.table import Column, Table, is_text, joined, mask

GAPS = (
    *("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "missing", "\\n"),
    *("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
TRUE = ("1", "true", "t", "yes", "y")
FALSE = ("0", "false", "f", "no", "n")
LARGEST = float(np.finfo(np.float32).max)
OTHER_USES = "If it is not a column of numbers, name it in --categorical or --ignore."

_GROUPING = r"\pZ'\x{2019}"  # spaces of any width, and apostrophes
_OTHER_MARK = {".": ",", ",": "."}
_GRAMMARS = {
    mark: rf"(?i)^[-+]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$"
    for mark, other in _OTHER_MARK.items()
}
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECORATIONS = (
    ("\N{MINUS SIGN}", "-"),
    (r"^'|\pZ?[%\p{Sc}]\pZ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
)
_SHORT, _BLOCK = 5000, 250
_AROUND, _BETWEEN = "[](){}<>'\";| \n", r"""[,;|'"\s]+"""
_ITEM = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell))


class Numbers:
    """Reads a table's columns as float64, with NaN for a gap. Each is parsed once."""

    def __init__(self, table: Table, decimal: str | None = None, advice: str = "") -> None:
        self.table, self.decimal = table, decimal
        self._advice = advice or "The model was trained with numbers there."
        self._parsed: dict[str, np.ndarray] = {}

    def find(self, name: str) -> np.ndarray | None:
        """The column, or None if most of it is other text. Stray text in it is an error."""
        return self._read(name, required=False)

    def require(self, name: str) -> np.ndarray:
        values = self._read(name, required=True)
        assert values is not None
        return values

    def read_many(self, names: Iterable[str]) -> None:
        """Parse a wide table in blocks, since a call to Arrow costs more than a short column."""
        columns, count = self.table.columns, len(self.table)
        names = [name for name in names if name not in self._parsed and is_text(columns[name])]
        if count > _SHORT or self.decimal == ",":
            return
        blocks = [names[start : start + _BLOCK] for start in range(0, len(names), _BLOCK)]
        for block in blocks if len(blocks) > 2 else ():
            cells = joined(columns[name] for name in block)
            with suppress(pa.ArrowInvalid):
                rows = _floats(cells).reshape(len(block), count)
                sizes, points = (
                    np.abs(rows),
                    mask(pc.match_substring(cells, ".")).reshape(rows.shape),
                )
                is_plain = ~points.any(1) | ((sizes > 0) & (sizes < 1)).any(1)
                is_plain &= ~(sizes > LARGEST).any(1)
                self._parsed.update(compress(zip(block, rows, strict=True), is_plain))

    def has_read(self, name: str) -> bool:
        return name in self._parsed

    def _read(self, name: str, required: bool) -> np.ndarray | None:
        if name not in self._parsed:
            column = self.table.columns[name]
            if pa.types.is_list(column.type):
                column = self.table.text(name)
            values = self._parse(name, required) if is_text(column) else _floats(column)
            if values is None:
                return None
            if len(huge := np.flatnonzero(np.abs(values) > LARGEST)):
                raise self._error(name, huge[0], "is infinite or too large. Leave the cell empty.")
            self._parsed[name] = values
        return self._parsed[name]

    def _parse(self, name: str, required: bool) -> np.ndarray | None:
        column = self.table.columns[name]
        with suppress(pa.ArrowInvalid):
            values = _floats(column)
            if self.decimal == "." or (
                self.decimal is None and not _may_be_grouped(column, values)
            ):
                return values
        lower = pc.utf8_lower(column)
        filled = mask(lower.is_valid()) & ~_among(lower, GAPS)
        truths = _among(lower, TRUE)
        if np.array_equal(truths | _among(lower, FALSE), filled):
            return np.where(filled, truths, np.nan)
        plain = _undecorated(column)
        fits = _fits(plain)
        if not required and 2 * (fits["."] | fits[","]).sum() < filled.sum():
            return None
        mark = self.decimal or self._mark(name, plain, fits)
        if len(stray := np.flatnonzero(filled & ~fits[mark])):
            reason = f" with the decimal mark {mark!r}" if fits[_OTHER_MARK[mark]][stray[0]] else ""
            advice = self._advice if required else OTHER_USES
            raise self._error(name, stray[0], f"is not a number{reason}. {advice}")
        plain = pc.replace_substring_regex(plain, f"[{_OTHER_MARK[mark]}{_GROUPING}]", "")
        values = _floats(pc.if_else(filled, pc.replace_substring(plain, ",", "."), None))
        return np.where(mask(pc.match_substring(column, "%")), values / 100, values)

    def _mark(self, name: str, plain: Column, fits: dict[str, np.ndarray]) -> str:
        if votes := _votes(fits):
            return "." if votes > 0 else ","
        unclear = mask(pc.match_substring_regex(plain, _EITHER_WAY))
        if not unclear.any():
            return "."
        if self._table_votes:
            return "." if self._table_votes > 0 else ","
        if self.table.delimiter != ";" and not mask(pc.match_substring(plain, ",")).any():
            return "."
        raise self._error(
            name,
            unclear.argmax(),
            "could have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,",
        )

    @cached_property
    def _table_votes(self) -> int:
        texts = filter(is_text, self.table.columns.values())
        return sum(_votes(_fits(_undecorated(column))) for column in texts)

    def _error(self, name: str, row: int | np.integer, problem: str) -> Exception:
        row = int(row)
        return self.table.error(row, f"{self.table.cell(name, row)} in column {name!r} {problem}")


def _floats(column: Column) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _among(column: Column, words: tuple[str, ...]) -> np.ndarray:
    return mask(pc.is_in(column, pa.array(words)))


def _may_be_grouped(column: Column, values: np.ndarray) -> bool:
    """Whether there are points, and each could be a thousands mark."""
    if ((values != 0) & (np.abs(values) < 1)).any():
        return False
    has_point = pc.match_substring(column, ".")
    if not pc.any(has_point).as_py():
        return False
    dotted = column.filter(has_point)
    # The first few nearly always settle it.
    parts = dotted[:20], dotted
    fit = (pc.all(pc.match_substring_regex(part, _EITHER_WAY)).as_py() for part in parts)
    return all(fit)


def _undecorated(column: Column) -> Column:
    for pattern, replacement in _DECORATIONS:
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _fits(column: Column) -> dict[str, np.ndarray]:
    return {mark: mask(pc.match_substring_regex(column, form)) for mark, form in _GRAMMARS.items()}


def _votes(fits: dict[str, np.ndarray]) -> int:
    """Positive if more cells need a decimal point than a decimal comma."""
    return int(fits["."].sum()) - int(fits[","].sum())


def holds_vectors(column: Column, least_commas: int = 2) -> bool:
    """Whether the cells are lists of numbers, going by the first."""
    if not is_text(column):
        return pa.types.is_list(column.type)
    first = "".join(_unwrapped(column.drop_null()[:1]).to_pylist())
    if re.fullmatch(rf"[\[({{]\s*{_ITEM}([,;\s]+{_ITEM})+\s*[\])}}]|\[\s*{_ITEM}\s*\]", first):
        return True
    if re.fullmatch(rf"{_ITEM}(;\s*{_ITEM})+|{_ITEM}(\s+{_ITEM}){{2,}}", first):
        return ";" in first or first.count(".") > 1
    is_grouped = least_commas > 1 and re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", first)
    return not is_grouped and bool(re.fullmatch(rf"{_ITEM}(,\s*{_ITEM}){{{least_commas},}}", first))


def holds_fractions(column: Column) -> bool:
    """Whether cells that could be tags or pairs, such as ``0.1|2.5``, are lists of numbers."""
    bare = pc.utf8_trim(_unwrapped(column), _AROUND).drop_null()
    if not pc.all(pc.match_substring_regex(bare, rf"^{_ITEM}({_BETWEEN}{_ITEM})+$")).as_py():
        return False
    has_fractions = mask(pc.match_substring(bare, ".")).mean() > 0.5
    are_distinct = 2 * len(bare.unique()) > len(bare)
    return bool(has_fractions and are_distinct and not np.ptp(vector_lengths(column)))


def split_vectors(column: Column) -> Column:
    return pc.split_pattern_regex(pc.utf8_trim(_unwrapped(column), _AROUND), _BETWEEN)


def _unwrapped(column: Column) -> Column:
    """Without what NumPy and torch print around a list and its numbers."""
    if not pc.any(pc.match_substring(column, "(")).as_py():
        return column
    column = pc.replace_substring_regex(column, r"(?s)^(?:tensor|array)\((\[.*\]).*\)$", r"\1")
    return pc.replace_substring_regex(column, r"(?:np\.\w+|tensor)\(([^(),]*)\)", r"\1")


def vector_lengths(column: Column) -> np.ndarray:
    lists = column if pa.types.is_list(column.type) else split_vectors(column)
    return pc.list_value_length(lists).drop_null().to_numpy()


def read_vectors(table: Table, name: str, width: int | None = None) -> np.ndarray:
    """A column of lists as float32 rows, with zeros for a gap."""
    column = table.columns[name]
    if not pa.types.is_list(column.type):
        column = split_vectors(table.text(name))
    rows = np.flatnonzero(mask(column.is_valid()))
    lengths = vector_lengths(column)
    width = width or int(lengths[0])
    if len(odd := rows[lengths != width]):
        raise table.error(odd[0], f"column {name!r} must have {width} numbers in each cell.")
    items = Table(
        table.name,
        {name: pc.list_flatten(column)},
        np.repeat(np.asarray(table.rows)[rows], width),
        table.unit,
    )
    values = Numbers(items, ".").require(name)
    if len(gaps := np.flatnonzero(np.isnan(values))):
        raise items.error(gaps[0], f"a number is missing from the list in column {name!r}.")
    vectors = np.zeros((len(table), width), np.float32)
    vectors[rows] = values.reshape(len(rows), width)
    return vectors
