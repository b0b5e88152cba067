"""Text of delimited cells, parsed by Arrow as text. Whether there is a header is decided later."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hogzoo.data.tables.contents import check_size
from hogzoo.data.tables.layout import COMMENT, SPACES, Layout, find_layout
from hogzoo.data.tables.numbers import is_number
from hogzoo.data.tables.table import Column, Table, joined, mask, tidied
from hogzoo.data.wording import counted, quoted
from hogzoo.errors import DataError

_LINE_END = r"\r\n|\r|\n"
_SPACED_CELL = re.compile(r'(?:"[^"]*")+[^ \t]*|[^ \t]+')
_LARGEST_BLOCK = 2**30
_COLUMNS_AT_ONCE = 20_000
"""Arrow holds several kilobytes for each column that it converts."""


def parse_delimited(
    path: Path, text: str, words: Collection[str], delimiter: str | None = None
) -> Table:
    """Every row from the header, or the first data, on. ``words`` are keys that mark a header."""
    layout, text = find_layout(path, text, words, delimiter)
    if layout.width > 16:  # an empty line costs as much as a full one
        check_size(path, layout.width * max(map(text.count, "\r\n")))
    if layout.delimiter == SPACES:
        text = _single_spaced(text)
    if '"' in text:
        text = _well_quoted(path, text, layout)
    columns, lines = _rows(path, text, layout)
    if not text.isascii() or any(space in text for space in {" ", "\t"} - {layout.delimiter}):
        columns = [*map(tidied, columns)]
    filled = {str(n): cells for n, cells in enumerate(columns, 1) if cells.null_count < len(cells)}
    table = Table(str(path), filled, lines, has_header=False, delimiter=layout.delimiter)
    if layout.titles:
        count, title = counted(len(layout.titles), "title row"), quoted(layout.titles[0])
        table = table.noting(f"Skipped {count} in {path.name}, from {title}.")
    if layout.width == 1:
        return table.filtered(mask(pc.invert(pc.match_substring_regex(columns[0], COMMENT))))
    if not all(column.null_count for column in columns):
        return table
    return table.filtered(np.any([mask(column.is_valid()) for column in columns], axis=0))


def _single_spaced(text: str) -> str:
    """With one space between cells, and comments as empty lines."""
    codes = np.frombuffer(text.encode(), np.uint8)
    spaces, blanks = codes == ord(" "), np.concatenate([[True], codes <= ord(" "), [True]])
    if not (spaces & (blanks[:-2] | blanks[2:])).any() and not any(c in text for c in "\t#%"):
        return text
    lines = (" ".join(_SPACED_CELL.findall(line)) for line in re.split(_LINE_END, text))
    return "\n".join("" if re.match(COMMENT, line) else line for line in lines)


def _well_quoted(path: Path, text: str, layout: Layout) -> str:
    """Arrow takes a quotation mark after a space for text, and lets an open one swallow rows."""
    ends = rf"\x{ord(layout.delimiter):02x}\r\n"
    closed = rf'"[^"]*(?:""[^"]*)*" *|"[^"\r\n]*(?:""[^"\r\n]*)*"[^"{ends}][^{ends}]*'
    cell = rf'(?:{closed}| *(?:[^" {ends}][^{ends}]*)?)'
    whole = pa.array([text], pa.large_string())
    if pc.match_substring_regex(whole, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py():
        return text

    def unspaced(match: re.Match[str]) -> str:
        if match[1] is None:
            line = layout.first_line + len(re.findall(_LINE_END, text[: match.start()]))
            raise DataError(
                f"{path}, row {line}: a quotation mark is not closed, or has text after it."
            )
        return match[1]

    return re.sub(rf'(?<![^{ends}]) *(?:({closed})(?![^{ends}])|")', unspaced, text)


def _rows(path: Path, text: str, layout: Layout) -> tuple[list[Column], np.ndarray | range]:
    """The columns, and the line on which each row starts."""
    odd: list[Any] = []
    try:
        columns = _parsed(text, layout)
    except pa.ArrowInvalid:
        try:
            columns = _parsed(text, layout, odd)
        except pa.ArrowInvalid as error:
            raise DataError(f"{path} cannot be read as a table ({error}).") from error
    count, first = len(columns[0]) + len(odd), layout.first_line
    is_odd = np.zeros(count, bool)
    is_odd[[row.number - 1 for row in odd]] = True
    lines: np.ndarray | range = range(first, first + count)
    if '"' in text and max(map(text.count, "\r\n")) > count - (text[-1] not in "\r\n"):
        breaks = np.zeros(count, np.int64)
        breaks[is_odd] = [len(re.findall(_LINE_END, row.text)) for row in odd]
        for column in columns:
            breaks[~is_odd] += pc.count_substring_regex(column, _LINE_END).fill_null(0).to_numpy()
        lines = first + np.arange(count) + np.cumsum(breaks) - breaks
    if not odd:
        return columns, lines
    has_last = columns[-1].null_count < len(columns[-1])
    mended = "".join(_mended(path, row, lines[row.number - 1], layout, has_last) for row in odd)
    order = np.argsort(np.argsort(is_odd, kind="stable"))
    both = zip(columns, _parsed(mended, layout, []), strict=True)
    return [joined(parts).take(order) for parts in both], lines


def _parsed(text: str, layout: Layout, odd: list[Any] | None = None) -> list[Column]:
    """With ``odd``, rows of another width go there, and rows may be of any length."""

    def set_aside(row: Any) -> str:
        assert odd is not None
        odd.extend([] if columns else [row])  # later batches meet the same rows
        return "skip"

    content, names = text.encode(), [*map(str, range(layout.width))]
    # Each block costs something for each column, so a wide table gets large ones.
    block = max(2**20, 2**12 * layout.width) if odd is None else len(content) + 1
    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        block_size=min(block, _LARGEST_BLOCK),
        use_threads=odd is None and len(content) > block,  # threads lose the rows' numbers
    )
    columns: list[Column] = []
    for start in range(0, layout.width, _COLUMNS_AT_ONCE):
        batch = names[start : start + _COLUMNS_AT_ONCE]
        parsing = pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char='"' in text and '"',
            newlines_in_values='"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=None if odd is None else set_aside,
        )
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            include_columns=batch,
            column_types=dict.fromkeys(batch, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        columns += pyarrow.csv.read_csv(pa.py_buffer(content), reading, parsing, converting).columns
    return columns


def _mended(path: Path, row: Any, line: int, layout: Layout, has_last: bool) -> str:
    """A row of another width, as a line of the table's, where it is clear what is meant."""
    delimiter, width = layout.delimiter, layout.width
    text = row.text.rstrip(f"{delimiter} \t")
    cells = row.actual_columns - row.text[len(text) :].count(delimiter)
    is_short = row.actual_columns < width
    if not text.strip() or (row.actual_columns == 1 and re.match(COMMENT, text.strip())):
        text, cells = "", 1
    elif (row.number, row.actual_columns) == (1, width - 1) and not is_number(
        text.partition(delimiter)[0]
    ):
        # R gives its column of row names no name; other programs end each row with a delimiter.
        text, cells = delimiter * has_last + text, cells + has_last
    elif cells > width or (is_short and width > 2):  # of two cells, it is clear which is missing
        raise DataError(
            f"{path}, row {line}: expected {counted(width, 'cell')} separated by "
            f"{delimiter!r}, and found {row.actual_columns}: {quoted(row.text)}."
        )
    return text + delimiter * (width - cells) + "\n"
