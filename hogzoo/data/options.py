"""What the caller has said about a source."""

from collections.abc import Sequence
from dataclasses import dataclass

from hogzoo.data.encoding import Encoding
from hogzoo.errors import SettingError

COLUMN_OPTIONS = ("id", "label", "ignore", "categorical", "ends", "decimal")


@dataclass(frozen=True)
class ReadOptions:
    """The options of ``load``, which describes them."""

    id: str | None = None
    label: str | None = None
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
    needs_labels: bool = True
    predicting: bool = False
    """Whether splits are left unread and columns are read as ``saved`` says."""
    saved: Encoding | None = None
    """The encoding to apply, in place of fitting one."""

    def __post_init__(self) -> None:
        for option in ("ignore", "categorical", "ends"):
            names = getattr(self, option)
            names = [names] if isinstance(names, str) else () if names is None else names
            object.__setattr__(self, option, tuple(map(str, names)))
        for option in ("id", "label"):
            if (name := getattr(self, option)) is not None:
                object.__setattr__(self, option, str(name))
        if len(self.ends) not in (0, 2):
            raise SettingError("--ends takes two columns: the source and the target.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")

    def refuse_column_options(self, name: str) -> None:
        if given := [f"--{option}" for option in COLUMN_OPTIONS if getattr(self, option)]:
            raise SettingError(f"{name} has no named columns, so {', '.join(given)} cannot apply.")
