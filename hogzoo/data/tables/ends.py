"""Which two columns of an edge table hold its ends, and whether both name the same kind of node."""

import re
from collections.abc import Collection, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
import pyarrow as pa

from hogzoo.data.tables import words
from hogzoo.data.tables.ids import NOWHERE, NodeIndex
from hogzoo.data.tables.numbers import is_number
from hogzoo.data.tables.table import Table, as_text, key
from hogzoo.data.wording import listed
from hogzoo.errors import DataError

ROWS_SAMPLED = 1000
_ID_SPACE = re.compile(r":(?:START_|END_)?ID\((.+)\)$")
_MATRIX_CELL = re.compile(r"(?i)[01]([.,]0*)?(e\+0+)?|true|false")


class UnclearEndsError(DataError):
    """More than two columns could be the ends."""


def named_ends(table: Table) -> tuple[str, str] | None:
    for source, target in words.ENDS:
        if (sources := table.called([source])) and (targets := table.called([target])):
            return sources[0], targets[0]
    return None


def mirrored(names: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs such as ``from_user`` and ``to_user``."""
    return [(a, b) for a, b in permutations(names[:50], 2) if _mirror_each_other(a, b)]


def first_two(table: Table) -> list[str]:
    """Not counting a first column that numbers the edges."""
    names = [*table.columns]
    if len(names) < 2:
        raise DataError(f"{table.name}: edges need two columns, a source and a target.")
    return names[1:3] if len(names) > 2 and key(names[0]) in words.ROW_NUMBERS else names[:2]


def guess_ends(table: Table, nodes: NodeIndex, taken: Collection[str]) -> Sequence[str]:
    """For a table without a usual pair of names. ``taken`` are the columns with other roles."""
    usual = first_two(table)
    if not table.has_header or len(table.columns) == 2:
        return usual
    names = [n for n in table.columns if n not in taken and key(n) not in words.ROW_NUMBERS]
    names = [name for name in names if not _has_fractions(table, name)]
    if len(names) <= 2:
        return names if len(names) == 2 else usual
    found = [name for name in names if _share_listed(table, name, nodes) >= 0.5]
    if len(pairs := mirrored(found)) == 1:
        return pairs[0]
    keys = [name for name in names if _words(name)[-1:] == ["id"]]
    if len(found) == 2:
        # A count or a month may pass for an id that is a number, but not for one that is a name.
        has_measure = any({*_words(name)[-1:]} & {*words.MEASURES} for name in found)
        lacks_key = len(keys) > 1 and not {*found} <= {*keys}
        if not nodes.are_numbers or (found == names[:2] and not (has_measure or lacks_key)):
            return found
    if keys == names[:2]:
        return keys
    raise UnclearEndsError(
        f"{table.name}: the edges' ends could be any two of {listed(names, 12)}. "
        "Name them with --ends SOURCE,TARGET."
    )


def refuse_other_shapes(table: Table, nodes: NodeIndex) -> None:
    """A matrix, or an edge in each column, would pass for a list of a few edges."""
    width, names = len(table.columns), [*table.columns][1:50]
    if width < 3 or not len(table):
        return

    def are_ids(cells: Sequence[str | None]) -> bool:
        return bool((nodes.positions(pa.array(cells, pa.string())) != NOWHERE).all())

    def row(number: int, columns: Sequence[str] = names) -> list[str | None]:
        cells = (table.columns[name][number : number + 1] for name in columns)
        return [None if pa.types.is_list(c.type) else as_text(c)[0].as_py() for c in cells]

    def is_mostly_empty() -> bool:
        columns, least = ([*table.columns], 1) if width < 5 else (names, 0.75)
        cells = [cell for number in range(min(len(table), 50)) for cell in row(number, columns)]
        return bool(np.mean([bool(_MATRIX_CELL.fullmatch(c or "0")) for c in cells]) >= least)

    first = row(0, [*table.columns][:3])
    if not table.has_header and width == 3 and first[1:] == [first[0], str(len(table) - 1)]:
        raise table.error(
            0,
            "this looks like the size line of a Matrix Market file. Remove it; or, if it is an "
            "edge, pass --ends 1,2.",
        )
    is_numbered = width > 3 and (is_number(names[-1]) or are_ids(names))
    names_nodes = is_numbered and (width >= len(nodes.ids) or (table.has_header and are_ids(names)))
    if abs(width - len(table)) <= 1 and (names_nodes or (len(nodes.ids) > 2 and is_mostly_empty())):
        raise DataError(
            f"{table.name} looks like an adjacency matrix. Give a table with a row for each edge, "
            "or a SciPy sparse matrix. If it is such a table, name its ends with --ends."
        )
    rows = [*map(row, range(len(table)))] if is_numbered and len(table) <= 3 else []
    if sum(map(are_ids, rows)) + bool(rows and table.has_header and are_ids(names)) >= 2:
        raise DataError(
            f"{table.name} looks transposed, with an edge in each column, as in an edge_index. "
            "Save its transpose. If each row is an edge, name its ends with --ends."
        )


def other_kind(table: Table, ends: Sequence[str], nodes: NodeIndex) -> tuple[int, str] | None:
    """The end that names another kind of thing than the node table does, and that kind."""
    kinds = [_kind(name) for name in ends]
    if kinds[0] == kinds[1] or not table.has_header:
        return None
    own = _kind(nodes.column) or _kind(Path(nodes.table.name).name.partition(".")[0])
    shortened = [k for k in kinds if len(k) > 2 and own.startswith(k)]  # as cust is of customer
    own = shortened[0] if shortened and own not in kinds else own
    is_declared = all(map(_ID_SPACE.search, ends))
    if own in kinds and all(kinds):
        side = 1 - kinds.index(own)
        kind = kinds[side]
        is_same = _is_role_of(kind, own)
        is_same |= not nodes.are_numbers and _share_listed(table, ends[side], nodes) >= 0.5
        return None if is_same and not is_declared else (side, kind)
    are_keys = all(
        kind and _words(name)[-1] == "id" for kind, name in zip(kinds, ends, strict=True)
    )
    are_keys |= all(kinds) and any(kind in words.THINGS for kind in kinds)
    is_related = any(_is_role_of(*pair) for pair in permutations(kinds))
    if (is_declared or (are_keys and not is_related and nodes.are_numbers)) and len(
        np.intersect1d(*(table.text(name).unique().drop_null() for name in ends))
    ):
        raise DataError(
            f"{table.name}: columns {listed(ends)} name two kinds of thing, and share ids. Give "
            f"column {nodes.column!r} of {nodes.table.name} the name of the kind that it lists, "
            "and pass --unlisted add. If they are one kind, call the columns source and target."
        )
    return None


def _is_role_of(kind: str, own: str) -> bool:
    """A ``referring_user`` and a ``user_friend`` are users, and a ``user_group`` is not."""
    rest = kind.removeprefix(own)
    return kind.endswith(own) or rest in words.ROLES or (rest != kind and rest not in words.THINGS)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]


def _kind(name: str) -> str:
    """``customer`` for ``from_customer_id``, and nothing for a name such as ``source``."""
    if space := _ID_SPACE.search(name):
        return key(space[1]).removesuffix("s")
    plain = {*words.KEY_WORDS, *(word for pair in words.SIDES for word in pair)}
    kept = [word for word in _words(name) if word not in plain and len(word) > 1]
    kind = "".join(word for word in kept if not word.isdigit())
    return "" if key(name) in (*words.ID, *words.EDGE_HEADER) else kind.removesuffix("s")


def _mirror_each_other(source: str, target: str) -> bool:
    first, second = _words(source), _words(target)
    changes = [pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]]
    is_time = any(word in words.TIMES for word in first)
    return len(first) == len(second) and changes in ([side] for side in words.SIDES) and not is_time


def _share_listed(table: Table, name: str, nodes: NodeIndex) -> float:
    ids = table.columns[name][:ROWS_SAMPLED].unique().drop_null()
    return float(np.mean(nodes.positions(ids) != NOWHERE)) if len(ids) else 0


def _has_fractions(table: Table, name: str) -> bool:
    if pa.types.is_list(table.columns[name].type):
        return True
    cells = as_text(table.columns[name][:ROWS_SAMPLED]).drop_null().to_pylist()
    return all(map(is_number, cells)) and any(re.search(r"[.,]0*[1-9]", cell) for cell in cells)
