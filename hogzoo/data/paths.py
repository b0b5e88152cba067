"""Telling what kind of source something is, without importing its reader."""

import os
import sys
from pathlib import Path

from hogzoo.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")
GRAPH_SUFFIXES = (".graphml", ".gml", ".gexf", ".net", ".json")


def existing_path(location: str | os.PathLike[str]) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(location)))
    if not os.path.exists(path):
        raise DataError(f"There is no file or folder at {path}.")
    return path


def suffix(path: Path) -> str:
    """The last one before any ``.gz``, in lower case."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_graph_file(path: Path) -> bool:
    return suffix(path) in GRAPH_SUFFIXES


def tables_in(folder: Path, role: str) -> list[Path]:
    """The tables named as ``nodes.csv`` is for that role, or else those like ``my-nodes.csv``."""
    tables = sorted(path for path in folder.iterdir() if suffix(path) in TABLE_SUFFIXES)
    alike = [path for path in tables if role in path.name.lower() and path.name[0] != "."]
    return [path for path in alike if path.name.lower().startswith(f"{role}.")] or alike


def is_networkx(source: object) -> bool:
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(source, networkx.Graph)
