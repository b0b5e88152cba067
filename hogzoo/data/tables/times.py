"""Dates and times of day, as seconds."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogzoo.data.tables.numbers import GAPS, Numbers
from hogzoo.data.tables.table import Column, Table, coded, is_text, mask
from hogzoo.errors import DataError

_DATE = (
    r"\d{4}[-/.](?:\d\d?|[a-z]{3})[-/.]\d\d?|\d{4}[-/]\d\d|\d\d?[-/]\d{4}"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d[-.]\d\d[-.]\d\d|\d\d?\.?[- ][a-z]{3,9}\.?[- ]\d\d(?:\d\d)?"
    r"|[a-z]{3,9}\.? (?:\d\d?,? )?\d{4}"
)
_MOMENT = (
    rf"(?i)^(?P<date>{_DATE})?(?:(?:^|T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|[a-z]{2,3}T)?(?:(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_RESPELLED = (
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b", r"\1"),
    (r"(?i)^([a-z]{3}) +(\d\d?) (\d\d:.*) (\d{4})$", r"\1 \2 \4 \3"),  # as C and Twitter write
    (r"(?i)^(\d\d)([a-z]{3})(\d{4})", r"\1 \2 \3"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"(:\d\d),(\d)", r"\1.\2"),
)
_CLEAR = (
    *("%Y %m %d", "%Y %m", "%Y %b %d", "%m %Y", "%d %b %Y", "%d %B %Y", "%d %b %y"),
    *("%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"),
)
_FORMS = {True: (*_CLEAR, "%d %m %Y", "%d %m %y"), False: (*_CLEAR, "%m %d %Y", "%m %d %y")}
_SAMPLE = 1000
_GAPS = pa.array([*GAPS, "nat", "0000-00-00", "0000-00-00 00:00:00"])
_WAYS_ON = "Write dates as year-month-day, or name the column in --categorical or --ignore."


def read_times(
    table: Table, name: str, day_first: bool | None = None, required: bool = False
) -> tuple[np.ndarray, bool | None] | None:
    """Seconds, with NaN for a gap, and whether the day is first; or None for other text.

    ``day_first`` settles dates that could be read both ways.
    """
    column = table.text(name) if required else table.columns[name]
    if not is_text(column):
        return None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    filled = mask(column.is_valid()) & ~mask(pc.is_in(pc.utf8_lower(column), _GAPS))
    if not required and (some := _parts(column.filter(filled)[:_SAMPLE])).null_count == len(some):
        return None
    parts = _parts(column)
    fits = filled & mask(parts.is_valid())
    if not required and 2 * fits.sum() <= filled.sum():
        return None
    dates, codes = coded(pc.struct_field(parts, "date"))
    days = {
        order: np.array([*(_midnight(date, forms) for date in dates), np.nan])[codes]
        for order, forms in _FORMS.items()
    }
    read = {order: int((fits & ~np.isnan(seconds)).sum()) for order, seconds in days.items()}
    if not required and max(read.values()) < 0.9 * filled.sum():
        return None
    order = read[True] > read[False] if read[True] != read[False] else day_first
    if order is None and len(unclear := np.flatnonzero(np.abs(days[True] - days[False]) > 0)):
        cell = f"{table.cell(name, unclear[0])} in column {name!r}"
        raise table.error(unclear[0], f"{cell} could have the day or the month first. {_WAYS_ON}")
    seconds = np.where(fits, days[bool(order)] + _clock(parts), np.nan)
    if len(stray := np.flatnonzero(filled & np.isnan(seconds))):
        cell = f"{table.cell(name, stray[0])} in column {name!r}"
        raise table.error(stray[0], f"{cell} is not a date or time like the others. {_WAYS_ON}")
    return seconds, order


def read_moments(numbers: Numbers, name: str) -> np.ndarray:
    """The column of a split by time."""
    if (times := read_times(numbers.table, name)) is not None:
        return times[0]
    if (values := numbers.find(name)) is None:
        raise DataError(f"{numbers.table.name}: column {name!r} must hold dates or numbers.")
    return values


def _parts(column: Column) -> Column:
    for pattern, replacement in _RESPELLED:
        column = pc.replace_substring_regex(column, pattern, replacement)
    return pc.extract_regex(column, _MOMENT)


def _midnight(date: str, forms: tuple[str, ...]) -> float:
    if not date:
        return 0
    plain = re.sub(r"[-/., ]+", " ", date).lower().replace("sept ", "sep ")
    for form in forms:
        with suppress(ValueError):
            return (datetime.strptime(plain, form) - datetime(1970, 1, 1)).total_seconds()
    return np.nan


def _clock(parts: Column) -> np.ndarray:
    def number(field: str) -> np.ndarray:
        digits = pc.utf8_lpad(pc.struct_field(parts, field), 1, "0")
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def is_(field: str, text: str) -> np.ndarray:
        return mask(pc.equal(pc.utf8_lower(pc.struct_field(parts, field)), text))

    hours = np.where(is_("half", ""), number("hour"), number("hour") % 12 + 12 * is_("half", "pm"))
    zone = (60 * number("zone") + number("zone_minute")) * np.where(is_("sign", "-"), -1, 1)
    return 60 * (60 * hours + number("minute") - zone) + number("second")
