"""How a graph's columns became features. Saved runs hold this, so its meaning must not change."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hogzoo.errors import DataError


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Number(_Record):
    """One feature: ``(value - offset) / scale``, with ``fill`` as the value of a gap."""

    kind: Literal["number"] = "number"
    name: str
    offset: float
    scale: Annotated[float, Field(gt=0)]
    fill: float


class Flags(_Record):
    """One feature for each column: 1 for true, and 0 for false or a gap."""

    kind: Literal["flags"] = "flags"
    names: Annotated[list[str], Field(min_length=1)]


class Category(_Record):
    """One 0/1 feature for each category. A gap or another value sets none of them."""

    kind: Literal["category"] = "category"
    name: str
    categories: Annotated[list[str], Field(min_length=1)]


class Vector(_Record):
    """A list of ``width`` numbers in each cell, used as it is. A gap is all zeros."""

    kind: Literal["vector"] = "vector"
    name: str
    width: Annotated[int, Field(gt=0)]


Feature = Annotated[Number | Flags | Category | Vector, Field(discriminator="kind")]


class Encoding(_Record):
    version: Literal[1] = 1
    id: str | None = None
    label: str | None = None
    more_labels: list[str] = []
    """Where the target is several columns, those after ``label``."""
    task: Literal["classification", "multilabel", "regression"] = "classification"
    unlabelled: list[str] = []
    split: list[str] = []
    ignored: list[str] = []
    ends: list[str] = []
    """The edge table's source and target columns, if they were named."""
    directed: bool | None = None
    """How an edge table that does not give its direction is read."""
    weight: str | None = None
    edge_type: str | None = None
    node_type: str | None = None
    edge_columns: list[str] = []
    unlisted: Literal["add", "drop"] | None = None
    text_encoding: str | None = None
    features: list[Feature]
    """In order. With none, the features are those of ``structure.py``."""

    @classmethod
    def parse(cls, saved: Any) -> "Encoding":
        try:
            return cls.model_validate(saved)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "encoding"
            raise DataError(
                "The saved encoding of the columns is damaged, or from a newer hogzoo "
                f"({place}: {first['msg']})."
            ) from error


def column_names(feature: Feature) -> list[str]:
    return feature.names if isinstance(feature, Flags) else [feature.name]
