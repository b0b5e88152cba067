"""JSON files that state their format and version, and the folders that such a file marks."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogzoo.data.catalogue import short_name
from hogzoo.errors import RunError
from hogzoo.saving.files import LOCK, PARTIAL, Location, locked, write_text


def key_of(identity: Any) -> str:
    """A file name that stands for this JSON data."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    fields: tuple[str, ...] = ()

    def stamped(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return {"format": f"hogzoo-{self.kind}", "version": self.version, **record}

    def checked(self, record: Any, path: Location) -> dict[str, Any]:
        """The record from ``path``, if it is of this kind and no newer than this version."""
        if not isinstance(record, dict) or record.get("format") != f"hogzoo-{self.kind}":
            raise RunError(f"{path} is not a hogzoo {self.kind} file.")
        if record.get("version") not in range(1, self.version + 1):
            raise RunError(
                f"{path} has format version {record.get('version')}, and this hogzoo reads "
                f"up to version {self.version}. Install a newer hogzoo."
            )
        return record

    def write(self, path: Path, record: Mapping[str, Any]) -> None:
        write_text(path, json.dumps(self.stamped(record), indent=2, allow_nan=False) + "\n")

    def read(self, path: Location) -> dict[str, Any]:
        try:
            record = json.loads(Path(path).expanduser().read_bytes())
        except OSError as error:
            raise RunError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise RunError(f"{path} is not valid JSON ({error}).") from error
        self.checked(record, path)
        if missing := [field for field in self.fields if field not in record]:
            raise RunError(f"{path} is damaged: it has no {missing[0]!r}.")
        return {field: record[field] for field in self.fields}

    def marker(self, folder: Path) -> Path:
        return folder / f"{self.kind}.json"

    @contextmanager
    def holding(
        self, folder: Path, first: Mapping[str, Any], *, wait: bool
    ) -> Iterator[dict[str, Any]]:
        """Lock a folder of this kind and yield its record. An empty one is given ``first``."""
        marker = self.marker(folder)

        def check() -> None:
            names = {file.name for file in folder.iterdir()} - {LOCK, f".{marker.name}{PARTIAL}"}
            if marker.exists():
                self.read(marker)
            elif names:
                raise RunError(
                    f"{folder} is not a {self.kind} folder: it holds {min(names)}. "
                    "Name a new or empty one."
                )

        with locked(folder, check, wait=wait):
            if not marker.exists():
                self.write(marker, first)
            yield self.read(marker)


RUN = Format("run", 2)
SETTINGS = Format("settings", 1, ("model", "data", "settings", "source"))
STUDY = Format("study", 1, ("identity",))
CELL = Format("cell", 1, ("identity", "result"))
COMPARISON = Format("comparison", 2, ("notes", "baseline", "cells"))


def read_settings(path: Location) -> dict[str, Any]:
    """A settings file, or that of a study's folder."""
    file = Path(path).expanduser()
    record = SETTINGS.read(SETTINGS.marker(file) if file.is_dir() else file)
    for field, value in record.items():
        if not isinstance(value, dict if field == "settings" else str):
            raise RunError(f"{path} is damaged: its {field!r} cannot be {value!r}.")
    # A file may name its data by the whole path.
    return record | {"data": short_name(record["data"])}
