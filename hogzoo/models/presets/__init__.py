"""Settings shipped for a model on a named data set's own splits, or on its public one.

``MODEL.json`` here maps ``NAME`` or ``NAME/public`` to the last fields of a :class:`Preset`.
"""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from torch import Tensor

# Settings were chosen on nodes that are test nodes under other splits. A checksum of the test sets
# tells those apart however they were made: by a protocol, by a seed or by hand.
TEST_SETS = {
    "chameleon": 0x867073A9,
    "chameleon-filtered": 0xEF104B6A,
    "citeseer": 0x9AD78CD8,
    "cora": 0xDDC581DE,
    "cornell": 0x2C0757E1,
    "cornell-2020": 0x2C0757E1,
    "film": 0x10BE2F61,
    "minesweeper": 0x5D506D39,
    "pubmed": 0x31A080C4,
    "squirrel": 0x8C879EB3,
    "squirrel-filtered": 0xABB829B0,
    "texas": 0x15E73669,
    "tolokers": 0xE9F8AE53,
    "wisconsin": 0x36D1B5AF,
    "cora/public": 0x404AD59F,
    "citeseer/public": 0x574A120D,
    "pubmed/public": 0xF06D7825,
}


@dataclass(frozen=True)
class Preset:
    model: str
    data: str
    source: str
    """Who chose the settings, and how."""
    settings: dict[str, Any]
    score: float | None = None
    """The mean test score that we measured, in per cent. Older saved runs have none."""
    runs: int = 10
    """Behind the score: the first splits with seed 0, or the first seeds on a public split."""

    @property
    def note(self) -> str:
        return f"Using the settings shipped for {self.model} on {self.data} ({self.source})."


def presets_for(model: str) -> dict[str, Preset]:
    file = files(__name__) / f"{model}.json"
    entries = json.loads(file.read_bytes()) if file.is_file() else {}
    return {key: Preset(model, key.split("/")[0], **entry) for key, entry in entries.items()}


def preset_for(model: str, data: str, test_sets: Iterable[Tensor]) -> Preset | None:
    """The one for a data set of this name, if its splits have these test nodes."""
    named = {key: each for key, each in presets_for(model).items() if each.data == data}
    if not named:
        return None
    checksum = zlib.crc32(str([nodes.tolist() for nodes in test_sets]).encode())
    return next((each for key, each in named.items() if TEST_SETS.get(key) == checksum), None)
