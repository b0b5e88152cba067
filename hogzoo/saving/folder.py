"""A run folder: a manifest, the files that it lists, and a checkpoint while training goes on.

Listed files have their checksum in their name, and the manifest is replaced last. So at any moment
the folder holds the whole old run or the whole new one.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from dgl import DGLError
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hogzoo.errors import HogzooError, RunError
from hogzoo.saving.files import LOCK, PARTIAL, Location, atomically, locked
from hogzoo.saving.records import RUN
from hogzoo.saving.tensors import Tensors, checksum, serialised

MANIFEST = "run.json"
CHECKPOINT = "hogzoo-checkpoint.safetensors"  # other tools write checkpoint.safetensors

_NONSENSE = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    DGLError,
    SafetensorError,
)
_LISTED = r"(graph|nodes|(weights|history)-\d+(-\d+)?)\.[0-9a-f]{12}\.(json|safetensors)"
_LEFT_BEHIND = re.compile(
    rf"{_LISTED}|\.({_LISTED}|{re.escape(MANIFEST)}|{re.escape(CHECKPOINT)}){re.escape(PARTIAL)}"
)


class RunFolder:
    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser()

    @property
    def is_finished(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / CHECKPOINT).is_file()

    def writing(self, *, overwrite: bool, resume: bool = False) -> AbstractContextManager[None]:
        """Hold the folder against other writers, if what is in it may be written over."""
        return locked(self.path, lambda: self._check_contents(overwrite, resume))

    def _check_contents(self, overwrite: bool, resume: bool) -> None:
        if self.is_finished:
            self.manifest()
            if not (overwrite or resume):
                raise RunError(f"{self.path} holds a finished run. To replace it, say --overwrite.")
        elif self.has_checkpoint:
            if not (overwrite or resume):
                raise RunError(f"{self.path} holds an unfinished run. Say --resume or --overwrite.")
        elif others := [
            file.name
            for file in sorted(self.path.iterdir())
            if file.name != LOCK and not _LEFT_BEHIND.fullmatch(file.name)
        ]:
            raise RunError(
                f"{self.path} is not a run folder: it holds {others[0]}. Name a new or empty one."
            )

    def commit(self, manifest: Mapping[str, Any], parts: Iterable[tuple[str, Any]]) -> None:
        """Write a finished run. A part is tensors, or JSON data if its name ends in ``.json``."""
        listed = {}
        for part, content in parts:
            stem, kind = part.split(".")
            data = json.dumps(content).encode() if kind == "json" else serialised(content)
            digest = hashlib.sha256(data).hexdigest()
            listed[part] = {"file": f"{stem}.{digest[:12]}.{kind}", "sha256": digest}
            self._write(listed[part]["file"], data)
        record = RUN.stamped({**manifest, "files": listed})
        self._write(MANIFEST, json.dumps(record, indent=2, allow_nan=False).encode())
        current = {entry["file"] for entry in listed.values()}
        for file in self.path.iterdir():
            if file.name == CHECKPOINT or (
                _LEFT_BEHIND.fullmatch(file.name) and file.name not in current
            ):
                file.unlink()

    def manifest(self) -> dict[str, Any]:
        if not self.is_finished:
            if self.has_checkpoint:
                raise RunError(f"The run in {self.path} is unfinished. Train again with --resume.")
            raise RunError(f"There is no run at {self.path}: it has no {MANIFEST}.")
        try:
            record = json.loads(self._bytes(MANIFEST))
        except (ValueError, RecursionError) as error:
            raise self.damaged(f"{MANIFEST} is not valid JSON ({error})") from error
        return RUN.checked(record, self.path / MANIFEST)

    def read(self, manifest: Mapping[str, Any], part: str) -> Any:
        entry = manifest["files"][part]
        data = self._bytes(Path(entry["file"]).name)
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise self.damaged(f"{entry['file']} does not match its checksum")
        return json.loads(data) if part.endswith(".json") else safetensors.torch.load(data)

    def write_checkpoint(self, record: Mapping[str, Any], tensors: Tensors) -> None:
        text = json.dumps(RUN.stamped(record))
        self._write(
            CHECKPOINT, serialised(tensors, {"record": text, "sha256": checksum(text, tensors)})
        )

    def read_checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        try:
            with safe_open(self.path / CHECKPOINT, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        except (SafetensorError, OSError) as error:
            raise self.damaged(f"{CHECKPOINT} cannot be read ({error})") from error
        if metadata.get("sha256") != checksum(metadata.get("record", ""), tensors):
            raise self.damaged(f"{CHECKPOINT} does not match its checksum")
        return RUN.checked(json.loads(metadata["record"]), self.path / CHECKPOINT), tensors

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within the block, a record that makes no sense is damage, whatever it breaks."""
        try:
            yield
        except RunError:
            raise
        except HogzooError as error:
            raise RunError(f"Cannot open the run in {self.path}. {error}") from error
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self.damaged(f"{MANIFEST} has a wrong {place} ({first['msg']})") from error
        except _NONSENSE as error:
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise self.damaged(f"its files do not agree ({cause})") from error

    def damaged(self, cause: str) -> RunError:
        return RunError(f"The run in {self.path} is damaged: {cause}.")

    def _bytes(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise self.damaged(f"{name} cannot be read ({error.strerror})") from error

    def _write(self, name: str, data: bytes) -> None:
        with atomically(self.path / name) as partial:
            partial.write_bytes(data)
