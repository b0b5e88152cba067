"""What the caller has said about a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hogzoo.core.task import TASKS
from hogzoo.data.encoding import Encoding
from hogzoo.data.protocols import parse
from hogzoo.errors import SettingError, unknown_name

TABLE_OPTIONS = ("id", "ignore", "categorical", "ends", "decimal", "unlisted", "text_model")
KEY_OPTIONS = ("label", "features", "weight", "edge_type", "node_type")
"""Those that name a table's column, or one of a source's arrays."""
NO_COLUMN = "none"
"""For any of those but the label: use none, whatever the columns are called."""


@dataclass(frozen=True)
class ReadOptions:
    """The options of ``load``, which describes them."""

    id: str | None = None
    label: str | None = None
    """Several names are joined by commas; see :meth:`label_columns`."""
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ends: Sequence[str] = ()
    decimal: str | None = None
    directed: bool | None = None
    task: str | None = None
    unlabelled: Sequence[str] | None = None
    weight: str | None = None
    edge_type: str | None = None
    node_type: str | None = None
    unlisted: str | None = None
    encoding: str | None = None
    text_model: str | None = None
    protocol: str | None = None
    inductive: bool | None = None
    split_seed: int | None = None
    on_disk: bool | None = None
    features: str | None = None
    """The key of a source's feature matrix."""
    labels: Sequence[str] = ()
    """The names in ``label``, one by one."""
    needs_labels: bool = True
    predicting: bool = False
    """Whether splits are left unread and columns are read as ``saved`` says."""
    saved: Encoding | None = None
    """The encoding to apply, in place of fitting one."""

    def __post_init__(self) -> None:
        put = partial(object.__setattr__, self)
        for option in ("ignore", "categorical", "ends"):
            put(option, _texts(getattr(self, option)))
        if self.unlabelled is not None:
            put("unlabelled", _texts(self.unlabelled))
        for option in ("id", "weight", "edge_type", "node_type"):
            if (name := getattr(self, option)) is not None:
                put(option, str(name))
        names = _texts(self.label)
        if names != (",".join(self.labels),):  # else this is a copy, by dataclasses.replace
            put("labels", names)
        put("label", ",".join(names) if names else None)
        self._check()

    def _check(self) -> None:
        if len(self.ends) not in (0, 2):
            raise SettingError("--ends takes two columns: the source and the target.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.task is not None and self.task not in TASKS:
            raise SettingError(unknown_name("task", str(self.task), TASKS))
        if self.protocol is not None:
            parse(self.protocol)
        if self.unlisted not in (None, "add", "drop"):
            raise SettingError(f"--unlisted is add or drop, not {self.unlisted!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError) as error:
            raise SettingError(
                f"Unknown --encoding {self.encoding!r}. Use one such as utf-16, latin-1 or cp1252."
            ) from error

    def label_columns(self, exists: Callable[[str], object]) -> list[str]:
        """The names of the targets. Commas separate them, but in a name that ``exists``."""
        parts = ([name] if exists(name) else name.split(",") for name in self.labels)
        return [name if len(names) == 1 else name.strip() for names in parts for name in names]

    @property
    def time(self) -> str | None:
        """The column of a split by time."""
        return parse(self.protocol)["time"] if self.protocol and not self.predicting else None

    @property
    def is_inductive(self) -> bool:
        return self.time is not None if self.inductive is None else self.inductive

    @property
    def replaces_splits(self) -> bool:
        return self.protocol is not None or self.split_seed is not None

    def refuse(self, options: Sequence[str], name: str) -> None:
        given = [option for option in options if getattr(self, option) not in (None, (), NO_COLUMN)]
        if given:
            flags = ", ".join(f"--{option.replace('_', '-')}" for option in given)
            raise SettingError(f"{name} has no named columns, so {flags} cannot apply.")


def _texts(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    is_one = isinstance(names, str) or not hasattr(names, "__iter__")
    return tuple(map(str, [names] if is_one else names))
