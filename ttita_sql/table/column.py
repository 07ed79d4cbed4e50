"""What a model knows of one of its columns."""

from ..stored import Stored
from .labels import Labels
from .scale import Scale

NUMERIC_KINDS = ("number", "time")


class Column(Stored):
    name: str
    kind: str  # number, time, category, text or key
    missing_values: list[str] = []  # noqa: RUF012 (msgspec copies a default list)
    scale: Scale | None = None  # of a number or time
    labels: Labels | None = None  # of a category, or of a key that repeats

    @property
    def is_numeric(self) -> bool:
        return self.kind in NUMERIC_KINDS
