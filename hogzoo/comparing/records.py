"""A comparison's JSON files, which are checked as they are read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from math import isfinite
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hogzoo.errors import RunError
from hogzoo.reports.comparison import Cell, Comparison
from hogzoo.runs.progress import Progress
from hogzoo.saving.records import CELL, COMPARISON, key_of
from hogzoo.tuning.code import source_checksum

_CELL_FORM = TypeAdapter(Cell)


def _checked(record: Any) -> Cell:
    cell = Cell(**record)
    if _CELL_FORM.validate_python(record) != cell:
        raise ValueError("a cell has text in place of a number")
    measured = cell.val, cell.test, cell.epoch_seconds, cell.seconds, cell.peak_memory
    if cell.error is None and not all(each is not None and isfinite(each) for each in measured):
        raise ValueError("a cell has neither a result nor an error")
    return cell


def _cell_file(folder: Path, identity: Mapping[str, Any]) -> Path:
    return folder / "cells" / f"{key_of(identity)}.json"


def write_cell(folder: Path, identity: Mapping[str, Any], result: Mapping[str, Any]) -> None:
    CELL.write(_cell_file(folder, identity), {"identity": identity, "result": result})


def read_cell(folder: Path, identity: Mapping[str, Any], blank: Cell) -> dict[str, Any] | None:
    """What was measured. A cell that is missing or damaged is trained again."""
    with suppress(RunError, TypeError, ValueError, RecursionError):
        record = CELL.read(_cell_file(folder, identity))
        if record["identity"] == identity:
            _checked(asdict(blank) | record["result"])
            return record["result"]
    return None


def read_comparison(folder: Path) -> Comparison:
    record = COMPARISON.read(file := COMPARISON.marker(folder))
    if not record["cells"]:
        raise RunError(f"The comparison in {folder} is unfinished. Run the same command again.")
    try:
        cells = [_checked(cell) for cell in record["cells"]]
        # Version 1 said so only through the mode.
        cells = [replace(c, approximate=c.approximate or c.mode == "subgraphs") for c in cells]
        notes = TypeAdapter(tuple[str, ...]).validate_python(record["notes"])
        comparison = Comparison(tuple(cells), notes, record["baseline"])
        comparison.as_dict()  # fails if some model lacks a cell
    except (TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise RunError(f"{file} is damaged ({' '.join(str(error).split())[:200]}).") from error
    return comparison


def write_comparison(comparison: Comparison, folder: Path, report: Progress) -> None:
    """One that other code of hogzoo's made cannot be made again, so it is moved aside."""
    file = COMPARISON.marker(folder)
    with suppress(RunError):  # it is unfinished or damaged
        cells = read_comparison(folder).cells
        if any(c.versions and c.versions.get("source") != source_checksum("hogzoo") for c in cells):
            kept = folder / "earlier" / key_of([*map(asdict, cells)])
            kept.mkdir(parents=True, exist_ok=True)
            (kept / file.name).write_bytes(file.read_bytes())
            report.say(f"Another version of hogzoo made the last comparison. It is now in {kept}.")
    COMPARISON.write(file, asdict(comparison))
