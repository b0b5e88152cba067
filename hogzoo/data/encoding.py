"""How a graph's columns became features. Saved runs hold this, so its meaning must not change."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hogzoo.errors import DataError


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Curve(_Record):
    """Straight lines from each knot's score to the next, and level beyond the ends."""

    knots: Annotated[list[float], Field(min_length=2)]
    scores: list[float]
    fill: float
    """The score of a gap."""

    @model_validator(mode="after")
    def _check(self) -> "Curve":
        _require(len(self.knots) == len(self.scores) and self.knots == sorted(self.knots))
        return self


class _Column(_Record):
    name: str

    @property
    def size(self) -> int:
        """How many features it gives."""
        return 1


class _Columns(_Record):
    """One feature for each column."""

    names: Annotated[list[str], Field(min_length=1)]


class Number(_Column):
    """Version 1: ``(value - offset) / scale``, with ``fill`` as the value of a gap."""

    kind: Literal["number"] = "number"
    offset: float
    scale: Annotated[float, Field(gt=0)]
    fill: float


class Quantiles(_Column):
    kind: Literal["quantiles"] = "quantiles"
    curve: Curve


class Time(_Column):
    """Seconds from 1970, or from midnight, along a curve."""

    kind: Literal["time"] = "time"
    curve: Curve
    day_first: bool | None = None
    marks_gaps: bool = False
    """Whether a second feature is 1 for a gap."""

    @property
    def size(self) -> int:
        return 1 + self.marks_gaps


class Wide(_Columns):
    """``asinh((value - offset) / scale)``, within ``scaling.WIDE_LIMIT``. A gap is 0."""

    kind: Literal["wide"] = "wide"
    offsets: list[float]
    scales: list[Annotated[float, Field(gt=0)]]

    @model_validator(mode="after")
    def _check(self) -> "Wide":
        _require(len(self.names) == len(self.offsets) == len(self.scales))
        return self


class Flags(_Columns):
    """1 for true, and 0 for false or a gap. From version 2, other numbers stay within these."""

    kind: Literal["flags"] = "flags"


class Gaps(_Columns):
    """1 where a column of numbers has a gap."""

    kind: Literal["gaps"] = "gaps"


class Category(_Column):
    """One 0/1 feature for each category. A gap or another value sets none of them."""

    kind: Literal["category"] = "category"
    categories: Annotated[list[str], Field(min_length=1)]

    @property
    def size(self) -> int:
        return len(self.categories)


class Terms(_Column):
    """For each term, ``(1 + log(count)) * weight``, with the row then scaled to length 1."""

    kind: Literal["terms"] = "terms"
    separator: Literal["|", ";", ","] | None
    """Between tags. Without one, the terms are words in lower case."""
    terms: Annotated[list[str], Field(min_length=1)]
    weights: list[float]

    @model_validator(mode="after")
    def _check(self) -> "Terms":
        _require(len(self.terms) == len({*self.terms}) == len(self.weights))
        return self

    @property
    def size(self) -> int:
        return len(self.terms)


class _Block(_Column):
    width: Annotated[int, Field(gt=0)]

    @property
    def size(self) -> int:
        return self.width


class Embedded(_Block):
    """What a sentence-transformers model makes of the text, at length 1. A gap is all zeros."""

    kind: Literal["embedded"] = "embedded"
    model: str


class _Rows(_Block):
    curves: list[tuple[int, Curve]] = []
    """For the places that are not used as they are."""

    @model_validator(mode="after")
    def _check(self) -> "_Rows":
        _require(all(0 <= place < self.width for place, _ in self.curves))
        return self


class Vector(_Rows):
    """A list of ``width`` numbers in each cell. A gap is a list of zeros."""

    kind: Literal["vector"] = "vector"
    limits: tuple[float, float] | None = None


class Matrix(_Rows):
    """A bare matrix with rescaled columns, which is then an encoding's only feature."""

    kind: Literal["matrix"] = "matrix"


Feature = Annotated[
    Number | Quantiles | Time | Wide | Flags | Gaps | Category | Terms | Embedded | Vector | Matrix,
    Field(discriminator="kind"),
]


def _require(is_right: bool) -> None:
    if not is_right:
        raise ValueError("its parts do not fit together")


class Encoding(_Record):
    version: Literal[1, 2] = 2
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
    structure: Literal["roles", "positions"] | None = None
    """Which of those follow the columns' features: the roles alone, or the positions too."""
    node_types: list[str] = []
    """One 0/1 feature for each, between the columns' features and the structure's."""

    @property
    def matrix(self) -> Matrix | None:
        return next((item for item in self.features if isinstance(item, Matrix)), None)

    def sources(self) -> list[str]:
        """The column that each feature comes from, as far as they come from columns."""
        groups = (f.names if isinstance(f, _Columns) else [f.name] * f.size for f in self.features)
        return [name for group in groups for name in group]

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
    return feature.names if isinstance(feature, _Columns) else [feature.name]
