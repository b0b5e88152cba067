"""A file's bytes and text, within limits on size and nesting."""

import gzip
import re
import zlib
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from hogzoo.errors import DataError
from hogzoo.kernels.memory import require_memory

MOST_EXPANSION = 250
"""Tables shrink 3 to 10 times when compressed, and those of mostly zeros about 100 times."""
SMALL = 2**26
"""Bytes that any machine has room for, several times over."""
DEEPEST = 100
TABLE_COST, GRAPH_COST = 5, 20
"""The memory that reading takes, as a multiple of the text."""
_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[\]{}])', re.S)


def check_size(path: Path, size: int, cost: int = TABLE_COST) -> None:
    if size * cost > 2 * SMALL:  # asking the system takes as long as reading a few megabytes
        require_memory(size * cost, f"Reading {path}", "Use a smaller file, or more memory.")


def check_expansion(path: Path, packed: int, size: int) -> None:
    if size > max(SMALL, MOST_EXPANSION * packed):
        raise DataError(
            f"{path} expands more than {MOST_EXPANSION} times, to over {SMALL >> 20} MB. "
            "If it really holds a graph, unpack it or save it as CSV first."
        )


def check_nesting(path: Path, steps: Iterable[int]) -> None:
    """A step is 1 on entering a level, and -1 on leaving it."""
    if any(depth > DEEPEST for depth in accumulate(steps)):
        raise DataError(f"{path} is nested more than {DEEPEST} levels deep.")


def check_brackets(path: Path, text: str) -> None:
    marks = (match[1] for match in _BRACKETS.finditer(text))
    check_nesting(path, (1 if mark in "[{" else -1 for mark in marks if mark))


def read_bytes(path: Path, cost: int = TABLE_COST) -> bytes:
    """Decompressed, if the name says so."""
    try:
        check_size(path, path.stat().st_size, cost)
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        parts, size = [], 0
        with path.open("rb") as packed, gzip.open(packed) as stream:
            while part := stream.read(SMALL // 4):
                parts.append(part)
                size += len(part)
                check_expansion(path, packed.tell(), size)
                check_size(path, size, cost - 1)
        return b"".join(parts)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read ({error}).") from error


def read_text(path: Path, encoding: str | None, cost: int = TABLE_COST) -> str:
    name = encoding or "UTF-8"
    advice = "Name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8."
    try:
        text = read_bytes(path, cost).decode(name).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, row {line}: this is not {name} text. {advice}") from error
    if "\0" in text:
        raise DataError(f"{path} is not {name} text: it has NUL bytes. {advice}")
    return text
