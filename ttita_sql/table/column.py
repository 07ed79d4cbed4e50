"""What a model knows of one of its columns."""

import numpy as np
from msgspec import field

from ..stored import Stored
from .grids import Grid
from .labels import Labels
from .privacy import Privacy
from .scale import Scale
from .table import Table
from .values import as_numbers

NUMERIC_KINDS = ("number", "time")


class Column(Stored):
    name: str
    kind: str  # number, time, category, text or key
    missing_values: list[str] = field(default_factory=list)
    grid: Grid | None = None  # of a number or time, whose scale and predictors then see it as measured
    privacy: Privacy | None = None  # of a text target
    scale: Scale | None = None  # of a number or time
    labels: Labels | None = None  # of a category, or of a key that repeats

    @property
    def is_numeric(self) -> bool:
        return self.kind in NUMERIC_KINDS

    @property
    def answer(self) -> str:
        """The kind of answer that fills it, and so how that is scored: number, category or text."""
        return "number" if self.is_numeric else "text" if self.kind == "text" else "category"

    def numbers(self, table: Table) -> np.ndarray:
        """A number or time in each row, with NaN for NULL."""
        return table.encoded(self.name, "numbers", as_numbers)

    def standardized(self, table: Table) -> np.ndarray:
        scale = self.scale
        assert scale is not None
        return table.encoded(self.name, "standardized", lambda _: scale.standardize(self.numbers(table)))

    def indexes(self, table: Table) -> np.ndarray:
        """The index of each row's label, with -1 for NULL and for a label not seen in training."""
        assert self.labels is not None
        return table.encoded(self.name, "indexes", self.labels.encode)
