"""Counts and lists, short enough for a note."""

import unicodedata
from collections.abc import Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def spelling_notes(column: str, values: Sequence[str]) -> list[str]:
    """A warning if some values look like spellings of the same one."""
    spellings: dict[str, list[str]] = {}
    for value in values:
        plain = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        spellings.setdefault(plain, []).append(value)
    alike = [value for group in spellings.values() if len(group) > 1 for value in group]
    note = f"Warning: column {column!r} has values that differ only in spelling: {listed(alike)}."
    return [f"{note} They are kept apart."] if alike else []


def quoted(text: str, most: int = 60) -> str:
    return repr(text if len(text) <= most else text[:most] + "...")
