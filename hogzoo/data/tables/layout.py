"""The layout of a text table: its delimiter, comments and title rows, and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hogzoo.data.tables.numbers import is_number
from hogzoo.data.tables.table import key
from hogzoo.errors import DataError

DELIMITERS = ("\t", ";", ",", "|")
SPACES = " "
COMMENT = r"^[#%]+(\s|$)"
"""The space tells a comment from an id such as #42."""
MOST_TITLE_ROWS = 8
MOST_COLUMNS = 250_000
LONGEST_LINE = 2**24
_SAMPLE_LINES, _SAMPLE_SIZE = 60, 2**20
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")

Record = tuple[int, list[str]]
"""A row's first line, from 1, and its cells."""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    first_line: int
    titles: list[str]


def find_layout(
    path: Path, text: str, words: Collection[str], delimiter: str | None
) -> tuple[Layout, str]:
    """The layout that the first lines show, and the text from the table's first row on."""
    lines: list[str] = []
    for match in islice(_LINE.finditer(text), _SAMPLE_LINES):
        if len(match[0]) > LONGEST_LINE:
            raise DataError(f"{path}, row {len(lines) + 1}: it is over {LONGEST_LINE >> 20} MB.")
        lines.append(_uncommented_header(match[0], words))
        if match.end() > _SAMPLE_SIZE and len(lines) > 2:
            break
    delimiter = delimiter or _find_delimiter(lines, words)
    if not (sample := list(_records(lines, delimiter))):
        raise DataError(f"{path} has no rows.")
    start, width = _find_extent(sample, words)
    if width > MOST_COLUMNS:
        raise DataError(f"{path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    first_line = sample[start][0]
    # A header that was a comment has spaces in place of its mark, so lengths are unchanged.
    text, head = text[sum(map(len, lines[: first_line - 1])) :], lines[first_line - 1]
    if not text.startswith(head):
        text = head + text[len(head) :]
    titles = [" ".join(filter(None, cells)) for _, cells in sample[:start]]
    return Layout(delimiter, width, first_line, titles), text


def _uncommented_header(line: str, words: Collection[str]) -> str:
    """NumPy and SNAP write the header as a comment."""
    if mark := re.match(COMMENT, line):
        rest = line[mark.end() :]
        names = re.split(r"[\t;,|]" if re.search(r"[\t;,|]", rest) else " ", rest.strip())
        if key(names[0]) in words and ":" not in rest and len(names) > 1:
            return " " * mark.end() + rest
    return line


def _records(lines: list[str], delimiter: str) -> Iterator[Record]:
    """The rows that are neither empty nor comments."""
    csv.field_size_limit(_SAMPLE_LINES * LONGEST_LINE)
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        # With more cells, a lone # may be the name of the first column.
        is_header = len(cells) > 1 and delimiter != SPACES and len(cells[0]) == 1
        if any(cells) and (is_header or not re.match(COMMENT, cells[0])):
            yield line, cells
        line = 1 + reader.line_num


def _find_delimiter(lines: list[str], words: Collection[str]) -> str:
    """The one that splits the most rows into the same number of cells."""
    agreeing = {}
    for delimiter in DELIMITERS:
        rows = [cells for _, cells in _records(lines, delimiter)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        is_named = any(
            len(cells) > 1 and key(cell) in words
            for cells in rows[:MOST_TITLE_ROWS]
            for cell in cells
        )
        if is_named or 2 * widths.total() > len(rows):
            agreeing[delimiter] = is_named, max(widths.values())
    if agreeing:
        return max(agreeing, key=agreeing.__getitem__)
    is_one_column = key(lines[0]) in words and len(lines[0].split()) == 1
    return "," if is_one_column else SPACES


def _find_extent(sample: list[Record], words: Collection[str]) -> tuple[int, int]:
    """Which record is the table's first, and how many columns there are."""
    rows = [cells for _, cells in sample]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    if 4 * widths[width] < widths[1]:
        width = 1
    filled = [sum(map(bool, cells)) for cells in rows[:MOST_TITLE_ROWS]]
    for start, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        hits = [cell for cell in cells if key(cell) in words]
        # After a full row, one such word is more likely a node's name than a header.
        is_named = len(hits) > 1 and len(hits[0]) > 1 if width in filled[:start] else bool(hits)
        if is_named and filled[start] >= min(width, 2) - (not cells[0]) and len(cells) >= width - 1:
            return start, max(width, len(cells))
        if all(is_number(cell) for cell in cells[:2]):
            break
    for start, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        is_full = len(cells) >= width - (width > 3) and 2 * filled[start] > min(width, 4)
        if is_number(cells[0]) or not cells[0] or (is_full and not any(cells[width:])):
            return start, width
    return 0, width
